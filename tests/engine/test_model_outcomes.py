"""A call that is deferred, a request that is refused, and a reply that thinks aloud."""

import pytest
from support.engine import PAID, RAISES, agent, ai, calls, use

from notebook_agent import DecisionError, tool
from notebook_agent.base.faults import Fault
from notebook_agent.engine import commands
from notebook_agent.engine.event_fields import Reservation
from notebook_agent.engine.events import Heard, ModelCallBegan
from notebook_agent.engine.requests import Failure

REFUSED = Failure(Fault("too long", "request"), PAID)


@tool
def ship(order: str):
    return {}


def queued(bench):
    began = ModelCallBegan(step="draft", reservation=Reservation(100, 0.0), deferred=True)
    bench.announce, bench.answers = lambda request, state: state.queued or began, {"draft": None}
    return bench.run(ai())


def test_a_deferred_call_is_journalled_once_however_often_it_is_looked_at(bench):
    run = queued(bench).resume()
    assert (run.status, len(run.events(ModelCallBegan))) == ("queued", 1)
    bench.answers = {}
    assert run.resume().status == "completed"


def test_a_queued_run_is_not_superseded(bench):
    assert commands.supersede(queued(bench).state, "r2") == []


def test_a_refused_turn_leaves_the_history_and_its_writes_are_told(bench):
    bench.troubles = [None, RAISES]
    chat = bench.chat(agent(ship)).send(calls(use("ship", order="A"), use("ship", order="B")), REFUSED, message="Big")
    chat.send(message="Small")
    applied, failed = chat.events(Heard)[-1].news.splitlines()
    assert applied.endswith('ship({"order": "A"}) has been applied.') and "may have had its effect" in failed
    assert "Big" not in str(bench.model_calls[-1].messages)


def test_text_that_follows_thinking_is_the_output(bench):
    bench.replies = ["<think>Hm.</think>\nYes."]
    data = bench.run(ai()).state.data
    assert (data["ai_output"], data["ai_raw"]) == ("Yes.", "<think>Hm.</think>\nYes.")


def test_thinking_alone_fails_the_step(bench):
    bench.replies = ["<think>Hm."]
    assert "all thinking" in bench.run(ai()).error


def test_a_queued_run_can_be_withdrawn_once(bench):
    run = queued(bench)
    run.record(commands.withdraw(run.state, "Wrong address"))
    assert (run.status, run.state.ending.reason) == ("skipped", "it was skipped while queued: Wrong address")
    with pytest.raises(DecisionError, match="no longer queued"):
        commands.withdraw(run.state, "")


def test_a_turn_that_has_written_does_not_advise_sending_it_again(bench):
    lost = Failure(Fault("the stream closed", "provider", can_retry=True), PAID)
    chat = bench.chat(agent(ship))
    assert "do not send it again" in chat.send(calls(use("ship", order="A")), lost).state.conversation.fault.text(True)
    assert "Send the message again" in chat.send(lost).state.conversation.fault.text(True)


def test_the_results_of_a_capped_turn_can_be_what_is_too_long(bench):
    chat = bench.chat(agent(ship, max_rounds=1)).send(calls(use("ship", order="A"))).send(REFUSED).send()
    assert "tool_result" not in str(bench.model_calls[-1].messages) and "applied" in chat.events(Heard)[-1].news


def test_an_enum_in_another_letter_case_is_respelt(bench):
    bench.replies = [{"topic": "BILLING"}]
    run = bench.run(ai(output_schema={"topic": {"enum": ["Billing", "Other"]}}))
    assert run.state.data["ai_output"] == {"topic": "Billing"}
