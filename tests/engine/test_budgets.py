"""Whether a model call fits its budgets, and what counts as spent."""

import pytest
from support.engine import PAID, agent, agent_step, ai

from notebook_agent.engine import budgets
from notebook_agent.engine.budgets import Amount
from notebook_agent.engine.event_fields import Meter, Reservation


@pytest.mark.parametrize(
    ("name", "just_enough", "message"),
    [
        ("per_step_tokens", 100, "allows 99 tokens; 0 tokens used, and this call may take 100 tokens"),
        ("per_pipeline_tokens", 115, "allows 114 tokens; 15 tokens used, and this call may take 100 tokens"),
        ("per_pipeline_cost", 2.25, "allows $1.2500; $0.2500 used, and this call may take $2.0000"),
    ],
)
def test_a_call_may_use_up_a_budget_of_its_run_but_not_pass_it(bench, name, just_enough, message):
    state, wanted = bench.run(ai()).state, Reservation(100, 2.0)
    assert budgets.for_run({name: just_enough}, state, wanted) is None
    fault = budgets.for_run({name: just_enough - 1}, state, wanted).fault
    assert (fault.message, fault.cause, fault.can_retry) == (f"budgets.{name} {message}", "budget", True)


@pytest.mark.parametrize(
    ("name", "wanted", "amount"),
    [
        ("per_day_tokens", Reservation(10, 99, day_tokens=50), lambda tokens: Amount(tokens, 99)),
        ("per_day_cost", Reservation(99, 10, day_cost=50), lambda cost: Amount(99, cost)),
    ],
)
def test_a_call_waits_for_the_days_budget_only_if_calls_in_flight_are_what_fills_it(name, wanted, amount):
    assert budgets.for_day(wanted, spent=amount(30), reserved=amount(10)) is None
    assert budgets.for_day(wanted, spent=amount(40), reserved=amount(1)).may_pass
    failure = budgets.for_day(wanted, spent=amount(41), reserved=amount(0))
    assert (failure.may_pass, failure.fault.cause) == (False, "day_budget")
    assert failure.fault.message.startswith(f"budgets.{name} allows")


def test_a_days_budget_of_zero_allows_nothing():
    assert budgets.for_day(Reservation(1, 0.01, day_cost=0), Amount(0, 0), Amount(0, 0)).fault.cause == "day_budget"


def test_a_chat_has_the_budget_for_each_turn_and_a_run_has_it_for_all_its_steps(bench):
    chat, run = bench.chat(agent()).send().send(), bench.run(ai(), agent_step(agent()))
    assert (chat.state.tokens, chat.state.cost) == (15, 0.25)
    assert (run.state.tokens, run.state.cost) == (30, 0.5)


def test_a_call_is_paid_for_if_it_has_usage_or_lost_it():
    assert [meter.is_paid for meter in (PAID, Meter("live", unmetered=True), Meter("live"))] == [True, True, False]


def test_a_reused_reply_costs_nothing():
    reused = PAID.when_reused()
    assert (reused.is_paid, reused.tokens, reused.cost, reused.reused) == (False, 0, 0.0, True)
