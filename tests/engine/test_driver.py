"""The driver: what is durable before an effect, and when it stops."""

from operator import attrgetter

from support.engine import PAID, Dies, act, ai, gate, send

from notebook_agent import action
from notebook_agent.base.faults import Fault
from notebook_agent.engine.driver import drive
from notebook_agent.engine.events import ModelCallBegan, WriteBegan
from notebook_agent.engine.history import History
from notebook_agent.engine.requests import Failure, Reply
from notebook_agent.engine.state import State
from notebook_agent.engine.walk import Walk


@action(effect="read")
def look_up(to):
    return {}


@action(effect="pure")
def tidy(to):
    return {}


def kinds(events):
    return [type(event).__name__ for event in events]


def walk(run):
    return Walk(run.pipeline, run.state, run.world)


def test_every_effect_is_durable_before_it_starts_and_so_is_all_that_came_before(bench):
    run, answer, last_durable = bench.start(act(look_up), act(tidy), ai(), act(send), gate()), bench.answer, []

    def watch(request, on_text):
        assert run.store.durable == run.state.events
        last_durable.append(run.store.durable[-1])
        return answer(request, on_text)

    bench.answer = watch
    run.resume()
    assert kinds(last_durable) == ["ReadBegan", "Acted", "ModelCallBegan", "WriteBegan", "Asked"]


def test_the_stored_events_give_another_process_the_same_state(bench):
    run = bench.run(ai(), gate("first"), gate(), act(send)).adjust("shorter").approve().approve(edit="Hi")
    everything = attrgetter(*(set(State.__slots__) - {"history"}), *(f"history.{it}" for it in History.__slots__))
    assert everything(State(run.store.durable)) == everything(run.state)


def test_after_a_death_in_a_model_call_only_that_call_is_repeated(bench):
    bench.replies = ["One", Dies]
    run = bench.run(ai("first"), ai("second"))
    assert (run.status, run.state.data["ai_output"]) == ("ready", "One")
    assert (run.resume().status, [call.step for call in bench.model_calls]) == (
        "completed",
        ["first", "second", "second"],
    )


def test_with_no_source_a_run_goes_as_far_as_needs_no_answer(bench):
    run = bench.start(ai("passed", when="false"), ai())
    drive(walk(run), run.journal, None)
    assert (run.status, kinds(run.state.current)) == ("ready", ["Bypassed"])


def test_a_halted_run_stops_between_steps(bench):
    run = bench.start(ai(), act(send))
    drive(walk(run), run.journal, bench, halted=lambda: bool(bench.model_calls))
    assert (run.status, run.state.route(), bench.written) == ("ready", ["draft"], [])


def test_a_request_that_the_source_refuses_is_not_made(bench):
    bench.announce = lambda request, state: Failure(Fault("over budget", "budget"))
    run = bench.run(ai())
    assert (run.error, run.events(ModelCallBegan), bench.model_calls) == ("over budget", [], [])


def test_a_stored_reply_replaces_the_model_call(bench):
    run = bench.start(ai())
    run.store.begin = lambda event: Reply("Stored", PAID.when_reused())
    assert (run.resume().state.data["ai_output"], run.events(ModelCallBegan), bench.model_calls) == ("Stored", [], [])


def test_a_write_that_is_not_admitted_never_begins(bench):
    bench.run(ai(), act(send), key="k")
    assert bench.run(ai(), act(send), key="k").events(WriteBegan) == []


def test_a_listener_sees_streamed_text_and_then_each_event(bench):
    run, seen = bench.start(ai()), []
    run.journal.listener = seen.append
    run.resume()
    assert kinds(seen) == ["ModelCallBegan", "MessageDelta", "Replied", "Completed"]
    assert seen[1].text == "Hello"
