"""A record makes each write once."""

import dataclasses
import enum
import uuid
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pydantic
import pytest
from support.model_server import says
from support.post_room import GATE, ROW, SEND, approve

import notebook_agent as na
from notebook_agent.api.internals import control_of


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (12.5, "12.50"),
        (7, 7.0),
        (7, " 7"),
        (1300, "1,300.00"),
        (12.5, "12,50"),
        (True, "TRUE"),
        (0.1, np.float32(0.1)),
        (12345678901234567, 1.2345678901234568e16),
        ("2026-01-31", pd.Timestamp("2026-01-31")),
        ({"net": [1.5]}, {"net": ["1.50"]}),
        (pd.DataFrame({"n": [1, 2]}), pd.DataFrame({"n": ["1", "2.0"], "added": 0})),
    ],
    ids=repr,
)
def test_a_retyped_value_is_the_same_argument(room, first, second):
    room.run(ROW | {"amount": first}).approve()
    again = room.run(ROW | {"amount": second, "added": 1}).approve()
    assert (again.trace["status"].iloc[-1], len(room.sent)) == ("deduplicated", 1)


@pytest.mark.parametrize(
    ("first", "second"),
    [(12.5, 12.51), (16777217, 16777216.0), ("12345678901234567", "12345678901234568"), ("a", "A"), (None, 0)],
)
def test_a_changed_argument_is_held_whatever_was_approved(room, first, second):
    room.run(ROW | {"amount": first}).approve()
    held = room.run(ROW | {"amount": second}).approve()
    assert ("already ran with different arguments" in held.error, len(room.sent)) == (True, 1)
    held.resume(again=True)
    assert [amount for _, amount, _ in room.sent] == [first, second]


def test_keys_that_are_equal_as_numbers_write_once(room):
    for key in ("007", 7, "7.0"):
        room.run(key=key).approve()
    assert len(room.sent) == 1


def test_an_action_that_takes_every_column_is_not_repeated_for_an_added_one(room):
    room.code("ai_output):", "ai_output, **others):")
    room.run(key="A").approve()
    assert (room.map([ROW | {"added": 1}]).frame["status"][0], len(room.sent)) == ("completed", 1)


def test_a_change_to_unused_data_does_not_repeat_the_very_same_write(room):
    for seen in (1, 2):
        room.run(ROW | {"seen": seen}).approve()
    assert len(room.sent) == 1


def test_two_steps_with_one_action_keep_their_own_writes_through_renames(room):
    step = "      - {{name: {}, type: deterministic, action: send, vars: {{id: {}}}}}\n"
    room.config(SEND, step.format("first", "customer") + step.format("second", "manager"))
    room.run().approve()
    assert room.folder.cli("rename mail first x").code == room.folder.cli("rename mail second y").code == 0
    assert room.run().approve().status == "completed"
    assert [to for to, _, _ in room.sent] == ["customer", "manager"]


@pytest.mark.parametrize(("key", "mails"), [("k", 1), (None, 3)])
def test_a_fork_belongs_to_the_record_of_its_key(room, key, mails):
    run = room.run(key=key).approve()
    for _ in range(2):
        run = approve(run.fork("review").step("review")).resume()
    assert (run.status, len(room.sent)) == ("completed", mails)


def test_a_fork_that_writes_first_stops_its_parent_and_is_not_reopened_by_the_key(room):
    parent = room.run()
    approve(parent.fork("review").step("review")).resume()
    assert (parent.status, room.run().id) == ("waiting", parent.id)
    assert (approve(parent).status, len(room.sent)) == ("completed", 1)


def test_a_new_run_supersedes_only_the_waiting_run_of_its_own_record(room):
    old, other = room.run(), room.run(key="other")
    request, before = old.pending.id, room.folder.read("skills/draft.yaml")
    room.reword()
    new = room.run()
    assert [run.status for run in (old, other, new)] == ["skipped", "waiting", "waiting"]
    assert f"superseded by run {new.id}" in repr(old) and "skipped" not in repr(new.pending)
    with pytest.raises(na.DecisionError, match=f"superseded.*{new.id}"):
        old.approve(request=request)
    room.folder.write("skills/draft.yaml", before)
    assert room.run().id not in (old.id, new.id)
    assert (room.sent, len(room.folder.load().approvals())) == ([], 0)


def test_superseding_tells_of_the_approvals_that_it_drops(room, capsys):
    room.config(GATE, GATE.replace("review", "legal") + GATE)
    old = room.run().approve()
    room.reword()
    assert room.run().pending.step == "legal"
    assert f"run {old.id}, which had been approved at legal" in capsys.readouterr().err


def test_an_agent_step_repeats_no_call_of_its_record_even_in_other_words(room):
    room.calls(("tag", {"order": "A"}))
    room.run(pipeline="helped").approve()
    room.reword()
    room.calls(("tag", {"order": "A"}), ("tag", {"order": "B"}))
    assert room.run(pipeline="helped").approve().status == "completed"
    room.reword()
    room.calls(("tag", {"order": "a"}))
    held = room.run(pipeline="helped").approve()
    assert ("already ran with different arguments" in held.error, len(room.sent)) == (True, 2)
    assert (held.resume(again=True).status, room.sent[-1]) == ("completed", ("tag", "a"))


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Receipt:
    id: uuid.UUID
    path: PurePosixPath


class Booking(pydantic.BaseModel):
    colour: Colour


class Connection:
    pass


@pytest.mark.parametrize(
    ("returned", "kept"),
    [
        (Receipt(uuid.UUID(int=1), PurePosixPath("a/b")), {"id": str(uuid.UUID(int=1)), "path": "a/b"}),
        (Booking(colour="red"), {"colour": "red"}),
        ({"open": Connection(), "ids": {2, 1}, "n": float("inf")}, {"open": "<Connection>", "ids": [1, 2], "n": "inf"}),
        (iter([1]), "<list_iterator>"),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("save_as", [{"save_as": "out"}, {}])
def test_a_write_that_returned_has_happened(folder, returned, kept, save_as):
    made = []

    @na.action
    def book():
        made.append(1)
        return returned

    project = folder.load()
    steps = [{"name": "book", "type": "deterministic", "action": "book"} | save_as]
    project.define(pipelines=[{"name": "p", "steps": steps}], functions=[book])
    run = project.pipeline("p").run({}, live=True)
    assert (run.status, run.trace["output"][0], made) == ("completed", kept, [1])
    assert run.save() and project.test(strict=True).ok


def test_a_mended_write_is_shown_again_and_then_the_run_goes_to_its_end(room):
    room.config(SEND, SEND + SEND.replace("name: send", "name: copy").replace("}", ", vars: {id: B}}"))
    room.code('["reply"]', '["rply"]')
    run = room.run().approve()
    room.code('["rply"]', '["reply"]')
    assert "approving makes this write even if" in repr(run.resume(again=True).pending)
    reopened = room.folder.load().open(run.id)
    assert (approve(approve(reopened)).status, [to for to, _, _ in room.sent]) == ("completed", ["A", "B"])


def test_the_approval_of_a_repeat_is_good_for_one_try(room):
    room.folder.write("down", "")
    run = room.run().approve()
    room.code("note(id,", "note(str(id),")
    approve(run.resume(again=True))
    assert (run.resume().status, run.step("send").status, len(room.sent)) == ("failed", "failed", 2)


def test_a_mended_tool_is_confirmed_again(room):
    room.code('note("refund"', 'nte("refund"')
    room.calls(("refund", {"order": "A"}))
    run = approve(room.run(pipeline="helped").approve())
    room.code("nte(", "note(")
    assert (run.resume(again=True).status, room.sent) == ("waiting", [])
    assert (approve(run).status, room.sent) == ("completed", [("refund", "A")])


def test_rejecting_one_proposal_does_not_end_the_doubt_about_another(room):
    room.code('note("refund", order)', 'note("refund", order)\n    raise KeyboardInterrupt')
    room.calls(("refund", {"order": "A"}), ("refund", {"order": "B"}))
    first, second = (chat := room.chat()).send("Go").proposals
    with pytest.raises(KeyboardInterrupt):
        first.confirm()
    second.reject()
    with pytest.raises(na.RunFailed, match="never ended"):
        chat.send("And?")
    chat.resolve(done=True)
    assert (first.status, room.sent) == ("applied", [("refund", "A")])


def rename_step_and_action(room):
    room.code("def send(", "def send_mail(")
    room.config(SEND, SEND.replace("send", "send_mail"))


def test_a_step_that_has_appeared_is_held_back_by_a_write_that_is_gone(room):
    approve(room.run())
    rename_step_and_action(room)
    run = approve(room.run())
    assert (run.status, len(room.sent)) == ("failed", 1) and "give the step `was: [send]`" in run.error
    assert (run.resume(again=True).status, len(room.sent)) == ("completed", 2)


def test_such_a_step_runs_once_the_old_one_is_back_with_a_false_condition(room):
    approve(room.run())
    room.config(SEND, SEND.replace("}", ", when: false}") + SEND.replace("name: send", "name: copy"))
    assert (approve(room.run()).status, len(room.sent)) == ("completed", 2)


def test_a_step_that_has_appeared_is_guarded_by_a_request_for_one_that_is_gone(room):
    room.run().skip()
    room.config(GATE, "")
    rename_step_and_action(room)
    run = room.run()
    assert (run.status, room.sent) == ("waiting", []) and "was skipped" in str(run.pending)


def test_texts_that_a_model_wrote_are_compared_as_they_are_spelt(room):
    orders = ["007", "7", "1.10", "1.1"]
    room.calls(*(("tag", {"order": order}) for order in orders))
    approve(room.run(pipeline="helped"))
    assert room.sent == [("tag", order) for order in orders]


def test_an_edit_of_spelling_is_no_duplicate(room):
    room.drafts("123")
    approve(room.run())
    room.reword()
    run = approve(room.run(), edit={"reply": "00123"})
    assert (run.status, len(room.sent)) == ("failed", 1)


def test_a_tool_call_that_moves_to_another_agent_step_is_made_once(room):
    room.config('{{id}}"}\n', '{{id}}"}\n      - {name: finish, type: agent, agent: desk, prompt: "Finish"}\n')
    room.calls(("tag", {"order": "A"}))
    approve(room.run(pipeline="helped"))
    room.reword()
    room.config('"Finish"', '"Finish it"')
    room.server.script = [says("Nothing."), says("", ("t9", "tag", {"order": "A"}))]
    assert (approve(room.run(pipeline="helped")).status, room.sent) == ("completed", [("tag", "A")])


def test_inputs_with_no_column_in_common_are_no_duplicates(room):
    room.code(
        'def send(id, amount, ai_output):\n    note(id, amount, ai_output["reply"])', "def send(**all):\n    note(1)"
    )
    room.folder.edit("skills/draft.yaml", " {{id}}", "")
    approve(room.run({"invoice": 1}))
    assert (approve(room.run({"credit": 99})).status, len(room.sent)) == ("failed", 1)


def test_a_chat_hears_that_a_write_which_raised_has_happened(room):
    chat = room.chat()
    room.calls(("refund", {"order": "A"}))
    [proposal] = chat.send("Refund A").proposals
    room.folder.write("down", "")
    with pytest.raises(na.RunFailed):
        proposal.confirm()
    chat.resolve(done=True)
    chat.send("Did it work?")
    assert proposal.status == "applied" and "has been applied" in str(room.server.requests[-1]["messages"][-1])


def test_a_once_key_that_is_not_known_yet_is_not_shown_as_its_template(room):
    room.add_code("@na.action(effect='pure')\ndef number():\n    return {'ticket': 7}")
    step = "      - {name: number, type: deterministic, action: number}\n"
    room.config(SEND, step + SEND.replace("}", ', once: "{{ticket}}"}'))
    assert control_of(room.run()).session.state.pending.writes[0].once_key is None


def test_a_run_and_a_row_with_one_key_are_one_record(room):
    run = room.run(key="A")
    batch = room.map()
    assert batch.pending["request"].tolist() == [run.pending.id]
    batch.decide(batch.pending.assign(decision="approve"))
    assert (room.run(key="A").status, len(room.sent), len(room.server.requests)) == ("completed", 1, 1)


def test_a_write_tool_that_raised_is_held_in_its_chat_until_it_is_resolved(room):
    chat = room.chat()
    room.folder.write("down", "")
    for order in ("A", "a"):
        room.calls(("tag", {"order": order}))
        turn = chat.send("Tag it")
    assert (room.sent, f"resolve {chat.id}" in str(turn.events)) == ([("tag", "A")], True)
    room.folder.remove("down")
    chat.resolve(done=False)
    room.calls(("tag", {"order": "a"}))
    chat.send("Try again")
    assert room.sent == [("tag", "A"), ("tag", "a")]
