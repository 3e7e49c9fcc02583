"""`batch.decide` checks every row, and then records them together. A row can change between the two."""

import time

import pytest

from notebook_agent.runtime import many_decisions
from notebook_agent.runtime.run_session import RunSession

ROWS = [{"id": name, "amount": 1} for name in "ABC"]


@pytest.fixture
def meanwhile(monkeypatch):
    """Takes what is to happen after the rows are checked."""
    record = many_decisions.record
    return lambda event: monkeypatch.setattr(many_decisions, "record", lambda ours: (event(), record(ours))[1])


def approve_all(batch):
    batch.decide(batch.pending.assign(decision="approve"))


def test_they_are_logged_in_the_order_of_the_frame_across_commits(room, monkeypatch):
    monkeypatch.setattr(many_decisions, "_RUNS_IN_A_COMMIT", 7)
    batch = room.map([{"id": f"R{n}", "amount": n} for n in range(30)])
    decisions = batch.pending.iloc[::-1].assign(decision=["approve", "skip"] * 15)
    batch.decide(decisions)
    assert room.folder.load().approvals()["run_id"].tolist() == decisions["run_id"].tolist()
    assert sorted(amount for _, amount, _ in room.sent) == list(range(1, 30, 2))


@pytest.mark.parametrize("is_noticed", [False, True])
def test_a_row_that_is_skipped_elsewhere_meanwhile_stays_skipped(room, meanwhile, capsys, is_noticed):
    batch = room.map(ROWS)
    other = room.folder.load().open(batch.frame["run_id"][1])
    meanwhile(lambda: (other.skip(request=other.pending.id), is_noticed and batch.frame))
    approve_all(batch)
    assert f"The run {other.id} was not decided" in "".join(capsys.readouterr())
    assert batch.frame["status"].tolist() == ["completed", "skipped", "completed"]
    assert sorted(name for name, _, _ in room.sent) == ["A", "C"] and len(room.folder.load().approvals()) == 3


def test_a_request_that_expires_meanwhile_is_not_approved(room, meanwhile, monkeypatch):
    room.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    batch, now = room.map(ROWS), time.time
    meanwhile(lambda: monkeypatch.setattr(time, "time", lambda: now() + 7200))
    approve_all(batch)
    assert set(batch.frame["status"]) == {"skipped"} and room.sent == []


def test_a_row_that_somebody_else_holds_is_named_and_the_others_are_decided(room, capsys):
    batch = room.map(ROWS)
    decisions = batch.pending.assign(decision="approve")
    with RunSession(room.folder.load()._context, held := decisions["run_id"][1]).held():
        batch.decide(decisions)
    assert f"The run {held} was not decided" in "".join(capsys.readouterr())
    assert sorted(name for name, _, _ in room.sent) == ["A", "C"] and batch.pending["id"].tolist() == ["B"]
