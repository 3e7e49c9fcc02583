"""What an evaluation says when the service fails, about a margin, about its judges, and about many rows."""

import pandas as pd
import pytest
from support.model_server import fails, prompt_of, says, system_of
from support.sorting import messages

import notebook_agent as na

DOWN = fails(500, "Internal error")._replace(headers=(("x-should-retry", "false"),))


def go_down(sorting, when):
    sorting.server.otherwise = lambda it: DOWN if when(prompt_of(it)) else sorting.answer(it)


def test_an_outage_is_in_no_score_names_no_winner_and_is_run_again(sorting, capsys):
    go_down(sorting, lambda prompt: "like" in prompt and int(prompt.split()[-1]) >= 4)
    variants, judge = {"plain": sorting.skill, "guided": sorting.guided}, [sorting.project.skill("kind")]
    ev = sorting.evaluate(variants, scorers=judge)
    assert "answered 500" in "".join(capsys.readouterr())
    assert ev.summary[["n", "mean", "failed", "not_run"]].values.tolist() == [
        [4, 0.75, 0, 0],
        [4, 0.5, 0, 0],
        [4, 1, 0, 8],
        [4, 0.5, 0, 8],
    ]
    assert "these share 4 rows" in repr(ev) and "highest" not in repr(ev) and "chance" not in repr(ev)
    assert ev.plot().axes[0].get_title("left") == "Unfinished: only 4 rows"
    compared = ev.compare("plain", "guided", margin=0.9)
    assert compared.within_margin is None and "no score yet for 8 rows" in repr(compared)
    with pytest.raises(na.UsageError, match="no score yet for 8 rows"):
        ev.save("sort", "guided")
    sorting.server.otherwise, calls = sorting.answer, sorting.calls
    ev = sorting.evaluate(variants, scorers=judge)
    assert ev.summary["n"].tolist() == [12] * 4 and sorting.calls == calls + 8
    assert '"guided" has the highest accuracy, but on 12 rows its lead could be chance' in repr(ev)


def test_an_outage_on_a_row_with_no_label_still_blocks_saving(sorting):
    go_down(sorting, lambda prompt: "message 11" in prompt)
    ev = sorting.evaluate(rows=messages().assign(label=lambda df: df["label"].where(df.index < 11)))
    with pytest.raises(na.UsageError, match="no score yet for 1 row"):
        ev.save("sort")


def test_an_outage_under_live_is_red_says_why_and_leaves_nothing_to_accept(sorting):
    sorting.evaluate(rows=4).save("sort")
    before = sorting.folder.read("evals/sort/scorecard.json")
    go_down(sorting, lambda prompt: "message 0" in prompt)  # The only row that the model gets wrong.
    ran = sorting.folder.cli("eval --live --save --accept-failures")
    assert ran.code != 0 and sorting.folder.cli("eval --save").code == 2
    assert sorting.folder.read("evals/sort/scorecard.json") == before
    assert "answered 500" in ran.output


def test_a_row_whose_judge_the_service_failed_has_not_run(sorting):
    go_down(sorting, lambda prompt: prompt.startswith("Is this kind? long"))
    judge = [sorting.project.skill("kind")]
    ev = sorting.evaluate(scorers=judge)
    assert ev.summary[["n", "not_run"]].values.tolist() == [[6, 6]] * 2 and 'the judge "kind"' in repr(ev)
    sorting.server.otherwise = sorting.answer
    assert sorting.evaluate(scorers=judge).summary["mean"].tolist() == [0.75, 0.5]


def test_an_outage_in_an_item_of_each_is_no_failure_of_its_parent(sorting):
    days = [{"messages": messages(6).drop(columns="label").to_dict("records")[n:]} for n in (0, 3, 4)]

    def counts():
        ev = na.evaluate(sorting.project.pipeline("morning"), days, scorers={"one": lambda: 1}, live=True)
        return ev.summary.loc[0, ["n", "failed", "not_run"]].tolist()

    go_down(sorting, lambda prompt: "message 1" in prompt)
    assert counts() == [2, 0, 1]
    sorting.server.otherwise = sorting.answer
    assert counts() == [3, 0, 0]


@pytest.mark.parametrize("has_table", [True, False])
def test_an_outage_is_no_wrong_answer_of_an_agent(sorting, has_table):
    desk, asked = sorting.project.agent("desk"), ["Refund A1", "Refund A2", "Refund A3"]
    for n, message in enumerate([] if has_table else asked):
        (chat := desk.chat(live=True)).send(message).proposals[0].confirm()
        chat.save(f"case{n}")
    table = {"df": pd.DataFrame({"message": asked}), "scorers": {"one": lambda: 1}} if has_table else {}
    sorting.server.otherwise = lambda it: DOWN if "A2" in str(it["messages"][1:]) else sorting.answer(it)
    assert na.evaluate(desk, live=True, **table).summary.loc[0, ["n", "mean", "not_run"]].tolist() == [2, 1, 1]
    sorting.server.otherwise = sorting.answer
    assert na.evaluate(desk, live=True, **table).summary.loc[0, ["n", "mean", "not_run"]].tolist() == [3, 1, 0]


def test_a_reply_that_was_cut_off_is_still_wrong(sorting):
    sorting.server.otherwise = lambda it: (
        says("{", stop="max_tokens") if "message 1\n" in prompt_of(it) else sorting.answer(it)
    )
    assert sorting.evaluate(sorting.guided).summary.loc[0, ["n", "failed", "not_run"]].tolist() == [12, 1, 0]


def test_a_margin_is_met_or_missed_or_needs_more_rows(sorting):
    guess, small = sorting.skill.using(system="Guess."), sorting.skill.using(model="small")
    ev = sorting.evaluate({"plain": sorting.skill, "small": small, "guess": guess}, rows=20)
    yes, no = ev.compare("plain", "small", margin=0.2), ev.compare("plain", "guess", margin=0.2)
    assert (yes.within_margin, no.within_margin, yes.rows_needed) == (True, False, None)
    assert repr(yes).startswith('Is "small" at most 20 points worse than "plain"?\n  Yes.') and "  No." in repr(no)
    unsure = ev.compare("plain", "small", margin=0.01)
    assert (unsure.within_margin, unsure.rows_needed) == (None, 370) and "about 370 rows" in repr(unsure)
    for margin in (-0.1, "0.1", True, float("nan"), 2):
        with pytest.raises(na.UsageError, match="margin"):
            ev.compare("plain", "small", margin=margin)


def test_a_judges_reason_cost_and_scale_are_in_the_results(sorting):
    schema = {"why": {"type": "string"}, "score": {"type": "integer", "min": 1, "max": 5}}
    sorting.project.define(
        skills=[{"name": "rate", "system": "Rate.", "prompt": "{{ai_output.why}}", "output_schema": schema}]
    )

    def answer(request):
        if "Rate." not in system_of(request):
            return sorting.answer(request)
        return says({"why": "<Too> long", "score": 2} if "long" in prompt_of(request) else {"why": "Fine", "score": 5})

    sorting.server.otherwise = answer
    for _ in range(2):  # The second time, every reply is reused.
        ev = sorting.evaluate(truth=None, scorers=[sorting.project.skill("rate")])
        assert ev.frame["rate.reason"].tolist()[:2] == ["Fine", "<Too> long"] and (ev.frame["rate.cost"] > 0).all()
        assert ev.summary.loc[0, "judge_cost"] == pytest.approx(ev.frame["rate.cost"].sum())
    assert 3.5 < ev.summary.loc[0, "high"] < 5
    assert "&lt;Too&gt; long" in ev._repr_html_() and 'judge "rate"' in repr(ev)


def test_every_row_that_got_worse_can_be_opened_and_is_known_by_its_title(sorting):
    table = messages(40).assign(notes="A long note that no prompt uses")
    variants = {"guided": sorting.guided, "guess": sorting.skill.using(system="Guess.")}
    shown = sorting.evaluate(variants, table).compare("guided", "guess")._repr_html_()
    assert all(f">message {n}<" in shown for n in range(40)) and "long note" not in shown
    assert "Rows 6 to 30" in shown and "Rows 31 to 40" in shown
    sorting.folder.edit("config.yaml", "  - name: inbox\n", '  - name: inbox\n    title: "Ticket {{id}}"\n')
    assert "Ticket m4" in repr(sorting.evaluate(sorting.project.pipeline("inbox")))


def test_long_names_leave_the_plots_their_room_and_stay_in_the_picture(sorting):
    names = [f"{'a very long name of a variant ' * 6}{n}" for n in range(3)]
    figure = sorting.evaluate(dict.fromkeys(names, sorting.skill), rows=4).plot()
    figure.draw_without_rendering()
    assert all(axes.get_window_extent().width > 3 * figure.dpi for axes in figure.axes)
    labels = figure.axes[0].get_yticklabels()
    assert len({label.get_text() for label in labels}) == 3 and all(it.get_window_extent().x0 >= 0 for it in labels)
