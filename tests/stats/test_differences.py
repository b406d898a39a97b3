"""Differences between estimates, against SciPy's paired and unpaired intervals."""

import pickle

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.differences import difference, further_outside, pooling_factor
from fairrec.stats.intervals import Resampler
from tests.metrics.simulate import World, estimates

RESAMPLER = Resampler(600, 10_000)


def mean(values, among=True):
    return RESAMPLER.ratio(values * among, np.ones(600) * among)


def test_shared_units_give_the_paired_interval():
    old, noise = np.random.default_rng(0).normal(size=(2, 600))
    new = old + 0.1 * noise
    found, expected = difference(mean(new), mean(old)), stats.ttest_rel(new, old)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=3e-4)


@pytest.mark.parametrize("spread", [0.2, 1, 5])
def test_separate_units_give_the_wider_of_students_and_welchs_intervals(spread):
    is_new = np.arange(600) < 150
    values = np.random.default_rng(0).normal(size=600) * np.where(is_new, spread, 1)
    found = difference(mean(values, is_new), mean(values, ~is_new))
    tests = (stats.ttest_ind(values[is_new], values[~is_new], equal_var=x) for x in (True, False))
    widest = max(np.ptp(test.confidence_interval()) for test in tests)
    assert found.high - found.low == pytest.approx(widest, rel=0.03)


def test_a_small_arm_with_no_event_is_not_clearly_worse():
    is_new, events = np.arange(600) < 20, 1.0 * (np.arange(600) >= 570)
    new, old = mean(events, is_new), mean(events, ~is_new)
    assert (new - old).high < 0 < difference(new, old).high


def test_pooling_never_narrows():
    sizes, contrast = np.array([10, 90]), np.array([1, -1])
    assert pooling_factor(np.array([9.0, 0.1]), sizes, contrast) == 1
    assert pooling_factor(np.zeros(2), sizes, contrast) == 1


@pytest.mark.parametrize("old", [-3, 0.5, 4])
@pytest.mark.parametrize("new", [-5, -1, 0.2, 2])
def test_further_outside_is_the_difference_of_the_distances_from_the_range(new, old):
    first, second = stats.zscore(np.random.default_rng(0).normal(size=(2, 600)), axis=1)
    found = further_outside(mean(first + new), mean(second + old), 0, 1)
    expected = max(-new, new - 1, 0) - max(-old, old - 1, 0)
    assert found.value == pytest.approx(expected)
    assert expected - 0.13 < found.low <= found.value <= found.high < expected + 0.13


def test_a_system_differs_from_itself_by_exactly_nothing_even_after_the_cache():
    found = estimates(World("user", 3, 0.2).audit(300, 0))
    again = pickle.loads(pickle.dumps(found))
    ends = {key: difference(again[key], found[key]) for key in found if found[key].high > 0}
    assert ("ks", "") in ends
    assert max(max(abs(e.low), abs(e.high)) for e in ends.values()) < 1e-6


def test_a_gap_whose_sign_is_in_doubt_neither_widens_nor_narrows():
    """Every user's value rises by the same 0.02, from a mean that may be on either side of 0."""
    resampler, values = Resampler(400), np.random.default_rng(0).normal(size=(1, 400))
    values -= values.mean()

    def widening(level):
        new, old = (resampler.mean(values + x, values < np.inf) for x in (level + 0.02, level))
        return further_outside(new, old, 0, 0)

    assert widening(0.01).low < 0 < widening(0.01).high
    assert (widening(1).low, widening(-1).high) == pytest.approx((0.02, -0.02), abs=1e-5)
