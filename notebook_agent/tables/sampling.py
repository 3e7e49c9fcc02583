"""Tries a sample of a table's rows on the real model, and forecasts from it what the others will cost."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

from notebook_agent.base.values import digest
from notebook_agent.base.wording import as_sentence, count
from notebook_agent.engine.event_fields import Meter
from notebook_agent.errors import Error, RunFailed, UsageError
from notebook_agent.models import prices
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.tables import forecasting
from notebook_agent.tables.estimating import Job, PlannedCall
from notebook_agent.tables.forecasting import Observed, Range
from notebook_agent.tables.mapper import Mapper
from notebook_agent.tables.spending import Spending

_OUTPUT_WEIGHT = 5  # An output token costs about so many input tokens. It only splits a cost that is known.


class Forecast(NamedTuple):
    at_once: Range
    deferred: Range
    sampled: int
    failed: int
    spent: float
    unseen: list[str]  # The model steps that no row of the sample has reached.


class _Call(NamedTuple):
    step: str
    meter: Meter


def refuse_bad_size(sample: object) -> None:
    if sample is not None and (isinstance(sample, bool) or not isinstance(sample, int) or sample < 2):
        raise UsageError(f"sample takes a number of rows, from 2 up, not {sample!r}.", next_step="Try 50.")


def forecast(job: Job, size: int) -> Forecast:
    """Run a trial on so many of the job's open rows, and forecast the rest. `job.paid` gains the rows that were tried.

    The same table gives the same sample, in any order, so asking again costs nothing.
    """
    chosen = sorted(job.open_rows, key=lambda at: digest(["sample", job.trial.rows[at].key]))[:size]
    spent = _run(job.trial, [at for at in chosen if at not in job.tried])
    sessions = {at: session for at in chosen if (session := job.tried.get(at) or job.trial.rows[at].session)}
    calls = {at: found for at, session in sessions.items() if (found := _calls(session)) is not None}
    if not job.options.fresh:
        job.paid |= {at for at in calls if _keeps_its_replies(sessions[at])}
    left = [at for at in job.open_rows if at not in job.paid]
    failures = [failure for session in sessions.values() if (failure := session.state.failure)]
    has_only_failed = failures and len(failures) == len(sessions) and not any(calls.values())
    if left and (len(calls) < 2 or has_only_failed):
        why = f" The first failed: {as_sentence(failures[0].fault.located())}" if failures else ""
        raise RunFailed(f"too few of the sample's {count(len(chosen), 'row')} were answered for a forecast.{why}")
    to_pay = [call for at in left for call in job.planned[at] if not call.is_paid]
    free = {call.step for at in left for call in job.planned[at]} - {call.step for call in to_pay}
    calls = {at: [call for call in found if call.step not in free] for at, found in calls.items()}
    every_call = [call for found in calls.values() for call in found]
    usual = _usual_savings(every_call)
    costs = _steady_costs(calls, usual)

    def size_of(at: int) -> float:
        return sum(call.size for call in job.planned[at] if call.step not in free)

    sample = [Observed(size_of(at), costs[at], costs[at] * _input_share(calls[at])) for at in calls]
    low, likely, high = forecasting.total(sample, [size_of(at) for at in left])
    reached = {call.step for call in every_call}
    unseen = [call for call in to_pay if call.step not in reached]
    high += _rare_cost(unseen, len(calls))
    at_once = deferred = Range(0.0, 0.0, 0.0)
    if left:
        cached = _cached_price(every_call, usual, to_pay)

        def from_cold(warm: Range, write_price: float) -> Range:
            """Add the price of writing the cache, which may have expired by the map, however the sample found it."""
            once = sum(usual.values()) + (write_price - 1) * cached
            return Range(warm.low, warm.likely + once, warm.high + once)

        ahead = fmean(costs.values())  # One row goes ahead at the full price.
        halved = Range(*((amount + ahead) * prices.DEFERRED for amount in (low, likely, high)))
        at_once = from_cold(Range(low, likely, high), prices.CACHE_WRITE)
        deferred = from_cold(halved, prices.CACHE_WRITE_FOR_AN_HOUR)
    return Forecast(at_once, deferred, len(calls), len(failures), spent, sorted({call.step for call in unseen}))


def _run(trial: Mapper, places: Sequence[int]) -> float:
    """Run these rows, and return what that cost."""
    chosen = [trial.rows[at] for at in places]
    fault = trial.start(only=chosen)
    if fault and not isinstance(fault, Error):
        raise fault
    if why := trial.stopped or trial.cost_stop:
        raise RunFailed(f"the sample stopped early, so there is no forecast: {as_sentence(why)} Its replies are kept.")
    spending = Spending()
    for row in chosen:
        spending.add(row)
    return spending.cost or 0.0


def _calls(session: RunSession) -> list[_Call] | None:
    """Return the model calls of a row and of its items, or None if they do not show what the row costs."""
    state = session.state
    failure = state.failure
    if state.ending is None or (failure and failure.fault.cause in ("provider", "setup") and not failure.meter.is_paid):
        return None
    states = [state, *(child.state for child in session.descendants(of_every_step=True))]
    calls = [
        _Call(event.step, event.meter)
        for each in states
        for event in each.events
        if (event.meter.is_paid or event.meter.reused) and not event.meter.of_children
    ]
    return None if any(call.meter.list_cost is None for call in calls) else calls


def _keeps_its_replies(session: RunSession) -> bool:
    """Whether a map finds all that the row has paid for. A reply that was cut off is not kept."""
    return not (session.state.failure and session.state.failure.meter.is_paid)


def _usual_savings(calls: Iterable[_Call]) -> dict[str, float]:
    """Return what a warm cache takes off a call, for each step that has read from it."""
    savings: dict[str, list[float]] = defaultdict(list)
    for step, meter in calls:
        if meter.cached_tokens:
            savings[step].append(meter.saved)
    return {step: median(saved) for step, saved in savings.items()}


def _steady_costs(calls: dict[int, list[_Call]], usual: dict[str, float]) -> dict[int, float]:
    """Return what each row costs once the cache is warm."""
    costs, warmed = dict.fromkeys(calls, 0.0), set[str]()
    for at, found in calls.items():
        for step, meter in found:
            saved = 0.0 if meter.deferred else meter.saved
            is_cache_write = saved < 0 and not meter.cached_tokens and step in usual and step not in warmed
            if is_cache_write:
                warmed.add(step)
            if is_cache_write or meter.reused:  # Of a reused reply, only the list price is known.
                saved = usual.get(step, 0.0)
            costs[at] += max(0.0, (meter.list_cost or 0.0) - saved)
    return costs


def _cached_price(calls: Iterable[_Call], usual: dict[str, float], to_pay: Sequence[PlannedCall]) -> float:
    """Return the list price of what the map writes to a cold cache, or a little more."""
    planned = {call.step for call in to_pay if call.size < call.input_tokens}
    by_step: dict[str, list[float]] = defaultdict(list)
    for step, meter in calls:
        if meter.cached_tokens:
            by_step[step].append((meter.list_cost or 0.0) * meter.cached_tokens / (meter.input_tokens or math.inf))
        elif step in planned and step not in usual:  # The sample does not show how much of the call is cached.
            by_step[step].append(meter.list_cost or 0.0)
    return sum(map(median, by_step.values()))


def _input_share(calls: Sequence[_Call]) -> float:
    sent = sum((meter.input_tokens or 0) - meter.cached_tokens for _, meter in calls)
    received = sum(meter.output_tokens or 0 for _, meter in calls)
    return sent / (sent + _OUTPUT_WEIGHT * received) if sent else 0.0


def _rare_cost(unseen: Sequence[PlannedCall], tried: int) -> float:
    """Return the most that steps which no row of the sample has reached are likely to add.

    By the rule of three, up to 3 in `tried` rows may still reach them.
    """
    return sum(call.prices.cached or 0.0 for call in unseen) * min(1.0, 3 / tried) if unseen else 0.0
