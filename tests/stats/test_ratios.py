"""Ratios of sums, against leaving each unit out in turn."""

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.ratios import Ratios


def test_errors_are_the_jackknifes():
    rng = np.random.default_rng(0)
    below = rng.poisson(rng.lognormal(0, 1, (3, 40))).astype(float)
    above = rng.binomial(below.astype(int), 0.3).astype(float)
    ratios = Ratios.of(above, below)
    without = [np.delete(above, n, 1).sum(1) / np.delete(below, n, 1).sum(1) for n in range(40)]
    np.testing.assert_allclose(ratios.values, above.sum(axis=1) / below.sum(axis=1))
    np.testing.assert_allclose(ratios.errors.T, ratios.values - without, atol=1e-12)
    assert ratios.n.tolist() == (below > 0).sum(axis=1).tolist()
    np.testing.assert_array_equal(ratios.take(np.array([2, 0])).errors, ratios.errors[[2, 0]])


def test_equal_units_give_the_variance_of_a_mean():
    values = np.random.default_rng(0).normal(size=(1, 30))
    ratios = Ratios.of(values, np.ones((1, 30)))
    assert ratios.variances[0] == pytest.approx(stats.sem(values[0]) ** 2 * 30 / 29)
    assert (ratios.dof[0], ratios.weights[0]) == pytest.approx((29, 30))


def test_one_heavy_unit_leaves_few_degrees_of_freedom():
    below = np.array([[1000.0, *[1] * 50]])
    assert Ratios.of(below / 2, below).dof[0] < 0.2


def test_no_units_give_no_value_and_one_gives_no_error():
    ratios = Ratios.of(np.array([[0.0, 0], [1, 0]]), np.array([[0.0, 0], [4, 0]]))
    np.testing.assert_array_equal(ratios.values, [np.nan, 0.25])
    assert not ratios.errors.any() and ratios.n.tolist() == [0, 1]
