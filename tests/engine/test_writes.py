"""A record makes each write once, and a `once` key is spent once, for the actions of steps."""

from dataclasses import replace

import pytest
from support.engine import RAISES, Dies, act, ai, gate, send

from notebook_agent import DecisionError, action
from notebook_agent.base.faults import Fault
from notebook_agent.engine import commands
from notebook_agent.engine.event_fields import Call, Meter
from notebook_agent.engine.events import Acted, Failed, WriteBegan
from notebook_agent.engine.requests import Failure, FunctionCall
from notebook_agent.engine.safety import writes
from notebook_agent.engine.safety.once import HeldClaim
from notebook_agent.engine.walk import Walk

BILL = {"to": "bo", "amount": 12.5}


@action
def pay(amount):
    return {"paid": amount}


@action
def transfer(amount):
    return {}


@action
def pay_all(**row):
    return {}


def run_pay(bench, key="k", once=None, **data):
    return bench.run(act(pay, once=once) if once else act(pay), key=key, data=BILL | data)


def test_a_second_run_of_a_record_gets_the_first_ones_result(bench):
    run_pay(bench)
    run = run_pay(bench, amount="12.50", added_column=1)
    assert (run.status, run.state.data["paid"], len(bench.written)) == ("completed", 12.5, 1)
    assert run.events(Acted)[0].meter.deduplicated


@pytest.mark.parametrize("keys", [(None, None), ("a", "b")])
def test_runs_that_share_no_key_each_make_the_write(bench, keys):
    for key in keys:
        run_pay(bench, key)
    assert len(bench.written) == 2


@pytest.mark.parametrize("later", [act(pay, "renamed", was=["pay"]), act(transfer, "pay")], ids=["step", "action"])
def test_a_write_is_known_by_its_step(bench, later):
    run_pay(bench)
    assert (bench.run(later, key="k", data=BILL).status, len(bench.written)) == ("completed", 1)


def test_two_steps_with_one_action_are_two_writes(bench):
    for _ in range(2):
        bench.run(act(pay, "a"), act(pay, "b"), key="k", data=BILL)
        assert len(bench.written) == 2


def test_an_added_column_holds_a_write_that_takes_every_column(bench):
    bench.run(act(pay_all), key="k", data=BILL)
    assert "different arguments" in bench.run(act(pay_all), key="k", data=BILL | {"x": 1}).error
    assert len(bench.written) == 1


def test_other_arguments_in_the_same_record_are_held_until_a_person_says_again(bench):
    bench.replies = ["One", "Two"]
    bench.run(ai(), act(send), key="k")
    run = bench.run(ai(), act(send), key="k").resume()
    assert run.error.startswith("send for this key already ran with different arguments, in run r1")
    assert run.error.endswith("resume this run with --again")
    assert len(bench.written) == 1
    assert (run.resume(again=True).status, bench.written[1][1]["ai_output"]) == ("completed", "Two")


def test_changed_input_never_writes_again_and_is_held_if_it_reaches_the_write(bench):
    run_pay(bench)
    assert [run_pay(bench, **data).status for data in ({"to": "al"}, {"amount": 20})] == ["completed", "failed"]
    assert len(bench.written) == 1


def test_no_approval_stands_in_for_again(bench):
    run_pay(bench)
    run = bench.run(gate(), act(pay), key="k", data=BILL | {"amount": 20}).approve()
    assert (run.state.failure.needs_again, len(bench.written)) == (True, 1)


def test_an_erased_write_is_still_made_once(bench):
    run_pay(bench).erase()
    assert [run_pay(bench, amount=amount).status for amount in ("12.50", 20)] == ["completed", "failed"]
    assert len(bench.written) == 1


def test_after_again_each_set_of_arguments_gets_its_own_result(bench):
    run_pay(bench, amount=1), run_pay(bench, amount=2).resume(again=True)
    assert [run_pay(bench, amount=amount).state.data["paid"] for amount in (1, 2)] == [1, 2]
    assert bench.written == [("pay", {"amount": 1}), ("pay", {"amount": 2})]


def test_a_rewind_forgets_no_write(bench):
    bench.replies = ["One", "One", "Two"]
    run = bench.run(ai(), act(send))
    assert (run.step("draft", again=True).resume().status, len(bench.written)) == ("completed", 1)
    assert "already ran with other arguments" in run.step("draft", again=True).resume().error
    assert (len(bench.written), run.state.failure.needs_again) == (1, True)


def test_a_write_that_raised_repeats_only_when_a_person_says_again(bench):
    bench.troubles = [RAISES]
    run = run_pay(bench)
    assert (run.resume().status, len(bench.written)) == ("failed", 1)
    assert (
        "failed partway"
        in run.step("pay", again=False).redefine(act(pay, "renamed", was=["pay"])).step("renamed").error
    )
    assert (run.resume(again=True).status, len(bench.written)) == ("completed", 2)


def test_again_is_about_the_failed_step_alone(bench):
    steps = act(pay, "a"), act(transfer, "b")
    bench.troubles = [RAISES, None, None]
    first = bench.run(*steps, key="k", data=BILL)
    bench.run(*steps, key="k", data=BILL).resume(again=True)
    assert first.resume(again=True).status == "completed"
    assert [name for name, _ in bench.written] == ["pay", "pay", "transfer", "pay"]


def test_a_write_that_never_started_needs_no_word(bench):
    bench.troubles = [Failure(Fault("no worker"))]
    run = run_pay(bench, once="{{to}}")
    assert (run.status, list(run.state.history.writes), bench.claims) == ("failed", [], {})
    assert run.resume().status == "completed"


@pytest.mark.parametrize("data", [{}, {"amount": 20}], ids=["same input", "changed input"])
def test_a_write_that_raised_holds_back_later_runs_of_its_key(bench, data):
    bench.troubles = [RAISES]
    run_pay(bench)
    assert run_pay(bench, **data).error.startswith("pay for this key raised in run r1, and may have had its effect")
    assert len(bench.written) == 1


def test_resume_again_takes_the_mended_code_and_asks_about_it(bench):
    def mended():
        @action
        def pay(amount):
            return {"mended": True}

        return pay

    bench.troubles = [RAISES]
    run = bench.run(gate(), act(pay), ai(), data=BILL).approve()
    run.redefine(gate(), act(mended()), ai()).resume(again=True)
    assert (run.state.pending.repeats, len(bench.written)) == (True, 1)
    assert (run.approve().status, run.state.data["mended"], len(bench.written)) == ("completed", True, 2)
    assert run.state.may_repeat is None


def test_a_write_in_doubt_is_not_repeated_even_by_again(bench):
    bench.troubles = [Dies]
    run = run_pay(bench)
    assert (run.resume(again=True).step("pay", again=True).status, len(bench.written)) == ("in_doubt", 1)


@pytest.mark.parametrize(("is_driven", "state"), [(False, "is in doubt"), (True, "is still under way")])
def test_a_write_in_doubt_holds_back_every_run_of_its_key(bench, is_driven, state):
    run = bench.start(act(pay), key="k", data=BILL | {"amount": 20})
    bench.troubles = [Dies]
    run_pay(bench).is_driven = is_driven
    assert run.resume().resume(again=True).error.startswith(f"pay for this key {state} in run r2")
    assert len(bench.written) == 1
    request = FunctionCall(step="pay", call=run.state.failure.call, function=None)
    assert writes.verdict(request, run.state, writes.Facts(run.store.record())).failure.may_pass is is_driven


@pytest.mark.parametrize("once", [None, "{{to}}"])
@pytest.mark.parametrize("trouble", [RAISES, Dies], ids=["raised", "in doubt"])
class TestResolve:
    def test_done_goes_on_with_the_given_result_and_later_runs_get_it_too(self, bench, trouble, once):
        bench.troubles = [trouble]
        run = run_pay(bench, once=once).resolve(True, {"paid": "by hand"})
        assert (run.status, run.state.data["paid"]) == ("completed", "by hand")
        assert [write.outcome for write in run.state.history.writes] == ["made"]
        assert run_pay(bench, key=None if once else "k", once=once).state.data["paid"] == "by hand"
        assert len(bench.written) == 1

    def test_retry_makes_the_write(self, bench, trouble, once):
        bench.troubles = [trouble]
        run = run_pay(bench, once=once).resolve(False)
        assert (run.status, run.state.data["paid"], len(bench.written)) == ("completed", 12.5, 2)
        assert run.state.history.unsettled() is None


def test_a_write_that_raised_can_be_resolved_after_a_rewind(bench):
    bench.troubles = [RAISES]
    run = bench.run(ai(), act(send)).step("draft", again=True).resolve(True, {"sent": "by hand"})
    assert (run.status, run.state.data["sent"], len(bench.written)) == ("completed", "by hand", 1)


def test_resolve_needs_a_write_that_is_unsettled(bench):
    with pytest.raises(DecisionError, match="there is nothing to resolve"):
        run_pay(bench).resolve(True)


@pytest.mark.parametrize(("result", "message"), [(7, "its result must be a dict"), ({"x": object()}, "only JSON")])
def test_resolve_refuses_a_result_that_the_run_cannot_keep(bench, result, message):
    bench.troubles = [Dies]
    run = run_pay(bench)
    with pytest.raises(DecisionError, match=message):
        run.resolve(True, result)
    assert run.status == "in_doubt"


def test_resolve_takes_any_result_for_a_step_with_save_as(bench):
    bench.troubles = [Dies]
    assert bench.run(act(pay, save_as="receipt"), data=BILL).resolve(True, 7).state.data["receipt"] == 7


def test_a_write_that_release_1_failed_over_its_result_has_happened(bench):
    call = Call("action", "pay", {"amount": 12.5}, "write")
    failed = Failed(step="pay", fault=Fault("not a dict", ran=True), call=call, has_returned=True, output=7)
    old = bench.start(act(pay), key="k", data=BILL).record([WriteBegan(step="pay", call=call), failed])
    assert [(write.outcome, write.result) for write in old.state.history.writes] == [("made", 7)]
    assert (run_pay(bench).status, bench.written) == ("completed", [])


def test_a_once_key_gives_a_later_run_of_any_record_the_stored_result(bench):
    run_pay(bench, None, "{{ticket}}", ticket=7, amount=3)
    run = run_pay(bench, "other", "{{ticket}}", ticket="7", amount=3.0)
    assert (run.events(Acted)[0].meter, len(bench.written)) == (Meter("live", deduplicated=True), 1)
    assert (run_pay(bench, None, "{{ticket}}", ticket=8).status, len(bench.written)) == ("completed", 2)


def test_a_once_key_belongs_to_its_step(bench):
    bench.run(act(pay, "a", once="{{to}}"), act(pay, "b", once="{{to}}"), data=BILL)
    assert len(bench.written) == 2


def test_a_spent_once_key_refuses_other_arguments_even_with_again(bench):
    run_pay(bench, None, "{{to}}")
    run = run_pay(bench, None, "{{to}}", amount=20).resume(again=True)
    assert run.error == (
        'pay for once key "bo" already ran with different arguments, in run r1. '
        "It stays that one write, also with --again"
    )
    assert len(bench.written) == 1


def test_again_does_not_repeat_a_write_whose_once_key_is_spent(bench):
    assert (run_pay(bench, None, "{{to}}").step("pay", again=True).status, len(bench.written)) == ("completed", 1)


def test_a_once_key_whose_write_raised_stays_blocked_until_a_person_says_again(bench):
    bench.troubles = [RAISES]
    run_pay(bench, None, "{{to}}")
    run = run_pay(bench, None, "{{to}}").resume()
    assert run.error.startswith('pay for once key "bo" raised in run r1')
    assert (run.resume(again=True).status, len(bench.written)) == ("completed", 2)


@pytest.mark.parametrize(("is_driven", "state"), [(False, "is in doubt"), (True, "is still under way")])
def test_a_once_key_in_doubt_stays_blocked_even_with_again(bench, is_driven, state):
    bench.troubles = [Dies]
    run_pay(bench, None, "{{to}}")
    bench.claims = {name: replace(held, is_driven=is_driven) for name, held in bench.claims.items()}
    assert (
        run_pay(bench, None, "{{to}}").resume(again=True).error.startswith(f'pay for once key "bo" {state} in run r1')
    )
    assert len(bench.written) == 1


def test_a_spent_once_key_does_not_advise_again_within_a_record_either(bench):
    bench.replies = ["One", "Two"]
    _, second = (bench.run(ai(), act(send, once="{{to}}"), key="k") for _ in range(2))
    assert second.error.startswith('send for once key "bo" already ran')
    assert second.error.endswith("It stays that one write, also with --again")
    assert not commands.may_pass_on_resume(second.state)


def test_a_runs_own_write_that_raised_asks_for_again_even_under_a_once_key(bench):
    bench.troubles = [RAISES]
    run = bench.run(ai(), act(send, once="{{to}}")).step("draft", again=True).resume()
    assert (run.error.startswith('step "send" failed partway'), run.state.failure.needs_again) == (True, True)


@pytest.mark.parametrize(("holder", "waits"), [("r1", False), ("r2", True)])
def test_a_run_waits_for_a_once_key_only_if_another_run_is_using_it(bench, holder, waits):
    run = bench.start(act(pay, once="{{to}}"), data=BILL)
    request = Walk(run.pipeline, run.state, run.world).next()
    facts = writes.Facts(claim=HeldClaim(holder, "", "in_doubt", is_driven=True))
    assert writes.verdict(request, run.state, facts).failure.may_pass is waits
