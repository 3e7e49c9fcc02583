"""95% intervals and paired tests on the scores of rows. Whatever is random has a fixed seed.

Every interval follows one rule, Gaffke's (2005): add one row that is as bad as a row can be to find the low end, and
one that is as good to find the high end. So a few rows that happen to agree never look certain. For rows that are
right or wrong, this is exactly the interval of Clopper and Pearson.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

SIGNIFICANT = 0.05
MOST_ROWS_FORECAST = 1_000_000
_REACH = 5  # With no known limit, an unseen score may be this many times the furthest that was seen.
_SEED = 0
_RESAMPLES = 4999
_MOST_ROWS_FOR_EXACT_FLIPS = 15
_CELLS_AT_ONCE = 2_000_000

Numbers = NDArray[np.float64]


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


UNKNOWN = Interval(math.nan, math.nan, math.nan)


class Sample(NamedTuple):
    """A value for each row, and how low and how high that of an unseen row may be.

    The rows are the last axis, so a simulation can hold many samples in one.
    """

    values: Numbers
    lowest: Numbers
    highest: Numbers

    @classmethod
    def of_scores(cls, scores: ArrayLike, top: float | None = None) -> Sample:
        """`top` is the highest score that there can be, if that is known.

        Scores from 0 to 1 are taken to stay there, unless each is 1, which may be the bottom of a scale.
        """
        values = np.asarray(scores, float)
        least, most = values.min(axis=-1), values.max(axis=-1)
        is_fraction = (least >= 0) & (least < 1) & (most <= 1)
        highest = np.where(is_fraction, 1, _REACH * np.maximum(most, 0)) if top is None else np.maximum(most, top)
        return cls(values, _REACH * np.minimum(least, 0), highest)

    @classmethod
    def of_changes(cls, first: ArrayLike, second: ArrayLike) -> Sample:
        """The second's scores less the first's. An unseen row may cross the whole range of both, and of 0 to 1."""
        both = np.concatenate([first, second], axis=-1).astype(float)
        span = np.maximum(both.max(axis=-1), 1) - np.minimum(both.min(axis=-1), 0)
        return cls(np.asarray(second, float) - np.asarray(first, float), -span, span)

    def ends(self, rows: int | None = None) -> tuple[Numbers, Numbers]:
        """Return the ends of the mean's interval, or what they would be with so many `rows` like these."""
        values = np.sort(self.values, axis=-1)  # So that their order does not change the last digit.
        rows = rows or values.shape[-1]
        return _low_end(values, self.lowest, rows), 0 - _low_end(-values, -self.highest, rows)

    def interval(self) -> Interval:
        mean, (low, high) = math.fsum(self.values) / len(self.values), self.ends()
        return Interval(mean, min(mean, float(low)), max(mean, float(high)))


def _low_end(values: Numbers, lowest: Numbers, rows: int) -> Numbers:
    """Return the 2.5% point of the mean of the rows and one more at `lowest`, under uniformly random weights.

    It is read from the beta distribution with that mean and variance, so nothing has to be drawn.
    """
    width = values.max(axis=-1) - lowest
    with np.errstate(divide="ignore", invalid="ignore"):  # Where every row is at `lowest`, there is no width.
        scaled = (values - lowest[..., None]) / width[..., None]
        seen = rows / (rows + 1)
        mean = seen * scaled.mean(axis=-1)
        variance = seen * (scaled.var(axis=-1) + scaled.mean(axis=-1) ** 2 / (rows + 1)) / (rows + 2)
        size = mean * (1 - mean) / variance - 1
        point = stats.beta.ppf(SIGNIFICANT / 2, mean * size, (1 - mean) * size)
    return np.where(width > 0, lowest + width * point, lowest)


def estimate(scores: Sequence[float], top: float | None = None) -> Interval:
    """Return the mean of the scores, with its interval. With repeats, each score is the mean of a row's."""
    return Sample.of_scores(scores, top).interval() if scores else UNKNOWN


def share_of_pairs(scores: Sequence[float], pairs: Sequence[float]) -> Interval:
    """Return the share of all the rows' pairs, with its interval. One row's pairs may err together, so rows count."""
    if not (total := math.fsum(pairs)):
        return Interval(0, 0, 1) if scores else UNKNOWN
    share = math.fsum(np.multiply(scores, pairs)) / total
    rows = total**2 / math.fsum(np.square(pairs))  # Kish's effective size, in the interval of Clopper and Pearson.
    right, wrong = share * rows, (1 - share) * rows
    low = stats.beta.ppf(SIGNIFICANT / 2, right, wrong + 1) if right > 0 else 0
    high = stats.beta.ppf(1 - SIGNIFICANT / 2, right + 1, wrong) if wrong > 0 else 1
    return Interval(share, float(low), float(high))


def as_row_scores(scores: Sequence[float], pairs: Sequence[float]) -> list[float]:
    """Return a value for each row whose plain mean is the share of pairs, and varies as that does."""
    share, usual = share_of_pairs(scores, pairs).mean, math.fsum(pairs) / max(len(pairs), 1)
    return [share + (score - share) * n / (usual or 1) for score, n in zip(scores, pairs, strict=True)]


def difference(first: Sequence[float], second: Sequence[float]) -> Interval:
    """Return the mean of the second less the first, on the same rows, with its interval."""
    return Sample.of_changes(first, second).interval() if first else UNKNOWN


def is_within(changes: Sample, margin: float, rows: int | None = None) -> bool | None:
    """Whether the mean falls by no more than the margin. It is None if the interval allows both."""
    low, high = changes.ends(rows)
    return True if low >= -margin else False if high < -margin else None


def rows_to_tell(changes: Sample, margin: float) -> int | None:
    """Return how many rows like these `is_within` would need in all, rounded up. None stands for too many."""
    sizes = range(len(changes.values), MOST_ROWS_FORECAST)
    at = bisect_left(sizes, True, key=lambda rows: is_within(changes, margin, rows) is not None)
    if at == len(sizes):
        return None
    step: int = 10 ** max(0, len(str(sizes[at])) - 2)
    return math.ceil(sizes[at] / step) * step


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


def _mean(values: Any, axis: int) -> Any:
    return np.mean(values, axis=axis)


def _batch(values: Sequence[float]) -> int:
    return max(1, _CELLS_AT_ONCE // len(values))
