"""Named approvers and the quorum, on every surface but the inbox."""

import time

import pytest
from support.post_room import GATE, approve

import notebook_agent as na
from notebook_agent.api.internals import control_of
from notebook_agent.engine import commands
from notebook_agent.ui.cards.run_card import RunCard

PANEL = "type: approval, approvers: [ann, Bob, cy], quorum: 2"
SENT = [("A", 12.5, "Sorry.")]


@pytest.fixture
def be(monkeypatch):
    return lambda name: monkeypatch.setenv("LOGNAME", name)


@pytest.fixture
def desk(room):
    room.config("review, type: approval", f"review, {PANEL}")
    return room


def test_it_takes_two_different_approvers_whatever_the_surface(desk, be):
    run = desk.run()
    be("dan")
    for decide in (run.approve, run.skip, lambda: run.adjust("Shorter.")):
        with pytest.raises(na.DecisionError, match='dan is not an approver of "review"'):
            decide()
    be("ann")
    assert run.approve(note="Fine.").status == "waiting" and "ann has approved it: Fine." in repr(run)
    with pytest.raises(na.DecisionError, match="ann has approved this already"):
        desk.run().approve()
    assert desk.sent == []
    be("bob")
    assert desk.folder.cli(f"approve {run.pending.id}").code == 0 and desk.sent == SENT
    assert desk.folder.load().approvals()[["who", "via"]].values.tolist() == [["ann", "code"], ["bob", "terminal"]]


def test_a_batch_and_a_card_count_people_too(desk, be):
    be("dan")
    batch = desk.map()
    with pytest.raises(na.DecisionError, match="not an approver"):
        batch.decide(batch.pending.assign(decision="approve"))
    be("ann")
    assert "ann has approved" in batch.decide(batch.pending.assign(decision="approve")).pending["warning"].iloc[0]
    card = RunCard(control_of(run := desk.folder.load().open(batch.frame["run_id"].iloc[0])))
    be("cy")
    card.receive({"type": "decide", "request": run.pending.id, "action": "approve"})
    assert card.state()["outcomes"] == ["review approved by ann and cy"] and desk.sent == SENT


def test_one_skip_ends_it(desk, be):
    be("ann")
    run = desk.run().approve()
    be("cy")
    assert run.skip().status == "skipped" and desk.sent == []


def test_an_edit_starts_it_again_and_the_next_approver_sees_that_edit(desk, be):
    be("ann")
    run = desk.run().approve()
    old = run.pending.id
    be("bob")
    approve(run, edit={"reply": "Bob's."})
    assert (run.pending.draft, run.pending.writes[0]["args"]["ai_output"], desk.sent) == ({"reply": "Bob's."},) * 2 + (
        [],
    )
    be("cy")
    with pytest.raises(na.DecisionError, match="bob has edited this draft"):
        run.approve(request=old)
    approve(run, edit={"reply": "Cy's."})
    be("ann")
    approve(run)
    assert desk.sent == [("A", 12.5, "Cy's.")]
    assert run.save() and desk.folder.load().test("mail", strict=True).ok
    assert desk.folder.json("fixtures/mail/review.json") == {
        "action": "approve",
        "by": ["cy", "ann"],
        "edit": {"reply": "Cy's."},
    }


def test_an_edit_that_is_taken_back_needs_a_second_person_too(desk, be):
    be("ann")
    run = desk.run().approve(edit={"reply": "Mine."})
    be("bob")
    assert approve(run, edit={"reply": "Sorry."}).status == "waiting"
    be("ann")
    approve(run)
    assert desk.sent == SENT


@pytest.mark.parametrize("how", ["rewrite", "expiry"])
def test_a_rewrite_or_an_expiry_starts_it_again(desk, be, monkeypatch, how):
    desk.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    be("ann")
    run, now = desk.run().approve(), time.time
    old = run.pending.id
    be("bob")
    if how == "rewrite":
        run.adjust("Shorter.")
    else:
        monkeypatch.setattr(time, "time", lambda: now() + 3601)
        run.reopen()
    assert approve(run).status == "waiting" and run.pending.id != old and desk.sent == []


def test_a_request_that_a_newer_one_replaced_says_so_after_an_approval_too(desk, be):
    be("ann")
    run = desk.run().approve()
    old = run.pending.id
    other = run.fork("review").resume()
    for name in ("bob", "cy"):
        be(name)
        approve(other)
    assert run.pending.id != old
    with pytest.raises(na.DecisionError, match="no longer open"):
        run.approve(request=old)


def test_approvers_who_are_named_after_the_request_still_hold(room, be):
    be("dan")
    run = room.run()
    room.config("review, type: approval", f"review, {PANEL}")
    assert run.approve().status == "waiting" and room.sent == []
    for name in ("ann", "bob"):
        be(name)
        approve(run)
    assert room.sent == SENT


def test_removing_the_gate_does_not_remove_its_approvers(desk, be):
    desk.run()
    desk.config(f"      - {{name: review, {PANEL}}}\n", "")
    be("dan")
    with pytest.raises(na.DecisionError, match="not an approver"):
        approve(desk.run())
    assert desk.sent == []


def test_a_decision_that_got_past_the_count_makes_no_write(desk, be):
    be("ann")
    session = control_of(run := desk.run()).session
    session.apply(lambda state: commands.decide(state, run.pending.id, session.choice("approve", "code")))
    assert run.resume().status == "waiting" and desk.sent == []


def test_fixtures_coverage_and_the_contract_know_of_it(desk, be):
    be("ann")
    run = desk.run().approve()
    be("bob")
    approve(run).save()
    project = desk.folder.load()

    def reaches_quorum():
        return project.coverage("mail").frame.query("kind == 'quorum'")["cases"].tolist()

    assert reaches_quorum() == [1] and project.pipeline("mail").run().approve().status == "completed"
    desk.folder.write("fixtures/mail/review.json", {"action": "approve", "by": ["ann", "ANN"]})
    with pytest.raises(na.CheckFailed, match="needs 2 of ann, Bob, cy"):
        project.test("mail")
    desk.folder.write("fixtures/mail/review.json", {"action": "approve"})
    assert reaches_quorum() == [0] and '"by"' in repr(project.coverage("mail"))
    desk.config("cy]", "cy, dan]")
    with pytest.raises(na.CheckFailed, match="approvers"):
        project.test("mail")


def test_a_quorum_that_cannot_be_reached_is_refused_live(desk):
    desk.config("quorum: 2", "quorum: 4")
    with pytest.raises(na.ProjectError, match="at least that many people"):
        desk.run()
    assert desk.server.requests == []


def test_nor_does_removing_it_while_another_gate_stays(room, be):
    room.config(GATE, (boss := f"      - {{name: boss, {PANEL}}}\n") + GATE)
    be("ann")
    room.run().skip()
    room.config(boss, "")
    be("dan")
    assert (run := approve(room.run())).pending.step == "boss" and room.sent == []
    for name in ("ann", "bob"):
        be(name)
        approve(run)
    assert room.sent == SENT


def test_a_proposal_behind_the_gate_is_for_its_approvers(room, be):
    room.config("check, type: approval", f"check, {PANEL}")
    room.calls(("refund", {"order": "A1"}))
    run = room.run(pipeline="helped")
    for name in ("ann", "bob", "cy"):
        be(name)
        approve(run)
    be("dan")
    with pytest.raises(na.DecisionError, match="not an approver"):
        approve(run)
    assert room.sent == []
    be("ann")
    assert approve(run).status == "completed" and room.sent == [("refund", "A1")]


def test_after_an_edit_the_others_still_see_what_the_gates_template_showed(desk, be):
    desk.config("name: review,", 'name: review, draft: "Pay {{amount}}: {{ai_output.reply}}",')
    be("ann")
    card = RunCard(control_of(run := desk.run()))
    assert "Before the edit, this read: Pay 12.5: Sorry." in repr(approve(run, edit={"reply": "Edited."}))
    card.refresh()
    assert card.state()["outcomes"] == ["review approved by ann with an edit, towards a quorum of 2 that starts again"]
