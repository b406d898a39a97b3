"""The interval of a difference holds the truth, for shared users and for the arms of a test."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairrec.disclosure.suppress import _without_users
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import Lists
from fairrec.metrics.scores import Scores
from fairrec.stats.differences import difference, further_outside
from fairrec.stats.intervals import Resampler
from tests.metrics.simulate import SIZE, World, estimates
from tests.support import simulation_runs

RUNS = simulation_runs(default=6)
MOVES_WITH_TRAFFIC = ("coverage", "gini", "entropy", "herfindahl")


def next_version(world, old, harm, seed):
    """Its scores have other noise, and some lists are new. With `harm`, group 0 fares worse."""
    rng, output = np.random.default_rng([2, seed]), old.output
    users, scores = output.resampler.units, output.scores
    score = scores.score + rng.normal(0, 0.3, len(scores)) + harm * (old.groups_of(scores) == 0)
    scores = Scores.of(scores.user, scores.item, scores.fold, scores.relevant, score)
    is_harmed = old.grouping.codes == 0 if world.level == "user" else False
    redrawn = rng.random(users) < 0.2 + 2 * harm * is_harmed
    fresh = world.picks(rng, rng.integers(1 if harm else 5, size=users), SIZE)
    lists = Lists.one_each(np.where(redrawn[:, None], fresh, output.lists[0].items), users)
    return Grouped(replace(output, lists=[lists], scores=scores, auc_pairs=scores), old.grouping)


def differences(world, harm, users, seed, share_of_new=None, resamples=300):
    old = world.audit(users, seed, resamples)
    new = next_version(world, old, harm, seed)
    if share_of_new:
        is_new = np.arange(users) < share_of_new * users
        new, old = _without_users(new, ~is_new), _without_users(old, is_new)
    new, old = estimates(new), estimates(old)
    shared = (key for key in new if key in old and key[0] not in MOVES_WITH_TRAFFIC)
    return {key: difference(new[key], old[key]) for key in shared}


CASES = {
    "shared users, a gap widens": (World("user", 2, 0.4), 0.2, 400, None),
    "shared users, a gap opens": (World("user", 4, 0), 0.2, 500, None),
    "shared users, no gap": (World("user", 4, 0), 0, 500, None),
    "equal arms, a gap widens": (World("user", 2, 0.4), 0.2, 800, 0.5),
    "arms of 20% and 80%, no gap": (World("user", 4, 0), 0, 1500, 0.2),
    "arms of 20% and 80%, a gap opens": (World("user", 2, 0), 0.2, 1500, 0.2),
}


@pytest.mark.parametrize("case", CASES if RUNS > 50 else list(CASES)[::4])
def test_intervals_of_differences_cover(case):
    world, harm, users, share = CASES[case]
    huge = differences(world, harm, 200_000 if RUNS > 50 else 20_000, 10**6, resamples=0)
    runs = [differences(world, harm, users, seed, share) for seed in range(RUNS)]
    held = pd.DataFrame(
        {
            (*key, bool(np.isnan(runs[0][key].users))): [
                run[key].low <= truth.value <= run[key].high for run in runs
            ]
            for key, truth in huge.items()
            if runs[0][key].low < runs[0][key].high and not key[0].startswith("novelty")
        }
    ).mean()
    means, distances = (held.xs(is_distance, level=2) for is_distance in (False, True))
    for name, cells in {"means": means, "distances": distances}.items():
        print(f"{case}, {name}: {cells.mean():.1%}, at worst {cells.min():.1%} {cells.idxmin()}")
    assert {"ks", "mi", "cdf_area", "ndcg_gap", "ndcg_ratio"} <= {m for m, _ in distances.index}
    noise = np.sqrt(0.05 * 0.95 / RUNS)
    assert min(means.mean(), distances.mean()) >= 0.94 - noise
    assert means.mean() <= 0.96 + noise
    assert held.min() >= 0.93 - 4.5 * noise


def test_a_system_differs_from_itself_by_exactly_nothing_even_after_the_cache():
    found = estimates(World("user", 3, 0.2).audit(300, 0))
    again = pickle.loads(pickle.dumps(found))
    ends = {key: difference(again[key], found[key]) for key in found if found[key].high > 0}
    assert ("ks", "") in ends
    assert max(max(abs(e.low), abs(e.high)) for e in ends.values()) < 1e-6


def test_a_gap_whose_sign_is_in_doubt_neither_widens_nor_narrows():
    """Every user's value rises by the same 0.02, from a mean that may be on either side of 0."""
    resampler, values = Resampler(400), np.random.default_rng(0).normal(size=(1, 400))
    values -= values.mean()

    def widening(level):
        new, old = (resampler.mean(values + x, values < np.inf) for x in (level + 0.02, level))
        return further_outside(new, old, 0, 0)

    assert widening(0.01).low < 0 < widening(0.01).high
    assert (widening(1).low, widening(-1).high) == pytest.approx((0.02, -0.02), abs=1e-5)
