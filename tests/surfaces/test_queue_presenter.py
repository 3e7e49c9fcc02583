"""The review queue's side in the kernel, without a browser."""

import time

import pytest
from support.post_room import approve

import notebook_agent as na
from notebook_agent.api.internals import control_of
from notebook_agent.ui.cards.run_card import RunCard
from notebook_agent.ui.jupyter.queue_presenters import presenter_for
from notebook_agent.views.titles import title_of

TWO = [{"id": "A", "amount": 1}, {"id": "B", "amount": 1}]


def tell(queue, kind, *lines, action="approve", text="", fields=None, **more):
    rows = {line.id: {"request": line.request, "action": action, "text": text, "fields": fields} for line in lines}
    queue.receive({"type": kind, "rows": rows, "screen": "one", "number": 1} | more)


def send(queue, *lines, **entry):
    for kind in ("stage", "send"):
        tell(queue, kind, *lines, **entry)


def opened(batch):
    return (queue := presenter_for(batch.review())), *queue.state()["lines"]


def test_a_send_that_arrives_twice_writes_once(room):
    queue, a, _ = opened(room.map(TWO))
    send(queue, a)
    tell(queue, "send", a)
    assert room.sent == [("A", 1, "Sorry.")]
    assert queue.state()["lines"][0].problem == ""


@pytest.mark.parametrize("change", [{"action": "skip"}, {"action": None}, {"fields": {"reply": "Mine."}}])
@pytest.mark.parametrize("types_a_note", [False, True])
def test_a_queue_that_is_behind_does_not_send_what_was_changed_in_another(room, change, types_a_note):
    (first, a, b), (second, *_) = opened(batch := room.map(TWO)), opened(batch)
    tell(first, "stage", a, b)
    tell(second, "stage", a, **change)
    text = "Checked" if types_a_note else ""
    if types_a_note:
        tell(first, "stage", a, b, text=text, changed={a.id: ["text"], b.id: ["text"]})
    tell(first, "send", a, b, text=text)
    assert room.sent == [("B", 1, "Sorry.")]
    assert "you changed this row elsewhere" in first.state()["lines"][0].problem
    tell(second, "stage", a, text="Approved after all")
    first.refresh()
    assert first.state()["lines"][0].problem == ""


def typed_on(card, reply):
    card.receive({"type": "stage", "request": card.state()["request"].id, "text": "", "fields": {"reply": reply}})


def test_an_edit_on_a_card_takes_back_a_staged_approval_and_goes_when_the_request_closes(room):
    queue, a, _ = opened(room.map(TWO))
    tell(queue, "stage", a)
    typed_on(card := RunCard(control_of(run := room.folder.load().open(a.id))), "Half a th")
    tell(queue, "send", a)
    assert room.sent == []
    assert queue.state()["staged"]["entries"][a.id].fields == {"reply": "Half a th"}
    run.skip("Answered by phone")
    assert "Your edit was not sent" in card.ending()["text/html"]
    assert control_of(run).session.context.database.read("SELECT body FROM staged") == []


def test_nothing_is_kept_of_what_is_typed_on_the_card_of_an_erased_run(room):
    card = RunCard(control_of(run := room.run()))
    database = control_of(run).session.context.database
    assert room.folder.cli(f"skip {run.id}").code == 0
    assert room.folder.cli("forget --key k --yes").code == 0
    typed_on(card, "Dear Ann")
    assert database.read("SELECT body FROM staged") == []


def test_an_interrupted_send_leaves_the_rest_staged_and_says_so_while_staging_goes_on(room):
    room.code("    note(id, amount", '    print("calling")\n    raise KeyboardInterrupt\n    note(id, amount')
    queue, a, b = opened(room.map(TWO))
    tell(queue, "stage", a, b)
    tell(queue, "send", a, b)
    tell(queue, "stage", b, text="later")
    assert "interrupted" in queue.error and "calling" in queue.printed
    assert list(queue.fetch({"type": "staged"})["entries"]) == [b.id]


def test_adjust_does_not_drop_an_edit(room):
    queue, a, _ = opened(room.map(TWO))
    send(queue, a, action="adjust", text="Shorter.", fields={"reply": "Mine."})
    assert "your edit would be lost" in queue.state()["lines"][0].problem
    assert queue.state()["staged"]["entries"][a.id].fields == {"reply": "Mine."}
    assert len(room.server.requests) == 2


def test_each_queue_on_a_batch_tells_of_a_staged_skip_that_came_too_late(room):
    (first, a, b), (second, *_) = opened(batch := room.map(TWO)), opened(batch)
    tell(second, "stage", a, b, action="skip")
    first.refresh()
    assert room.folder.cli(f"approve {a.id}").code == 0
    tell(first, "send", b, action="skip")
    second.refresh()
    for queue in (first, second):
        assert ["was not sent" in line.problem for line in queue.state()["lines"]] == [True, False]


def test_nobody_takes_over_what_another_person_staged(room, monkeypatch):
    monkeypatch.setenv("LOGNAME", "first")
    queue, a, _ = opened(batch := room.map(TWO))
    tell(queue, "stage", a)
    assert list(opened(batch)[0].state()["staged"]["entries"]) == [a.id]
    monkeypatch.setenv("LOGNAME", "second")
    assert opened(batch)[0].state()["staged"]["entries"] == {}


def test_a_card_follows_its_request_through_an_expiry_to_the_approval(room, monkeypatch):
    room.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    card, now = RunCard(control_of(run := room.run())), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3601)
    assert room.folder.cli(f"reopen {run.id}").code == 3
    approve(room.run())
    card.refresh()
    assert card.state()["outcomes"][-1].startswith("review approved")


def test_a_card_takes_no_approval_from_before_its_once_key_was_spent(room):
    room.config("action: send}", 'action: send, once: "{{id}}"}')
    card = RunCard(control_of(run := room.run()))
    approval = {"type": "decide", "request": run.pending.id, "action": "approve", "warnings": []}
    approve(room.run(key="another"))
    card.receive(approval)
    assert "new warning" in card.error and run.status == "waiting"
    card.receive(approval | card.fetch({"type": "warnings", "request": run.pending.id}))
    assert (run.status, len(room.sent)) == ("completed", 1)


def test_a_gate_approved_with_an_edit_and_a_note_reads_as_approved(room):
    assert "review  approved" in repr(approve(room.run(), edit={"reply": "Mine."}, note="Checked."))


def test_a_rows_title_is_its_longest_text_or_its_files_name():
    assert title_of({"n": 1, "doc": na.File(b"Paid", name="receipt.txt")}) == "receipt.txt"
    assert title_of({"id": "A", "text": "very  long\n" * 200}).endswith("…")
