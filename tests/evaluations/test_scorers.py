"""Functions and judges as scorers, and agents as what is scored."""

import pandas as pd
import pytest
from support.model_server import prompt_of, says
from support.sorting import messages

import notebook_agent as na


def test_a_function_is_filled_from_the_row_the_label_and_the_final_data(sorting):
    async def agrees(label, ai_output, approved, unused=None):
        return approved and label == ai_output["topic"]

    ev = sorting.evaluate(
        sorting.project.pipeline("inbox"), scorers={"agrees": agrees, "length": lambda text: len(text)}
    )
    assert ev.summary["mean"].tolist() == pytest.approx([0.75, 0.75, 110 / 12])
    assert ev.summary.loc[2, "low"] < 110 / 12 < ev.summary.loc[2, "high"]


@pytest.mark.parametrize(
    ("scorer", "message"),
    [
        (lambda id: 1 / (id != "m3"), "it raised ZeroDivisionError"),
        (lambda id: None if id == "m3" else 1, "it gave null"),
        (lambda id: float("nan") if id == "m3" else 1, "where a score is true, false or a number"),
    ],
)
def test_a_scorer_that_breaks_is_an_error_with_its_row_and_never_a_zero(sorting, scorer, message):
    with pytest.raises(na.RunFailed, match=f'"mine" failed on row "m3" of "sort": .*{message}') as failure:
        sorting.evaluate(scorers={"mine": scorer}, key="id")
    assert (ev := failure.value.run).summary.loc[1, ["n", "mean", "not_run"]].tolist() == [11, 1, 1]
    with pytest.raises(na.UsageError, match="no score yet"):
        ev.save("sort")


def test_a_failed_row_gets_the_lowest_score_where_zero_would_be_the_best(sorting):
    sorting.server.otherwise = lambda it: says("no JSON") if "message 1\n" in prompt_of(it) else sorting.answer(it)
    ev = sorting.evaluate(scorers={"brevity": lambda text: -len(text)})
    assert ev.frame["brevity"].iloc[1] == -10


def test_a_judge_scores_each_distinct_answer_once_and_can_itself_be_evaluated(sorting):
    judge = sorting.project.skill("kind")
    ev = sorting.evaluate({"plain": sorting.skill, "same": sorting.skill.using(model="small")}, scorers=[judge])
    assert ev.summary.query("metric == 'kind'")["mean"].tolist() == [0.5, 0.5] and sorting.calls == 36
    labelled = pd.DataFrame(
        {"ai_output": [{"why": "ok"}, {"why": "long"}, {"why": "rude"}], "fine": [True, False, False]}
    )
    assert na.evaluate(judge, labelled, truth="fine", live=True).confusions().values.tolist() == [[False, True, 1]]


def test_a_judge_needs_a_score_and_its_failure_is_no_zero(sorting):
    with pytest.raises(na.UsageError, match='whose reply has a "score"'):
        sorting.evaluate(scorers=[sorting.skill])
    sorting.server.otherwise = lambda it: says("?") if "kind? ok" in prompt_of(it) else sorting.answer(it)
    with pytest.raises(na.RunFailed, match='the judge "kind" failed on row 0'):
        sorting.evaluate(scorers=[sorting.project.skill("kind")])


def test_a_scorer_that_was_imported_before_an_edit_scores_as_its_file_says(sorting):
    short = sorting.scorer()
    sorting.folder.edit("scorers.py", "MOST = 5", "MOST = 50")
    assert sorting.evaluate(scorers=[short]).summary.loc[1, "mean"] == 1


def test_an_agent_is_sent_each_message_and_hears_of_its_proposal_what_it_would_live(sorting):
    desk = sorting.project.agent("desk")
    table = pd.DataFrame({"message": ["Refund A1", "Refund A2"], "uses": [["find", "tag", "refund"]] * 2})
    ev = na.evaluate(
        {"usual": desk, "stingy": desk.using(system="Be stingy.")}, table, "uses", field="tools", live=True
    )
    assert ev.summary["mean"].tolist() == [1, 0] and sorting.written == []
    assert ev.frame["calls"].iloc[0][2] == {"name": "refund", "arguments": {"order": "A1"}}
    assert "nothing is applied yet" in str([each["messages"] for each in sorting.server.requests])
    assert sorting.project.runs().empty


@pytest.fixture
def traced(sorting):
    for order in ("A1", "A2", "A3"):
        chat = sorting.project.agent("desk").chat(live=True)
        chat.send(f"Refund {order}").proposals[0].confirm()
        chat.save(order)
    sorting.folder.remove("written.txt")
    sorting.folder.edit("actions.py", 'return {"total": 12}', 'wrote("find")')
    return sorting


def test_with_no_table_golden_traces_are_the_rows_and_no_tool_runs(traced):
    desk = traced.project.agent("desk")
    variants = {"usual": desk, "stingy": desk.using(system="Be stingy.")}
    ev, calls = na.evaluate(variants, live=True), traced.calls
    assert ev.summary[["metric", "n", "mean"]].values.tolist() == [["same_tools", 3, 1], ["same_tools", 3, 0]]
    pd.testing.assert_frame_equal(na.evaluate(variants, live=True).summary, ev.summary)
    assert traced.calls == calls and traced.written == []


def test_the_same_tool_on_another_order_is_not_the_same(traced):
    traced.server.otherwise = lambda _: says("", ("t1", "find", {"order": "A9"}))
    ev = na.evaluate(traced.project.agent("desk"), live=True)
    assert ev.summary.loc[0, ["mean", "failed"]].tolist() == [0, 0] and "A9" in ev.frame["error"].iloc[0]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("actions.py", "Look an order up.", "Find an order.", 'the description of tool "find"'),
        ("config.yaml", "Help the customer.", "Be stingy.", 'the system prompt of agent "desk"'),
        ("fixtures/golden/desk/A2.json", "Refund A2", "Please refund A2", "fixtures/golden/desk/A2.json"),
    ],
)
def test_an_agents_scorecard_goes_stale_while_its_test_stays_green(traced, file, old, new, named):
    na.evaluate(traced.project.agent("desk"), live=True).save("desk", at_least={"same_tools": 1})
    assert traced.folder.cli("eval").code == 0
    traced.folder.edit(file, old, new)
    assert (ran := traced.folder.cli("eval")).code == 1 and named in ran.output
    assert traced.folder.cli("test desk").code == 0
    assert traced.folder.cli("eval --live --save").code == ("stingy" in new)


def test_diff_marks_rows_names_its_sides_and_leaves_out_what_never_ran(sorting):
    plain = sorting.skill.map(messages(), live=True)
    whole = na.diff(plain, sorting.guided.map(messages(), live=True), truth="label", names=("old", "new"))
    assert whole.frame[["id", "old.topic", "change"]].values.tolist()[0] == ["m0", "delivery", "better"]
    assert 'old is sort, and new is sort with other vars at "sort"' in repr(whole) and "better in 3" in repr(whole)
    sorting.folder.edit("config.yaml", "modules:", "budgets: {per_day_tokens: 1650}\nmodules:")
    cut_short = sorting.skill.using(system="Other.").map(messages(), live=True, concurrency=1)
    ran = (cut_short.frame["status"] == "completed").sum()
    part = na.diff(plain, cut_short, truth="label")
    assert 0 < ran < 12 and part.frame.empty and part.accuracy["a"] == part.accuracy["b"]
    assert f"not having run on both sides: {12 - ran} row" in repr(part)


@pytest.mark.parametrize("rule", ["never_say: [done]", "must_say_one_of: [confirm]"])
def test_an_answer_that_breaks_the_agents_own_rules_fails_its_trace(traced, rule):
    na.evaluate(traced.project.agent("desk"), live=True).save("desk", at_least={"same_tools": 1})
    traced.folder.edit("config.yaml", "{name: desk,", f"{{name: desk, {rule},")
    assert f"has gained its {rule.partition(':')[0]}" in traced.folder.cli("eval").output
    ev = na.evaluate(traced.project.agent("desk"), live=True)
    assert ev.summary.loc[0, ["mean", "failed"]].tolist() == [0, 3] and rule.partition(":")[0] in repr(ev)
    assert traced.folder.cli("eval --live").code == 1


def test_a_pass_that_proves_little_says_so(traced):
    na.evaluate(traced.project.agent("desk"), live=True).save("desk", at_least={"same_tools": 0})
    assert "More rows" not in (output := traced.folder.cli("eval --live").output) and "Not compared" not in output
    traced.folder.edit("config.yaml", "Help the customer.", "Be stingy.")
    assert "same_tools is lower than on the scorecard. More rows" in traced.folder.cli("eval --live").output
    assert traced.folder.cli("record desk --live --overwrite").code == 0
    assert "Not compared, as new or changed: 3 traces." in traced.folder.cli("eval --live").output


def test_of_three_variants_the_one_that_got_worse_is_shown(traced):
    desk = traced.project.agent("desk")
    variants = {"old": desk, "stingy": desk.using(system="Be stingy."), "kind": desk.using(system="Be kind.")}
    assert '"stingy" is worse than "old" in 3 rows' in repr(na.evaluate(variants, live=True))
