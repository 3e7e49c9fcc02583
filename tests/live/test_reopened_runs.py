"""Notes on approvals, and expired requests that are asked again, through the store and each surface."""

import re
import time

import pytest
from support.morning import Inbox, decide

import notebook_agent as na


@pytest.fixture
def inbox(folder, server):
    made = Inbox(folder, server)
    made.setting("timeouts: {operator_approval: 1h}")
    return made


@pytest.fixture
def hour_passes(monkeypatch):
    def advance():
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 3601)

    return advance


def test_a_note_is_in_the_approvals_the_trace_and_the_fixture(inbox):
    run = inbox.run().approve({"reply": "Hi."}, note="Checked by phone")
    assert inbox.folder.cli(f"approve {inbox.run(key='other').id} --note fine").code == 0
    assert inbox.folder.load().approvals()["text"].tolist() == ["Checked by phone", "fine"]
    assert run.trace.query("status == 'noted'")["output"].tolist() == ["Checked by phone"]
    assert "Checked by phone" in run._repr_html_()
    run.save()
    assert inbox.folder.json("fixtures/mail/review.json")["text"] == "Checked by phone"
    inbox.run().approve({"reply": "Hi."}, note="Run All, with another note")
    assert inbox.mailed == "AA"


def test_the_advice_of_an_expired_run_brings_it_back_and_it_saves_as_approved(inbox, hour_passes):
    run = inbox.run()
    old = run.pending.id
    hour_passes()
    ran = inbox.folder.cli(re.search(r"reopen \w+", repr(run))[0])
    assert (ran.code, run.status, inbox.sent) == (3, "waiting", [])
    with pytest.raises(na.DecisionError, match="expired"):
        run.approve(request=old)
    assert inbox.folder.cli(re.search(r"approve \w+", ran.output)[0]).code == 0
    assert (run.trace["status"].tolist()[1:3], len(inbox.server.requests)) == (["expired", "approved"], 1)
    run.save()
    assert inbox.folder.cli("test mail").code == 0
    assert inbox.folder.json("fixtures/mail/review.json") == {"action": "approve"}


def test_run_all_repeats_neither_the_reopening_nor_the_write(inbox, hour_passes):
    inbox.run()
    hour_passes()
    for _ in range(2):
        assert inbox.run().reopen().approve().status == "completed"
    assert inbox.mailed == "A"


def test_a_batch_reopens_neither_a_skip_nor_a_record_with_a_newer_run(inbox, hour_passes, capsys):
    batch = inbox.map(inbox.emails("ABC"))
    batch.decide(batch.pending.assign(decision=["skip", "", ""]))
    hour_passes()
    inbox.run(inbox.emails("B")[0] | {"amount": 2}, key="B")
    assert "2 requests expired" in repr(batch)
    assert batch.reopen().frame["status"].tolist() == ["skipped", "skipped", "waiting"]
    assert "1 of 2 expired requests stay closed" in capsys.readouterr().err
    batch.decide(batch.pending.assign(decision="approve"))
    assert inbox.mailed == "C"


def test_a_parent_reopens_its_items_until_it_has_gone_on(inbox, hour_passes):
    run = inbox.morning()
    assert ".children" in repr(run)
    hour_passes()
    assert inbox.folder.cli(re.search(r"reopen \w+", repr(run))[0]).code == 3
    decide(run, "approve", "")
    hour_passes()
    assert (run.resume().status, inbox.digests) == ("completed", [["completed", "skipped"]])
    with pytest.raises(na.DecisionError, match=f"run {run.id} has gone on"):
        inbox.folder.load().open(run.children.frame["run_id"][1]).reopen()
    assert inbox.mailed == "A"
