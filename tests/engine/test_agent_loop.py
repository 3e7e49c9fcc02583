"""A turn of an agent: rounds, tool results, and how it ends."""

import pytest
from support.engine import PAID, Dies, agent, agent_step, calls, use

from notebook_agent import Refusal, tool
from notebook_agent.base.faults import Fault
from notebook_agent.engine import commands, stream
from notebook_agent.engine.events import Called, Closed, Heard, Retried
from notebook_agent.engine.requests import Failure, Reply

OVERLOADED = Failure(Fault("overloaded", "provider"), PAID)


@tool(effect="read")
def echo(text: str):
    """Say it back."""
    return text


@tool(effect="pure")
def complain(text: str, politely: bool):
    raise Refusal(text) if politely else ValueError(text)


@tool(once="{{order}}")
def ship(order: str):
    return {"shipped": order}


@ship.gate
def _(order):
    if order == "held":
        raise Refusal("that order is held")


def results(bench):
    """What the model was last told of its calls."""
    return [(block["content"], block.get("is_error", False)) for block in bench.model_calls[-1].messages[-1]["content"]]


def test_the_model_is_sent_its_system_prompt_tools_and_history(bench):
    history = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Yes"}]
    chat = bench.chat(agent(echo, system="Be kind", role="clerk", model="fast"), history).send("Hello")
    [call] = bench.model_calls
    assert (call.system, call.role, call.model) == ("Be kind", "clerk", "fast")
    assert [(each["name"], each["description"]) for each in call.tools] == [("echo", "Say it back.")]
    assert call.messages == [*history, {"role": "user", "content": "Hi"}]
    assert (chat.status, chat.state.conversation.text, chat.events(Closed)) == ("ready", "Hello", [Closed()])


def test_all_results_of_a_round_go_back_in_one_message_in_order(bench):
    first, second = use("echo", text="a"), use("echo", text="b")
    bench.chat(agent(echo)).send(calls(first, second))
    assert bench.model_calls[-1].messages[1:] == [
        {"role": "assistant", "content": [first, second]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": first["id"], "content": "a"},
                {"type": "tool_result", "tool_use_id": second["id"], "content": "b"},
            ],
        },
    ]


def test_an_empty_reply_is_left_out_and_the_roles_still_alternate(bench):
    bench.chat(agent()).send(Reply("", PAID), message="One").send(message="Two")
    blocks = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    assert bench.model_calls[-1].messages == [{"role": "user", "content": blocks}]


def test_a_long_result_is_cut_for_the_model_and_kept_whole(bench):
    chat = bench.chat(agent(echo, tool_result_max_chars=3)).send(
        calls(use("echo", text="abc"), use("echo", text="abcde"))
    )
    assert results(bench) == [("abc", False), ("abc…[truncated 2 chars]", False)]
    assert chat.events(Called)[1].data == "abcde"


def test_an_error_is_cut_too_but_a_refusal_reaches_the_model_word_for_word(bench):
    uses = [use("complain", text="far too long", politely=politely) for politely in (True, False)]
    bench.chat(agent(complain, tool_result_max_chars=5)).send(calls(*uses))
    assert results(bench) == [("far too long", True), ("Value…[truncated 19 chars]", True)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (use("shop"), 'unknown tool "shop". The live tools are: echo, ship'),
        (use("ship"), "order"),
        (use("ship", order="A", fast=True), "['fast'] not in the live input_schema"),
        (use("ship", order=" "), 'ship: once "{{order}}" gives an empty key'),
        (use("ship", order="held"), "that order is held"),
    ],
)
def test_a_call_that_may_not_run_goes_back_to_the_model_as_an_error(bench, call, message):
    chat = bench.chat(agent(echo, ship)).send(calls(call))
    [(content, is_error)] = results(bench)
    assert message in content
    assert (is_error, bench.written, chat.events(Closed)) == (True, [], [Closed()])


def test_the_gate_runs_for_every_call(bench):
    bench.chat(agent(ship)).send(calls(use("ship", order="A"), use("ship", order="held")))
    assert bench.written == [("ship", {"order": "A"})]


def test_a_turn_ends_in_an_error_at_its_round_cap_and_the_next_turn_starts_afresh(bench):
    chat = bench.chat(agent(echo, max_rounds=2)).send(calls(use("echo", text="a")), calls(use("echo", text="b")))
    fault = chat.state.conversation.fault
    assert (fault.message, fault.cause, len(bench.model_calls)) == ("stopped at the 2-round tool cap", "cap", 2)
    assert chat.send(calls(use("echo", text="c"))).state.conversation.fault is None


def test_the_round_cap_fails_an_agent_step(bench):
    bench.replies = [calls(use("echo", text="a"))]
    run = bench.run(agent_step(agent(echo, max_rounds=1)))
    assert run.error.startswith('step "help": stopped at the 1-round tool cap')


@pytest.mark.parametrize(("pauses", "error"), [(19, None), (20, "the model paused its turn 20 times")])
def test_a_paused_turn_goes_on_but_not_for_ever(bench, pauses, error):
    chat = bench.chat(agent()).send(*[Reply("", PAID, stop_reason="pause_turn")] * pauses)
    fault = chat.state.conversation.fault
    assert (fault and fault.message, len(bench.model_calls)) == (error, 20)


def test_a_call_id_that_is_used_twice_in_one_round_ends_the_turn(bench):
    chat = bench.chat(agent(ship)).send(calls(*[use("ship", order="A")] * 2))
    assert (chat.state.conversation.fault.message, bench.written) == ("the model gave two tool calls the same id", [])


def test_a_call_id_that_comes_again_in_a_later_round_gets_its_own(bench):
    first = use("ship", order="A")
    chat = bench.chat(agent(ship)).send(calls(first), calls(first | {"input": {"order": "B"}}))
    assert [called.call.id for called in chat.events(Called)] == [first["id"], f"{first['id']}_round_2"]


def test_a_failed_model_call_ends_a_chats_turn_and_the_chat_goes_on(bench):
    chat = bench.chat(agent()).send(OVERLOADED)
    assert chat.events(Closed) == [Closed(meter=PAID, fault=OVERLOADED.fault)]
    assert chat.send("Back").state.conversation.text == "Back"


def test_an_agent_step_resumes_after_a_failed_model_call_and_pays_for_no_round_twice(bench):
    bench.replies = [calls(use("ship", order="A")), OVERLOADED, "Done"]
    run = bench.run(agent_step(agent(ship)))
    assert run.error == "overloaded"
    assert (run.resume().state.data["ai_output"], len(run.events(Heard)), len(bench.written)) == ("Done", 1, 1)
    assert [call.visit for call in bench.model_calls] == [0, 1, 1]


def test_a_message_after_an_interrupted_turn_closes_that_turn_first(bench):
    chat = bench.chat(agent(ship))
    bench.troubles = [Dies]
    chat.send(calls(use("ship", order="A"), use("ship", order="B")))
    chat.record([Called(call=chat.state.open.call, content="shipped")]).send(message="Well?")
    shipped, lost, message = bench.model_calls[-1].messages[-1]["content"]
    assert (shipped["content"], message["text"], len(bench.written)) == ("shipped", "Well?", 1)
    assert (lost["content"], lost["is_error"]) == ("The turn was interrupted, and this call has no result.", True)
    assert chat.events(Closed) == [Closed(fault=Fault("the turn was interrupted")), Closed()]


@pytest.mark.parametrize("cause", ["provider", "request"])
def test_a_retried_turn_goes_on_with_the_history_that_it_had(bench, cause):
    chat = bench.chat(agent(echo)).send(calls(use("echo", text="a")), Failure(Fault("no", cause), PAID))
    state = chat.state
    assert commands.turn_to_retry(state).heard.message == "Hi"
    state.apply(Retried())
    assert (state.conversation.is_active, state.conversation.messages) == (True, bench.model_calls[-1].messages)
    assert not any(isinstance(update, stream.TurnEnd) for update in stream.replayed(state.events))


@pytest.mark.parametrize(
    "replies",
    [["Hello"], [Failure(Fault("spent", "budget"), PAID)], [calls(use("ship", order="A")), OVERLOADED]],
    ids=["whole", "at a limit", "after a write"],
)
def test_other_turns_are_not_retried(bench, replies):
    assert commands.turn_to_retry(bench.chat(agent(ship)).send(*replies).state) is None
