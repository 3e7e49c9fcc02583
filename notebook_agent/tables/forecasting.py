"""The arithmetic of a forecast: from what some random rows cost to what the others will."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple


class Observed(NamedTuple):
    """A row of the sample."""

    size: float  # Of its prompts, which is known for every row before it runs.
    cost: float
    input_cost: float = 0.0  # About how much of `cost` was for the prompts.


class Range(NamedTuple):
    low: float
    likely: float
    high: float


def total(sample: Sequence[Observed], sizes: Sequence[float]) -> Range:
    """Return what rows of these sizes will cost together. The sample needs two rows.

    A row costs a fixed part and a part that grows with its size. The range allows for every rate of growth that the
    sample leaves open, so it is wide if the other rows are much longer than those that were tried.
    """
    if not sizes:
        return Range(0.0, 0.0, 0.0)
    least, likely, most = (_at_rate(sample, sizes, rate) for rate in _rates(sample))
    return Range(max(0.0, min(least.low, most.low)), max(0.0, likely.likely), max(least.high, most.high))


def _rates(sample: Sequence[Observed]) -> Range:
    """Return by how much a row's cost may grow with its size.

    At the least the prompt's share of the cost grows, and at the most all of it.
    """
    size, cost = fmean(row.size for row in sample), fmean(row.cost for row in sample)
    if not size:
        return Range(0.0, 0.0, 0.0)
    least, most = fmean(row.input_cost for row in sample) / size, cost / size
    spread = sum((row.size - size) ** 2 for row in sample)
    if len({row.size for row in sample}) < 3:
        return Range(least, least, most)
    fitted = sum((row.size - size) * (row.cost - cost) for row in sample) / spread
    variance = 0.0
    for row in sample:  # The line bends towards a long row, so its residual is scaled up by its leverage (HC3).
        offset = row.size - size
        leverage = min(1 / len(sample) + offset**2 / spread, 0.999)
        variance += (offset / spread * (row.cost - cost - fitted * offset) / (1 - leverage)) ** 2
    margin = _quantile(len(sample)) * math.sqrt(variance)
    low, likely, high = (min(max(rate, least), most) for rate in (fitted - margin, fitted, fitted + margin))
    return Range(low, likely if low > least else least, high)  # Replies grow only if the sample shows that they do.


def _at_rate(sample: Sequence[Observed], sizes: Sequence[float], rate: float) -> Range:
    rests = [row.cost - rate * row.size for row in sample]
    tried, left = len(rests), len(sizes)

    def end(values: list[float], side: int) -> float:
        error = stdev(values) * math.sqrt(left**2 / tried + left)  # Of the sample's mean, and of the rows themselves.
        return rate * sum(sizes) + left * fmean(values) + side * _quantile(tried) * error

    # Costs have a long upper tail, which a sample tends to miss. So the high end supposes one more row, further out.
    unseen = 2 * max(rests) - fmean(rests)
    return Range(end(rests, -1), end(rests, 0), end([*rests, unseen], 1))


def _quantile(rows: int) -> float:
    """Return the 97.5% quantile of Student's t for a sample of so many rows, to within 2%."""
    freedom = rows - 1
    return 1.96 + 2.37 / freedom + 2.82 / freedom**2 + 5.56 / freedom**4
