"""Each item is a run of its own, for which its parent waits."""

import pytest
from support.morning import decide

import notebook_agent as na

A, B = ("A", 1, "Sorry."), ("B", 1, "Sorry.")


def test_the_parent_waits_for_its_children_and_then_goes_on(inbox):
    run = inbox.morning()
    assert (run.status, run.pending, inbox.sent) == ("waiting", None, [])
    assert run.children.frame[["id", "status"]].values.tolist() == [["A", "waiting"], ["B", "waiting"]]
    decide(run, "approve", "skip")
    assert (run.status, inbox.sent) == ("completed", [A, ("digest", ["completed", "skipped"])])
    assert [reply["data"]["ai_output"] for reply in run.data["replies"]] == [{"reply": "Sorry."}] * 2


def test_a_decision_in_another_process_takes_the_parent_on(inbox):
    run = inbox.morning()
    first, second = run.children.frame["run_id"]
    inbox.folder.load().open(first).approve()
    assert run.status == "waiting"
    assert inbox.folder.cli(f"approve {second}").code == 0
    assert (run.status, inbox.sent) == ("completed", [A, B, ("digest", ["completed"] * 2)])


def test_the_parent_has_no_request_to_approve(inbox):
    with pytest.raises(na.DecisionError, match="children"):
        inbox.morning().approve()
    assert inbox.sent == []


def test_an_item_is_one_record_whichever_parent_starts_it(inbox):
    decide(inbox.morning("A"), "approve")
    decide(inbox.morning("AB", key="tomorrow"), "approve")
    assert inbox.map(inbox.emails("AB")).frame["status"].tolist() == ["completed"] * 2
    assert ([sent for sent in inbox.sent if sent[0] != "digest"], len(inbox.server.requests)) == ([A, B], 2)


def test_the_parent_is_charged_once_for_its_children(inbox):
    run = inbox.morning()
    spent = run.children.frame["input_tokens"].sum()
    decide(run.resume(), "approve", "approve")
    assert run.trace[["step", "status"]].values.tolist() == [["replies", "completed"], ["digest", "completed"]]
    assert run.trace["input_tokens"].sum() == inbox.folder.load().runs()["input_tokens"].sum() == spent > 0


def test_a_saved_parent_replays_with_its_items(inbox):
    run = inbox.morning()
    decide(run, "approve", "skip")
    inbox.folder.load().open(run.id).save()
    assert [line["key"] for line in inbox.folder.json("fixtures/morning/replies.json")["items"]] == ["A", "B"]
    assert inbox.folder.cli("test morning --strict").code == 0
    assert [reply["status"] for reply in inbox.folder.load().pipeline("morning").run().result["replies"]] == [
        "completed",
        "skipped",
    ]
    inbox.folder.edit("fixtures/morning/replies.json", '"action": "skip"', '"action": "approve"')
    assert 'item "B"' in inbox.folder.cli("test morning").output


def test_a_gate_that_an_item_may_pass_by_is_no_gate_of_its_own(inbox):
    inbox.config("{name: review, type: approval}", "{name: review, type: approval, when: amount > 5}")
    inbox.config("      - {name: replies,", "      - {name: all, type: approval}\n      - {name: replies,")
    with pytest.raises(na.ProjectError, match="does not cover the items"):
        inbox.morning()
    inbox.config("action: send}", "action: send, when: amount > 5}")
    assert (inbox.morning().approve().status, len(inbox.sent)) == ("completed", 1)
