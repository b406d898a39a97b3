"""Gaps at equal controls, against plain least squares."""

import numpy as np
import pytest

from fairrec.stats.regression import Control, Regression, piecewise_linear
from tests.support import assert_rare, seeds


def sample(seed=0, spread=1):
    rng = np.random.default_rng(seed)
    region, weights = rng.integers(4, size=500), rng.integers(1, 6, 500)
    own = rng.random(500) < 0.05 + 0.15 * region
    noise = rng.normal(0, 0.05, 500) * np.where(own, spread, 1)
    return 1 + 0.1 * region - 0.05 * own + noise, weights, region, own


@pytest.mark.parametrize("spread", [0.2, 1, 5])
def test_a_gap_is_the_coefficient_with_the_larger_of_the_plain_and_robust_errors(spread):
    values, weights, region, own = sample(spread=spread)
    design, root = np.c_[own, np.eye(4)[region]], np.sqrt(weights)
    solver = np.linalg.pinv(design * root[:, None])
    coefficients = solver @ (values * root)
    squares = np.square((values - design @ coefficients) * root) * 500 / 495
    variance = max(np.square(solver[0]) @ squares, np.square(solver[0]).sum() * squares.mean())
    plain = np.subtract(*(np.average(values[s], weights=weights[s]) for s in (own, ~own)))

    found = Regression(values, weights, [Control("region", region)]).gap(own)
    assert found[:3] == pytest.approx((coefficients[0], np.sqrt(variance), plain))
    assert found.value < 0 < found.unadjusted


def test_with_no_controls_the_means_and_the_size_are_the_plain_ones():
    values, _, _, own = sample()
    gap = Regression(values, np.ones(500), []).gap(own)
    assert gap.means(gap.value) == pytest.approx((values[own].mean(), values[~own].mean()))
    assert gap.size.value == pytest.approx(1 - values[~own].mean() / values[own].mean())
    assert gap.overlap == pytest.approx(1)


def test_repeated_controls_other_codes_and_weightless_units_change_nothing():
    values, weights, region, own = sample()
    expected = Regression(values[9:], weights[9:], [Control("a", region[9:])]).gap(own[9:])
    values[:9], weights[:9] = np.nan, 0
    model = Regression(values, weights, [Control("a", 7 - 2 * region), Control("a", region)])
    assert model.gap(own) == pytest.approx(expected) and model.held_equal == ("a",)


def test_an_offset_is_taken_off_in_full():
    values, weights, region, own = sample()
    found = Regression(values, weights, [], offset=0.1 * region).gap(own)
    assert found.value == pytest.approx(Regression(values - 0.1 * region, weights, []).gap(own)[0])


def test_a_bend_at_a_knot_and_missing_numbers_are_fitted_exactly():
    number = np.arange(601.0)
    own, values = np.random.default_rng(0).random(601) < number / 700, np.abs(number - 300)
    assert piecewise_linear(number).sum(axis=0) == pytest.approx(number - 300)
    bent = Regression(values + 2 * own, np.ones(601), [Control("x", number)])
    assert bent.gap(own).value == pytest.approx(2)
    holed = np.where(number % 5 == 0, np.nan, number)
    model = Regression(np.nan_to_num(holed, nan=-99) + 2 * own, np.ones(601), [Control("x", holed)])
    assert model.gap(own).value == pytest.approx(2)


@pytest.mark.parametrize("missing", [0, 20])
def test_groups_that_never_meet_at_equal_controls_have_no_gap(missing):
    values, weights, region, _ = sample()
    assert Regression(values, weights, [Control("region", region)]).gap(region == 1) is None
    assert Regression(values, weights, []).gap(region < 0) is None
    number = np.arange(500.0)
    own, number[:missing] = number < 130, np.nan
    assert Regression(values, weights, [Control("age", number)]).gap(own) is None


def test_residuals_are_those_of_each_categorys_mean():
    values, weights, region, _ = sample()
    weights[:9] = 0
    means = np.bincount(region, values * weights) / np.bincount(region, weights)
    left = Regression(values, weights, [Control("region", region)]).residuals(values[:, None])
    assert left[:, 0] == pytest.approx((values - means[region]) * (weights > 0))


def test_intervals_cover_where_the_smaller_group_varies_more():
    missed = []
    for seed in seeds(600):
        values, weights, region, own = sample(seed, spread=4)
        _, low, high = Regression(values, weights, [Control("region", region)]).gap(own).interval
        missed.append(not low <= -0.05 <= high)
    assert_rare("an interval at equal controls misses", missed)
