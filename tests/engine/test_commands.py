"""A person's commands: decide, expire, supersede, step and fork."""

import pytest
from support.engine import RAISES, Dies, act, agent, agent_step, ai, calls, gate, outlines, send, use

from notebook_agent import DecisionError, action, tool
from notebook_agent.base.faults import Fault
from notebook_agent.engine import commands
from notebook_agent.engine.events import Defined, Paced, ReadBegan, Rewound
from notebook_agent.engine.requests import Failure

MAIL = ai(), gate(), act(send)
OTHER_SEND = act(send, vars={"to": "al"})


@action(effect="read")
def look_up(to):
    return {"found": to}


@action(effect="pure")
def give(value):
    return value


@tool(confirm=True)
def refund(order: str):
    return {}


@pytest.mark.parametrize(("action", "done"), [("approve", "approved"), ("skip", "skipped"), ("adjust", "adjusted")])
def test_a_decision_counts_once(bench, action, done):
    run = bench.run(ai(), gate(), gate("second"))
    first = run.state.pending.id
    with pytest.raises(DecisionError, match=f"already {done} by ana, so nothing was done"):
        run.decide(action, "why").resume().approve(request=first)


def test_a_request_that_was_rewound_cannot_be_decided(bench):
    run = bench.run(gate("first"), *MAIL).approve()
    old = run.state.pending.id
    with pytest.raises(DecisionError, match="no longer open"):
        run.step("review", again=True).approve(request=old)
    assert bench.written == []


@pytest.mark.parametrize(
    ("action", "text", "message"),
    [("adjust", " ", "say in words what should change"), ("adjust", None, "say in words"), ("skip", 7, "must be text")],
)
def test_a_note_must_be_text(bench, action, text, message):
    with pytest.raises(DecisionError, match=message):
        bench.run(*MAIL).decide(action, text)


def test_a_request_expires_after_its_deadline_and_that_skips(bench):
    bench.patience = 60
    run = bench.run(*MAIL)
    request = run.state.pending.id
    assert commands.expire(run.state, bench.now + 60) == []
    run.record(commands.expire(run.state, bench.now + 61)).resume()
    assert (run.status, run.state.ending.reason) == ("skipped", '"review" expired: nobody decided in time')
    with pytest.raises(DecisionError, match="already closed, because it expired, so nothing"):
        run.approve(request=request)
    assert bench.written == []


def test_a_request_with_no_timeout_never_expires(bench):
    assert commands.expire(bench.run(*MAIL).state, 1e12) == []


def test_a_superseded_run_is_closed_and_points_to_the_new_one(bench):
    run = bench.run(*MAIL, key="k")
    request = run.state.pending.id
    run.record(commands.supersede(run.state, "r9"))
    assert (run.status, run.state.ending.reason) == ("skipped", "it was superseded by run r9")
    with pytest.raises(DecisionError, match="superseded") as refusal:
        run.approve(request=request)
    assert refusal.value.next_step == "Decide in run r9."


def test_a_run_that_no_longer_waits_is_not_superseded(bench):
    assert commands.supersede(bench.run(*MAIL).decide("approve").state, "r9") == []


def test_step_runs_up_to_its_step_and_a_second_time_does_nothing(bench):
    run = bench.start(act(look_up), *MAIL).step("draft")
    assert (run.status, run.state.route(), run.state.stepped) == ("ready", ["look_up", "draft"], True)
    assert commands.step_to(run.state, run.steps, 1, False, "") is None
    assert commands.pace(run.state, stepped=True) == []
    assert commands.pace(run.state, stepped=False) == [Paced(stepped=False)]


def test_step_again_rewinds_to_its_step_and_drops_later_decisions(bench):
    bench.replies = ["One", "Two"]
    run = bench.run(act(look_up), *MAIL).decide("approve").step("draft", again=True)
    assert (run.state.data["ai_output"], run.state.approvals, len(run.events(ReadBegan))) == ("Two", [], 1)
    assert (run.resume().status, run.state.tokens, bench.written) == ("waiting", 30, [])


def test_step_again_on_a_step_that_has_not_run_rewinds_nothing(bench):
    assert bench.start(*MAIL).step("draft", again=True).events(Rewound) == []


def test_step_again_repeats_a_write(bench):
    assert (bench.run(*MAIL).approve().step("send", again=True).status, len(bench.written)) == ("completed", 2)


def test_a_rewind_drops_the_approval_that_was_about_that_write_alone(bench):
    run = bench.run(ai(), gate(), act(give, vars={"value": {"to": "al"}}), act(send)).approve().approve()
    assert (run.step("send", again=True).state.pending.before, len(bench.written)) == ("send", 1)


def test_step_rewinds_to_the_first_step_that_has_changed(bench):
    run = bench.run(act(look_up), *MAIL).redefine(act(look_up), ai(prompt="New"), gate(), act(send)).step("review")
    assert [call.prompt for call in bench.model_calls] == ["Write to bo", "New"]
    assert (run.status, run.events(Rewound), run.state.definitions) == ("waiting", [Rewound(keep=1)], run.steps)


def test_a_change_after_a_finished_step_does_not_run_it_again(bench):
    run = bench.run(*MAIL).redefine(ai(), gate(), OTHER_SEND)
    assert commands.step_to(run.state, run.steps, 0, False, "") is None


def test_a_waiting_gate_asks_anew_when_a_write_after_it_has_changed(bench):
    run = bench.run(*MAIL).redefine(ai(), gate(), OTHER_SEND).step("review")
    assert (run.state.pending.writes[0].args["to"], len(bench.model_calls)) == ("al", 1)


def test_such_a_change_keeps_a_rewritten_draft_and_the_write_asks_for_itself(bench):
    bench.replies = ["One", "Two"]
    run = bench.run(*MAIL).adjust("shorter").redefine(ai(), gate(), OTHER_SEND).step("review")
    assert run.state.pending.draft == "Two"
    assert (run.approve().state.pending.writes[0].args, bench.written) == ({"to": "al", "ai_output": "Two"}, [])


def test_such_a_change_keeps_an_edit(bench):
    run = bench.run(ai(), gate("first"), gate(), act(send)).approve().approve(edit="Hi")
    assert run.redefine(ai(), gate("first"), gate(), OTHER_SEND).step("first").state.pending.draft == "Hi"


def test_such_a_change_keeps_a_proposal(bench):
    bench.replies = [calls(use("refund", order="A"))]
    run = bench.run(agent_step(agent(refund)), act(send))
    asked = run.state.pending
    assert run.redefine(agent_step(agent(refund)), OTHER_SEND).step("help").state.pending is asked


def test_step_tries_a_failed_step_again_unless_that_could_repeat_a_write(bench):
    bench.replies, bench.troubles = [Failure(Fault("overloaded"))], [RAISES]
    run = bench.run(ai(), act(send))
    assert run.step("draft").status == "ready"
    assert (run.step("send").step("send").error, len(bench.written)) == ("the line dropped", 1)


def test_step_does_not_go_past_a_skip(bench):
    run = bench.run(*MAIL).skip()
    assert commands.step_to(run.state, run.steps, 2, False, "") is None


def test_a_completed_run_goes_on_to_a_step_that_is_added(bench):
    run = bench.run(ai()).redefine(ai(), act(send)).step("send")
    assert (run.status, len(bench.model_calls), len(bench.written)) == ("completed", 1, 1)


def test_under_new_definitions_finished_steps_stand_for_as_far_as_their_names_do(bench):
    state = bench.start(act(look_up), *MAIL).step("draft").state
    reworded = act(look_up), ai(prompt="New"), gate()
    assert commands.take_definitions(state, outlines(*reworded, act(send))) == []
    changed_ahead = Defined(steps=outlines(act(look_up), ai(), gate(), OTHER_SEND))
    assert commands.take_definitions(state, outlines(*reworded, OTHER_SEND)) == [changed_ahead]
    for steps in (outlines(act(look_up), ai("renamed")), outlines(act(look_up))):
        assert commands.take_definitions(state, steps) == [Rewound(keep=1), Defined(steps=steps)]


def test_again_takes_the_failed_write_and_later_steps_with_its_action_but_no_other_change(bench):
    bench.troubles = [RAISES]
    state = bench.run(ai(), act(send), ai("more"), act(send, "copy")).state
    copy = act(send, "copy", vars={"to": "al"})
    now = outlines(ai(prompt="New"), OTHER_SEND, ai("more", "New"), copy)
    assert commands.take_mended_code(state, now, again=True) == [
        Defined(steps=outlines(ai(), OTHER_SEND, ai("more"), copy))
    ]
    assert commands.take_mended_code(state, state.definitions, again=True) == []


def test_again_takes_no_definitions_unless_a_write_has_failed(bench):
    failed, ready = bench.run(ai(prompt="{{gone}}"), act(send)).state, bench.start(act(send)).state
    assert commands.take_mended_code(failed, outlines(ai(), OTHER_SEND), again=True) == []
    assert commands.take_mended_code(ready, outlines(OTHER_SEND), again=True) == []


def test_a_step_that_failed_goes_on_with_its_mended_code_and_no_other_change(bench):
    def check(is_mended):
        @action(effect="read")
        def check(to):
            raise KeyError(to)

        broken = check

        @action(effect="read")
        def check(to):
            return {}

        return check if is_mended else broken

    failed, ready = bench.run(ai(), act(check(False)), act(send)).state, bench.start(act(check(False))).state
    now, mended = (outlines(ai(), act(check(True)), last) for last in (OTHER_SEND, act(send)))
    assert commands.take_mended_code(failed, now, again=False) == [Defined(steps=mended)]
    assert commands.take_mended_code(ready, outlines(act(check(True))), again=False) == []


def test_a_fork_has_the_earlier_results_for_nothing_and_none_of_the_decisions(bench):
    parent = bench.run(act(look_up), agent_step(agent()), *MAIL).approve(edit="Hi")
    fork = parent.fork("send").resume()
    assert (fork.state.start.forked_from, fork.state.pending.draft, fork.state.approvals) == ("r1", "Hello", [])
    assert (len(bench.model_calls), fork.events(ReadBegan), fork.state.tokens) == (2, [], 0)


def test_a_fork_runs_afresh_from_its_step_from_a_changed_step_and_on_again(bench):
    parent = bench.run(ai("a"), ai("b"), ai("c"))
    parent.fork("b").resume().step("a", again=True)
    parent.redefine(ai("a"), ai("b", system="New"), ai("c")).fork("c").resume()
    assert [call.step for call in bench.model_calls[3:]] == ["b", "c", "a", "b", "c"]


@pytest.mark.parametrize(("key", "writes"), [("k", 1), (None, 2)])
def test_a_fork_repeats_a_write_only_if_it_has_no_key(bench, key, writes):
    fork = bench.run(ai(), act(send), key=key).fork("send").resume()
    assert (fork.status, fork.state.start.key, len(bench.written)) == ("completed", None, writes)


def test_a_fork_with_no_key_repeats_no_write_from_before_its_step(bench):
    parent = bench.run(ai(), act(send), ai("last")).redefine(ai(prompt="New"), act(send), ai("last"))
    assert (parent.fork("last").resume().status, len(bench.written)) == ("completed", 1)


def test_a_fork_with_no_key_does_not_repeat_a_write_in_doubt_and_cannot_resolve_it(bench):
    bench.troubles = [Dies]
    fork = bench.run(ai(), act(send)).fork("send").resume()
    assert ("may have had its effect" in fork.error, len(bench.written)) == (True, 1)
    with pytest.raises(DecisionError, match="nothing to resolve"):
        fork.resolve(True)
