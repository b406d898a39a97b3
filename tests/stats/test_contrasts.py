"""Contrasts of groups, against least squares, closed forms and plain shuffling."""

import numpy as np
import pytest
from scipy import stats

from fairrec.stats.contrasts import MeanContrast, ShareContrast, calibrate, outside_range
from fairrec.stats.groups import GroupFamily
from fairrec.stats.intervals import Resampler
from fairrec.stats.multiplicity import common_level
from tests.support import assert_rare, seeds

UNITS = 400
ALL = np.ones(UNITS, bool)
THIRDS, HALVES = np.arange(UNITS) % 3, (np.arange(UNITS) % 7 < 3) * 1


def noise(seed=0, columns=1):
    return np.random.default_rng(seed).normal(size=(UNITS, columns))


def contrast(values, *divisions, counted=ALL):
    family = GroupFamily.of_divisions([(codes.max() + 1, codes) for codes in divisions])
    return MeanContrast(family, values, counted)


def test_a_z_is_that_of_the_correlation_with_the_group():
    values, counted = noise() + 0.3 * (THIRDS == 0)[:, None], np.arange(UNITS) > 30
    fit = contrast(np.where(counted[:, None], values, np.nan), THIRDS, counted=counted).given([])
    values = stats.zscore(values[counted, 0])
    for g in range(3):
        own = THIRDS[counted] == g
        assert fit.gap[g] == pytest.approx(values[own].mean() - values[~own].mean())
        assert fit.z[g] == pytest.approx(stats.pearsonr(own, values).statistic * len(own) ** 0.5)
    assert (fit.cautious_z <= np.abs(fit.z) + 1e-12).all()


def test_a_gap_given_causes_is_the_coefficient_of_a_regression():
    alike = np.where(noise(1)[:, 0] > -0.5, THIRDS == 0, HALVES) * 1
    values = noise() + (THIRDS == 0)[:, None]
    fit = contrast(values, THIRDS, 1 - alike).given([0])
    design = np.c_[alike, THIRDS == 0, ALL]
    assert fit.gap[3] == pytest.approx(np.linalg.lstsq(design, stats.zscore(values))[0][0, 0])
    assert fit.z[0] == 0


def test_one_outlier_makes_no_large_z():
    values, few = noise(), (np.arange(UNITS) >= 10) * 1
    values[0] = 1e6
    fit = contrast(values, few).given([])
    assert fit.z[0] > 5 and fit.cautious_z[0] < 1.1


def test_a_group_is_judged_on_its_clearest_column():
    values = noise(columns=3) - np.outer(HALVES == 0, [0, 1, 0])
    found, expected = (contrast(x, HALVES).given([]) for x in (values, values[:, 1:2]))
    np.testing.assert_allclose(found, expected)


def test_values_that_do_not_vary_test_nothing():
    flat = contrast(np.full((UNITS, 1), 0.1), THIRDS)
    calibrate([flat], Resampler(UNITS, 100))
    assert not flat.nulls and not np.any(flat.given([]))


def test_the_null_is_that_of_the_largest_z_under_plain_shuffles():
    values, rng = np.exp(noise(columns=2)), np.random.default_rng(1)
    both, other = contrast(values, THIRDS, HALVES), contrast(noise(2), THIRDS, HALVES)
    calibrate([other, both], Resampler(UNITS, 2000))
    null = both.nulls[0, 1]
    shuffled = (MeanContrast(both.family, rng.permutation(values), ALL) for _ in range(600))
    expected = [each.given([]).cautious_z.max() for each in shuffled]
    assert stats.ks_2samp(null.critical_value(null.maxima), expected).pvalue > 0.01


def shares(amounts, *yardsticks, codes=THIRDS, seed=0):
    family = GroupFamily.of_divisions([(codes.max() + 1, codes)])
    return ShareContrast(family, np.c_[amounts, *yardsticks], Resampler(UNITS, seed=seed))


def test_the_gap_of_a_share_is_its_log_ratio_to_the_nearest_yardstick():
    amounts, demand = np.array([10.0, 30, 60])[THIRDS], np.array([2.0, 2, 6])[THIRDS]
    own, *due = (np.bincount(THIRDS, x) / np.sum(x) for x in (amounts, 1.0 * ALL, 0.5 + demand))
    gap = shares(amounts, 1.0 * ALL, 0.5 + demand).given([]).gap
    assert gap == pytest.approx(np.log(own / np.clip(own, *np.sort(due, axis=0))), abs=1e-3)
    assert gap[0] < gap[1] == 0 < gap[2]
    assert outside_range(np.array([[1.0, 2], [-1, 2], [-3, -2]])).tolist() == [1, 0, -2]


@pytest.mark.parametrize("amount", [0, 50])
def test_allowing_for_the_one_group_that_is_off_leaves_nothing(amount):
    found = shares(np.where(THIRDS == 0, amount, 10.0), 1.0 * ALL)
    assert found.given([]).cautious_z.min() > 4 and not found.given([0]).z.any()


@pytest.mark.parametrize("kind", ["means", "shares"])
def test_heavy_tails_in_unequal_groups_keep_to_the_budget(kind):
    wrong, sizes = [], 1 / np.arange(1, 21)
    for seed in seeds(300):
        rng = np.random.default_rng(seed)
        codes, values = rng.choice(20, UNITS, p=sizes / sizes.sum()), rng.lognormal(2, 2, UNITS)
        if kind == "means":
            calibrate([found := contrast(values[:, None], codes)], Resampler(UNITS, seed=seed))
        else:
            found = shares(values, 1.0 * ALL, codes=codes, seed=seed)
        fit, level = found.given([]), common_level(found.nulls.values(), 0.05)
        nulls = (
            found.nulls[key]
            for key in zip(found.family.tier, np.where(fit.z < 0, -1, 1), strict=True)
        )
        wrong.append((fit.cautious_z > [null.critical_value(level) for null in nulls]).any())
    assert_rare(f"{kind} with heavy tails: false alarms at a budget of 5%", wrong)
