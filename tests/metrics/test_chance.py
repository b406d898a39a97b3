"""With no bias, an audit reports a difference at most about 5% of the time."""

import numpy as np
import pytest

from fairrec.metrics.chance import Dealer, threshold, trials
from tests.metrics.simulate import World


def alarms(level, groups, bias, runs):
    found = []
    for seed in range(runs):
        evidence = World(level, groups, bias, seed).evidence(400, seed, resamples=199)
        family = trials(evidence, Dealer(evidence.backdrops[0].groups, 199, seed)).values()
        found.append(max(trial.observed.max() for trial in family) > threshold(family))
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
