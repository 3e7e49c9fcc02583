"""A parent is run again, superseded, raced, revised, forked and stepped, and no item is sent twice."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.model_server import prompt_of, says
from support.morning import EACH, decide, statuses
from support.post_room import GATE, approve

import notebook_agent as na

LISTS = """\
      - {name: list, type: ai, prompt: List, output_schema: {emails: {type: array}}}
"""
LINES = [
    {"key": name, "fixtures": {"draft": {"text": '{"reply": "Sorry."}'}, "review": {"action": action}}}
    for name, action in (("A", "approve"), ("B", "skip"))
]


def ids_of(run):
    return run.children.frame["run_id"].tolist()


def started(inbox, live=True):
    inbox.folder.write("fixtures/morning/replies.json", {"items": LINES})
    return inbox.folder.load().pipeline("morning").start({"emails": inbox.emails("AB")}, live=live, key="today")


def test_run_all_again_pays_and_sends_nothing_more(inbox):
    for _ in range(3):
        run = inbox.morning()
        run.children.decide(run.children.pending.assign(decision="approve"))
    assert (run.status, inbox.mailed, len(inbox.digests), len(inbox.server.requests)) == ("completed", "AB", 1, 2)
    assert inbox.folder.load().runs()["name"].tolist() == ["morning", "mail", "mail"]


def test_a_superseded_parent_closes_its_waiting_children(inbox):
    decide(old := inbox.morning(), "approve", "")
    stale = old.children.pending.assign(decision="approve")
    inbox.reword()
    new = inbox.morning()
    assert (old.status, statuses(old), statuses(new)) == ("skipped", ["completed", "skipped"], ["completed", "waiting"])
    with pytest.raises(na.DecisionError, match="superseded"):
        old.children.decide(stale)
    decide(new, "approve")
    assert (old.resume().status, inbox.mailed, len(inbox.digests)) == ("skipped", "AB", 1)


def test_a_superseded_parent_closes_its_grandchildren_too(inbox):
    inbox.run({"days": inbox.days("AB")}, "w", "week")
    inbox.reword()
    inbox.run({"days": inbox.days("AB")}, "w", "week")
    assert inbox.folder.load().runs()["status"].tolist().count("skipped") == 4


def test_a_child_that_another_run_superseded_is_not_taken_for_skipped(inbox):
    run = inbox.morning()
    inbox.map([{"id": "A", "amount": 2}])
    decide(run, "approve")
    assert (run.status, inbox.digests) == ("waiting", [])
    decide(run, "approve")
    assert (inbox.mailed, inbox.digests) == ("AB", [["completed"] * 2])


def test_deciding_a_shared_child_takes_only_one_parent_on_and_the_other_says_how(inbox):
    first, second = inbox.morning("A"), inbox.morning("A", "tomorrow")
    decide(first, "approve")
    assert (first.status, second.status, f"resume {second.id}" in repr(second)) == ("completed", "ready", True)
    assert (second.resume().status, inbox.mailed) == ("completed", "A")


def test_deciding_a_child_as_the_row_of_a_map_takes_its_parent_on(inbox):
    run, batch = inbox.morning(), inbox.map(inbox.emails("AB"))
    batch.decide(batch.pending.assign(decision="approve"))
    assert (run.status, inbox.mailed, len(inbox.digests)) == ("completed", "AB", 1)


def at_once(*works):
    barrier = threading.Barrier(len(works))
    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(lambda work: (barrier.wait(), work())[1], works))


def test_parents_and_a_map_that_race_for_the_same_items_send_each_once(inbox):
    inbox.config(GATE, "")
    inbox.folder.load().runs()
    ids = "ABCDEFGHIJKL"
    *runs, _ = at_once(
        lambda: inbox.morning(ids), lambda: inbox.morning(ids[::-1], "tomorrow"), lambda: inbox.map(inbox.emails(ids))
    )
    assert [run.status for run in runs] == ["completed"] * 2
    assert (inbox.mailed, len(inbox.server.requests), inbox.digests) == (ids, 12, [["completed"] * 12] * 2)


def test_parents_that_race_to_supersede_the_same_items_end_up_with_the_same_children(inbox):
    inbox.morning(ids := "ABCDEFGHIJKL", "yesterday")
    inbox.reword()
    first, second = at_once(lambda: inbox.morning(ids), lambda: inbox.morning(ids, "tomorrow"))
    assert (ids_of(first), set(statuses(first))) == (ids_of(second), {"waiting"})


def test_the_last_children_decided_at_once_take_the_parent_on_once(inbox):
    run = inbox.morning("ABCD")
    at_once(*(inbox.folder.load().open(child).approve for child in ids_of(run)))
    assert (run.status, inbox.mailed, len(inbox.digests)) == ("completed", "ABCD", 1)


def test_a_child_decided_while_the_parent_is_still_at_work_does_not_strand_it(inbox):
    inbox.config(GATE, GATE.replace("}", """, when: 'id == "A"'}"""))
    waiting = inbox.map(inbox.emails("A")).frame["run_id"][0]
    inbox.server.otherwise = lambda _: inbox.folder.load().open(waiting).approve() and says({"reply": "Sorry."})
    assert (inbox.morning().status, inbox.mailed, len(inbox.digests)) == ("completed", "AB", 1)


@pytest.fixture
def listing(inbox):
    """The model lists the ids, a person checks the list, and each id gets a mail."""
    inbox.config(EACH, LISTS + GATE + EACH.replace("emails", "ai_output.emails").replace("id}", "item}"))
    inbox.config("action: send}", "action: send, vars: {amount: 1}}")
    inbox.code("send(id,", "send(item,")
    inbox.code("note(id,", "note(item,")
    inbox.folder.edit("skills/draft.yaml", "{{id}}", "{{item}}")
    inbox.server.script = [says({"emails": ["A", "B"]})]
    return inbox


def test_the_children_follow_an_edit_of_the_list(listing):
    run = approve(listing.run({}, "k", "morning"), edit={"emails": ["C"]})
    assert (run.children.pending["item"].tolist(), listing.sent) == (["C"], [])
    decide(run, "approve")
    assert listing.mailed == "C"


def test_the_children_follow_an_adjusted_list(listing):
    run = listing.run({}, "k", "morning")
    listing.server.script = [says({"emails": ["B"]})]
    assert approve(run.adjust("Only B")).children.pending["item"].tolist() == ["B"]


def test_going_back_before_the_step_keeps_the_children_that_are_still_listed(listing):
    run = approve(listing.run({}, "k", "morning"))
    kept = ids_of(run)[1]
    listing.server.script = [says({"emails": ["B", "C"]})]
    approve(run.step("list", again=True).resume())
    assert (ids_of(run)[0], sorted(map(prompt_of, listing.server.requests))[:3]) == (
        kept,
        ["Answer A", "Answer B", "Answer C"],
    )
    decide(run, "approve", "approve")
    assert (listing.mailed, listing.digests) == ("BC", [["completed"] * 2])


@pytest.mark.parametrize("at", ["replies", "digest"])
def test_a_fork_repeats_no_write_of_a_child(inbox, at):
    decide(run := inbox.morning(), "approve", "skip")
    fork = run.fork(at).resume()
    assert (fork.status, ids_of(fork), inbox.mailed, len(inbox.digests)) == ("completed", ids_of(run), "A", 1)


def test_an_offline_fork_has_the_children_that_it_inherited(inbox):
    run = started(inbox, live=False).step("digest")
    assert statuses(run.fork("digest")) == ["completed", "skipped"]


@pytest.mark.parametrize("live", [True, False])
def test_a_stepped_parent_only_ends_the_step(inbox, monkeypatch, live):
    monkeypatch.setenv("NOTEBOOK_AGENT_INTERACTIVE", "1")
    run = started(inbox, live).step("replies")
    with pytest.raises(na.ApprovalPending, match="2 items wait"):
        run.step("digest")
    decide(run, "skip", "approve")
    assert (run.status, inbox.digests) == ("ready", [])
    assert [reply["status"] for reply in run.data["replies"]] == ["skipped", "completed"]
    assert (run.step("digest").status, len(inbox.sent)) == ("completed", 2 * live)


@pytest.mark.parametrize("go_on", [lambda run: run.step("digest"), lambda run: run.resume()], ids=["step", "resume"])
def test_with_nobody_there_fixtures_decide_the_children_of_a_step_that_is_passed(inbox, go_on):
    run = started(inbox, live=False).step("replies")
    assert statuses(run) == ["waiting"] * 2
    assert (go_on(run).status, statuses(run)) == ("completed", ["completed", "skipped"])


def test_no_fixture_decides_a_live_child(inbox):
    run = started(inbox)
    with pytest.raises(na.ApprovalPending):
        run.step("digest")
    with pytest.raises(na.ApprovalPending):
        _ = run.resume().result
    assert (statuses(run), inbox.sent) == (["waiting"] * 2, [])


def test_step_again_gives_fresh_children_and_repeats_no_write(inbox):
    decide(run := started(inbox).step("replies"), "approve", "")
    old = ids_of(run)
    assert ids_of(run.step("replies")) == old
    assert not set(ids_of(run.step("replies", again=True))) & set(old)
    assert (inbox.folder.load().open(old[1]).status, len(inbox.server.requests)) == ("skipped", 4)
    decide(run, "approve", "approve")
    assert (run.status, inbox.mailed) == ("ready", "AB")


def test_stepping_after_an_edit_of_the_child_runs_the_items_anew(inbox):
    run = started(inbox).step("replies")
    inbox.reword()
    decide(run.step("replies"), "approve", "skip")
    assert (run.status, inbox.mailed, len(inbox.server.requests)) == ("ready", "A", 4)
