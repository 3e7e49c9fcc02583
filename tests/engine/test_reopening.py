"""Asking an expired request again."""

import pytest
from support.engine import act, agent, agent_step, ai, calls, gate, send, use

from notebook_agent import DecisionError, tool
from notebook_agent.engine import commands, reopening
from notebook_agent.engine.event_fields import CODE
from notebook_agent.engine.state import State
from notebook_agent.runtime.offline import as_fixtures

MAIL = ai(), gate(), act(send)


@tool(confirm=True)
def refund(order: str):
    return {"refunded": order}


@pytest.fixture(autouse=True)
def _patience(bench):
    bench.patience = 60


def expire(run):
    run.bench.now += 61
    run.record(commands.expire(run.state, run.bench.now))
    run.store.flush()
    return run


def reopen(run, **obstacles):
    return run.record(reopening.reopen(run.state, run.world, CODE, **obstacles))


def test_the_same_draft_is_asked_with_a_new_id_and_deadline_and_no_model_call(bench):
    run = bench.run(*MAIL)
    old = run.state.pending
    with pytest.raises(DecisionError, match="because it expired.*`notebook-agent reopen r1`"):
        expire(run).approve(request=old.id)
    new = reopen(run).state.pending
    assert (new.draft, new.hash, new.expires_at) == (old.draft, old.hash, bench.now + 60)
    with pytest.raises(DecisionError, match="It has been reopened"):
        run.approve(request=old.id)
    assert bench.written == []
    assert run.approve(request=new.id).status == State(run.state.events).status == "completed"
    assert (len(bench.model_calls), len(bench.written)) == (1, 1)


def test_an_adjusted_draft_comes_back_each_time_and_is_saved_without_its_expiries(bench):
    bench.replies = ["Long", "Short"]
    run = bench.run(*MAIL).decide("adjust", "shorter").resume()
    asked = reopen(expire(reopen(expire(run)))).state.pending
    assert (asked.draft, asked.drafted.adjusted, run.state.requests) == ("Short", 1, 2)
    run.decide("approve", "fine").resume()
    assert bench.written == [("send", {"to": "bo", "ai_output": "Short"})]
    saved = as_fixtures.fixtures(run.state, set())["review"]
    assert saved == [{"action": "adjust", "text": "shorter"}, {"action": "approve", "text": "fine"}]


def test_an_earlier_approval_still_stands(bench):
    run = bench.run(ai(), gate(), gate("second"), act(send)).approve()
    assert reopen(expire(run)).state.data["approved"] is True
    assert run.approve().status == "completed"


def test_every_proposal_of_an_agent_step_gets_a_new_deadline(bench):
    bench.replies = [calls(use("refund", order="A"), use("refund", order="B"))]
    run = bench.run(agent_step(agent(refund)))
    paid = len(bench.model_calls)
    reopen(expire(run)).approve()
    assert commands.expire(run.state, bench.now + 1) == []
    assert (run.approve().status, len(bench.model_calls)) == ("completed", paid)
    assert bench.written == [("refund", {"order": "A"}), ("refund", {"order": "B"})]


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda run: run, "is waiting"),
        (lambda run: run.approve(), "is completed"),
        (lambda run: run.decide("skip", "no"), "was skipped: no.*Start a new run"),
        (lambda run: reopen(expire(run)).decide("skip"), "was skipped"),
        (lambda run: run.record(commands.supersede(run.state, "r9")), "superseded.*Decide in run r9"),
    ],
)
def test_nothing_else_is_reopened(bench, end, message):
    with pytest.raises(DecisionError, match=message):
        reopen(end(bench.run(*MAIL)))


def test_a_newer_run_of_the_record_forbids_it(bench):
    with pytest.raises(DecisionError, match="run r2 has since taken up the same key"):
        reopen(expire(bench.run(*MAIL, key="k")), newer="r2")


def test_a_child_whose_parent_has_gone_on_stays_skipped(bench):
    with pytest.raises(DecisionError, match="run r9 has gone on"):
        reopen(expire(bench.run(*MAIL)), gathered_by="r9")
