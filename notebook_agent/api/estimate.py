"""`Estimate`: what mapping a table would cost, as a ceiling or as a forecast from a sample."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from notebook_agent.base.wording import count, dollars

if TYPE_CHECKING:
    from notebook_agent.tables.estimating import Job, PlannedCall
    from notebook_agent.tables.sampling import Forecast


@dataclass(frozen=True, repr=False)
class Estimate:
    """What `map` could take. Get one from `Pipeline.estimate`.

    Attributes:
        rows: The rows of the table.
        calls: One for each model step of each usable row, and of each of its items, unless it is paid for.
        input_tokens: About how many tokens those calls send.
        output_tokens: The most that could come back, with every reply at its `max_tokens`.
        cost: In dollars. With a sample, the likely bill. With none it is a ceiling: the price of those tokens, with no
            caching. Each price is None if it is not known.
        cached_cost: The price if what the rows share is cached, as `map` does by itself.
        deferred_cost: The price if the calls are deferred too. It is also None where they cannot be.
        too_long: The index labels of the rows that may not fit the model's context window.
        uncounted: The `each` steps whose items are not in the table, so that their calls are in none of these numbers.
        unusable: The index labels of the rows that would fail before any call, as with a missing file.
        paid: How many rows will cost nothing, since they are finished or their replies are stored.
        low: With a sample, the low end of the bill's range, which holds the bill at least 9 times in 10.
        high: The high end of that range.
        sampled: How many rows the forecast rests on.
        sample_cost: What this call has just spent on the sample. It is no part of `cost`.
        max_cost: The limit to give a new map: the bill at its highest, and room for the worst case of a call, without
            which none is sent. It is None if a price or a call is not known.

    Example:
        >>> assert pipeline.estimate(df).calls == len(df)
    """

    rows: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    cached_cost: float | None = None
    deferred_cost: float | None = None
    too_long: list[Any] = field(default_factory=list, hash=False)
    uncounted: list[str] = field(default_factory=list, hash=False)
    unusable: list[Any] = field(default_factory=list, hash=False)
    paid: int = 0
    low: float | None = None
    high: float | None = None
    sampled: int = 0
    sample_cost: float = 0.0
    max_cost: float | None = None
    _notes: tuple[str, ...] = ()
    _can_sample: bool = True
    _is_deferred: bool = False

    def __repr__(self) -> str:
        lines = self._ceiling() if self.high is None else self._forecast()
        if self.max_cost:
            lines.append(
                f"To cap it, give max_cost={self.max_cost:.2f}. That is more than the bill, since a call is sent only "
                "if its worst case fits: all of max_tokens, a token for each byte of input, and no cache."
                + " Queued calls all count at once, so estimate with deferred=True for that limit."
                * (self.deferred_cost is not None and not self._is_deferred)
            )
        if self.paid:
            lines.append(f"{count(self.paid, 'row')} {'is' if self.paid == 1 else 'are'} paid for, and so free.")
        if self.too_long:
            lines.append(f"{count(len(self.too_long), 'row')} may be too long for the model: {_first(self.too_long)}.")
        if self.unusable:
            lines.append(
                f"{count(len(self.unusable), 'row')} {'is' if len(self.unusable) == 1 else 'are'} unusable, and would "
                f"fail at no cost: {_first(self.unusable)}. map says why."
            )
        return "\n".join([*lines, *self._notes])

    def _forecast(self) -> list[str]:
        assert self.cost is not None and self.low is not None and self.high is not None
        title = f"Forecast for {count(self.rows, 'row')}"
        lines = [
            f"{title}: about {dollars(self.cost)}, and very likely from {dollars(self.low)} to {dollars(self.high)}."
            if self.high
            else f"{title}: nothing is left to pay."
        ]
        if self.deferred_cost is not None and self.deferred_cost < self.cost:
            lines.append(f"With deferred=True: about {dollars(self.deferred_cost)}.")
        if self.sampled:
            spent = f"cost {dollars(self.sample_cost)}" if self.sample_cost else "had been paid for earlier"
            lines.append(f"It rests on a trial of {count(self.sampled, 'row')}, which {spent}.")
        return lines

    def _ceiling(self) -> list[str]:
        lines = [
            f"Estimate for {count(self.rows, 'row')}: {count(self.calls, 'call')}, about {self.input_tokens:,} input "
            f"tokens and at most {self.output_tokens:,} output tokens."
        ]
        if self.cost is None:
            lines.append(
                "The price is unknown. Give the model's cost_per_1k_input and cost_per_1k_output under models:."
            )
        elif self.cost:
            lines.append(f"The ceiling is {_up_to(self.cost)}, if every reply takes all of max_tokens.")
            if (
                self.cached_cost is not None
                and _up_to(self.cached_cost) != _up_to(self.cost)
                and self.cached_cost < self.cost
            ):
                lines.append(f"With caching, which is on, the ceiling is {_up_to(self.cached_cost)}.")
            if self.deferred_cost is not None:
                lines.append(f"With deferred=True, the ceiling is {_up_to(self.deferred_cost)}.")
            lines += [
                "That is not the likely cost, which is often many times lower."
                + " For that, add sample=50, live=True (--sample 50 --live)." * self._can_sample,
                "The ceiling leaves out retries, rewrites, tool rounds and what earlier steps add to a prompt.",
            ]
        lines += [
            f'Not counted: the calls for the items of "{step}", which only a run can know. A sample counts them.'
            for step in self.uncounted
        ]
        return lines


def of_job(job: Job, forecast: Forecast | None) -> Estimate:
    calls = [call for at, planned in job.planned.items() if at not in job.paid for call in planned if not call.is_paid]
    labels = job.trial.table.index
    ceiling = Estimate(
        rows=len(labels),
        calls=len(calls),
        input_tokens=sum(call.input_tokens for call in calls),
        output_tokens=sum(call.max_tokens for call in calls),
        cost=total([call.prices.plain for call in calls]),
        cached_cost=total([call.prices.cached for call in calls]),
        deferred_cost=total([call.prices.deferred for call in calls]) if job.can_be_deferred else None,
        too_long=labels[[at for at, planned in job.planned.items() if any(it.is_too_long for it in planned)]].tolist(),
        uncounted=list(job.uncounted),
        unusable=labels[[at for at in range(len(labels)) if at not in job.planned]].tolist(),
        paid=len(job.paid),
        _is_deferred=job.options.deferred,
    )
    if forecast is None:
        return replace(ceiling, max_cost=_limit(job, calls, ceiling.cached_cost))
    bill = forecast.deferred if job.options.deferred else forecast.at_once
    notes = [f'No row of the sample reached "{step}". Only the high end allows for it.' for step in forecast.unseen]
    if forecast.failed:
        notes.append(f"{count(forecast.failed, 'row')} of the sample failed. A map with trial=True shows why.")
    return replace(
        ceiling,
        cost=bill.likely,
        cached_cost=forecast.at_once.likely,
        deferred_cost=None if ceiling.deferred_cost is None else forecast.deferred.likely,
        low=bill.low,
        high=bill.high,
        sampled=forecast.sampled,
        sample_cost=forecast.spent,
        max_cost=_limit(job, calls, bill.high),
        _notes=tuple(notes),
    )


def _limit(job: Job, calls: list[PlannedCall], bill: float | None) -> float | None:
    """Return a `max_cost` under which the last call still fits, in whole cents."""
    worst = [call.worst_case for call in calls if call.worst_case is not None]
    if bill is None or job.uncounted or len(worst) < len(calls):
        return None
    room = sum(worst) if job.options.deferred else max(worst, default=0.0)  # Queued calls all count at once.
    return math.ceil(100 * (bill + room)) / 100


def with_agree(estimate: Estimate) -> Estimate:
    note = "What agree saves is not known beforehand, so these figures are for the model answering every row."
    return replace(estimate, deferred_cost=None, _notes=(*estimate._notes, note))


def total(costs: list[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))


def _first(labels: list[Any]) -> str:
    return ", ".join(map(repr, labels[:10])) + (", …" if len(labels) > 10 else "")


def _up_to(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 else "under $0.01"
