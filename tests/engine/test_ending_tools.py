"""A tool that ends its turn."""

import pytest
from support.engine import PAID, agent, agent_step, calls, use

from notebook_agent import Refusal, UsageError, tool
from notebook_agent.base.faults import Fault
from notebook_agent.engine.agent_loop import AgentLoop
from notebook_agent.engine.events import Closed, Heard
from notebook_agent.engine.requests import Failure


@tool(ends_turn=True)
def hand_over(why: str):
    if why in ("refuse", "crash"):
        raise Refusal(why) if why == "refuse" else ValueError(why)
    return "queued"


@tool(confirm=True, ends_turn=True)
def close(why: str):
    return "closed"


@tool
def note(text: str):
    return "noted"


def test_the_rest_of_the_round_runs_and_the_next_message_follows_every_result(bench):
    chat = bench.chat(agent(hand_over, note, max_rounds=1))
    chat.send(calls(use("hand_over", why="angry"), use("note", text="a"), use("unknown")))
    assert (chat.events(Closed), len(bench.model_calls)) == ([Closed()], 1)
    assert [name for name, _ in bench.written] == ["hand_over", "note"]
    chat.send(message="Hello?")
    assert [block["type"] for block in bench.model_calls[1].messages[-1]["content"]] == ["tool_result"] * 3 + ["text"]


@pytest.mark.parametrize("args", [{"why": "refuse"}, {"why": "crash"}, {}])
def test_after_a_call_that_did_not_work_the_model_is_told_and_goes_on(bench, args):
    bench.chat(agent(hand_over)).send(calls(use("hand_over", **args)))
    assert bench.model_calls[1].messages[-1]["content"][0]["is_error"]


def test_a_proposal_ends_the_turn_of_a_step_and_still_waits_for_a_person(bench):
    bench.replies = [calls(use("close", why="done"))]
    run = bench.run(agent_step(agent(close)))
    assert (run.status, bench.written) == ("waiting", [])
    assert (run.approve().status, len(bench.written), len(bench.model_calls)) == ("completed", 1, 1)


def test_a_result_that_the_service_refuses_leaves_the_history_and_its_write_is_told(bench):
    chat = bench.chat(agent(hand_over)).send(calls(use("hand_over", why="angry")))
    chat.send(Failure(Fault("too long", "request"), PAID)).send()
    [message] = bench.model_calls[-1].messages
    assert "hand_over" in message["content"][0]["text"] and "tool_result" not in str(message)


def test_ends_turn_takes_a_boolean():
    with pytest.raises(UsageError, match="ends_turn takes True or False"):
        tool(ends_turn="no")


def test_a_confirmed_proposal_is_not_forgotten_or_told_twice_when_messages_overtake_it(bench):
    chat = bench.chat(agent(close)).send(calls(use("close", why="done")))
    chat.decide("approve", request=chat.proposals[0].made.id)
    for message in ("One", "Two"):
        chat.record(AgentLoop(chat.agent, chat.state, chat.world).hear(message))
    assert chat.events(Heard)[-1].news == ""
    assert (chat.resume().proposals[0].status, len(bench.written)) == ("applied", 1)
