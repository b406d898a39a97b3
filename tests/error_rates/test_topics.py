"""False alarms on each topic, among the groups of a named attribute.

Each topic has the budget to itself, and a difference of any size counts. Both make a false alarm
likelier than it is in an audit.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from fairrec.metrics.grouping import Content, Grouped, ProviderSet
from fairrec.metrics.input import FoldContext, Lists
from fairrec.sparse import Rows
from tests.error_rates.arrays import (
    ANY_SIZE,
    RESAMPLES,
    drawn,
    findings,
    grouping,
    history_of,
    listed,
    logged,
    on_topic,
    rows_of,
)
from tests.error_rates.test_none import content
from tests.logs.test_clicks import planted
from tests.metrics.simulate import World
from tests.support import assert_rare, cases, seeds

TOPICS = {
    "user": ("scores", "accuracy", "service", "popularity"),
    "item": ("scores", "exposure"),
    "rating": ("scores",),
}


def assert_few_alarms(case, topics, runs):
    """Judge each run on each topic alone, and on all of them under one budget."""
    alarms = defaultdict(list)
    for grouped in runs:
        families = {topic: [on_topic(topic, grouped)] for topic in topics}
        if len(topics) > 1:
            families["any topic"] = [family for [family] in families.values()]
        for name, own in families.items():
            alarms[name].append(bool(findings(own, ANY_SIZE)))
    for name, outcomes in alarms.items():
        assert_rare(f"{case}: false alarms on {name}", outcomes)


def unequal(rng, groups, count):
    """Group n has a part of the units in proportion to 1 / (n + 1)."""
    sizes = 1 / np.arange(1, groups + 1)
    return rng.choice(groups, count, p=sizes / sizes.sum())


def unbiased(level, groups, seed):
    """The groups are of unequal size, and a tenth of the users get no list."""
    rng = np.random.default_rng([3, seed])
    grouped = World(level, groups, 0, seed).audit(400, seed, RESAMPLES)
    items = np.where(rng.random((400, 1)) < 0.1, -1, grouped.output.lists[0].items)
    output = replace(grouped.output, lists=[Lists.one_each(items, 400)])
    if level == "rating":  # these labels follow both the user and the item
        return Grouped(output, grouped.grouping)
    return Grouped(output, grouping(level, unequal(rng, groups, len(grouped.grouping.codes))))


@pytest.mark.parametrize(
    ("level", "groups"),
    cases(
        [("user", 2), ("user", 8), ("item", 3), ("rating", 2)],
        [("user", 25), ("item", 2), ("item", 25), ("rating", 4)],
    ),
)
def test_groups_that_are_alike(level, groups):
    runs = (unbiased(level, groups, seed) for seed in seeds())
    assert_few_alarms(f"{groups} groups of {level}s", TOPICS[level], runs)


@pytest.mark.parametrize("level", TOPICS)
def test_a_real_difference_in_scores_is_found(level):
    runs = (World(level, 2, 0.4, seed).audit(400, seed, RESAMPLES) for seed in seeds(25))
    missed = [not findings([on_topic("scores", grouped)]) for grouped in runs]
    assert_rare(f"two groups of {level}s: a gap in scores is missed", missed, 0.05, 0.3)


def test_accuracy_that_only_follows_activity():
    """Group g0 rates twice as much, and whoever rates more gets more hits."""

    def run(seed):
        rng, users = np.random.default_rng([4, seed]), 600
        codes = unequal(rng, 2, users)
        activity = (rng.lognormal(2, 0.7, users) * (2 - codes)).clip(1, 90).astype(int)
        hit = rng.random((users, 5)) < (activity / (activity + 30))[:, None]
        history = history_of(np.arange(100)[::-1] < activity[:, None])
        context = FoldContext(100, rows_of(np.ones((users, 5), bool)), history)
        items = np.arange(5) + 5 * ~hit
        return Grouped(listed(items, context, seed), grouping("user", codes))

    assert_few_alarms("unequal activity", ["accuracy"], map(run, seeds()))


def with_tastes(kind, groups, seed, users=400, items=120, size=10):
    """Group g0 picks the little-known genre 0 thrice as often, and likes more of what it picks."""
    rng = np.random.default_rng([5, seed])
    codes = rng.integers(groups, size=users)
    genre = rng.choice(6, items, p=[0.2, 0.25, 0.3, 0.15, 0.08, 0.02]).astype(np.int32)
    fond = (codes == 0)[:, None] & (genre == 0)
    taste = np.where(genre == 0, 0.4, 1) * (1 + 2 * fond) * rng.gamma(4, size=fond.shape)
    picks = np.argsort(drawn(rng, taste, items)) < rng.lognormal(3.2, 0.4, (users, 1)).clip(5, 80)
    liked, held = rng.random(fond.shape) < 0.4 + 0.4 * fond, rng.random(fond.shape) < 0.2
    truth = picks & held & liked
    weights = {"perfect": truth + 1e-12, "random": np.ones(fond.shape), "mirroring": taste}[kind]
    lists = drawn(rng, weights, size)
    if kind == "perfect":
        lists[~np.take_along_axis(truth, lists, 1)] = -1
    context = FoldContext(items, rows_of(truth), history_of(picks & ~held, liked))
    of_users, of_item = grouping("user", codes), Rows(np.arange(items + 1), genre)
    content = Content(of_users.labels, of_users.codes, tuple("abcdef"), [of_item])
    return Grouped(listed(lists, context, seed), replace(of_users, content=content))


@pytest.mark.parametrize(
    ("kind", "groups"),
    cases(
        [("perfect", 2), ("mirroring", 12)],
        [("perfect", 12), ("mirroring", 2), ("random", 2), ("random", 12)],
    ),
)
def test_lists_that_add_nothing_to_tastes(kind, groups):
    runs = (with_tastes(kind, groups, seed) for seed in seeds())
    topics = ["content", "popularity"] if kind == "perfect" else ["content"]
    assert_few_alarms(f"{kind} lists for {groups} groups", topics, runs)


def test_lists_that_set_groups_just_as_far_apart_as_histories():
    runs = (content(np.random.default_rng([9, seed]), 0, seed) for seed in seeds())
    assert_few_alarms("lists as far apart as histories", ["content"], runs)


def test_lists_that_tell_just_as_much_as_histories():
    def run(seed):
        rng, users, items = np.random.default_rng([6, seed]), 300, 40
        codes = unequal(rng, 2, users)
        taste = 1.0 + (codes == 0)[:, None] * (np.arange(items) < 8)
        history = history_of(np.argsort(drawn(rng, taste, items)) < 8)
        output = listed(drawn(rng, taste, 8), FoldContext(items, history=history), seed)
        return Grouped(output, grouping("user", codes))

    assert_few_alarms("lists drawn like histories", ["leakage"], map(run, seeds()))


def with_sellers(kind, seed, users=400, items=600, sellers=300):
    """Items have a long tail of demand, and sellers of unequal size own them at random."""
    rng = np.random.default_rng([7, seed])
    fame = (rng.permutation(items) + 5.0) ** -0.9
    liked = rng.choice(items, (users, 10), p=fame / fame.sum())
    lists = liked if kind == "perfect" else rng.integers(items, size=liked.shape)
    context = FoldContext(items, demand=np.bincount(liked.ravel(), minlength=items))
    _, seller, sizes = np.unique(
        unequal(rng, sellers, items), return_inverse=True, return_counts=True
    )
    seller = np.argsort(np.argsort(-sizes, kind="stable"))[seller].astype(np.int32)
    band = np.digitize(np.arange(len(sizes)), [3, 30])
    large = tuple(f"s{n}" for n in range(60))
    providers = ProviderSet(seller, len(sizes), large, band[:60])
    return Grouped(
        listed(lists, context, seed), grouping("item", band[seller], providers=providers)
    )


@pytest.mark.parametrize("kind", cases(["random"], ["perfect"]))
def test_providers_that_get_their_due(kind):
    runs = (with_sellers(kind, seed) for seed in seeds())
    assert_few_alarms(f"{kind} lists and 300 sellers", ["exposure"], runs)


def clicks_of(level, seed, **settings):
    log, profiles = planted(level, seed=seed, **settings)
    codes = profiles["label"].str[1:].astype(int)
    return Grouped(logged(log, 600, 200, seed), grouping(level, codes))


CLICKS = {
    "2 groups of users": ("user", {}),
    "20 groups of users and rare clicks": ("user", {"groups": 20, "rate": 0.02}),
    "2 groups of users, one mostly on top": ("user", {"on_top": 0.7}),
    "10 groups of items": ("item", {"groups": 10}),
    "2 groups of items, one mostly on top": ("item", {"on_top": 0.7}),
}


@pytest.mark.parametrize("case", CLICKS)
def test_clicks_with_no_gap_at_equal_position(case):
    level, settings = CLICKS[case]
    assert_few_alarms(case, ["clicks"], (clicks_of(level, seed, **settings) for seed in seeds()))


def test_intervals_hold_the_true_ratio_of_clicks():
    missed = []
    for seed in seeds(200):
        family = on_topic("clicks", clicks_of("user", seed, appeal=0.8, on_top=0.5))
        [size] = (each.size for each in family.comparisons if each.group.label == "g0")
        missed.append(not size.low <= -0.2 <= size.high)
    assert_rare("an interval misses a true ratio of clicks of 0.8", missed)
