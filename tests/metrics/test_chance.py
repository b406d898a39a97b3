"""With no bias, a test reports a difference at most about 5% of the time."""

import numpy as np
import pytest
from fairrec.checks.permutation import gaps_to_rest, permuted_totals, threshold
from fairrec.checks.regression import Regression
from scipy import stats

from fairrec.checks import exposure, per_list, scores
from fairrec.metrics.grouping import Control
from fairrec.registry import METRICS
from fairrec.stats.intervals import Resampler
from tests.metrics.simulate import World


def alarms(level, groups, bias, runs):
    found = []
    for seed in range(runs):
        grouped = World(level, groups, bias, seed).audit(400, seed, resamples=199)
        tests = [scores.test(grouped, calibrated=True)]
        if level == "user":
            tests += [per_list.test(grouped, METRICS[m]) for m in ("ndcg_listed", "popularity")]
        if level == "item":
            tests.append(exposure.test(grouped))
        largest = max(comparison.statistic for test in tests for comparison in test.comparisons)
        found.append(largest > threshold(test.by_chance for test in tests))
    return np.mean(found)


@pytest.mark.parametrize(
    ("level", "groups"), [("user", 2), ("user", 25), ("item", 2), ("item", 25), ("rating", 4)]
)
def test_false_alarms(level, groups):
    rate = alarms(level, groups, 0, 600)
    print(level, groups, rate)
    assert rate <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 600)


@pytest.mark.parametrize("level", ["user", "item", "rating"])
def test_a_real_difference_is_found(level):
    assert alarms(level, 2, 0.4, 20) == 1


@pytest.mark.parametrize("units", [150, 3000, 20_000])
def test_rotated_labels_give_the_distribution_of_shuffled_ones(units):
    """Even if the values follow the order of the units, and the labels do too."""
    values, codes = np.linspace(0, 1, units) ** 4, (np.arange(units) > units // 5).astype(np.int16)
    totals = permuted_totals(codes, 2, np.c_[values, values * 0 + 1], Resampler(units, 2000))
    ours, rng = gaps_to_rest(totals)[:, 0, 0], np.random.default_rng(0)
    shuffles = (rng.permutation(codes) for _ in range(1000))
    theirs = [values[c == 0].mean() - values[c == 1].mean() for c in shuffles]
    assert ours[0] == pytest.approx(values[codes == 0].mean() - values[codes == 1].mean(), rel=1e-3)
    assert ours[1:].std() == pytest.approx(np.std(theirs), rel=0.15)
    assert stats.ks_2samp(ours[1:], theirs).statistic < 0.08


def test_an_adjusted_gap_is_the_coefficient_of_a_weighted_regression():
    rng = np.random.default_rng(0)
    region, weights = rng.integers(4, size=500), rng.integers(1, 6, 500)
    own = rng.random(500) < 0.2 + 0.15 * region
    values = 0.1 * region - 0.05 * own + rng.normal(0, 0.05, 500)
    design = np.c_[own, np.eye(4)[region]] * np.sqrt(weights)[:, None]
    gap = np.linalg.lstsq(design, values * np.sqrt(weights))[0][0]
    raw = np.subtract(*(np.average(values[s], weights=weights[s]) for s in (own, ~own)))
    found = Regression(values, weights, [Control("region", region)]).gap(own)
    assert (found.value, found.raw) == pytest.approx((gap, raw)) and gap * raw < 0
