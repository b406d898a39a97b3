"""Each group's click rate against the others', at equal position.

People click the top of a list more whatever is there. So a difference that goes away at equal
position is explained, and only what is left can be a finding.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import (
    ANY_SIZE,
    MOST,
    POSITION,
    Adjustment,
    Comparison,
    Interval,
    OwnAndRest,
    TopicTest,
    left_untested,
    other_of,
    size_among,
    size_between,
    too_few_groups,
)
from fairrec.checks.normal import Z, size_by_chance
from fairrec.checks.permutation import Scale, permuted_totals
from fairrec.checks.regression import Regression, held_equal
from fairrec.compute import kernel
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.clicks import (
    Counts,
    at_equal_position,
    click_table,
    clicked_lists,
    headcount,
    rate_ratio,
    strata,
)
from fairrec.metrics.differences import z_of
from fairrec.metrics.grouping import Grouped, recoded
from fairrec.metrics.input import Lists, memoised

TOPIC = "clicks"
PLAIN, ADJUSTED = range(2)
"""The rows of `_Chance.z`."""


def applies(grouped: Grouped) -> bool:
    """Only a log is asked about clicks."""
    return grouped.level != "rating" and (
        grouped.output.is_log or clicked_lists(grouped.output) is not None
    )


def test(grouped: Grouped) -> TopicTest:
    table, people, lists = click_table(grouped), headcount(grouped), clicked_lists(grouped.output)
    if table is None or people is None or lists is None:
        return TopicTest.impossible(TOPIC, "It needs a log with a click column.")
    who = "who were shown its items" if grouped.level == "item" else "who are in the log"
    if len(tested := [g for g in people.large if g not in grouped.grouping.small]) < 2:
        return too_few_groups(TOPIC, who)
    compared = np.isin(grouped.labels, tested)
    if not table.clicks[0, compared].any():
        return TopicTest.impossible(TOPIC, "It needs clicks, and these groups have none.")

    sides = [table.sides(g, compared) for g in np.flatnonzero(compared).tolist()]
    codes = recoded(grouped.codes[0], grouped.labels, tested)
    chance = _Chance.among_users(sides)
    if grouped.level == "item":
        chance = chance.among_items(grouped, lists, codes)
    common = Scale.of_largest(chance.largest)
    controlled = _on_controls(grouped, lists, codes)
    comparisons = []
    for g, (label, (own, rest)) in enumerate(zip(tested, sides, strict=True)):
        found = _compare(label, own, rest, chance.z[:, g], table.shared)
        comparisons.append(
            replace(
                _with_controls(found, controlled, codes == g),
                statistic=float(common(np.array(found.statistic))),
                other=other_of(label, tested),
                luck=float(chance.luck[g]),
            )
        )
    values = np.array([comparison.value.value for comparison in comparisons])
    shown = np.array([own.shown[0].sum() for own, _ in sides])
    untested = left_untested(grouped.grouping, tested, who)
    by_chance = common(chance.largest)
    return TopicTest(TOPIC, comparisons, by_chance, untested, partial(size_among, values, shown))


def of_first_group(grouped: Grouped) -> Comparison | None:
    """The figures of `test` for the first of two groups, for a scan, which judges chance itself."""
    table, lists = click_table(grouped), clicked_lists(grouped.output)
    if table is None or lists is None:
        return None
    if table.people.min() < MIN_USERS or not table.clicks[0].any():
        return None
    sides, codes = [table.sides(g, np.ones(2, dtype=bool)) for g in range(2)], grouped.codes[0]
    z = _Chance.among_users(sides).z[:, 0]
    found = _compare(grouped.labels[0], *sides[0], z, table.shared)
    return _with_controls(found, _on_controls(grouped, lists, codes), codes == 0)


def _compare(label: str, own: Counts, rest: Counts, z: Floats, same_users: bool) -> Comparison:
    """At equal position, or as logged if the two never share one. The statistic is still a z."""
    plain, adjusted = (own.rate, rest.rate), at_equal_position(own, rest)
    apart = not np.isfinite(adjusted[0].value)
    rate, reference = plain if apart else adjusted
    size, whole = size_between(rate, reference, rate_ratio), size_between(*plain, rate_ratio)
    if apart:  # at equal position it could be anything
        size = ANY_SIZE._replace(value=size.value)
    found = Comparison(
        group=label,
        metric="click_rate",
        value=Interval.of(rate.within(0, 1)),
        reference=reference.value,
        size=size,
        statistic=z[ADJUSTED] if size.excludes_zero else -np.inf,
        users=(own.people,) if same_users else (own.people, rest.people),
        plain=OwnAndRest(*(side.value for side in plain)),
    )
    accounted = 1 - size.value / whole.value if whole.value and not apart else 0
    if not (apart or (z[PLAIN] > Z and accounted >= MOST)):
        return found
    position = Adjustment("controls", size.absolute, z[ADJUSTED], accounted, POSITION, apart)
    return replace(
        found,
        statistic=max(found.statistic, z[PLAIN]),
        adjustments=[position],
        unadjusted=1.0,  # a gap that position makes is explained, however small it is
    )


class _Chance(NamedTuple):
    z: Floats
    """2 × groups: how far each is beyond chance, as it stands and at equal position."""
    largest: Floats
    """For each resample or permutation, the largest z that chance gives."""
    luck: Floats
    """See `Comparison.luck`."""

    @classmethod
    def among_users(cls, sides: list[tuple[Counts, Counts]]) -> Self:
        """Each group's clicks beyond those that its impressions lead one to expect.

        Resampling alone takes a small group with no click for certain. So the variance is at least
        that of independent clicks, times what users' own habits add to it in all groups.
        """
        pooled = [(own.pooled(), rest.pooled()) for own, rest in sides]
        z, by_chance = [], []
        for pairs in (pooled, sides):
            excess, independent = map(np.array, zip(*(_excess(*p) for p in pairs), strict=True))
            errors = excess[:, 1:] - excess[:, :1]
            resampled = errors.var(axis=1).clip(1e-12)
            inflation = max(resampled.sum() / max(independent.sum(), 1e-12), 1)
            t = np.abs(excess[:, 0]) / np.sqrt(np.maximum(resampled, inflation * independent))
            freedom = np.array([max(min(own.users, rest.users) - 1, 1) for own, rest in pairs])
            z.append(np.minimum([*map(z_of, t, freedom)], t))
            by_chance.append(np.abs(errors) / np.sqrt(resampled)[:, None])
        return cls(np.array(z), np.max(by_chance, axis=(0, 1)), np.zeros(len(sides)))

    def among_items(self, grouped: Grouped, lists: Lists, codes: Ints) -> Self:
        """Some items are clicked more than others, so any set of them differs from the rest."""
        items = by_item(lists, len(codes))
        codes, columns = np.where(items.expected > 0, codes, -1), np.column_stack(items)
        own = permuted_totals(codes, len(self.luck), columns, grouped.output.resampler)
        rest = own.sum(axis=1, keepdims=True) - own
        ratios = log_rate_ratios(own, rest).transpose(0, 2, 1)  # permutations × 2 × groups
        z = np.abs(Scale.of_groups(ratios)(ratios))
        largest = np.maximum(z[1:].max(axis=(1, 2)), self.largest)
        luck = size_by_chance(ratios[:, ADJUSTED].std(axis=0))
        return type(self)(np.minimum(self.z, z[0]), largest, luck)


def _excess(own: Counts, rest: Counts) -> tuple[Floats, float]:
    """Mantel and Haenszel's sum in each resample, and its variance were clicks independent."""
    shown = np.maximum(own.shown + rest.shown, 1)
    rate = (own.clicks + rest.clicks) / shown
    variance = (rate * (1 - rate) * own.shown * rest.shown / shown)[0].sum()
    return (own.clicks - rate * own.shown).sum(axis=1), variance


@memoised
def _rate_at_position(lists: Lists) -> Floats:
    stratum = strata(lists.size)
    shown, clicks = (np.bincount(stratum, counts) for counts in lists.by_position)
    return (clicks / shown.clip(1))[stratum]


class ItemClicks(NamedTuple):
    clicks: Floats
    expected: Floats
    """From its number of impressions."""
    expected_at_position: Floats
    """From where those stood."""


@memoised
def by_item(lists: Lists, items: int) -> ItemClicks:
    columns = np.zeros((items, 3))
    _add_by_item(lists.items, lists.clicked, _rate_at_position(lists), columns)
    clicks, shown, at_position = columns.T
    return ItemClicks(clicks, shown * (clicks.sum() / shown.sum()), at_position)


def log_rate_ratios(own: Floats, rest: Floats) -> Floats:
    """From sums of `ItemClicks` along the last axis: as it stands, and at equal position."""
    logs = np.log((own + 0.5) / (rest.clip(0) + 0.5))
    return logs[..., :1] - logs[..., 1:]


@memoised
def by_user(lists: Lists) -> tuple[Floats, Floats]:
    """Each user's clicks, and those expected from her impressions' positions."""
    assert lists.clicks is not None
    anything = np.zeros(lists.items.max() + 1, np.int32)
    expected = lists.totals(anything, 1, _rate_at_position(lists))[:, 0]
    return lists.sum_by_user(lists.clicks), expected


@kernel()
def _add_by_item(items: Ints, clicked: Flags, rates: Floats, columns: Floats) -> None:
    for request in range(len(items)):
        for slot in range(items.shape[1]):
            if items[request, slot] >= 0:
                item = np.uint32(items[request, slot])
                columns[item, 0] += clicked[request, slot]
                columns[item, 1] += 1
                columns[item, 2] += rates[slot]


def _on_controls(grouped: Grouped, lists: Lists, codes: Ints) -> Regression | None:
    """Of each user's clicks over those that her positions lead one to expect."""
    if not (controls := held_equal(grouped)):
        return None
    clicks, expected = by_user(lists)
    return Regression(
        clicks / np.where(expected > 0, expected, 1), expected * (codes >= 0), controls
    )


def _with_controls(found: Comparison, controlled: Regression | None, own: Flags) -> Comparison:
    if not controlled or not found.size.excludes_zero:
        return found
    left = controlled.adjust(own, found.size)
    adjustments = [*found.adjustments, left._replace(held=(*POSITION, *left.held))]
    return replace(found, adjustments=adjustments)
