import json

import numpy as np
import pandas as pd
import pytest
from support.folder import TICKET

import notebook_agent as na


@pytest.fixture(autouse=True)
def attended(monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_INTERACTIVE", "1")


def begin(folder, how="start", **more):
    return getattr(folder.load().pipeline("tickets"), how)(TICKET, **more)


def with_rewrites(folder, count):
    folder.write(
        "fixtures/tickets/triage.json",
        [{"text": json.dumps({"urgency": 4, "reply": f"v{n}"})} for n in range(count + 1)],
    )


def statuses(run):
    return list(zip(run.trace["step"], run.trace["status"], strict=True))


def test_an_edited_skill_repeats_only_its_step_and_drops_later_decisions(tickets, server):
    tickets.edit("config.yaml", "steps:", "steps:\n      - {name: first, type: ai, prompt: Hello}")
    run = begin(tickets, live=True)
    assert (run.status, server.requests) == ("ready", [])
    run.step("triage").step("triage").step("review").approve()
    assert (run.status, len(server.requests), tickets.outbox()) == ("ready", 2, [])
    tickets.edit("skills/triage.yaml", "Rate", "Judge")
    run.step("first").step("triage")
    assert [request["messages"][0]["content"][:5] for request in server.requests] == ["Hello", "Rate ", "Judge"]
    with pytest.raises(na.ApprovalPending):
        run.step("send")
    assert run.trace.query("step == 'triage'")["attempt"].tolist() == [1, 2]


def test_a_write_repeats_only_with_again(tickets, server):
    tickets.edit("config.yaml", '        once: "{{ticket_id}}"\n', "")
    run = begin(tickets, live=True).step("review").approve().step("send").step("send")
    run.step("review", again=True).approve(edit={"reply": "Other"}).step("send")
    assert "already ran with other arguments" in run.error
    assert len(tickets.outbox()) == 1
    assert (run.step("send", again=True).status, len(tickets.outbox())) == ("completed", 2)


def test_a_second_approve_cannot_answer_a_later_gate_or_an_unseen_rewrite(tickets):
    tickets.edit("config.yaml", "type: approval}", "type: approval}\n      - {name: second, type: approval}")
    with_rewrites(tickets, 1)
    run = begin(tickets, "run")
    first = run.pending.id
    run.adjust("again")
    for stale, message in ((run.approve, "not seen"), (lambda: run.approve(request=first), "already adjusted")):
        with pytest.raises(na.DecisionError, match=message):
            stale()
    assert run.pending.draft["reply"] == "v1"
    with pytest.raises(na.DecisionError, match="not seen"):
        run.approve().approve()
    assert run.resume().pending.step == "second"


def test_adjust_stops_at_max_adjust(tickets):
    tickets.edit("config.yaml", "type: approval", "type: approval, max_adjust: 1")
    with_rewrites(tickets, 2)
    run = begin(tickets, "run").adjust("one")
    with pytest.raises(na.DecisionError, match="max_adjust"):
        run.adjust("two", request=run.pending.id)
    assert run.approve().status == "completed"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda run: run.step("reveiw"), 'Did you mean "review"'),
        (lambda run: run.approve(edit={"urgency": 9}), "does not fit the schema: urgency"),
        (lambda run: run.approve(edit={"repyl": "x"}), 'Did you mean "reply"'),
        (lambda run: run.adjust(" "), "say in words"),
        (lambda run: run.resolve(done=True), "nothing to resolve"),
        (lambda run: run.fork("nowhere"), "has no step"),
        (lambda run: run.result, 'waits at "review"'),
    ],
)
def test_a_mistake_is_explained_and_leaves_the_run_usable(tickets, mistake, message):
    run = begin(tickets, "run")
    with pytest.raises(na.Error, match=message):
        mistake(run)
    assert run.approve().status == "completed"
    with pytest.raises(na.DecisionError, match="completed, not waiting"):
        run.skip()


def test_an_edit_reaches_what_was_derived_from_the_draft_and_asks_about_a_changed_write(tickets, server):
    tickets.edit(
        "config.yaml",
        "      - {name: review",
        "      - {name: shout, type: deterministic, action: shout}\n      - {name: review",
    )
    tickets.edit(
        "actions.py",
        "@na.action",
        '@na.action(effect="pure")\ndef shout(ai_output): return {"email": ai_output["reply"].upper()}\n@na.action',
    )
    run = begin(tickets, "run", live=True).approve(edit={"reply": "mine"})
    assert (run.pending.writes[0]["args"]["email"], tickets.outbox()) == ("MINE", [])
    run.approve().save("edited")
    assert tickets.outbox() == ["To: MINE\nmine"]


def test_a_fork_has_earlier_results_no_decisions_and_its_own_life(tickets, server):
    run = begin(tickets, "run", live=True).approve()
    fork = run.fork(at="send")
    assert statuses(fork) == [("triage", "reused"), ("review", "waiting")]
    assert (fork.skip().status, run.status, len(server.requests)) == ("skipped", "completed", 1)
    assert na.diff(run, fork).frame.index.tolist() == ["review", "send"]
    assert not begin(tickets).fork("triage").live


def test_with_nobody_there_the_fixture_answers_only_when_something_needs_it(tickets, monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_INTERACTIVE", "0")
    assert begin(tickets).step("review").step("review").status == begin(tickets, "run").status == "waiting"
    assert begin(tickets).step("send").status == begin(tickets, "run").resume().status == "completed"
    tickets.write("fixtures/tickets/review.json", {"action": "skip"})
    assert "sent" not in begin(tickets, "run").result


def test_an_offline_key_reopens_the_run(tickets):
    pipeline = tickets.load().pipeline("tickets")
    assert len({pipeline.run(TICKET, key="k").approve().id for _ in range(2)}) == 1
    assert pipeline.run(TICKET | {"text": "Other"}, key="k").status == "waiting"


def test_traces_have_fixed_columns_and_dtypes(tickets, server):
    traces = [
        begin(tickets).trace,
        begin(tickets, "run").skip("no").trace,
        begin(tickets, "run", live=True).approve().trace,
    ]
    whole = pd.concat(traces)
    assert (
        " ".join(whole.columns)
        == "step type attempt status source input output error model input_tokens output_tokens cost seconds"
    )
    assert all(trace.dtypes.equals(whole.dtypes) for trace in traces)
    assert whole["source"].tolist() == ["fixture", "person", "live", "person", "live"]
    assert traces[1]["seconds"].isna().all()


def test_run_data_is_a_normalised_copy(tickets):
    odd = {"n": np.int64(3), "gap": np.nan, "day": pd.Timestamp("2026-01-31"), "list": [pd.NA]}
    pipeline = tickets.load().pipeline("tickets")
    run = pipeline.start(odd)
    run.data["list"].append(1)
    assert json.dumps(run.data) == '{"n": 3, "gap": null, "day": "2026-01-31T00:00:00", "list": [null]}'
    with pytest.raises(na.UsageError, match="a.b is a set"):
        pipeline.start({"a": {"b": {1}}})


def test_save_refuses_to_replace_and_shows_the_diff(tickets):
    begin(tickets, "run").approve().save("kept")
    before, run = tickets.contents(), begin(tickets, "run", scenario="kept").skip()
    with pytest.raises(na.ProjectError, match=r'(?s)-  "action": "approve".*\+  "action": "skip".*--overwrite'):
        run.save()
    for name in ("../out", "_x", "a/b", ""):
        with pytest.raises(na.UsageError):
            run.save(name)
    assert tickets.contents() == before
    run.save(overwrite=True)
    assert tickets.load().test(scenario="kept").results[0]["outcome"] == "skipped"


def test_save_refuses_a_run_that_would_not_replay(folder):
    ticks = iter(range(9))

    @na.action(effect="pure")
    def clock():
        return {"now": next(ticks)}

    project = folder.load()
    project.define(
        pipelines=[{"name": "p", "steps": [{"name": "a", "type": "deterministic", "action": "clock"}]}],
        functions=[clock],
    )
    with pytest.raises(na.CheckFailed, match="data.now: 1, expected 0"):
        project.pipeline("p").run().save()
    assert folder.contents() == {}
