"""How often what a log showed was clicked.

A click rate is clicks over impressions, so a heavy user weighs more in its value. She is still one
user in its interval. It is no accuracy: people can only click what the system chose to show, and
they click the top of a list more whatever is there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from fairrec import streams
from fairrec.base import Flags, Floats, Ints, Level
from fairrec.compute import kernel
from fairrec.metrics.gaps import NO_MEANS, GroupMeans, gap, ratio
from fairrec.metrics.grouping import Grouped, Headcount
from fairrec.metrics.input import Lists, MetricInput, memoised
from fairrec.metrics.metric import EVERYONE, ByGroup, ChangeRule, CustomMetric, Metric
from fairrec.metrics.timeline import Columns, Rate, RequestRows, Sums, Timeline
from fairrec.stats.intervals import Estimate, Resampler
from fairrec.stats.sizes import ratio_of_rates

EXACT_POSITIONS = 20
"""Deeper positions count as equal to those within a tenth of them."""

UNSEEN_CLICKS = 2
"""Resampling cannot vary clicks that did not happen, so a group with none would seem certain.
Each group's resamples get the variance of this many more, as in Agresti and Coull's interval."""


def strata(size: int) -> Ints:
    """Number the `size` positions of a list, so that those which count as equal share a number."""
    slot = np.arange(size)
    deep = np.log(np.maximum(slot / EXACT_POSITIONS, 1)) / np.log(1.1)
    return (np.minimum(slot, EXACT_POSITIONS) + deep).astype(np.int32)


def clicked_lists(output: MetricInput) -> Lists | None:
    return next((lists for lists in output.lists if lists.clicked is not None), None)


class Counts(NamedTuple):
    """Clicks and impressions by position. Row 0 is as logged, and the others are resamples."""

    clicks: Floats
    """(1 + resamples) × positions, as is `shown`."""
    shown: Floats
    users: float
    """The effective number of users behind them."""
    people: int

    def estimate(self, values: Floats) -> Estimate:
        return replace(Estimate.of_resamples(values, self.users), n=self.people)

    @property
    def rate(self) -> Estimate:
        return self.estimate(_over(self.clicks.sum(axis=1), self.shown.sum(axis=1)))


def at_equal_position(own: Counts, rest: Counts) -> tuple[Estimate, Estimate]:
    """Two click rates whose ratio is Mantel and Haenszel's, and which mix to the rate of both.

    Position p weighs n₁n₂ / (n₁ + n₂) for both, where n are their impressions there. The rates are
    NaN if the two never share a position. Here each is clicked alike, but `own` is mostly on top:

    >>> own = Counts(np.array([[18.0, 1.0]]), np.array([[90.0, 10.0]]), 100, 100)
    >>> rest = Counts(np.array([[2.0, 9.0]]), np.array([[10.0, 90.0]]), 100, 100)
    >>> own.rate.value, [round(rate.value, 3) for rate in at_equal_position(own, rest)]
    (0.19, [0.15, 0.15])
    """
    both = np.maximum(own.shown + rest.shown, 1)
    weight = (own.shown * rest.shown / both).sum(axis=1)
    first = _over((own.clicks * rest.shown / both).sum(axis=1), weight)
    second = _over((rest.clicks * own.shown / both).sum(axis=1), weight)
    mixed = first[0] * own.shown[0].sum() + second[0] * rest.shown[0].sum()
    scale = (own.clicks[0] + rest.clicks[0]).sum() / mixed if mixed else 1
    return own.estimate(scale * first), rest.estimate(scale * second)


@dataclass(frozen=True, eq=False)
class ClickTable:
    """Clicks and impressions by group and position."""

    clicks: Floats
    """(1 + resamples) × groups × positions, as is `shown`."""
    shown: Floats
    of_blocks: Floats
    """The impressions as blocks × groups."""
    people: Ints
    shared: bool
    """Whether a user counts in several groups, as she does in those of items."""
    seed: int

    @classmethod
    def of(
        cls, lists: Lists, resampler: Resampler, codes: Ints, people: Ints, of_items: bool
    ) -> Self:
        """`codes` give each user's group, or each item's. `people` counts each group's users."""
        stratum, groups = strata(lists.size), len(people)
        sums = np.zeros((resampler.blocks, groups, stratum[-1] + 1, 2), np.int32)
        rows = lists.user, lists.items, lists.clicked
        _count(*rows, resampler.block, codes.astype(np.int32), of_items, stratum, sums)
        sums[..., 0] += sums[..., 1]
        resampled = resampler.totals_of_blocks(sums.reshape(len(sums), -1))
        logged = sums.sum(axis=0)
        totals = np.concatenate([logged[None], resampled.reshape(-1, *logged.shape)])
        shown, clicks = totals[..., 0].copy(), totals[..., 1].copy()
        return cls(clicks, shown, sums[..., 0].sum(axis=2), people, of_items, resampler.seed)

    def among(self, groups: Flags) -> Counts:
        """Add up some groups, with the variance of `UNSEEN_CLICKS` more in their resamples."""
        weight = self.of_blocks @ groups.astype(float)
        people = self.people[groups]
        clicks, shown = (groups.astype(float) @ part for part in (self.clicks, self.shown))
        # The noise follows from the rows alone, so it does not depend on the order of the groups.
        rows = int(clicks[0].sum()), int(weight @ np.arange(len(weight)))
        rng = streams.rng(self.seed, streams.UNSEEN_CLICKS, *rows)
        unseen = np.r_[0, rng.normal(0, np.sqrt(UNSEEN_CLICKS), len(clicks) - 1)]
        return Counts(
            clicks + np.outer(unseen, shown[0] / max(shown[0].sum(), 1)),
            shown,
            weight.sum() ** 2 / max(weight @ weight, 1),
            int(people.max(initial=0) if self.shared else people.sum()),
        )

    def sides(self, group: int, compared: Flags) -> tuple[Counts, Counts]:
        """Add up one group, and the other groups that are `compared`."""
        own = np.arange(len(compared)) == group
        return self.among(own), self.among(compared & ~own)


@memoised
def headcount(grouped: Grouped) -> Headcount | None:
    """The users who were shown something, or with groups of items, something of each group."""
    if (lists := clicked_lists(grouped.output)) is None:
        return None
    if grouped.level != "item":
        return grouped.headcount(lists.served[None])
    counts = np.zeros(len(grouped.labels) + 1, np.int64)
    met = np.zeros((lists.users, len(counts) // 8 + 1), np.uint8)
    codes = np.where(grouped.codes[0] < 0, len(counts) - 1, grouped.codes[0]).astype(np.int32)
    _count_users(lists.user, lists.items, codes, met, counts)
    groups = dict(zip(grouped.labels, counts.tolist(), strict=False))
    return Headcount(groups, int(counts[-1]), int(lists.served.sum()))


@memoised
def click_table(grouped: Grouped) -> ClickTable | None:
    lists, people = clicked_lists(grouped.output), headcount(grouped)
    if lists is None or people is None or grouped.level not in ("user", "item"):
        return None
    counts, of_items = np.array([*people.groups.values()]), grouped.level == "item"
    return ClickTable.of(lists, grouped.output.resampler, grouped.codes[0], counts, of_items)


@memoised
def counts_of_everyone(output: MetricInput) -> Counts | None:
    if (lists := clicked_lists(output)) is None:
        return None
    everyone, people = np.zeros(lists.users, np.int32), np.array([lists.served.sum()])
    table = ClickTable.of(lists, output.resampler, everyone, people, of_items=False)
    return table.among(np.ones(1, dtype=bool))


def _overall(output: MetricInput) -> Estimate | None:
    counts = counts_of_everyone(output)
    return None if counts is None else counts.rate


@memoised
def _means(grouped: Grouped, adjusted: bool) -> GroupMeans:
    table, people = click_table(grouped), headcount(grouped)
    if table is None or people is None:
        return NO_MEANS
    own, rest, present = {}, {}, table.people > 0
    for g in np.flatnonzero(present).tolist():
        label, sides = grouped.labels[g], table.sides(g, present)
        first, second = at_equal_position(*sides) if adjusted else (side.rate for side in sides)
        if np.isfinite(first.value):
            own[label] = first
        if np.isfinite(second.value):
            rest[label] = second
    return GroupMeans(own, rest, [label for label in people.comparable if label in own])


def _over(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.nan)


@kernel()
def _count(
    user: Ints,
    items: Ints,
    clicked: Flags,
    block: Ints,
    codes: Ints,
    of_items: bool,
    stratum: Ints,
    sums: Ints,
) -> None:
    """Count into `sums`, which is blocks × groups × positions × (not clicked, clicked)."""
    for request in range(len(items)):
        who = np.uint32(user[request])
        own, group = sums[np.uint32(block[who])], -1 if of_items else codes[who]
        for slot in range(items.shape[1]):
            item = items[request, slot]
            if item >= 0:
                code = codes[np.uint32(item)] if of_items else group
                if code >= 0:
                    click = np.uint32(clicked[request, slot])
                    own[np.uint32(code), np.uint32(stratum[slot]), click] += 1


@kernel()
def _count_users(user: Ints, items: Ints, codes: Ints, met: Ints, counts: Ints) -> None:
    """Count each group's distinct users. `met` has a bit for each user and group."""
    for request in range(len(items)):
        who = np.uint32(user[request])
        for slot in range(items.shape[1]):
            if items[request, slot] >= 0:
                code = np.uint32(codes[np.uint32(items[request, slot])])
                met[who, code >> 3] |= 1 << (code & 7)
    for each in range(len(met)):
        for group in range(len(counts)):
            counts[group] += (met[each, group >> 3] >> (group & 7)) & 1


@kernel()
def _weighted_slots(items: Ints, weights: Floats, sums: Floats) -> None:
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            sums[row] += weights[slot] * (items[row, slot] >= 0)


def _by_position(grouped: Grouped) -> dict[str, Counts]:
    if (everyone := counts_of_everyone(grouped.output)) is None:
        return {}
    found = {EVERYONE: everyone}
    if grouped.labels and (table := click_table(grouped)) is not None:
        each = np.eye(len(grouped.labels), dtype=bool)
        found |= {label: table.among(own) for label, own in zip(grouped.labels, each, strict=True)}
    return found


def _over_time(timeline: Timeline, level: Level | None) -> Iterator[Rate]:
    """Yield the plain rate, which is shown, and the rate at equal position, which is checked.

    In the second, each impression weighs its position's click rate in the whole log, so longer or
    shorter lists do not move it.
    """
    lists = timeline.lists
    if lists.clicks is None:
        return

    def of_items(worth: Floats, columns: Columns, rows: RequestRows) -> Sums:
        count, by = columns.groups + 1, (rows.row, rows.rows)
        totals = partial(rows.of(lists).totals, columns.codes % count, count)
        return Sums(totals(by=by, clicks=True), totals(worth, by=by))

    def rate(worth: Floats) -> Rate:
        if level == "item":
            return Rate(partial(of_items, worth))
        assert lists.clicks is not None
        _weighted_slots(lists.items, worth, shown := np.zeros(len(lists.items)))
        return Rate(partial(timeline.sum_requests, Sums(lists.clicks, shown)))

    (shown, clicks), alike = lists.by_position, np.ones(lists.size)
    yield rate(alike)._replace(is_checked=False, extra_variance=UNSEEN_CLICKS)
    worth = clicks / shown.clip(1) * shown.sum() / clicks.sum() if clicks.any() else alike
    yield rate(worth.clip(1e-6))._replace(is_shown=False, at_equal_position=True)


def _ratio(metric: Metric, means: Callable[[Grouped], GroupMeans], is_checked: bool) -> Metric:
    """Derive `NAME_ratio`, with each group's interval on the log scale."""
    usual = ratio(metric, means)

    def of_groups(grouped: Grouped) -> ByGroup:
        own, rest, _ = means(grouped)
        return {**usual.by_group(grouped), **{g: ratio_of_rates(own[g], rest[g]) for g in rest}}

    change = replace(usual.change, between_versions=is_checked)
    return replace(usual, of_groups=of_groups, change=change)


def _plain(grouped: Grouped) -> GroupMeans:
    return _means(grouped, adjusted=False)


def _adjusted(grouped: Grouped) -> GroupMeans:
    return _means(grouped, adjusted=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ClickRate(CustomMetric):
    """The metric of click rates. Its variants rest on the same users, and are withheld with it."""

    @cached_property
    def variants(self) -> tuple[Metric, ...]:
        equal = CustomMetric(
            "click_rate_equal_position",
            "Click rate at equal position",
            "The same, had the group and everyone else been shown at the same positions.",
            better=self.better,
            digits=self.digits,
            change=ChangeRule(between_versions=False),
            variant_of=self,
            of_groups=lambda grouped: _adjusted(grouped).own,
        )
        plain = gap(self, _plain), _ratio(self, _plain, is_checked=False)
        return *plain, equal, gap(equal, _adjusted), _ratio(equal, _adjusted, is_checked=True)


CLICK_RATE = _ClickRate(
    "click_rate",
    "Click rate",
    "Clicks over impressions in the log. It is not held-out accuracy.",
    better="higher",
    digits=4,
    percent=True,
    phrase="the click rate",
    headline=True,
    topic="clicks",
    change=ChangeRule(by_position=_by_position),
    of_everyone=_overall,
    of_groups=lambda grouped: _plain(grouped).own,
    of_requests=_over_time,
)
METRICS = [CLICK_RATE]
