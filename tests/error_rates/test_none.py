"""How often a difference that is just as large as the margin is called `none`.

The margin is wide here, so that small samples can reach `none`. Each test checks that they do.
"""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from fairrec.metrics.grouping import Content, Grouped, ProviderSet
from fairrec.metrics.input import FoldContext, Lists, MetricInput
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows
from fairrec.stats.intervals import Resampler
from tests.error_rates.arrays import (
    RESAMPLES,
    between_versions,
    checks,
    grouping,
    history_of,
    listed,
    on_topic,
    over_time,
    rows_of,
)
from tests.support import assert_rare, seeds

WIDE, USERS, SIZE = 0.2, 800, 5
OWN = np.arange(USERS) % 10 < 3
"""Group g0, which is the one that gets less."""
BY_USER = grouping("user", ~OWN * 1)
SLOTS = np.arange(SIZE)


def hits(rng, gap):
    """Each slot holds a relevant item with the user's own chance. Only those are popular."""
    chance = rng.beta(4, 6, USERS) * (1 - gap * OWN)
    return SLOTS + SIZE * (rng.random((USERS, SIZE)) > chance[:, None])


def accuracy(rng, gap, seed):
    context = FoldContext(2 * SIZE, rows_of(np.ones((USERS, SIZE), bool)))
    return Grouped(listed(hits(rng, gap), context, seed), BY_USER)


def popularity(rng, gap, seed):
    rated = (rng.random((USERS, 2 * SIZE)) < 0.5) & (np.arange(2 * SIZE) < SIZE)
    context = FoldContext(2 * SIZE, history=history_of(rated))
    return Grouped(listed(hits(rng, gap), context, seed), BY_USER)


def service(rng, gap, seed):
    items = np.where((rng.random(USERS) < 0.8 * (1 - gap * OWN))[:, None], SLOTS, -1)
    return Grouped(listed(items, FoldContext(SIZE, due=np.ones(USERS, bool)), seed), BY_USER)


def scores(rng, gap, seed):
    """Users have habits, and skewed numbers of scores. The KS of the two normals is `gap`."""
    user = np.arange(USERS, dtype=np.int32).repeat(rng.lognormal(1, 0.8, USERS).astype(int) + 1)
    habit = rng.normal(0, 0.6, USERS) - 2 * stats.norm.ppf((1 + gap) / 2) * OWN
    score = habit[user] + rng.normal(0, 0.8, len(user))
    pairs = Scores.of(user, 0 * user, 0 * user, score > 0, score)
    return Grouped(listed(hits(rng, 0), FoldContext(2 * SIZE), seed, pairs), BY_USER)


def of_items(rng, share):
    """Items 0 to 29 of 100 get this share of the slots, and users differ in how many of them."""
    is_own = rng.random((USERS, SIZE)) < share * rng.gamma(8, 1 / 8, (USERS, 1))
    return np.where(is_own, *(rng.integers(*x, is_own.shape) for x in ((0, 30), (30, 100))))


def exposure(rng, gap, seed):
    output = listed(of_items(rng, 0.3 * (1 - gap)), FoldContext(100), seed)
    return Grouped(output, grouping("item", np.arange(100) // 30))


def providers(rng, gap, seed):
    """Here g0 is a seller, and all sellers are in one band."""
    seller = np.maximum(np.arange(100, dtype=np.int32) // 10 - 2, 0)
    sellers = ProviderSet(seller, 8, tuple(f"g{n}" for n in range(8)), np.zeros(8, np.int16))
    bands = replace(grouping("item", 0 * seller, providers=sellers), labels=("all",))
    return Grouped(exposure(rng, gap, seed).output, bands)


def content(rng, gap, seed):
    """In ratings, g0 has 10 points more of one genre. Lists add `gap` to that."""
    genre = (np.arange(100, dtype=np.int32) >= 30).astype(np.int32)
    rated = np.zeros((USERS, 100), bool)
    for turn in range(2):
        rated[np.arange(USERS)[:, None], distinct(rng, 0.3 + 0.1 * OWN, turn)] = True
    lists = distinct(rng, 0.3 + (0.1 + gap) * OWN, 2)
    sides = Content(BY_USER.labels, BY_USER.codes, ("a", "b"), [Rows(np.arange(101), genre)])
    output = listed(lists, FoldContext(100, history=history_of(rated)), seed)
    return Grouped(output, replace(BY_USER, content=sides))


def distinct(rng, share, turn):
    """Each slot has an item of its own among the first 30, and one among the others."""
    return SIZE * turn + SLOTS + 30 * (rng.random((USERS, SIZE)) > share[:, None])


def leakage(rng, gap, seed):
    """One item gives g0 away: with an AUC of 0.6 in ratings, and of 0.6 / (1 − gap) in lists."""

    def marked(auc):
        return rng.random(USERS) < 0.2 + (2 * auc - 1) * OWN

    rated = marked(0.6)[:, None] == [True, False]
    context = FoldContext(2, history=history_of(rated))
    return Grouped(listed(~marked(0.6 / (1 - gap))[:, None], context, seed), BY_USER)


def log_of(rng, seed, chance, user, day=None):
    """Users differ in how often they click, and all click the top of a list more."""
    habit = rng.gamma(8, 1 / 8, USERS)[user] * chance
    clicked = rng.random((len(user), SIZE)) < habit[:, None] / (1 + SLOTS)
    items = rng.integers(100, size=clicked.shape, dtype=np.int32)
    lists = Lists(user.astype(np.int32), items, USERS, day=day, clicked=clicked)
    resampler = Resampler(USERS, RESAMPLES, seed)
    return MetricInput([lists], [FoldContext(100)], None, None, resampler, is_log=True)


def requests(rng, each):
    return np.arange(USERS).repeat(1 + rng.poisson(each * rng.lognormal(0, 0.7, USERS)))


def clicks(rng, gap, seed):
    user = requests(rng, 4)
    return Grouped(log_of(rng, seed, 0.3 * (1 - gap * OWN[user]), user), BY_USER)


def versions(rng, gap, seed):
    new, old = accuracy(rng, gap, seed), accuracy(rng, 0, seed)
    return between_versions(new, old, WIDE, only="ndcg_listed"), "ndcg_listed"


def trend(rng, gap, seed):
    """The clicks of g0 fall for the last three of six weeks."""
    user = requests(rng, 20)
    week = rng.integers(6, size=len(user), dtype=np.int32)
    days = 4 + 7 * week + rng.integers(7, size=len(user), dtype=np.int32)
    chance = 0.3 * (1 - gap * OWN[user] * (week >= 3))
    return over_time(
        Grouped(log_of(rng, seed, chance, user, 2900 * 7 + days), BY_USER)
    ), "click_rate"


def ruled(make, gap, seed):
    """The check of group g0."""
    made = make(np.random.default_rng([8, seed]), gap, seed)
    topic = "exposure" if make is providers else make.__name__
    family, metric = (on_topic(topic, made), "") if isinstance(made, Grouped) else made
    return next(c for c in checks([family], WIDE) if (c.group.label, c.metric) == ("g0", metric))


def is_ruled_out(check):
    """A clear difference is never `none`. So `small` counts too, if its interval would allow it."""
    is_below = check.comparison.size.upper_bound < WIDE
    return bool(check.verdict == "none" or (check.verdict == "small" and is_below))


@pytest.mark.parametrize(
    "make",
    [
        *(scores, accuracy, service, popularity, exposure, providers, content, clicks, leakage),
        *(versions, trend),
    ],
)
def test_a_difference_of_the_margins_size_is_rarely_ruled_out(make):
    assert sum(ruled(make, 0, seed).verdict == "none" for seed in range(5)) >= 3
    wrong = [is_ruled_out(ruled(make, WIDE, seed)) for seed in seeds()]
    assert_rare(f"{make.__name__}: a difference of the margin's size is ruled out", wrong)
