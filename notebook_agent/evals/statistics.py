"""95% intervals and paired tests on the scores of rows. Whatever is random has a fixed seed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

SIGNIFICANT = 0.05
_SEED = 0
_RESAMPLES = 4999
_MOST_ROWS_FOR_BCA = 2000  # Its correction takes time with the square of the rows, and no longer matters there.
_MOST_ROWS_FOR_EXACT_FLIPS = 15
_CELLS_AT_ONCE = 2_000_000


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


UNKNOWN = Interval(math.nan, math.nan, math.nan)


def estimate(scores: Sequence[float], is_share: bool = False) -> Interval:
    """Return the mean of the scores, with its confidence interval.

    In a share, each score is the part of a row's repeats that were right.
    """
    if not scores:
        return UNKNOWN
    if not (is_share or _is_binary(scores)):
        return _bootstrap(scores)
    right, rows = math.fsum(scores), len(scores)
    below, above, part = _wilson(math.floor(right), rows), _wilson(math.ceil(right), rows), right % 1
    return Interval(right / rows, *(a + (b - a) * part for a, b in zip(below[1:], above[1:], strict=True)))


def difference(first: Sequence[float], second: Sequence[float]) -> Interval:
    """The second less the first, on the same rows."""
    if not first:
        return UNKNOWN
    if _is_binary(first) and _is_binary(second):
        return _newcombe(first, second)
    return _bootstrap([b - a for a, b in zip(first, second, strict=True)])


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """How often chance alone would give a difference as large, in either direction."""
    changes = [b - a for a, b in zip(first, second, strict=True) if a != b]
    if len(changes) < 2:
        return 1.0
    if len({abs(change) for change in changes}) == 1:  # McNemar's exact test. Flipping signs would come to the same.
        return float(stats.binomtest(sum(change > 0 for change in changes), len(changes)).pvalue)
    flipped = stats.permutation_test(
        (np.array(changes),),
        _mean,
        permutation_type="samples",
        vectorized=True,
        n_resamples=2 ** len(changes) if len(changes) <= _MOST_ROWS_FOR_EXACT_FLIPS else _RESAMPLES,
        batch=_batch(changes),
        rng=np.random.default_rng(_SEED),
    )
    return float(flipped.pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, in their order, corrected for how many tests were made."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[at] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[at]))
    return corrected


def _is_binary(scores: Sequence[float]) -> bool:
    return set(scores) <= {0, 1}


def _mean(values: Any, axis: int) -> Any:
    return np.mean(values, axis=axis)


def _batch(values: Sequence[float]) -> int:
    return max(1, _CELLS_AT_ONCE // len(values))


def _wilson(right: int, rows: int) -> Interval:
    low, high = stats.binomtest(right, rows).proportion_ci(method="wilson")
    return Interval(right / rows, float(low), float(high))


def _bootstrap(values: Sequence[float]) -> Interval:
    mean = math.fsum(values) / len(values)
    if math.isclose(min(values), max(values)):
        return Interval(mean, min(mean, *values), max(mean, *values))
    found = stats.bootstrap(
        (np.sort(values),),  # So that the order of the rows does not count.
        _mean,
        vectorized=True,
        n_resamples=_RESAMPLES,
        batch=_batch(values),
        method="BCa" if len(values) <= _MOST_ROWS_FOR_BCA else "percentile",
        rng=np.random.default_rng(_SEED),
    )
    return Interval(mean, float(found.confidence_interval.low), float(found.confidence_interval.high))


def _newcombe(first: Sequence[float], second: Sequence[float]) -> Interval:
    """Joins the two Wilson intervals: method 10 of Newcombe (1998), Statistics in Medicine 17, 2635-2650."""
    rows, in_first, in_second = len(first), int(sum(first)), int(sum(second))
    both = sum(bool(a and b) for a, b in zip(first, second, strict=True))
    agreement: float = both * rows - in_first * in_second
    agreement = max(agreement - rows / 2, 0) if agreement > 0 else agreement
    spread = math.sqrt(in_first * (rows - in_first) * in_second * (rows - in_second))
    correlation = agreement / spread if spread else 0.0

    def joined(x: float, y: float) -> float:
        return math.sqrt(max(0.0, x * x - 2 * correlation * x * y + y * y))

    a, b = _wilson(in_first, rows), _wilson(in_second, rows)
    change = (in_second - in_first) / rows
    return Interval(
        change, change - joined(b.mean - b.low, a.high - a.mean), change + joined(b.high - b.mean, a.mean - a.low)
    )
