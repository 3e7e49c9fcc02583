"""A record does not repeat a write when its steps, or the spelling of its arguments, change."""

import pytest
from support.engine import RAISES, act, ai, gate, send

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


@pytest.mark.parametrize("later", [act(pay, "new"), act(transfer, "new"), act(greet, "new")])
@pytest.mark.parametrize("trouble", [None, RAISES])
def test_a_write_that_is_gone_holds_any_that_has_appeared_until_a_person_says_again(bench, later, trouble):
    bench.troubles = [trouble]
    bench.run(act(pay), key="k", data=BILL)
    run = bench.run(later, key="k", data=BILL).resume()
    assert run.error.startswith('pay ran for this key in step "pay" of "mail" (run r1). That write is gone')
    assert "give the step `was: [pay]`" in run.error
    assert (len(bench.written), "paid" in run.state.data) == (1, False)
    assert (run.resume(again=True).status, len(bench.written)) == ("completed", 2)
    assert (bench.run(later, key="k", data=BILL).status, len(bench.written)) == ("completed", 2)


def test_a_write_that_is_gone_holds_within_one_run_too(bench):
    run = bench.run(act(pay), data=BILL).redefine(act(transfer)).step("transfer")
    assert run.error.startswith('pay ran for this key in step "pay" of "mail" (run r1)')


@pytest.mark.parametrize(
    ("cure", "writes"), [([act(transfer, was=["pay"])], 1), ([act(transfer), act(pay, when="false")], 2)]
)
def test_the_cures_that_the_hold_names_let_the_held_run_go_on(bench, cure, writes):
    bench.run(act(pay), key="k", data=BILL)
    run = bench.run(act(transfer), key="k", data=BILL).redefine(*cure).resume()
    assert (run.status, len(bench.written)) == ("completed", writes)


def test_a_write_that_is_gone_holds_none_that_was_beside_it_and_no_other_key(bench):
    bench.run(act(pay), gate(), act(greet), key="k", data=BILL)
    assert bench.run(gate(), act(greet), key="k").approve().status == "completed"
    assert bench.run(act(transfer), key="other", data=BILL).status == "completed"


def renamed(bench, *names, others=()):
    bench.names, bench.other_writes = names, others
    return bench


@pytest.mark.parametrize("options", [{"key": "k"}, {"once": "{{to}}"}], ids=["key", "once"])
class TestARenamedPipeline:
    @pytest.fixture
    def run(self, bench, options):
        step = act(pay, **{name: it for name, it in options.items() if name == "once"})
        bench.run(step, key=options.get("key"), data=BILL)
        return lambda **data: bench.run(step, key=options.get("key"), data=BILL | data)

    def test_is_held_until_it_has_was(self, bench, run):
        renamed(bench, "post")
        held = run()
        assert 'If "post" is the new name of "mail", give the pipeline `was: [mail]`' in held.error
        renamed(bench, "post", "mail")
        assert (held.resume().state.data["paid"], len(bench.written)) == (12.5, 1)
        assert "already ran with different arguments" in run(amount=1).error

    def test_writes_if_a_person_says_again(self, bench, run):
        renamed(bench, "post")
        assert (run().resume(again=True).status, len(bench.written)) == ("completed", 2)

    def test_is_another_record_while_the_old_one_is_there(self, bench, run):
        renamed(bench, "post", others=("mail/pay",))
        assert (run().status, len(bench.written)) == ("completed", 2)


def test_a_gone_step_holds_only_the_once_keys_that_it_took(bench):
    bench.run(act(pay, once="{{to}}"), data=BILL)
    runs = [bench.run(act(transfer, once="{{to}}"), data=BILL | {"to": to}) for to in ("bo", "al")]
    assert [run.status for run in runs] == ["failed", "completed"]


@pytest.mark.parametrize(
    ("names", "others", "status"),
    [(["post"], (), "waiting"), (["post", "mail"], (), "waiting"), (["post"], ("mail/pay",), "completed")],
    ids=["gone", "was", "still there"],
)
def test_a_request_guards_the_write_of_a_renamed_pipeline(bench, names, others, status):
    bench.run(gate(), act(pay), key="k", data=BILL).skip()
    assert renamed(bench, *names, others=others).run(act(pay), key="k", data=BILL).status == status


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


@pytest.mark.parametrize(("amount", "status"), [([7.0], "completed"), (["7"], "failed"), (["007", 1], "failed")])
def test_arguments_are_compared_by_value_inside_a_list_too(bench, amount, status):
    bench.run(act(pay), key="k", data={"amount": ["007"]})
    assert (bench.run(act(pay), key="k", data={"amount": amount}).status, len(bench.written)) == (status, 1)
