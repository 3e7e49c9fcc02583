"""Tries a sample of a table's rows on the real model, and forecasts from it what the others will cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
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
    costs, once = _steady_costs(calls)

    def size_of(at: int) -> float:
        return sum(call.size for call in job.planned[at] if call.step not in free)

    sample = [Observed(size_of(at), costs[at], costs[at] * _input_share(calls[at])) for at in calls]
    low, likely, high = forecasting.total(sample, [size_of(at) for at in left])
    reached = {call.step for found in calls.values() for call in found}
    unseen = [call for call in to_pay if call.step not in reached]
    high += _rare_cost(unseen, len(calls))
    at_once = Range(low, likely + once, high + once) if left else Range(0.0, 0.0, 0.0)
    ahead = fmean(costs.values()) if left else 0.0  # One row goes ahead at the full price.
    deferred = Range(*((amount + ahead) * prices.DEFERRED for amount in at_once))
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


def _steady_costs(calls: dict[int, list[_Call]]) -> tuple[dict[int, float], float]:
    """Return what each row costs once the cache is warm, and what it costs once to warm it."""
    savings: dict[str, list[float]] = defaultdict(list)
    for step, meter in (call for found in calls.values() for call in found):
        if meter.cached_tokens:
            savings[step].append(meter.saved)
    usual = {step: median(saved) for step, saved in savings.items()}
    costs, once, warmed = dict.fromkeys(calls, 0.0), 0.0, set[str]()
    for at, found in calls.items():
        for step, meter in found:
            saved = 0.0 if meter.deferred else meter.saved
            is_cache_write = saved < 0 and not meter.cached_tokens and step in usual and step not in warmed
            if is_cache_write:
                once += usual[step] - saved
                warmed.add(step)
            if is_cache_write or meter.reused:  # Of a reused reply, only the list price is known.
                saved = usual.get(step, 0.0)
            costs[at] += max(0.0, (meter.list_cost or 0.0) - saved)
    return costs, once


def _input_share(calls: Sequence[_Call]) -> float:
    sent = sum((meter.input_tokens or 0) - meter.cached_tokens for _, meter in calls)
    received = sum(meter.output_tokens or 0 for _, meter in calls)
    return sent / (sent + _OUTPUT_WEIGHT * received) if sent else 0.0


def _rare_cost(unseen: Sequence[PlannedCall], tried: int) -> float:
    """Return the most that steps which no row of the sample has reached are likely to add.

    By the rule of three, up to 3 in `tried` rows may still reach them.
    """
    return sum(call.prices.cached or 0.0 for call in unseen) * min(1.0, 3 / tried) if unseen else 0.0
