"""Intervals and p-values against published values, and against simulated truth."""

import numpy as np
import pytest
from scipy import stats
from support.simulated_scores import KINDS, simulate, told_apart

from notebook_agent.evals import statistics


def paired(both, only_first, only_second, neither):
    pairs = [(1, 1)] * both + [(1, 0)] * only_first + [(0, 1)] * only_second + [(0, 0)] * neither
    return [a for a, _ in pairs], [b for _, b in pairs]


@pytest.mark.parametrize(("right", "rows"), [(81, 263), (15, 148), (0, 20), (1, 29), (10, 10), (1, 1)])
def test_the_interval_of_a_share_is_clopper_and_pearsons(right, rows):
    found = statistics.estimate([1] * right + [0] * (rows - right), top=1)
    assert found[1:] == pytest.approx(tuple(stats.binomtest(right, rows).proportion_ci(method="exact")))


def test_the_interval_of_a_difference_is_near_the_one_that_random_weights_give():
    weights = np.random.default_rng(0).dirichlet([2, 36, 12, 1], 100_000)  # Worse, the same, better, and unseen.
    low, high = np.quantile(weights @ [-1, 0, 1, -1], 0.025), np.quantile(weights @ [-1, 0, 1, 1], 0.975)
    assert statistics.difference(*paired(36, 2, 12, 0)) == pytest.approx((0.2, low, high), abs=0.01)


def test_mcnemars_test_is_that_of_fagerland_2014():
    """Statistics in Medicine 33, 2850-2875, on the 21 children of Bentur et al."""
    assert statistics.p_value(*paired(1, 7, 1, 12)) == pytest.approx(0.070, abs=5e-4)


@pytest.mark.parametrize(("before", "after"), [(0.5, 1), (0, 1), (1, 1), (0, 0), (3, 4), (-2, -2), (1e9, 2e9)])
def test_four_rows_that_agree_are_not_certain(before, after):
    _, low, high = statistics.difference([before] * 4, [after] * 4)
    assert low < 0 < high
    _, low, high = statistics.estimate([after] * 4)
    assert low <= after <= high and high - low > 0.5


@pytest.mark.parametrize(("worse", "answer"), [(0, True), (10, False)])
def test_the_rows_that_a_margin_is_said_to_need_do_settle_it(worse, answer):
    def changes(times):
        return statistics.Sample.of_changes(*paired((100 - worse) * times, worse * times, 0, 0))

    margin = 0.08 if worse else 0.01
    times = -(-statistics.rows_to_tell(changes(1), margin) // 100)
    assert statistics.is_within(changes(times), margin) is answer
    assert statistics.is_within(changes(times - 2), margin) is None


def test_no_number_of_rows_settles_a_loss_that_equals_the_margin():
    assert statistics.rows_to_tell(statistics.Sample.of_changes(*paired(9, 1, 0, 0)), 0.1) is None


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
    perfect, nearly = (statistics.estimate([1.0] * 29 + [last], top=1) for last in (1.0, 2 / 3))
    assert nearly.low < perfect.low and nearly.mean < nearly.high < perfect.high


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_the_truth_and_a_margin_is_seldom_wrongly_met(kind):
    for rows, repeats in ((10, 1), (30, 3), (200, 1)):
        found = simulate(KINDS[kind], rows, repeats, trials=400)
        assert min(found.mean_covered, found.difference_covered) >= 0.92 and found.wrongly_within <= 0.06


@pytest.mark.parametrize(("rows", "repeats"), [(10, 3), (100, 1)])
def test_equal_variants_are_seldom_told_apart(rows, repeats):
    assert told_apart(0.7, rows, repeats, trials=300) <= 0.06
