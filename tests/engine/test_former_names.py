"""A step's `was` carries its `once` keys and its writes over to a new name."""

import pytest
from support.engine import RAISES, Dies, act, agent, agent_step, ai, calls, gate, outlines, pipeline, use

from notebook_agent.definitions.code.functions import action, tool
from notebook_agent.definitions.outline import first_change
from notebook_agent.engine.events import Defined
from notebook_agent.errors import ProjectError

ONCE = {"once": "{{to}}"}


@action
def pay(to, amount=1):
    return {"paid": amount}


@action
def transfer(to, cents=100):
    return {"paid": cents}


@tool
def tag(order: str):
    return "tagged"


OLD, NEW = act(pay, "a", **ONCE), act(pay, "b", was=["a"], **ONCE)
THIRD, BACK = act(pay, "c", was=["a", "b"], **ONCE), act(pay, "a", was=["b"], **ONCE)


@pytest.mark.parametrize(("first", "second"), [(OLD, NEW), (NEW, OLD), (OLD, THIRD), (THIRD, NEW), (NEW, BACK)])
def test_a_once_key_is_spent_under_every_name(bench, first, second):
    bench.run(first)
    assert (bench.run(second).status, len(bench.written)) == ("completed", 1)
    assert "different arguments" in bench.run(second, data={"to": "bo", "amount": 2}).error


@pytest.mark.parametrize("trouble", [RAISES, Dies])
@pytest.mark.parametrize("done", [True, False])
@pytest.mark.parametrize(("first", "second"), [(OLD, NEW), (NEW, OLD)])
def test_an_unsettled_write_holds_the_other_name_until_it_is_resolved(bench, trouble, done, first, second):
    bench.troubles = [trouble]
    unsettled, held = bench.run(first), bench.run(second)
    assert "in run r1" in held.error and len(bench.written) == 1
    unsettled.resolve(done)
    assert (held.resume().status, len(bench.written)) == ("completed", 1 if done else 2)


def test_again_does_not_pass_a_write_in_doubt_under_another_name(bench):
    bench.troubles = [Dies, RAISES]
    bench.run(OLD), bench.run(act(pay, "b", **ONCE)).resume(again=True)
    assert "in doubt in run r1" in bench.run(NEW).resume(again=True).error


@pytest.mark.parametrize("amount", [1, 2])
def test_a_key_that_both_names_have_spent_gives_the_result_for_these_arguments(bench, amount):
    bench.run(OLD, data={"to": "bo", "amount": 1})
    bench.run(act(pay, "b", **ONCE), data={"to": "bo", "amount": 2}).resume(again=True)
    assert bench.run(NEW, data={"to": "bo", "amount": amount}).state.data["paid"] == amount
    assert len(bench.written) == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_record_knows_a_write_whose_step_action_and_arguments_all_changed(bench, order):
    first, second = [act(pay, "a"), act(transfer, "b", was=["a"], vars={"cents": 5})][::order]
    bench.run(first, key="k")
    assert "already ran with different arguments" in bench.run(second, key="k").error


def test_a_declared_rename_does_not_hold_a_new_step_with_the_same_action(bench):
    bench.run(act(pay, "a", vars={"amount": 1}), key="k")
    run = bench.run(act(pay, "fee", vars={"amount": 2}), act(pay, "b", was=["a"], vars={"amount": 1}), key="k")
    assert (run.status, [args["amount"] for _, args in bench.written]) == ("completed", [1, 2])


def test_a_declared_rename_does_not_merge_two_writes_with_equal_arguments(bench):
    bench.run(act(pay, "a"), gate(), act(pay, "second"), key="k")
    bench.run(act(pay, "b", was=["a"]), gate(), act(pay, "second"), key="k").approve()
    assert len(bench.written) == 2


def test_a_skipped_write_still_asks_under_its_new_name(bench):
    bench.run(gate(), act(pay, "a"), act(transfer, "z"), key="k").skip("no")
    run = bench.run(act(transfer, "b", was=["a"]), act(pay, "y", was=["z"]), key="k")
    assert (run.status, bench.written) == ("waiting", [])


def test_a_renamed_agent_step_is_told_apart_from_a_new_one(bench):
    clerk = agent(tag)
    bench.replies = [calls(use("tag", order="1")), "Done", calls(use("tag", order="2")), "Done"]
    bench.run(agent_step(clerk, "a"), key="k")
    bench.replies += [calls(use("tag", order="3"))]
    run = bench.run(agent_step(clerk, "first"), agent_step(clerk, "b", was=["a"]), key="k")
    assert (run.state.failure.step, [args["order"] for _, args in bench.written]) == ("b", ["1", "2"])


@pytest.mark.parametrize("order", [1, -1])
def test_a_fork_with_no_key_does_not_repeat_a_renamed_write(bench, order):
    first, second = [act(pay, "a"), act(pay, "b", was=["a"])][::order]
    fork = bench.run(first, ai()).redefine(second, ai()).fork("draft").resume()
    assert (fork.status, len(bench.written)) == ("completed", 1)


@pytest.mark.parametrize("go_on", [lambda run: run.resume(), lambda run: run.step("b")])
def test_a_waiting_run_takes_a_was_that_is_added_later(bench, go_on):
    bench.run(act(pay, "a"), key="k")
    renamed = {"vars": {"cents": 5}}
    run = bench.run(gate(), act(transfer, "b", **renamed), key="k").decide("approve")
    go_on(run.redefine(gate(), act(transfer, "b", was=["a"], **renamed)))
    assert "already ran" in run.error and len(run.events(Defined)) == 2


@pytest.mark.parametrize("done", [True, False])
def test_a_run_that_took_the_new_name_goes_on_once_its_old_write_is_resolved(bench, done):
    bench.troubles = [RAISES]
    run = bench.run(OLD).redefine(NEW).step("b")
    assert "failed partway" in run.error
    assert (run.resolve(done).status, len(bench.written)) == ("completed", 1 if done else 2)


def test_was_alone_changes_no_step():
    assert first_change(outlines(act(pay, "b", **ONCE)), outlines(NEW)) is None


@pytest.mark.parametrize(
    ("other", "message"), [(gate("a"), "is the name of another step"), (act(pay, "c", was="a"), "was too")]
)
def test_a_name_belongs_to_one_step(other, message):
    with pytest.raises(ProjectError, match=message):
        pipeline(NEW, other)


def test_a_fork_with_no_key_is_held_by_a_write_that_is_gone(bench):
    fork = bench.run(act(pay, "a"), ai()).redefine(act(pay, "b"), ai()).fork("draft").resume()
    assert ("`was: [a]`" in fork.error, len(bench.written)) == (True, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_an_agent_step_that_has_written_is_not_begun_again_under_another_name(bench, order):
    first, second = [agent_step(agent(tag), "a"), agent_step(agent(tag), "b", was=["a"])][::order]
    bench.replies = [calls(use("tag", order="1")), "Done", calls(use("tag", order="1"))]
    run = bench.run(first).redefine(second).step(second[0]["name"])
    assert (run.status, len(bench.written)) == ("failed", 1)
