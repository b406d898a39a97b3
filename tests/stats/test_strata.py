"""What is left of a difference within strata, against least squares."""

import numpy as np
import pytest

from fairrec.stats.strata import Remainder, Strata


def strata_of(values, *groups, **settings):
    values = np.array(values, float).reshape(len(values), -1)
    return Strata.of(1 - np.array(groups, np.int8), values, np.ones(values.shape), **settings)


@pytest.mark.parametrize("seed", range(5))
def test_the_remainder_is_the_coefficient_with_an_intercept_for_each_stratum(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.random((2, 300)) < 0.4
    own = rng.random(300) < 0.2 + 0.5 * first
    values = first - 0.5 * second + 0.3 * own + rng.normal(0, 0.3, 300)
    found = strata_of(values, own, first, second).remainder(0, [1, 2])

    cells = np.eye(4)[2 * first + second]
    gap = np.linalg.lstsq(np.c_[own, cells], values)[0][0]
    unexplained = own - cells @ np.linalg.lstsq(cells, 1.0 * own)[0]
    assert found.share == pytest.approx(gap / (values[own].mean() - values[~own].mean()))
    assert found.information == pytest.approx(unexplained.var() / own.var())


def test_a_copy_of_a_group_leaves_nothing_and_no_other_group_leaves_all():
    own = np.arange(10) < 4
    strata = strata_of(np.arange(10), own, own)
    assert strata.remainder(0, [1]) == (0, 0) and strata.remainder(0, []) == (1, 1)


def test_a_group_with_no_difference_is_no_echo():
    assert strata_of([1, 1, 1], [1, 0, 0], [1, 1, 0]).remainder(0, [1]) == Remainder(1.0)


def test_units_on_neither_side_take_no_part():
    sides, below = np.array([[0, 1, 1, -1], [1, 0, 1, 1]]), np.ones((4, 1))
    found = [Strata.of(sides, np.array([[1.0], [7], [3], [x]]), below) for x in (0, 1e6)]
    assert [strata.remainder(0, [1]).share for strata in found] == pytest.approx([0.5, 0.5])


def test_a_group_is_judged_on_its_largest_gap_or_else_its_smallest():
    values, groups = [[0, 0], [8, 1], [0, 1]], ([1, 0, 0], [0, 1, 0])
    assert strata_of(values, *groups).remainder(0, [1]).share == 0
    assert strata_of(values, *groups, on_smallest_gap=True).remainder(0, [1]).share == 1
