"""Intervals and p-values against published values, and against simulated truth."""

import numpy as np
import pytest
from support.simulated_scores import simulate

from notebook_agent.evals import statistics


def paired(both, only_first, only_second, neither):
    pairs = [(1, 1)] * both + [(1, 0)] * only_first + [(0, 1)] * only_second + [(0, 0)] * neither
    return [a for a, _ in pairs], [b for _, b in pairs]


@pytest.mark.parametrize(
    ("right", "rows", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_intervals_are_those_of_newcombe_1998(right, rows, interval):
    """Statistics in Medicine 17, 857-872."""
    assert statistics.estimate([1] * right + [0] * (rows - right))[1:] == pytest.approx(interval, abs=5e-5)


def test_the_interval_of_a_paired_difference_is_that_of_newcombe_1998():
    """Statistics in Medicine 17, 2635-2650, method 10."""
    assert statistics.difference(*paired(36, 2, 12, 0)) == pytest.approx((0.2, 0.0569, 0.3404), abs=5e-5)


def test_mcnemar_and_its_interval_are_those_of_fagerland_2014():
    """Statistics in Medicine 33, 2850-2875, on the 21 children of Bentur et al."""
    assert statistics.p_value(*paired(1, 7, 1, 12)) == pytest.approx(0.070, abs=5e-4)
    assert statistics.difference(*paired(1, 7, 1, 12))[1:] == pytest.approx((-0.507, -0.026), abs=5e-4)


def test_the_sign_flip_test_is_fishers_on_darwins_plants():
    """The Design of Experiments (1935), section 21: 1,726 of 32,768."""
    differences = [49, -67, 8, 16, 6, 23, 28, 41, 14, 29, 56, 24, 75, 60, -48]
    assert statistics.p_value([0] * 15, differences) == pytest.approx(1726 / 32768)


def test_holm_multiplies_by_the_tests_that_remain_and_never_falls():
    assert statistics.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_order_of_rows_does_not_change_an_interval():
    scores = np.random.default_rng(0).normal(size=40).tolist()
    assert statistics.estimate(scores) == statistics.estimate(scores[::-1])


def test_a_missed_repeat_lowers_both_ends_of_an_interval():
    perfect, nearly = (statistics.estimate([1.0] * 29 + [last], is_share=True) for last in (1.0, 2 / 3))
    assert nearly.low < perfect.low and nearly.mean < nearly.high < perfect.high


def test_the_bootstrap_covers_the_mean_of_skewed_scores():
    random = np.random.default_rng(0)
    found = [statistics.estimate(random.gamma(4, size=100).tolist()) for _ in range(200)]
    assert sum(low <= 4 <= high for _, low, high in found) >= 0.92 * 200


@pytest.mark.parametrize("share", [0.5, 0.7, 0.9])
@pytest.mark.parametrize("rows", [100, 500])
def test_intervals_cover_the_truth_and_equal_variants_are_seldom_told_apart(rows, share):
    covered, told_apart = simulate(rows, share, repeats=1, trials=500)
    assert covered >= 0.92 and told_apart <= 0.06


def test_that_holds_with_repeats_too():
    """Resampling is slow, so the trials are pooled here. scripts/simulate_scores.py judges each case by itself."""
    found = [simulate(rows, share, 3, trials) for rows, trials in ((100, 100), (500, 20)) for share in (0.5, 0.7, 0.9)]
    covered, told_apart = np.average(found, axis=0, weights=[100] * 3 + [20] * 3)
    assert covered >= 0.92 and told_apart <= 0.06
