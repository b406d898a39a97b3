"""Intervals hold the truth about 95% of the time, in simulated audits."""

import numpy as np
import pandas as pd
import pytest

from fairrec.metrics.grouping import Grouped, Grouping
from fairrec.metrics.input import FoldContext, Lists, MetricInput
from fairrec.metrics.leakage import leakage
from fairrec.stats.intervals import Resampler
from tests.metrics.simulate import World, coverage
from tests.support import simulation_runs

pytestmark = pytest.mark.usefixtures("one_core")

RUNS = simulation_runs(default=250)
NOISE = (0.95 * 0.05 / RUNS) ** 0.5
"""The standard error of one cell."""
WORLDS = {
    "two groups of users": (World("user", 2, 0.4), 400),
    "four groups of users, alike": (World("user", 4, 0), 500),
    "two groups of items": (World("item", 2, 0.4), 400),
}


def test_intervals_cover():
    """A cell is one metric, of one group, in one population."""
    cells = pd.concat({name: pd.Series(coverage(*world, RUNS)) for name, world in WORLDS.items()})
    by_metric = cells.groupby(level=1).mean()
    print(f"{len(by_metric)} metrics: {by_metric.min():.3f} to {by_metric.max():.3f}")
    print(f"{len(cells)} cells. The worst:", cells.nsmallest(5), cells.nlargest(1), sep="\n")
    expected = {"auc", "ndcg_gap", "ks", "mi", "coverage", "gini", "exposure_share", "novelty"}
    assert expected <= set(by_metric.index)
    assert by_metric[~by_metric.between(0.95 - 2.9 * NOISE, 0.95 + 2.9 * NOISE)].to_dict() == {}
    assert cells[cells < 0.95 - 4.3 * NOISE].to_dict() == {}


def test_leakage_intervals_hold_a_half_where_lists_tell_nothing():
    grouping, held = Grouping("g", "user", ("a", "b"), np.arange(600, dtype=np.int16) % 2), []
    for seed in range(200):
        items = np.argsort(np.random.default_rng(seed).random((600, 40)))[:, :5]
        lists, resampler = Lists.one_each(items, 600), Resampler(600, 300, seed)
        output = MetricInput([lists], [FoldContext(40)], None, None, resampler)
        estimate = leakage(Grouped(output, grouping))["a"]
        held.append(estimate.low < 0.5 < estimate.high)
    print(f"leakage: {np.mean(held):.3f}")
    assert np.mean(held) >= 0.92
