"""Shifts of a series, against a search by loops and against planted ones."""

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.ratios import Ratios
from fairrec.stats.shifts import runs, shifts
from tests.support import assert_rare, seeds


def series(levels, seed=0, units=200, noise=0.1):
    """Every unit is seen in every period, and has a level of its own."""
    rng = np.random.default_rng(seed)
    values = np.array(levels)[:, None] + rng.normal(0, noise, (len(levels), units))
    return Ratios.of(values + rng.normal(0, noise, units), np.ones(values.shape))


def found(ratios, partial=()):
    return [*shifts(ratios, np.isin(np.arange(len(ratios.values)), partial), 10)]


def test_each_run_explains_the_variance_between_its_two_sides():
    values, weights = np.random.default_rng(0).random((2, 7))
    start, end, fit = runs(values, weights)
    assert [*zip(start, end, strict=True)] == [(a, b) for a in range(1, 7) for b in range(a + 1, 8)]
    for first, last, explained in zip(start, end, fit, strict=True):
        inside = (first <= np.arange(7)) & (np.arange(7) < last)
        own, rest = (np.average(values[x], weights=weights[x]) for x in (inside, ~inside))
        share = weights[inside].sum() / weights.sum()
        assert explained == pytest.approx(share * (1 - share) * (own - rest) ** 2)


@pytest.mark.parametrize(
    ("levels", "inside", "lasts"),
    [([1, 1, 1, 0.7, 0.7], [3, 4], True), ([1, 1, 0.7, 0.7, 1, 1], [2, 3], False)],
)
def test_a_step_or_a_spell_is_found_where_it_is(levels, inside, lasts):
    main, *further = found(series(levels))
    assert (main.inside.tolist(), main.lasts) == (inside, lasts) and main.p_value < 1e-3
    assert (main.before, main.after) == pytest.approx((1, 0.7), abs=0.03)
    assert all(shift.p_value > 0.01 for shift in further)


def test_a_second_step_is_found_too():
    clear = [x for x in found(series([1] * 4 + [0.3] * 3 + [0.1] * 3)) if x.p_value < 0.01]
    assert [shift.inside[0] for shift in clear] == [4, 7]


def test_two_periods_give_the_paired_t():
    values = np.random.default_rng(0).normal([[1], [1.1]], 0.3, (2, 500))
    [shift], expected = found(Ratios.of(values, np.ones((2, 500)))), stats.ttest_rel(*values[::-1])
    assert shift.t == pytest.approx(expected.statistic, rel=0.01)
    assert shift.difference[1:] == pytest.approx(tuple(expected.confidence_interval()), rel=0.01)


def test_a_thin_period_is_passed_over_and_one_period_has_no_shift():
    below = np.ones((4, 50))
    below[2, 9:] = 0
    above = below * np.random.default_rng(0).normal([[1], [1], [9], [1]], 0.1, (4, 50))
    [shift] = found(Ratios.of(above, below))
    assert sorted([*shift.inside, *shift.outside]) == [0, 1, 3]
    assert found(series([1])) == []


def test_a_partial_period_has_to_be_far_off():
    slight, large = (series([1] * 6 + [last]) for last in (0.9, 0.3))
    assert found(slight)[0].p_value < 0.01 < found(slight, [6])[0].p_value
    assert found(large, [6])[0].inside.tolist() == [6]


def test_a_constant_series_has_no_shift_beyond_chance():
    [shift] = found(Ratios.of(np.full((5, 30), 0.1), np.ones((5, 30))))
    assert shift.difference.value == 0 and shift.p_value >= 1


def test_periods_that_vary_by_themselves_are_said_to_swing():
    assert found(series([1, 1.3] * 5))[0].swing == pytest.approx((1, 1.3), abs=0.04)
    assert found(series([1] * 10))[0].swing is None


@pytest.mark.parametrize(("periods", "variation"), [(3, 0), (8, 0), (30, 0), (30, 0.03), (30, 0.1)])
def test_steady_series_keep_to_the_budget(periods, variation):
    """A few periods that vary by themselves do not keep to it. The module's docstring says why."""
    wrong = []
    for seed in seeds(400):
        levels = np.random.default_rng([1, seed]).normal(1, variation, periods)
        wrong.append(any(shift.p_value < 0.05 for shift in found(series(levels, seed, 50))))
    assert_rare(f"{periods} periods that vary by {variation:.0%}: p is below 5%", wrong)
