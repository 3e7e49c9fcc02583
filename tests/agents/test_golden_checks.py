"""Each of the nine checks goes red, whether the trace, the tools or the loop itself has drifted."""

from dataclasses import replace

import pytest

import notebook_agent as na
from notebook_agent.engine import agent_loop, conversation, stream
from notebook_agent.engine.events import Called, Proposed, of_type
from notebook_agent.runtime.offline.golden_rules import Played
from notebook_agent.suite.replay.replay import LoopChat, replay
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.ui.http.replay import HttpChat
from notebook_agent.ui.jupyter.chat_presenters import presenter_for

TRACES = ("lookup", "proposal", "refusal", "round-cap")


def judged(example, name, surface=LoopChat):
    agent, _, traces = Suite.of(example.load()._context).load("orders")
    return replay(agent, next(trace for trace in traces if trace.name == name), surface)


class WidgetTalker:
    def __init__(self, project, agent, trace):
        chat = project.agent(agent.name).chat()
        self.window, self.session = presenter_for(chat), chat._session
        self.session.under_test, self.state = (agent, trace), self.session.state

    def send(self, turn):
        seen = {"chat": self.session.id, "turns": self.state.turns}
        self.window.receive({"type": "send", "text": turn.message} | seen)
        assert self.window.error == ""
        return Played(self.window.updates, self.session.playback.sent, stream.turns(self.state.events)[-1].events)


@pytest.fixture(params=["loop", "widget", "http"])
def surface(request, example):
    return {
        "loop": LoopChat,
        "widget": lambda *played: WidgetTalker(example.load(), *played),
        "http": lambda *played: HttpChat(example.load()._context, *played),
    }[request.param]


@pytest.mark.parametrize("name", TRACES)
def test_the_four_traces_pass_on_every_surface(example, surface, name):
    verdict = judged(example, name, surface)
    assert verdict.errors == []
    assert verdict.outcome == ("failed" if name == "round-cap" else "completed")
    told = [called.content for called in of_type(Called, verdict.state.events)]
    assert ("…[truncated" in told[0]) == (name == "lookup")


def test_every_surface_is_judged_on_what_it_passes_on(example, surface, monkeypatch):
    update_for = stream.update_for
    monkeypatch.setattr(stream, "update_for", lambda event: None if isinstance(event, Proposed) else update_for(event))
    assert "did not reach the event stream" in judged(example, "proposal", surface).errors[0]


@pytest.mark.parametrize(
    ("file", "old", "new", "name", "message"),
    [
        (
            "orders.py",
            "customer: str",
            "who: str, customer_id: int = 0",
            "lookup",
            "argument key(s) ['customer'] not in the live",
        ),
        ("orders.py", "customer: str", "customer: str, year: int", "lookup", "'year' is a required property"),
        ("orders.py", "customer: str", "customer: int", "lookup", "is not of type 'integer'"),
        ("config.yaml", "[find_orders, ", "[", "lookup", '"find_orders" is not one of the live tools'),
        ("config.yaml", "max_rounds: 6", "max_rounds: 5", "round-cap", "6 rounds recorded, but only 5 played"),
        ("config.yaml", "max_rounds: 6", "max_rounds: 7", "round-cap", "recorded 6 times, requested 7 times"),
        ("config.yaml", "I have refunded", "IN TRANSIT", "lookup", "which is in never_say"),
        ("config.yaml", "never_say", "must_say_one_of", "lookup", "none of must_say_one_of"),
        ("orders.py", "    orders = table()", "    1 / 0", "lookup", "find_orders crashed: ZeroDivisionError"),
        ("orders.csv", "28.0", "29.0", "lookup", "data.total is 29.0, expected 28.0"),
        ("orders.py", "REFUND_LIMIT = 100", "REFUND_LIMIT = 900", "refusal", "no longer gives the recorded result"),
        ("orders.py", "confirm=True, ", "", "proposal", "now runs with nobody's confirmation"),
        ("fixtures/golden/orders/lookup.json", '"Let me ",', '"Let us ",', "lookup", "its deltas spell"),
    ],
)
def test_drift_in_the_project_is_red(example, file, old, new, name, message):
    example.edit(file, old, new)
    assert message in "\n".join(judged(example, name).errors)


def test_a_write_whose_gate_no_longer_refuses_is_red(example):
    example.edit("orders.py", "confirm=True, ", "")
    example.edit("orders.py", "@refund.gate", "")
    assert "its gate refused when this was recorded" in judged(example, "refusal").errors[0]


def edited_trace(example, name, change):
    path = f"fixtures/golden/orders/{name}.json"
    change(trace := example.json(path))
    example.write(path, trace)
    return "\n".join(judged(example, name).errors)


def test_a_dropped_round_is_red(example):
    assert "a round is lacking" in edited_trace(example, "lookup", lambda trace: trace["script"].pop())


def test_a_refused_call_that_is_made_again_is_red(example):
    def retry(trace):
        call = trace["script"][0]["blocks"][-1]
        trace["script"].insert(1, {"deltas": [], "blocks": [call | {"id": "t9"}]})

    assert "the same call was made again" in edited_trace(example, "refusal", retry)


def spoiled_stream(change):
    class Spoiled(LoopChat):
        def send(self, turn):
            played = super().send(turn)
            return played._replace(stream=list(map(stream.from_data, change(list(map(stream.as_data, played.stream))))))

    return Spoiled


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: [e | {"args": {}} if e["type"] == "tool_call" else e for e in s], "are not those recorded"),
        (lambda s: [e for e in s if e["type"] != "tool_result"], "not followed by its own result"),
        (lambda s: [e | {"data": 1} if e["type"] == "tool_result" else e for e in s], "did not reach the event whole"),
        (lambda s: [*s, s[-1]], "exactly one done or error"),
        (lambda s: s[1:], "the streamed text is"),
    ],
)
def test_a_fault_in_the_stream_is_red(example, change, message):
    assert message in "\n".join(judged(example, "lookup", spoiled_stream(change)).errors)


@pytest.mark.parametrize(
    ("owner", "attribute", "value", "name", "message"),
    [
        (agent_loop, "capped", lambda text, most: text[:most], "lookup", "with a cap of 400 characters"),
        (agent_loop, "NOT_APPLIED", "Done.", "proposal", 'not told "nothing is applied yet"'),
        (
            agent_loop,
            "NOT_APPLIED",
            'nothing is applied yet {"ledger_entry": "credit Corner Cafe 12.00 on A104"}',
            "proposal",
            "saw the apply payload",
        ),
        (
            conversation.Conversation,
            "_say",
            lambda self, role, content: None,
            "lookup",
            "what the model was sent is not whole",
        ),
    ],
)
def test_a_fault_in_the_loop_is_red(example, monkeypatch, owner, attribute, value, name, message):
    monkeypatch.setattr(owner, attribute, value)
    assert message in "\n".join(judged(example, name).errors)


def test_a_reworded_refusal_on_its_way_to_the_model_is_red(example, monkeypatch):
    called = agent_loop.called
    monkeypatch.setattr(agent_loop, "called", lambda *args: replace(called(*args), content="No."))
    assert "word for word" in judged(example, "refusal").errors[0]


def test_an_offline_chat_is_judged_too(example):
    example.edit("orders.csv", "28.0", "29.0")
    with pytest.raises(na.CheckFailed, match="no longer gives"):
        example.load().agent("orders").chat().send("Is anything for Corner Cafe still on its way?")


def test_a_fresh_interpreter_replays_without_the_sdk(example):
    code = "import sys, notebook_agent as na; print(na.load().agent('orders').test().ok, 'anthropic' in sys.modules)"
    assert example.python("-c", code).output == "True False\n"
