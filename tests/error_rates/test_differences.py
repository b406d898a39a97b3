"""The interval of a difference holds the truth, for shared users and for the arms of a test."""

from dataclasses import replace

import numpy as np
import pytest

from fairrec.disclosure.suppress import without_users
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import Lists
from fairrec.metrics.scores import Scores
from fairrec.stats.differences import difference
from tests.error_rates.test_coverage import assert_intervals_cover, misses
from tests.metrics.simulate import SIZE, World, estimates
from tests.support import FULL_SIZE, cases, seeds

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
        new, old = without_users(new, ~is_new), without_users(old, is_new)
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


@pytest.mark.parametrize("case", cases(list(CASES)[:1], list(CASES)[1:]))
def test_intervals_of_differences_cover(case):
    world, harm, users, share = CASES[case]
    huge = differences(world, harm, 200_000 if FULL_SIZE else 50_000, 10**6, resamples=0)
    runs = [differences(world, harm, users, seed, share, 200) for seed in seeds()]
    truth = {key: e.value for key, e in huge.items() if not key[0].startswith("novelty")}
    missed = misses(runs, truth)
    of_distances = [key for key in missed if np.isnan(runs[0][key].effective_n)]
    assert {"ks", "mi", "cdf_area", "ndcg_gap", "ndcg_ratio"} <= {m for m, _ in of_distances}
    assert_intervals_cover(f"{case}, means", missed.drop(columns=of_distances))
    assert_intervals_cover(f"{case}, distances", missed[of_distances])
