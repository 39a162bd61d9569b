"""Statistics over tasks, against cases worked by hand and against SciPy."""

import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from vime_jax.report import _statistics as statistics


def tasks(*seeds):
    return [np.array(each, float) for each in seeds]


def test_the_interquartile_mean_by_hand():
    # The middle four of 0 1 2 3 4 5 6 100.
    assert statistics.aggregate_iqm(tasks([0, 2, 4, 6], [1, 3, 5, 100])).middle == pytest.approx(
        3.5
    )
    # The lone 10 is half of the weight, so the middle half is 0 and 10 in equal parts.
    assert statistics.aggregate_iqm(tasks([0, 0, 0], [10])).middle == pytest.approx(5)
    assert statistics.aggregate_mean(tasks([0, 1, 2], [11])).middle == pytest.approx(6)


def test_the_probability_of_improvement_by_hand():
    # On the first task 1 ties once in two, and 3 wins twice: 2.5 of 4. On the second, 0 of 1.
    chance = statistics.improvement(tasks([1, 3], [0]), tasks([1, 2], [5]))
    assert chance.middle == pytest.approx((2.5 / 4 + 0) / 2)
    # Drawing 1, 1 against 2, 2 has a chance of 1 in 16, which is beyond the 2.5% at either end.
    assert (chance.low, chance.high) == (0, 0.5)


def test_a_performance_profile_by_hand():
    share, low, high = statistics.profile(tasks([0, 1], [0.5]), np.array([-1, 0, 0.5, 1]))
    np.testing.assert_allclose(share, [1, 0.75, 0.25, 0])
    np.testing.assert_allclose([low, high], [[1, 0.5, 0, 0], [1, 1, 0.5, 0]])


def test_seeds_are_resampled_within_their_task():
    apart = tasks([0] * 5, [1] * 5)
    assert statistics.aggregate_iqm(apart) == pytest.approx((0.5, 0.5, 0.5))
    assert statistics.aggregate_mean(apart) == pytest.approx((0.5, 0.5, 0.5))


def test_the_stratified_interval_equals_scipys():
    scores = list(np.random.default_rng(0).exponential([[1], [3]], (2, 20)))

    def trimmed(*samples, axis):
        return scipy.stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    truth = scipy.stats.bootstrap(scores, trimmed, method="percentile", rng=0).confidence_interval
    np.testing.assert_allclose(statistics.aggregate_iqm(scores)[1:], truth, rtol=0.04)


SEEDS = st.lists(st.integers(0, 5), min_size=1, max_size=6)


@given(st.lists(st.tuples(SEEDS, SEEDS), min_size=1, max_size=3))
def test_the_probability_of_improvement_is_the_mean_of_mann_and_whitneys(pairs):
    ours, theirs = (tasks(*side) for side in zip(*pairs, strict=True))
    truth = [scipy.stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)) for a, b in pairs]
    assert statistics.improvement(ours, theirs).middle == pytest.approx(np.mean(truth))


def test_a_curve_has_the_interval_of_each_of_its_points():
    rows = np.array([[1, 5, np.nan], [np.nan, np.inf, np.nan], [2, 3, 7]])
    middle, low, high = statistics.iqm_intervals(rows)
    np.testing.assert_allclose(middle, [3, np.nan, (2 + 4 * 3 + 7) / 6])
    every = statistics.iqm(list(itertools.product([2, 3, 7], repeat=3)))
    # Each of the 27 resamples is likelier than 2.5%, so the ends are the extremes.
    np.testing.assert_allclose([low, high], [[1, np.nan, every.min()], [5, np.nan, every.max()]])
