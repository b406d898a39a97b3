"""Leakage and content, whose tests are too slow to run for every group.

A quick screen looks at the single groups, on the first fold and a sample of the users. The audit's
own test then judges the one that stands out most, allowing for how it was chosen.
"""

from dataclasses import replace

import numpy as np
import scipy

from fairrec import streams
from fairrec.base import Flags, Floats, Ints
from fairrec.checks import content, leakage
from fairrec.checks.comparison import TopicTest
from fairrec.checks.normal import Z
from fairrec.checks.permutation import Scale
from fairrec.data.groups import MIN_USERS, Groups, ItemLabels
from fairrec.metrics.baskets import Baskets, listed_baskets, rated_baskets
from fairrec.metrics.grouping import Content, Grouped
from fairrec.metrics.input import FoldContext, Lists, memoised
from fairrec.metrics.leakage import MAX_USERS
from fairrec.scan.conditions import Subgroup
from fairrec.scan.search import Attribution
from fairrec.scan.subgroups import Subgroups
from fairrec.scan.topic import ScanInput, ScanTest, SubgroupTest

LEAST_Z = 4
"""What passes a screen. Chance alone reaches this among a thousand groups."""
LEAKAGE_EXCESS = 0.03
"""Lists must also correlate with a group by so much more than histories do."""
SHRINKAGE = 10
"""An item in few lists says little about a group: this many average users are added to each."""


def for_leakage(scan: ScanInput) -> ScanTest:
    output, subgroups = scan.output, scan.subgroups
    if not output.lists or output.contexts[0].history is None:
        return ScanTest("user", leakage.test(scan.among()))
    in_lists = _readability(subgroups, _listed(output.lists[0], subgroups))
    excess = in_lists - _readability_of_histories(subgroups, output.contexts[0]).clip(0)
    excess[in_lists * np.sqrt(len(_sample(subgroups))) < LEAST_Z] = 0
    if excess.max() < LEAKAGE_EXCESS:
        return _nothing_found(leakage.TOPIC)
    best = subgroups.largest_singles[excess.argmax()]
    return _judged(scan, subgroups.all[best], leakage.test(scan.divided(best)), len(excess))


def for_content(scan: ScanInput, items: Subgroups, relevant: Flags) -> ScanTest:
    """`relevant` has a flag for each rating."""
    output, users = scan.output, scan.subgroups
    if not output.lists or output.contexts[0].history is None:  # the test says what it would take
        return ScanTest("user", _content_test(scan, 0, items, 0, relevant))
    z = _widening(users, items, _listed(output.lists[0], users), _rated(users, output.contexts[0]))
    if z.max() < LEAST_Z:
        return _nothing_found(content.TOPIC)
    # Of two groups that mirror each other, speak of the smaller.
    sizes = np.add.outer(*(side.sizes.own[side.largest_singles] for side in (users, items)))
    g, j = np.unravel_index(np.lexsort((sizes.ravel(), -z.round(2).ravel()))[0], z.shape)
    who, what = users.largest_singles[g], items.largest_singles[j]
    subgroup = replace(users.all[who], shown=items.all[what].specs)
    return _judged(scan, subgroup, _content_test(scan, who, items, what, relevant), z.size)


def _content_test(
    scan: ScanInput, who: int, items: Subgroups, what: int, relevant: Flags
) -> TopicTest:
    """Of one subgroup of users with one of items."""
    grouping, title = scan.divided(who).grouping, items.all[what].title
    labels = ItemLabels.of(Groups("", "item", (title, f"not {title}"), items.codes(what)))
    shown = Content(
        labels=grouping.labels,
        codes=grouping.codes,
        item_labels=labels.labels,
        of_item=[labels.of_item] * len(scan.output.lists),
        relevant=relevant,
    )
    return content.test(Grouped(scan.output, replace(grouping, content=shown)))


def _nothing_found(topic: str) -> ScanTest:
    """No group stands out, so the topic gets no row."""
    return ScanTest("user", TopicTest.budget_only(topic, np.empty(0)))


def _judged(scan: ScanInput, subgroup: Subgroup, test: TopicTest, among: int) -> ScanTest:
    """The subgroup counts only if its z beats the largest of so many independent ones."""
    if not test.comparisons:
        return _nothing_found(test.topic)
    resampler, comparison = scan.output.resampler, test.comparisons[0]
    uniform = streams.rng(resampler.seed, streams.SCREENS).random(resampler.count)
    largest = scipy.special.ndtri(uniform ** (1 / among))
    scale, size, statistic = Scale.of_largest(largest), comparison.size, -np.inf
    if size.low > 0:
        statistic = float(scale(np.array(Z * size.value / max(size.value - size.low, 1e-9))))
    comparison = replace(comparison, statistic=statistic, other=subgroup.opposite)
    tested = SubgroupTest(
        subgroup, comparison, Attribution(alone=statistic, given_causes=statistic, own_share=1)
    )
    return ScanTest("user", TopicTest.budget_only(test.topic, scale(largest)), [tested])


@memoised
def _sample(users: Subgroups) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(len(users.profile))[:MAX_USERS])


@memoised
def _sides(subgroups: Subgroups) -> Ints:
    """Profiles × single groups."""
    return np.column_stack([subgroups.sides(row) for row in subgroups.largest_singles])


@memoised
def _listed(lists: Lists, users: Subgroups) -> Baskets:
    return listed_baskets(lists, _sample(users))


@memoised
def _rated(users: Subgroups, context: FoldContext) -> Baskets:
    assert context.history is not None
    return rated_baskets(context.history, _sample(users))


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
