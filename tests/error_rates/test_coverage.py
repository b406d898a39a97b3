"""Intervals hold the truth about 95% of the time, in simulated audits."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import FoldContext
from fairrec.metrics.leakage import leakage
from tests.error_rates.arrays import (
    drawn,
    grouping,
    listed,
)
from tests.metrics.simulate import World, estimates
from tests.support import assert_rare, cases, seeds

WORST_CELL = 0.06
"""Intervals from a few hundred users are approximate, so one cell may miss this often."""
WORLDS = {
    "two groups of users": (World("user", 2, 0.4), 400),
    "four groups of users, alike": (World("user", 4, 0), 500),
    "two groups of items": (World("item", 2, 0.4), 400),
}


def misses(runs, truth):
    """Whether each interval misses the truth, as runs × cells. A cell is a metric of a group."""
    return pd.DataFrame(
        {
            key: [not run[key].low <= value <= run[key].high for run in runs]
            for key, value in truth.items()
            if runs[0][key].low < runs[0][key].high
        }
    )


def in_turn(missed):
    """The cells of one run depend on each other, so they take turns to give its one outcome."""
    runs, cells = missed.shape
    turn = np.random.default_rng(0).permutation(max(runs, cells))[:runs] % cells
    return missed.to_numpy()[np.arange(runs), turn]


def assert_intervals_cover(case, missed):
    """Test the cells together, and then look for any single one that is far off.

    Of hundreds of cells some miss often by chance, so the bound for a single cell allows for that.
    """
    runs, cells = missed.shape
    by_metric, by_cell = missed.mean().groupby(level=0).mean(), missed.mean()
    print(
        f"{case}: {by_cell.mean():.1%} of all intervals miss in {runs} runs; {by_metric.min():.1%} "
        f"to {by_metric.max():.1%} for each of {len(by_metric)} metrics; {by_cell.max():.1%} in "
        f"the worst of {cells} cells, {by_cell.idxmax()}"
    )
    assert_rare(f"{case}: an interval misses", in_turn(missed))
    assert by_cell.mean() <= binom.ppf(0.95, runs, 0.05) / runs
    assert by_cell[missed.sum() > binom.isf(0.01 / cells, runs, WORST_CELL)].to_dict() == {}


def true_values(world, runs):
    """The truth is the value in a huge sample.

    Novelty and the metrics of a whole set of lists depend on the number of users, so their truth is
    the mean over the runs.
    """
    truth = {k: e.value for k, e in estimates(world.audit(150_000, 10**6, 0)).items()}
    for metric, group in truth:
        if metric in ("coverage", "gini", "entropy", "herfindahl") or metric.startswith("novelty"):
            truth[metric, group] = np.mean([run[metric, group].value for run in runs])
    if not world.bias and world.level == "user":  # all distances are then exactly 0
        alike = {"ks": 0, "mi": 0, "cdf_area": 0, "gap": 0, "ratio": 1}
        for metric, group in truth:
            for kind in {metric, metric.split("_")[-1]} & alike.keys():
                truth[metric, group] = alike[kind]
    return truth


@pytest.mark.parametrize("case", cases(list(WORLDS)[::2], list(WORLDS)[1:2]))
def test_intervals_cover(case):
    world, users = WORLDS[case]
    runs = [estimates(world.audit(users, seed)) for seed in seeds(300)]
    missed = misses(runs, true_values(world, runs))
    of_level = "ndcg_gap" if world.level == "user" else "exposure_share"
    assert {"auc", "ks", "mi", "coverage", "gini", "novelty", of_level} <= {m for m, _ in missed}
    assert_intervals_cover(case, missed)
    for metric in missed.columns.unique(level=0):
        assert_rare(f"{case}: an interval of {metric} misses", in_turn(missed[[metric]]))
    assert missed.to_numpy().mean() > 0.03, "The intervals are needlessly wide."


def test_leakage_intervals_hold_a_half_where_lists_tell_nothing():
    groups, missed = grouping("user", np.arange(600) % 2), []
    for seed in seeds():
        items = drawn(np.random.default_rng(seed), np.ones((600, 40)), 5)
        estimate = leakage(Grouped(listed(items, FoldContext(40), seed), groups))["g0"]
        missed.append(not estimate.low < 0.5 < estimate.high)
    assert_rare("an interval of leakage misses 0.5", missed)
