"""Leakage and content, whose tests are too slow to run for every group.

A quick screen looks at the single groups, on the first fold and a sample of the users. The audit's
own test then judges the one that stands out most, allowing for how it was chosen.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import scipy

from fairrec.base import Flags, Floats, Ints
from fairrec.checks import content, leakage
from fairrec.checks.comparison import TopicTest
from fairrec.checks.normal import Z
from fairrec.checks.permutation import Scale
from fairrec.data.groups import MIN_USERS, Groups, ItemLabels
from fairrec.metrics.grouping import Content, Grouped
from fairrec.metrics.input import FoldContext, Lists, memoised
from fairrec.metrics.leakage import MAX_USERS
from fairrec.scan.conditions import Subgroup
from fairrec.scan.search import Standing
from fairrec.scan.subgroups import Subgroups
from fairrec.scan.topic import Field, Lead, ScanTest

LEAST_Z = 4
"""What passes a screen. Chance alone reaches this among a thousand groups."""
LEAKAGE_EXCESS = 0.03
"""Lists must also correlate with a group by so much more than histories do."""
SHRINKAGE = 10
"""An item in few lists says little about a group: this many average users are added to each."""

Baskets: TypeAlias = "scipy.sparse.csr_array"
"""Sampled users × items: 1 for an item in her lists, or in her training ratings."""


def for_leakage(field: Field) -> ScanTest:
    output, subgroups = field.output, field.subgroups
    if not output.lists or output.contexts[0].history is None:
        return ScanTest("user", leakage.test(field.among()))
    in_lists = _readability(subgroups, _listed(output.lists[0], subgroups))
    excess = in_lists - _readability_of_histories(subgroups, output.contexts[0]).clip(0)
    excess[in_lists * np.sqrt(len(_sample(subgroups))) < LEAST_Z] = 0
    if excess.max() < LEAKAGE_EXCESS:
        return _passed(leakage.TOPIC)
    best = subgroups.largest_singles[excess.argmax()]
    return _judged(field, subgroups.all[best], leakage.test(field.divided(best)), len(excess))


def for_content(field: Field, items: Subgroups, relevant: Flags) -> ScanTest:
    """`relevant` has a flag for each rating."""
    output, users = field.output, field.subgroups
    z = np.zeros((len(users.largest_singles), len(items.largest_singles)))
    if measurable := output.lists and output.contexts[0].history is not None:
        listed = _listed(output.lists[0], users)
        z = _widening(users, items, listed, _rated(users, output.contexts[0]))
        if z.max() < LEAST_Z:
            return _passed(content.TOPIC)
    # Of two groups that mirror each other, speak of the smaller.
    sizes = [side.sizes.own[side.largest_singles] for side in (users, items)]
    g, j = np.unravel_index(
        np.lexsort((np.add.outer(*sizes).ravel(), -z.round(2).ravel()))[0], z.shape
    )
    who, what = users.largest_singles[g], items.largest_singles[j]
    grouping, shown = field.divided(who).grouping, items.all[what]
    labels = ItemLabels.of(
        Groups("", "item", (shown.title, f"not {shown.title}"), items.codes(what))
    )
    sides = Content(
        "",
        grouping.labels,
        grouping.codes,
        frozenset(),
        labels.labels,
        [labels.of_item] * len(output.lists),
        frozenset(),
        relevant,
    )
    test = content.test(Grouped(output, replace(grouping, content=sides)))
    if not measurable:
        return ScanTest("user", test)
    return _judged(field, replace(users.all[who], shown=shown.specs), test, z.size)


def _passed(topic: str) -> ScanTest:
    return ScanTest("user", TopicTest.budget_only(topic, np.empty(0)))


def _judged(field: Field, subgroup: Subgroup, test: TopicTest, among: int) -> ScanTest:
    """The subgroup counts only if its z beats the largest of so many independent ones."""
    if not test.comparisons:
        return _passed(test.topic)
    resampler, comparison = field.output.resampler, test.comparisons[0]
    uniform = np.random.default_rng([resampler.seed, 8]).random(resampler.count)
    largest = scipy.special.ndtri(uniform ** (1 / among))
    scale, size, statistic = Scale.of_largest(largest), comparison.size, -np.inf
    if size.low > 0:
        statistic = float(scale(np.array(Z * size.value / max(size.value - size.low, 1e-9))))
    comparison = replace(comparison, statistic=statistic, other=subgroup.opposite)
    lead = Lead(subgroup, comparison, Standing(statistic, statistic, 1, None))
    return ScanTest("user", TopicTest.budget_only(test.topic, scale(largest)), [lead])


@memoised
def _sample(users: Subgroups) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(len(users.profile))[:MAX_USERS])


@memoised
def _sides(subgroups: Subgroups) -> Ints:
    """Profiles × single groups."""
    return np.column_stack([subgroups.sides(row) for row in subgroups.largest_singles])


@memoised
def _listed(lists: Lists, users: Subgroups) -> Baskets:
    lists = lists.of_users(np.isin(np.arange(lists.users), _sample(users)))
    row, slot = np.nonzero(lists.items >= 0)
    return _baskets(users, lists.user[row], lists.items[row, slot])


@memoised
def _rated(users: Subgroups, context: FoldContext) -> Baskets:
    history = context.history
    assert history is not None
    user = np.repeat(np.arange(len(history.activity), dtype=np.int32), history.activity)
    return _baskets(users, user, history.ratings.members[history.trained])


def _baskets(users: Subgroups, user: Ints, item: Ints) -> Baskets:
    shape = len(users.profile), item.max(initial=0) + 1
    has = scipy.sparse.csr_array((np.ones(len(user), bool), (user, item)), shape)
    return has[_sample(users)].astype(np.float32)


@memoised
def _readability_of_histories(users: Subgroups, context: FoldContext) -> Floats:
    return _readability(users, _rated(users, context))


def _readability(users: Subgroups, has: Baskets) -> Floats:
    """Each group's correlation with how typical of it a user's items are among the other users."""
    sizes = has.sum(axis=1)[:, None]
    sides = _sides(users)[users.profile[_sample(users)]]
    known = (sides >= 0) & (sizes > 0)

    def centred(table: Floats) -> Floats:
        mean = (table * known).sum(axis=0) / known.sum(axis=0).clip(1)
        return ((table - mean) * known).astype(np.float32)

    member, weight = centred(sides == 0), 1 / (has.sum(axis=0) + SHRINKAGE)
    typical = has @ (weight[:, None] * (has.T @ member)) - member * (has @ weight)[:, None]
    typical = centred(typical / sizes.clip(1))
    norms = np.linalg.norm(member, axis=0) * np.linalg.norm(typical, axis=0)
    return (member * typical).sum(axis=0) / norms.clip(1e-12)


def _widening(users: Subgroups, items: Subgroups, listed: Baskets, rated: Baskets) -> Floats:
    """Groups of users × of items: the z of how much wider the gap is in lists than in ratings."""
    inside = (_sides(items) == 0)[items.profile].astype(np.float32)
    sizes = [has.sum(axis=1)[:, None] for has in (listed, rated)]
    in_lists, in_ratings = (
        has @ inside[: has.shape[1]] / size.clip(1)
        for has, size in zip((listed, rated), sizes, strict=True)
    )
    sides = np.where(sizes[0] * sizes[1] > 0, _sides(users)[users.profile[_sample(users)]], -1).T
    counts = [(sides == side).sum(axis=1, keepdims=True) for side in (0, 1)]
    contrast = (sides == 0) / counts[0].clip(1) - (sides == 1) / counts[1].clip(1)
    added = in_lists - in_ratings
    error = np.sqrt(np.square(contrast).sum(axis=1, keepdims=True) * added.var(axis=0))
    wider = np.abs(contrast @ in_lists) - np.abs(contrast @ in_ratings)
    return np.where(np.minimum(*counts) >= MIN_USERS, wider / error.clip(1e-6), 0)
