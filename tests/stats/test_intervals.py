"""Resampled intervals, against SciPy's and against weighting the units one by one."""

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.intervals import BLOCKS, Estimate, Resampler, sum_rows, z_of_t


def mean(values, resampler):
    return resampler.ratio(values, np.ones(len(values)))


def test_weights_have_the_mean_and_variance_of_poisson():
    weights = Resampler(1000, 1000).weights
    assert (weights.mean(), weights.var()) == pytest.approx((1, 1), abs=0.015)


@pytest.mark.parametrize(("columns", "density"), [(3, 1), (40, 1), (40, 0.02)])
def test_totals_are_weighted_sums_by_either_path(columns, density):
    rng, resampler = np.random.default_rng(0), Resampler(700, 30)
    table = rng.integers(9, size=(700, columns)) * (rng.random((700, columns)) < density)
    np.testing.assert_array_equal(resampler.totals(table), resampler.weights.T @ table)


def test_pooled_units_share_the_weight_of_their_block():
    resampler = Resampler(3 * BLOCKS + 5, 10, pooled=True)
    table = np.random.default_rng(0).integers(9, size=(resampler.units, 2)).astype(float)
    expected = resampler.weights[resampler.block].T @ table
    np.testing.assert_array_equal(resampler.totals(table), expected)
    assert set(np.bincount(resampler.block)) == {3, 4}


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_a_mean_gets_students_interval_at_any_scale(scale):
    values = np.random.default_rng(0).normal(5, 1, 200)
    found = mean(values * scale, Resampler(200, 20_000))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low / scale, found.high / scale) == pytest.approx(tuple(expected), abs=0.003)
    assert found.error / scale == pytest.approx(stats.sem(values), rel=0.02)


def test_each_error_is_that_of_the_reweighted_ratio():
    rng, resampler = np.random.default_rng(0), Resampler(100, 50)
    above, below = rng.random((2, 100))
    found, weights = resampler.ratio(above, below), resampler.weights.T
    expected = (weights @ above) / (weights @ below) - found.value
    np.testing.assert_allclose(found.errors, expected, atol=1e-6)


def test_a_quotient_gets_the_interval_of_the_delta_method():
    rng, resampler = np.random.default_rng(0), Resampler(500, 10_000)
    old = rng.gamma(4, size=500)
    new = old + rng.random(500)
    ratio = mean(new, resampler) / mean(old, resampler)
    assert ratio.error == pytest.approx(stats.sem(new - ratio.value * old) / old.mean(), rel=0.03)


def test_what_cannot_be_estimated_has_no_interval():
    values = np.arange(5.0)
    assert np.isnan(mean(values, Resampler(5, 0)).low)
    assert np.isnan(Resampler(5).ratio(values, 0 * values).value)
    assert np.isnan(Resampler(5).ratio(values, np.eye(5)[2]).low)
    assert np.isnan((Estimate(1.0) / Estimate(0.0)).value)


def test_cutting_an_interval_keeps_its_value_inside():
    assert Estimate(0.9, 0.7, 1.1).within(0, 1).high == 1
    assert Estimate(1.2, 1.1, 1.3).within(0, 1).high == 1.2


@pytest.mark.parametrize(("t", "dof"), [(0.5, 3), (4, 2), (8, 100)])
def test_a_t_becomes_the_z_that_is_as_unlikely(t, dof):
    assert z_of_t(t, dof) == pytest.approx(stats.norm.isf(stats.t.sf(t, dof)))


def test_rows_are_summed_by_their_target():
    into, table = np.array([2, 0, 2], np.int32), np.array([[1.0, 2], [3, 4], [5, 6]])
    assert sum_rows(into, 4, table).tolist() == [[3, 4], [0, 0], [6, 8], [0, 0]]
