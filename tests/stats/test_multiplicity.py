"""Critical values, against Šidák's formula and against counting."""

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.multiplicity import Null, common_level, z_of_p


def critical_values(nulls, alpha):
    level = common_level(nulls, alpha)
    return np.array([null.critical_value(level) for null in nulls])


@pytest.mark.parametrize("alpha", [0.05, 0.0125])
@pytest.mark.parametrize("tests", [1, 7, 10_000])
def test_one_set_of_normals_follows_sidak(tests, alpha):
    expected = stats.norm.isf((1 - (1 - alpha) ** (1 / tests)) / 2)
    assert critical_values([Null.of_normals(tests)], alpha) == pytest.approx([expected], abs=0.003)


def test_sets_use_up_the_budget_in_about_equal_parts():
    tests = np.array([1, 30, 5000])
    critical = critical_values([Null.of_normals(n) for n in tests], 0.05)
    passes = (1 - 2 * stats.norm.sf(critical)) ** tests
    assert 0.0495 < 1 - passes.prod() <= 0.05
    assert (1 - passes).min() > 0.013


@pytest.mark.parametrize("permutations", [19, 99, 200, 1000])
def test_one_set_of_permutations_gives_the_exact_test(permutations):
    """The observed value is beyond chance if (1 + those as large) / (1 + all) is at most 5%."""
    maxima = np.random.default_rng(0).gamma(2, size=permutations)
    [critical] = critical_values([Null.of_permutations(maxima)], 0.05)
    as_large = int(0.05 * (permutations + 1) + 1e-9) - 1
    assert 0 < critical - np.sort(maxima)[-1 - as_large] < 0.01


def test_too_few_permutations_find_nothing():
    assert common_level([Null.of_permutations(np.arange(18.0))], 0.05) == np.inf


def test_a_copy_of_a_permuted_set_costs_nothing_and_an_independent_one_does():
    first, second = map(Null.of_permutations, np.random.default_rng(0).gamma(2, size=(2, 2000)))
    alone = common_level([first], 0.05)
    assert common_level([first, first], 0.05) == alone < common_level([first, second], 0.05)


def test_permuted_and_normal_sets_keep_to_one_budget():
    maxima = stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000)
    heavy, normal = critical_values([Null.of_permutations(maxima), Null.of_normals(10)], 0.05)
    assert 0.049 < 1 - stats.expon.cdf(heavy) * (1 - 2 * stats.norm.sf(normal)) ** 10 <= 0.05


def test_a_statistic_that_never_varies_cannot_pass():
    assert critical_values([Null.of_permutations(np.full(200, 2.0))], 0.05) > 2


def test_p_values_become_two_sided_deviates():
    assert [z_of_p(p) for p in (0.05, 1, 7, 0)] == pytest.approx([1.96, 0, 0, np.inf], abs=1e-4)
