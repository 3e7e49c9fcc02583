"""Evaluations with a known truth, drawn many at a time."""

from functools import partial
from typing import NamedTuple

import numpy as np

from notebook_agent.evals import statistics
from notebook_agent.evals.statistics import Sample

ROWS = (10, 15, 20, 30, 50, 100, 200, 500)


# Each kind draws scores of the shape (repeats, trials, rows), and gives their true mean.
def share(mean, random, shape):
    """Right or wrong, on rows of differing difficulty."""
    ease = random.beta(2 * mean, 2 * (1 - mean), shape[1:])
    return (random.random(shape) < ease).astype(float), mean


def few_valued(values, chances, random, shape):
    """A row gets the same score in each repeat, which is the case that repeats help least."""
    return np.broadcast_to(random.choice(values, shape[1:], p=chances), shape), np.dot(values, chances)


def lognormal(sigma, random, shape):
    return random.lognormal(0, sigma, shape[1:]) * random.gamma(20, 1 / 20, shape), np.exp(sigma**2 / 2)


def rarely_large(chance, times, random, shape):
    scale = np.where(random.random(shape[1:]) < chance, times, 1)
    return scale * random.exponential(1, shape), 1 + chance * (times - 1)


KINDS = {f"share {mean}": partial(share, mean) for mean in (0.01, 0.05, 0.2, 0.5, 0.7, 0.9, 0.95, 0.99)} | {
    "0, a half or 1": partial(few_valued, [0, 0.5, 1], [0.03, 0.07, 0.9]),
    "near 0, and 1 in 3% of rows": partial(few_valued, [0.01, 0.02, 1], [0.5, 0.47, 0.03]),
    "1 to 5, mostly 5": partial(few_valued, [1, 2, 3, 4, 5], [0.03, 0.02, 0.05, 0.1, 0.8]),
    "1 to 5, mostly 1": partial(few_valued, [1, 2, 3, 4, 5], [0.8, 0.1, 0.05, 0.02, 0.03]),
    "a penalty": partial(few_valued, [-10, -2, -1, 0], [0.02, 0.18, 0.3, 0.5]),
    "lognormal 1": partial(lognormal, 1),
    "lognormal 1.5": partial(lognormal, 1.5),
    "10 times as large in 5% of rows": partial(rarely_large, 0.05, 10),
}
# Where ten rows mostly show no sign of the large scores, no method can allow for them.
BEYOND_REACH = partial(rarely_large, 0.02, 100)


class Rates(NamedTuple):
    mean_covered: float
    difference_covered: float
    wrongly_within: float


def simulate(kind, rows, repeats, trials, seed=0):
    """Return the worst rates over several second variants. The margin is exactly what each of them truly loses."""
    random = np.random.default_rng([seed, rows, repeats])
    drawn, mean = kind(random, (repeats, trials, rows))
    first, unrelated = drawn.mean(axis=0), kind(random, drawn.shape)[0].mean(axis=0)
    seconds = [(unrelated, 0), (first * 0.9, -0.1 * mean)]
    seconds += [(first * (random.random(first.shape) >= lost), -lost * mean) for lost in (0.01, 0.05, 0.2)]
    low, high = Sample.of_scores(first, 1 if kind.func is share else None).ends()
    covered, wrongly = [], []
    for second, change in seconds:
        # The better one goes first, so that the change is a loss.
        pair = (first, second) if change <= 0 else (second, first)
        least, most = Sample.of_changes(*pair).ends()
        covered.append(np.mean((least <= -abs(change)) & (-abs(change) <= most)))
        wrongly.append(np.mean(least >= -abs(change)))
    return Rates(np.mean((low <= mean) & (mean <= high)), min(covered), max(wrongly))


def told_apart(mean, rows, repeats, trials, seed=0):
    """Return how often two equally good variants are called different."""
    drawn, _ = share(mean, np.random.default_rng([seed, rows, repeats]), (2 * repeats, trials, rows))
    pairs = zip(drawn[:repeats].mean(axis=0).tolist(), drawn[repeats:].mean(axis=0).tolist(), strict=True)
    return np.mean([statistics.p_value(*pair) < statistics.SIGNIFICANT for pair in pairs])
