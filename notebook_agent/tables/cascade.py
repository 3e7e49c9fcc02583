"""Chooses the rows that a model must answer, and certifies a classifier for the others. It does no I/O.

The promise rests only on the checks. Each freezes the classifier's guesses, draws a fresh random sample of the rows
that are left, and bounds the wrong guesses with the hypergeometric distribution. The rest only decides what is cheap.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

RISKS = (0.035, 0.01, 0.005)  # Of each check in turn. Together they are the 1 time in 20.
_POWER = 0.85  # A check is made large enough to pass this often.
_SMALL_CHECK = 100
_MOST_ASKED = 0.75  # Beyond this share of the rows, too little is left to save.
_RANDOM_PART = 0.15  # Of a round. It shows how often the classifier is wrong where it is sure.
_ROUNDS_RECALLED = 4
_CHUNK = 10_000

Positions = NDArray[np.intp]
Ask = Callable[[list[int]], Sequence[str | None]]  # The model's label for each position, or None where it failed.


class SampledRow(NamedTuple):
    """A row of the sample that certified the classifier."""

    label: str | None
    guess: str


class Certificate(NamedTuple):
    guesses: dict[int, str]  # For each row that the model was not asked about.
    sample: list[SampledRow]


class _Guesses(NamedTuple):
    """What one classifier makes of the rows that are left."""

    positions: Positions
    labels: NDArray[Any]
    margins: NDArray[np.float64]  # How far the best label is ahead of the next.


def fewest_rows(share: float) -> int:
    """Return the size below which learning and checking would take most of the table."""
    return max(200, math.ceil(round(10 / (1 - share), 6)))


def is_certified(left: int, sampled: int, wrong: int, allowed: int, risk: float) -> bool:
    """Whether a sample of the `left` rows shows that at most `allowed` of those outside it are wrong."""
    too_many = wrong + allowed + 1
    return too_many > left or bool(stats.hypergeom.cdf(wrong, left, too_many, sampled) <= risk)


def certify(vectors: Any, share: float, ask: Ask, seed: int) -> Certificate | None:
    """Ask about rows, round by round, until a classifier is certified for the rest. Return None if none is.

    `vectors` has a row for each position. No position is asked about twice, and whatever `ask` raises goes through.
    """
    return _Cascade(vectors, share, ask, seed).run()


class _Cascade:
    def __init__(self, vectors: Any, share: float, ask: Ask, seed: int) -> None:
        self._vectors, self._share, self._ask = vectors, share, ask
        self._random, self._rows = np.random.default_rng(seed), int(vectors.shape[0])
        self._answers: dict[int, str | None] = {}
        self._rounds: list[tuple[NDArray[np.float64], NDArray[np.bool_]]] = []  # Margins, and which were wrong.

    def run(self) -> Certificate | None:
        self._ask_about(self._random.permutation(self._rows)[: self._round_size()])
        risks = list(RISKS)
        while risks and len(self._answers) < _MOST_ASKED * self._rows:
            guesses = self._guess()
            if size := self._size_of_check(guesses, risks[0]):
                if certificate := self._check(guesses, size, risks.pop(0)):
                    return certificate
            else:
                self._put_to_model(guesses, self._next_round(guesses))
        return None

    def _round_size(self) -> int:
        """Return a size that grows with the table, so that a longer one takes no more rounds."""
        return max(40, self._rows // 50, len(self._answers) // 10)

    def _allowed(self) -> int:
        """Return how many guesses may be wrong. A row that failed earns no allowance."""
        failed = sum(label is None for label in self._answers.values())
        return math.floor(round((1 - self._share) * (self._rows - failed), 9))

    def _ask_about(self, positions: Positions) -> list[str | None]:
        labels = list(self._ask(positions.tolist()))
        self._answers.update(zip(positions.tolist(), labels, strict=True))
        return labels

    def _put_to_model(self, guesses: _Guesses, chosen: Positions) -> list[SampledRow]:
        labels = self._ask_about(guesses.positions[chosen])
        checked = list(map(SampledRow, labels, guesses.labels[chosen].tolist()))
        self._rounds.append((guesses.margins[chosen], np.array([row.label != row.guess for row in checked])))
        return checked

    def _guess(self) -> _Guesses:
        left = np.setdiff1d(np.arange(self._rows), list(self._answers))
        known = {at: label for at, label in self._answers.items() if label is not None}
        if len(set(known.values())) < 2:
            return _Guesses(left, np.full(len(left), next(iter(known.values()), ""), object), np.zeros(len(left)))
        taught = self._vectors[list(known)]
        # Only the n-grams that it has met, since it keeps a weight for each of them and each label.
        met = np.unique(taught.indices) if sparse.issparse(taught) and taught.nnz else slice(None)
        with warnings.catch_warnings():  # A poor fit costs calls, and cannot pass the check.
            warnings.simplefilter("ignore")
            classifier = LinearSVC(dual=True, tol=0.1, random_state=0).fit(taught[:, met], list(known.values()))
        best, margins = [], []
        for start in range(0, len(left), _CHUNK):
            scores = classifier.decision_function(self._vectors[left[start : start + _CHUNK]][:, met])
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
            scores = scores.astype(float).round(4)  # So that another machine's last digits choose the same rows.
            best.append(scores.argmax(axis=1))
            margins.append(np.ptp(np.partition(scores, -2, axis=1)[:, -2:], axis=1))
        return _Guesses(left, classifier.classes_.astype(object)[np.concatenate(best)], np.concatenate(margins))

    def _next_round(self, guesses: _Guesses) -> Positions:
        """Choose the rows that the classifier is least sure of, and a few at random."""
        size, shuffled = self._round_size(), self._random.permutation(len(guesses.positions))
        at_random, others = np.split(shuffled, [int(size * _RANDOM_PART)])
        least_sure = others[np.argsort(guesses.margins[others], kind="stable")]
        return np.concatenate([at_random, least_sure[: size - len(at_random)]])

    def _chances_of_error(self, margins: NDArray[np.float64]) -> NDArray[np.float64]:
        """Forecast, from the last rounds, how likely a guess with each margin is to be wrong."""
        seen, wrong = map(np.concatenate, zip(*self._rounds[-_ROUNDS_RECALLED:], strict=True))
        if min(wrong.sum(), (~wrong).sum()) < 3:
            return np.full(len(margins), (wrong.sum() + 0.5) / (len(wrong) + 1))
        curve = LogisticRegression(C=100).fit(seen[:, None], wrong)
        return np.asarray(curve.predict_proba(margins[:, None])[:, 1])

    def _size_of_check(self, guesses: _Guesses, risk: float) -> int | None:
        """Return how many rows to check now, or None if another round is likely to save more than it costs."""
        if not self._rounds:
            return None
        chances, step = np.sort(self._chances_of_error(guesses.margins)), self._round_size()
        now, later = self._sample_needed(chances, risk), self._sample_needed(chances[:-step], risk)
        if now is None or len(self._answers) + now > _MOST_ASKED * self._rows:
            return None
        if now > max(_SMALL_CHECK, len(self._answers) / 2):  # The forecast leaves out what those rows could teach.
            return None
        return now if later is None or now <= later + step else None

    def _sample_needed(self, chances: NDArray[np.float64], risk: float) -> int | None:
        size, left, allowed = 30, len(chances), self._allowed()
        while size < left:
            wrong = int(stats.binom.ppf(_POWER, size, chances.mean()))
            if is_certified(left, size, wrong, allowed, risk):
                return size
            size = math.ceil(size * 1.1)
        return None

    def _check(self, guesses: _Guesses, size: int, risk: float) -> Certificate | None:
        sampled, rest = np.split(self._random.permutation(len(guesses.positions)), [size])
        sample = self._put_to_model(guesses, sampled)
        wrong = sum(row.label != row.guess for row in sample)  # A row that failed counts as wrong, and is not replaced.
        has_learnt = all(guesses.labels)  # The guess is "" while every row has failed.
        if not (has_learnt and is_certified(len(guesses.positions), size, wrong, self._allowed(), risk)):
            return None
        return Certificate(dict(zip(guesses.positions[rest].tolist(), guesses.labels[rest], strict=True)), sample)
