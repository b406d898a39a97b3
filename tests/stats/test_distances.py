"""Intervals of distances between groups, on normal errors whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.differences import difference
from fairrec.stats.distances import distance, largest, largest_noise, widest_range
from tests.support import assert_rare, seeds

RANGE = widest_range(-1)


def normals(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_two_groups_far_apart_get_the_normal_interval():
    found = distance(np.array([-10.0, 10]), normals(20_000, 2), RANGE)
    assert (found.low, found.high) == pytest.approx(stats.norm.interval(0.95, 20, 2**0.5), abs=0.06)


@pytest.mark.parametrize("groups", [2, 8])
def test_zero_is_excluded_where_tukeys_test_rejects(groups):
    critical, errors = stats.studentized_range.ppf(0.95, groups, np.inf), normals(20_000, groups)
    below, above = (np.linspace(-0.5, 0.5, groups) * critical * x for x in (0.97, 1.05))
    assert distance(below, errors, RANGE).low == 0 < distance(above, errors, RANGE).low


def test_the_range_of_curves_is_the_widest_at_any_point():
    curves = np.array([[0.0, 1, 5], [2, 9, 4], [1, 2, 3]])
    assert distance(curves, normals(200, 3, 3), widest_range(-2)).value == 8


@pytest.mark.parametrize("kind", [RANGE, largest(np.abs)])
def test_shrinking_reaches_the_size_that_is_asked_for(kind):
    assert kind.size(kind.shrink(np.array([-4.0, 1, 3]), 2)) == pytest.approx(2)


def test_a_falling_scale_swaps_the_ends():
    observed, errors = np.array([-5.0, 5]), normals(500, 2)
    plain, mirrored = (distance(observed, errors, RANGE, f) for f in (np.positive, np.negative))
    assert (mirrored.value, mirrored.low, mirrored.high) == (-10, -plain.high, -plain.low)


def test_resamples_that_lack_a_group_are_passed_over():
    observed, errors = np.array([-5.0, 5]), normals(500, 2)
    holed = np.vstack([errors, [[np.nan, 0]] * 100])
    assert distance(observed, holed, RANGE).low == distance(observed, errors, RANGE).low
    assert np.isnan(distance(observed, errors[:0], RANGE).low)


@pytest.mark.parametrize("count", [1, 5, 30])
def test_the_largest_of_independent_errors_follows_sidak(count):
    expected = 3 * stats.norm.isf((1 - 0.95 ** (1 / count)) / 2)
    assert largest_noise(9 * np.eye(count)) == pytest.approx(expected, rel=0.03)


TRUTHS = {"ties": [0, 0, 0, 0], "one apart": [0, 0, 0, 3], "two pairs": [0, 0, 2, 2]}


def observed(truth, seed):
    values = np.array(truth) + normals(4, seed=seed)
    return distance(values - values.mean(), normals(400, 4, seed=[*seed, 1]), RANGE)


@pytest.mark.parametrize(
    ("case", "rates"), [("ties", ()), ("one apart", ()), ("two pairs", (0.09, 0.18))]
)
def test_intervals_cover_where_groups_tie(case, rates):
    """Ties at both ends are the weak spot that the module's docstring admits."""
    truth, pairs = max(TRUTHS[case]), []
    for seed in seeds(300):
        pairs.append((observed(TRUTHS[case], [1, seed]), observed(TRUTHS["ties"], [2, seed])))
    missed = [not new.low <= truth <= new.high for new, _ in pairs]
    assert_rare(f"{case}: an interval of a range misses", missed, *rates)
    missed = [not each.low <= truth <= each.high for each in (difference(*x) for x in pairs)]
    assert_rare(f"{case}: an interval of a difference of ranges misses", missed)
