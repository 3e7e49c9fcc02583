"""A turn as its callers see it."""

import pytest
from support.engine import agent, agent_step, calls, use

from notebook_agent import tool
from notebook_agent.base.faults import Fault
from notebook_agent.engine import stream
from notebook_agent.engine.requests import Failure
from notebook_agent.engine.stream import MessageDelta, TurnDone, TurnError

OVERLOADED = Failure(Fault("overloaded", can_retry=True))


@tool(confirm=True)
def refund(order: str):
    return {}


@refund.gate
def _(order):
    return f"credit {order}"


@pytest.fixture
def watched(bench):
    """A chat of one turn, and the updates that a listener saw."""
    chat, events = bench.chat(agent(refund)), []
    chat.journal.listener = events.append
    chat.send(calls(use("gone") | {"id": "a"}, use("refund", order="A") | {"id": "b"}), "Please confirm")
    return chat, [update for event in events if (update := stream.update_for(event))]


def test_a_turn_streams_the_documented_events_in_order(watched):
    chat, updates = watched
    unknown, proposal = 'unknown tool "gone". The live tools are: refund', chat.proposals[0].made.id
    proposed = {
        "action_id": proposal,
        "tool": "refund",
        "args": {"order": "A"},
        "preview": "credit A",
        "expires_s": 600,
    }
    assert [stream.as_data(update) for update in updates] == [
        {"type": "tool_call", "id": "a", "tool": "gone", "args": {}},
        {"type": "tool_result", "id": "a", "tool": "gone", "ok": False, "data": None, "error": unknown},
        {"type": "tool_call", "id": "b", "tool": "refund", "args": {"order": "A"}},
        {"type": "tool_result", "id": "b", "tool": "refund", "ok": True, "data": {"status": "proposed"}, "error": None},
        {"type": "action_proposed"} | proposed,
        {"type": "message_delta", "text": "Please confirm"},
        {"type": "done"},
    ]


def test_every_update_comes_back_from_its_public_form(watched):
    updates = [*watched[1], TurnError("overloaded")]
    assert [stream.from_data(stream.as_data(update)) for update in updates] == updates


def test_a_replay_gives_what_was_streamed_and_stops_at_the_end_of_the_turn(watched):
    chat, updates = watched
    assert stream.replayed(chat.send().state.events) == updates


def test_a_replay_of_an_unfinished_turn_makes_up_no_ending(watched):
    chat, updates = watched
    assert stream.replayed(chat.state.events[:-1]) == updates[:-1]


def test_an_error_ends_the_turn_with_advice_that_fits_a_chat_or_a_run(bench):
    bench.replies = [OVERLOADED, OVERLOADED]
    chat, run = bench.chat(agent()).send(), bench.run(agent_step(agent()))
    assert stream.replayed(chat.state.events) == [TurnError("overloaded. Send the message again")]
    assert stream.replayed(run.state.events) == [TurnError("overloaded. Resume to try again")]


def test_events_are_split_into_turns_at_each_message(bench):
    chat = bench.chat(agent()).send("One", message="a").send("Two", message="b")
    assert [(turn.heard.message, stream.replayed(turn.events)) for turn in stream.turns(chat.state.events)] == [
        ("a", [MessageDelta("One"), TurnDone()]),
        ("b", [MessageDelta("Two"), TurnDone()]),
    ]
