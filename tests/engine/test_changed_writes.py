"""A job does not repeat a write when its steps, or the spelling of its arguments, change."""

import pytest
from support.engine import act, ai, send

from notebook_agent import action

BILL = {"to": "bo", "amount": 12.5}


@action
def pay(amount):
    return {"paid": amount}


@action
def transfer(amount):
    return {}


@action
def greet(to):
    return {}


def test_a_step_that_is_renamed_with_its_action_is_held_and_gets_no_old_result(bench):
    bench.run(act(pay), key="k", data=BILL)
    run = bench.run(act(transfer), key="k", data=BILL)
    assert run.error.startswith('step "transfer" may be the write that step "pay" made in run r1')
    assert (len(bench.written), "paid" in run.state.data) == (1, False)
    assert (run.resume(again=True).status, len(bench.written)) == ("completed", 2)


def test_such_a_step_is_held_within_one_run_too(bench):
    run = bench.run(act(pay), data=BILL).redefine(act(transfer)).step("transfer")
    assert run.error.startswith('step "transfer" may be the write that step "pay" made in this run')


@pytest.mark.parametrize(
    ("steps", "data"),
    [([act(greet)], BILL), ([act(transfer), act(pay)], BILL), ([act(transfer)], BILL | {"to": "al"})],
    ids=["other parameters", "the old step is still there", "another job"],
)
def test_a_new_step_that_cannot_be_the_old_write_runs(bench, steps, data):
    bench.run(act(pay), key="k", data=BILL)
    assert (bench.run(*steps, key="k", data=data).status, len(bench.written)) == ("completed", 2)


@pytest.mark.parametrize(
    ("old", "new", "status", "writes"),
    [({"when": "false"}, {"when": "true"}, "failed", 1), ({"when": "true"}, {}, "completed", 2)],
    ids=["the other branch is taken", "the old step is taken too"],
)
def test_a_write_that_is_split_into_branches_is_held_until_the_old_one_is_accounted_for(
    bench, old, new, status, writes
):
    bench.run(act(pay), key="k", data=BILL)
    run = bench.run(act(pay, **old), act(pay, "added", vars={"amount": 1}, **new), key="k", data=BILL)
    assert (run.status, len(bench.written)) == (status, writes)


def test_a_step_that_is_added_with_no_condition_is_a_new_write(bench):
    bench.run(act(pay), key="k", data=BILL)
    run = bench.run(act(pay, "added", vars={"amount": 1}), act(pay), key="k", data=BILL)
    assert (run.status, [args["amount"] for _, args in bench.written]) == ("completed", [12.5, 1])


def test_a_write_that_gains_an_argument_is_held(bench):
    def pay_with_note():
        @action
        def pay(amount, to):
            return {}

        return pay

    bench.run(act(pay), key="k", data=BILL)
    assert "already ran with different arguments" in bench.run(act(pay_with_note()), key="k", data=BILL).error
    assert len(bench.written) == 1


def test_in_what_a_model_wrote_spelling_counts(bench):
    bench.replies = ["007", "7"]
    bench.run(ai(), act(send), key="k")
    assert "already ran with different arguments" in bench.run(ai(), act(send), key="k").error
