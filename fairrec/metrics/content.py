"""What each group of users is shown: its share of each item group, in lists and in histories.

A user's share of a label is the part of her items that have it, among those that have any. An item
counts for each of its labels, so the shares of genres add up to more than 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats, Ints, tally
from fairrec.compute import kernel
from fairrec.metrics.grouping import Grouped, Headcount
from fairrec.metrics.input import FoldContext, Lists, memoised
from fairrec.metrics.metric import EVERYONE, ByGroup, ChangeRule, CustomMetric
from fairrec.progress import checkpoint
from fairrec.sparse import Rows
from fairrec.stats.intervals import Estimate, Resampler, sum_rows

COLUMNS = [
    *("user_group", "item_group", "list_share", "history_share", "low", "high"),
    *("history_low", "history_high", "users"),
]
BLOCKS_AT_ONCE = 2048

_ALL = np.empty(0, dtype=bool)


@dataclass(frozen=True)
class Profiles:
    """Each table is users × (labels + 1): her shares summed over folds, and last those folds.

    A user counts in a fold if she has a group, a list and, where there are ratings, a history.
    """

    lists: Floats
    histories: Floats | None
    liked: Floats | None
    """The shares in a user's relevant held-out items or, with none held out, her training ones."""
    miscalibration: Floats
    """Each user's distance between list and history, which is summed over folds too."""

    @property
    def folds(self) -> Floats:
        return self.lists[:, -1]


class Totals(NamedTuple):
    """`Profiles` summed by group: (1 + resamples) × groups × (labels + 1), the real ones first."""

    lists: Floats
    histories: Floats | None


@memoised
def profiles(grouped: Grouped) -> Profiles | None:
    content, output = grouped.grouping.content, grouped.output
    if content is None or not output.lists:
        return None
    shape = output.resampler.units, len(content.item_labels) + 1
    rated = output.contexts[0].history is not None
    lists, distance = np.zeros(shape, np.float32), np.zeros(shape[0])
    histories, liked = (np.zeros_like(lists) if rated else None for _ in range(2))
    for (shown, context), labels in zip(output.folds, content.of_item, strict=True):
        checkpoint()
        listed = _shares(_as_rows(shown), labels, shape, owner=shown.user)
        listed[content.codes < 0] = 0
        if (history := context.history) and histories is not None and liked is not None:
            own = _shares(history.ratings, labels, shape, kept=history.trained)
            both = listed[:, -1:] * own[:, -1:]
            listed *= both
            histories += own * both
            liked += _liked(context, labels, shape) * both
            distance += _total_variation(listed[:, :-1], own[:, :-1]) * both[:, 0]
        lists += listed
    return Profiles(lists, histories, liked, distance)


def _as_rows(lists: Lists) -> Rows:
    return Rows(np.arange(len(lists.items) + 1) * lists.size, lists.items.ravel())


def _liked(context: FoldContext, labels: Rows, shape: tuple[int, int]) -> Floats:
    if context.truth is not None:
        return _shares(context.truth, labels, shape)
    assert context.history is not None
    return _shares(context.history.ratings, labels, shape, kept=context.history.liked)


def _shares(
    items: Rows, labels: Rows, shape: tuple[int, int], owner: Ints | None = None, kept: Flags = _ALL
) -> Floats:
    """Tabulate each user's share of each label, as users × (labels + 1).

    The last column is 1 if she has any labelled item.
    """
    owner = np.arange(len(items.start) - 1) if owner is None else owner
    counts = np.zeros(shape, np.float32)
    start, members = items.start.astype(np.int64, copy=False), items.members
    owner, members = (x.astype(np.int32, copy=False) for x in (owner, members))
    _count_labels(owner, start, members, kept, *labels, counts)
    counts /= counts[:, -1:].clip(1)
    return counts


@kernel()
def _count_labels(
    owner: Ints, start: Ints, items: Ints, kept: Flags, first: Ints, labels: Ints, counts: Floats
) -> None:
    for row in range(len(owner)):
        user = np.uint32(owner[row])
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            item = items[at]
            if item < 0 or (len(kept) > 0 and not kept[at]) or first[item] == first[item + 1]:
                continue
            counts[user, -1] += 1
            for place in range(np.uint64(first[item]), np.uint64(first[item + 1])):
                counts[user, np.uint32(labels[place])] += 1


def _total_variation(first: Floats, second: Floats) -> Floats:
    """Take the total variation distance between matching rows, each scaled to add up to 1."""
    first, second = (x / x.sum(axis=1, keepdims=True).clip(1e-9) for x in (first, second))
    return np.abs(first - second).sum(axis=1) / 2


def group_totals(table: Floats, codes: Ints, groups: int, resampler: Resampler) -> Floats:
    """Sum a table of users × columns by group, as (1 + resamples) × groups × columns.

    `codes` has each user's group. The real sums come before the resampled ones.
    """
    totals = np.zeros((1 + resampler.count, groups, table.shape[1]))
    for group in range(groups):
        checkpoint()
        members = np.flatnonzero(codes == group)
        blocks, place = np.unique(resampler.block[members], return_inverse=True)
        sums = sum_rows(place, len(blocks), table[members])
        totals[0, group] = sums.sum(axis=0)
        for first in range(0, len(blocks), BLOCKS_AT_ONCE):
            part = slice(first, first + BLOCKS_AT_ONCE)
            totals[1:, group] += resampler.weights[blocks[part]].T.astype(float) @ sums[part]
    return totals


@memoised
def totals(grouped: Grouped) -> Totals | None:
    if (content := grouped.grouping.content) is None or (found := profiles(grouped)) is None:
        return None
    by = content.codes, len(content.labels), grouped.output.resampler
    histories = None if found.histories is None else group_totals(found.histories, *by)
    return Totals(group_totals(found.lists, *by), histories)


@memoised
def headcount(grouped: Grouped) -> Headcount | None:
    """The users of each group who count. Those with no group count for nothing, not even totals."""
    if (content := grouped.grouping.content) is None or (found := profiles(grouped)) is None:
        return None
    counts = tally(content.codes[found.folds > 0], len(content.labels)).tolist()
    return Headcount(dict(zip(content.labels, counts, strict=True)), 0, sum(counts))


def content_table(grouped: Grouped) -> pd.DataFrame | None:
    """A row for each user group and item group. `low` and `high` bound the share in lists."""
    content, sums, people = grouped.grouping.content, totals(grouped), headcount(grouped)
    if content is None or sums is None or people is None or not people.everyone:
        return None

    def share(table: Floats | None, group: int, label: int, users: int) -> Estimate:
        if table is None:
            return Estimate(np.nan)
        with np.errstate(invalid="ignore"):  # a resample may hold nobody of a small group
            shares = table[:, group, label] / table[:, group, -1]
        return Estimate.of_resamples(shares, users).within(0, 1)

    rows = []
    for group, (name, users) in enumerate(people.groups.items()):
        for label, item_group in enumerate(content.item_labels if users else ()):
            shown, rated = (share(table, group, label, users) for table in sums)
            ends = shown.low, shown.high, rated.low, rated.high
            rows.append((name, item_group, shown.value, rated.value, *ends, users))
    return pd.DataFrame(rows, columns=COLUMNS)


def _miscalibration(grouped: Grouped) -> ByGroup:
    content, found = grouped.grouping.content, profiles(grouped)
    if content is None or found is None or found.histories is None:
        return {}
    ratio, folds = grouped.output.resampler.ratio, found.folds.astype(float)
    members = ((label, content.codes == g) for g, label in enumerate(content.labels))
    return {EVERYONE: ratio(found.miscalibration, folds)} | {
        label: ratio(found.miscalibration * own, folds * own) for label, own in members
    }


MISCALIBRATION = CustomMetric(
    "miscalibration",
    "Miscalibration",
    "How far the mix of item groups in a user's list is from that in her ratings: 0 if they are "
    "alike, 1 if they share nothing.",
    better="lower",
    change=ChangeRule(by_group=False),
    of_groups=_miscalibration,
)
METRICS = [MISCALIBRATION]
