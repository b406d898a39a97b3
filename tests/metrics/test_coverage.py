"""Intervals hold the truth 93–97% of the time, over 3,000 simulated audits."""

import pandas as pd

from tests.metrics.simulate import World, coverage


def test_intervals_cover():
    worlds = [
        (World("user", 2, 0.4), 400),
        (World("user", 4, 0), 500),
        (World("item", 2, 0.4), 400),
    ]
    rates = pd.concat([pd.Series(coverage(world, users, 1000)) for world, users in worlds])
    by_metric = rates.groupby(level=0).mean()
    print(by_metric.round(3).to_string())
    assert {"auc", "ndcg_gap", "ks", "mi", "coverage", "mil", "gini", "exposure_share"} <= set(
        by_metric.index
    )
    assert by_metric[~by_metric.between(0.93, 0.97)].to_dict() == {}
