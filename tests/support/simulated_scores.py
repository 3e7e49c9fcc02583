"""Two equally good variants on rows of differing difficulty, evaluated many times."""

import numpy as np

from notebook_agent.evals import statistics


def simulate(rows: int, share: float, repeats: int, trials: int) -> tuple[float, float]:
    """How often the interval covers the true share, and how often the two are called different."""
    random = np.random.default_rng([rows, repeats, int(share * 10)])
    covered = told_apart = 0
    for _ in range(trials):
        ease = random.beta(2 * share, 2 * (1 - share), rows)
        first, second = ((random.binomial(repeats, ease) / repeats).tolist() for _ in range(2))
        _, low, high = statistics.estimate(first, is_share=True)
        covered += low <= share <= high
        told_apart += statistics.p_value(first, second) < statistics.SIGNIFICANT
    return covered / trials, told_apart / trials
