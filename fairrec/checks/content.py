"""Do lists set a group of users further apart from the others than its own history does?

Groups may well like different things. So for each item group, the gap between a group's share in
lists and everyone else's is set against the same gap in what they rated, and in what they liked.
Only what goes beyond both is the recommender's doing.
"""

from functools import partial

import numpy as np
import scipy

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import (
    NEEDS_LISTS,
    Adjustment,
    Comparison,
    ContentFigures,
    Interval,
    OwnAndRest,
    TopicTest,
    left_untested,
    other_of,
    too_few_groups,
)
from fairrec.checks.permutation import Scale, gaps_to_rest, permuted_totals
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.content import Profiles, group_totals, headcount, profiles, totals
from fairrec.metrics.grouping import Grouped, recoded
from fairrec.metrics.intervals import LEVEL, Resampler

TOPIC = "content"
WHO = "who have a list and a rating"


def test(grouped: Grouped) -> TopicTest:
    content, users, sums = grouped.grouping.content, profiles(grouped), totals(grouped)
    if content is None or users is None or sums is None or (people := headcount(grouped)) is None:
        return TopicTest.impossible(TOPIC, NEEDS_LISTS)
    if users.liked is None or sums.histories is None:
        return TopicTest.impossible(
            TOPIC, "It needs the users' own ratings, to tell their tastes from the system's doing."
        )
    if len(tested := people.large) < 2:
        return too_few_groups(TOPIC, WHO)

    resampler, kept = grouped.output.resampler, [content.labels.index(label) for label in tested]
    codes = np.where(users.folds > 0, recoded(content.codes, content.labels, tested), -1)
    counts = np.array([people.groups[label] for label in tested])
    lists, histories = sums.lists[:, kept], sums.histories[:, kept]
    apart = partial(_apart, labels_per_item=lists[0, :, :-1].sum() / lists[0, :, -1].sum())
    in_lists = gaps_to_rest(lists)
    rated = _Excess(in_lists, gaps_to_rest(histories), apart, counts)
    liked = _Excess(in_lists, _liked_gaps(users, codes, len(tested), resampler), apart, counts)
    chance = _PermutationTest(apart(_permuted_gaps(users, codes, len(tested), resampler)), counts)
    beyond_history = chance.statistic(rated)
    beyond_both = np.minimum(beyond_history, chance.statistic(liked))

    # Each group is judged on the label in which it is most surely set apart.
    surest = np.minimum(rated.low, liked.low).round(9)
    chosen = np.where(surest.max(axis=1) > 0, surest.argmax(axis=1), rated.low.round(9).argmax(1))
    if len(content.item_labels) == 2 and np.isclose(lists[0, :, :-1].sum(), lists[0, :, -1].sum()):
        chosen[:] = 0  # the second item group, and both together, only repeat the first
    comparisons = []
    for g, (label, at) in enumerate(zip(tested, chosen.tolist(), strict=True)):
        nearer = liked if liked.value[g, at] < rated.value[g, at] else rated
        whole, size = rated.size(g, at), nearer.size(g, at)
        accounted = 1 - size.value / whole.value if whole.value else 1
        left = beyond_both[g, at] if size.excludes_zero else -np.inf
        overall = at == len(content.item_labels)
        widest = int(rated.low[g, :-1].round(9).argmax()) if overall else at
        figures = ContentFigures(
            item_group=content.item_labels[widest],
            in_lists=_shares(lists[0], g, widest),
            in_histories=_shares(histories[0], g, widest),
            history_gap=rated.reference[g, at],
            is_overall=overall,
        )
        comparisons.append(
            Comparison(
                group=label,
                metric="miscalibration",
                value=rated.in_lists(g, at),
                reference=nearer.reference[g, at],
                size=size,
                statistic=beyond_history[g, at] if whole.excludes_zero else -np.inf,
                users=(int(counts[g]), int(counts.sum() - counts[g])),
                other=other_of(label, tested),
                adjustments=[Adjustment("yardsticks", size, left, accounted)],
                unadjusted=whole.value,
                content=figures,
            )
        )
    untested = left_untested(content, tested, WHO)
    among = partial(_size_among, lists[0], histories[0], chosen, apart)
    return TopicTest(TOPIC, comparisons, chance.by_chance, untested, among)


def _apart(gaps: Floats, labels_per_item: float) -> Floats:
    """How far apart for each label, and last over all of them, as a total variation distance.

    Groups that share none of fifty categories differ by only a few points in each.
    """
    each = np.abs(gaps)
    overall = each.sum(axis=-1, keepdims=True) / (2 * labels_per_item)
    return np.concatenate([each, overall], axis=-1)


def _liked_gaps(users: Profiles, codes: Ints, groups: int, resampler: Resampler) -> Floats:
    """No gap for a group in which too few have liked anything to show a taste."""
    assert users.liked is not None
    likers = np.bincount(codes[(users.liked[:, -1] > 0) & (codes >= 0)], minlength=groups)
    known = np.append(likers >= MIN_USERS, False)[codes]
    return gaps_to_rest(group_totals(users.liked, np.where(known, codes, -1), groups, resampler))


def _permuted_gaps(users: Profiles, codes: Ints, groups: int, resampler: Resampler) -> Floats:
    """Each user's list less her history is what moves between groups, so tastes stay out of it."""
    assert users.histories is not None
    added = users.lists - users.histories
    added[:, -1] = users.folds
    return gaps_to_rest(permuted_totals(codes, groups, added, resampler))


class _Excess:
    """Groups × (labels + 1): how much further apart lists are than a yardstick."""

    def __init__(
        self, lists: Floats, yardstick: Floats, apart: partial[Floats], users: Ints
    ) -> None:
        """The gaps are (1 + resamples) × groups × labels."""
        self.lists, self.reference = apart(lists[0]), apart(yardstick[0])
        self.value = self.lists - self.reference
        errors = lists[1:] - lists[0]
        self.spread_in_lists = _spread(errors, lists[0], apart)
        paired = errors - (yardstick[1:] - yardstick[0])
        self.spread = _spread(paired, lists[0], apart)
        # The label is picked from many, so the intervals hold for all of them at once.
        level = 1 - (1 - LEVEL) / 2 / (lists.shape[2] if lists.shape[2] > 2 else 1)
        self.t = scipy.special.stdtrit(np.minimum(users, users.sum() - users) - 1, level)[:, None]
        self.low = self.value - self.t * self.spread
        self.low[:, -1] -= apart(paired)[..., -1].mean(axis=0)  # noise only adds to a distance
        self.highest = (self.value + self.t * self.spread).max(axis=1)

    def size(self, group: int, at: int) -> Interval:
        """Nearer than the yardstick is no difference. The upper end is that of any label."""
        ends = self.value[group, at], self.low[group, at], self.highest[group]
        return Interval(*np.clip(ends, 0, 1).round(9).tolist())

    def in_lists(self, group: int, at: int) -> Interval:
        value, half = self.lists[group, at], self.t[group, 0] * self.spread_in_lists[group, at]
        return Interval(value, value - half, value + half).clip(0, 1)


def _spread(errors: Floats, gaps: Floats, apart: partial[Floats]) -> Floats:
    """The standard error of each gap, and of their distance over all labels."""
    overall = apart(gaps + errors)[..., -1:]
    return np.concatenate([errors, overall], axis=-1).std(axis=0)


class _PermutationTest:
    """From (1 + permutations) × groups × (labels + 1) distances."""

    def __init__(self, distances: Floats, users: Ints) -> None:
        permuted = distances[1:]
        self.centre = permuted.mean(axis=0)
        # One user's whole list counts for at most one standard error. Else a rare label in a
        # small group would set a bar that no other can clear.
        self.one_user = 1 / np.minimum(users, users.sum() - users)[:, None]
        self.unit = np.hypot(permuted.std(axis=0), self.one_user)
        largest = ((permuted - self.centre) / self.unit).max(axis=(1, 2))
        self.common = Scale.of_largest(largest)
        self.by_chance = self.common(largest)

    def statistic(self, excess: _Excess) -> Floats:
        """Permuting takes all groups to vary alike, so a group's own spread counts if larger."""
        folded = excess.spread * np.sqrt(1 - 2 / np.pi)  # that of a normal error's absolute value
        unit = np.maximum(self.unit, np.hypot(folded, self.one_user))
        centre = np.maximum(self.centre, excess.spread * np.sqrt(2 / np.pi))
        return self.common((excess.value - centre) / unit)


def _shares(totals: Floats, group: int, label: int) -> OwnAndRest:
    """One label's, from groups × (labels + 1) totals."""
    own, rest = totals[group], totals.sum(axis=0) - totals[group]
    return OwnAndRest(own[label] / own[-1], max(rest[label], 0) / rest[-1])


def _size_among(
    lists: Floats, histories: Floats, chosen: Ints, apart: partial[Floats], g: int, others: Flags
) -> float:
    shown, rated = (
        apart(gaps_to_rest(np.array([[table[g], table[others].sum(axis=0)]]))[0, 0])
        for table in (lists, histories)
    )
    return float((shown - rated)[chosen[g]])
