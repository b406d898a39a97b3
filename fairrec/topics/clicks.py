"""Does a group have another click rate than the rest, at equal position?

People click the top of a list more whatever is there. So a difference that goes away at equal
position is explained, and only what is left can be a finding.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import Adjustment, Allowance, Comparison, Gross, Group
from fairrec.checks.phrases import Words, from_users, less_or_more, name_of, name_of_reference
from fairrec.compute import kernel
from fairrec.metrics.clicks import (
    CLICK_RATE,
    at_equal_position,
    click_table,
    clicked_lists,
    headcount,
    strata,
)
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import Lists, memoised
from fairrec.stats.ratios import Ratios
from fairrec.stats.regression import Regression
from fairrec.stats.sizes import (
    ANY_SIZE,
    Interval,
    ratio_of_rates,
    size_between,
    size_of_log_ratio,
)
from fairrec.topics.controls import CONTROLS, adjustment, held_equal
from fairrec.topics.topic import Eligible, Evidence, Means, Topic, Untestable, large_groups

POSITION = Allowance(
    "at equal position", "that is explained: at equal position, most or all of it goes away"
)
NO_SHARED_POSITION = POSITION._replace(
    explanation="the groups never share a position, so the two effects cannot be told apart"
)


class Details(NamedTuple):
    """The two click rates as they were logged."""

    logged: float
    logged_for_rest: float
    share_positions: bool


class Clicks(Topic):
    name, metric, levels = "clicks", CLICK_RATE, ("user", "item")
    about = "how often what a log showed was clicked, at equal position in the list"
    has_own_chart = True
    shortfall = "its click rate is {} below the others'"

    def applies(self, grouped: Grouped) -> bool:
        """Only a log is asked about clicks."""
        is_log = grouped.output.is_log or clicked_lists(grouped.output) is not None
        return is_log and super().applies(grouped)

    def require(self, grouped: Grouped) -> None:
        if (lists := clicked_lists(grouped.output)) is None:
            raise Untestable("It needs a log with a click column.")
        if not lists.by_position[1].any():
            raise Untestable("It needs clicks, and this log has none.")

    def eligible(self, grouped: Grouped) -> Eligible:
        return _tested(grouped)

    def compare(self, grouped: Grouped, group: Group) -> Comparison:
        table, [(labels, codes)] = click_table(grouped), _tested(grouped).divisions
        assert table is not None
        own, rest = table.sides(grouped.labels.index(group.label), np.isin(grouped.labels, labels))
        logged, adjusted = (own.rate, rest.rate), at_equal_position(own, rest)
        share_positions = bool(np.isfinite(adjusted[0].value))
        rate, reference = adjusted if share_positions else logged
        size = size_between(rate, reference, ratio_of_rates)
        whole = size_between(*logged, ratio_of_rates)
        allowance = POSITION if share_positions else NO_SHARED_POSITION
        found = Comparison(
            group=group,
            metric=self.metric.name,
            value=Interval.of(rate.within(0, 1)),
            reference=reference.value,
            size=size if share_positions else ANY_SIZE._replace(value=size.value),
            users=(own.people,) if table.shared else (own.people, rest.people),
            gross=Gross(allowance, whole.value, whole.z, entangled=not share_positions),
            details=Details(logged[0].value, logged[1].value, share_positions),
        )
        members = codes == labels.index(group.label)
        if grouped.level == "item":
            wide = _across_items(grouped, found.size, members, (codes >= 0) & ~members)
            return replace(found, size_across_items=wide)
        if not found.size.excludes_zero:
            return found
        return replace(found, adjustments=_adjustments(grouped, members))

    def unit_values(self, grouped: Grouped) -> Means:
        """Take each unit's clicks beyond those that its positions predict, as a share of those.

        The share is shrunk where few clicks were to be expected.
        """
        clicks, expected = _by_unit(grouped)
        counted = expected > 0
        excess = adjusted = ((clicks - expected) / (expected + expected[counted].mean()))[:, None]
        if controls := held_equal(grouped):
            adjusted = Regression(excess[:, 0], 1.0 * counted, controls).residuals(excess)
        return Means(excess, adjusted, counted)

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        amount, way, interval = less_or_more(size)
        *rates, share_positions = comparison.details
        logged = "{:.2%} against {:.2%}".format(*rates)
        equal = f"{comparison.value.value:.2%} against {comparison.reference:.2%}"
        adjusted = f", and {'the same' if equal == logged else equal} at equal position"
        return Words(
            f"{'At equal position, the' if share_positions else 'The'} click rate for "
            f"{name_of(comparison.group)} under “{system}” is {amount} "
            f"{'lower' if way == 'less' else 'higher'} than for "
            f"{name_of_reference(comparison.group)} {interval}.",
            f"Click rates are {logged} as logged{adjusted * share_positions}, "
            f"{from_users(comparison)}. Clicks are not held-out accuracy.",
        )

    def gross_statement(self, system: str, comparison: Comparison) -> str:
        own, rest, _ = comparison.details
        return (
            f"Under “{system}”, the click rate is {own:.2%} for {name_of(comparison.group)} and "
            f"{rest:.2%} for {name_of_reference(comparison.group)}."
        )

    def evidence(self, system: str, comparison: Comparison) -> Evidence:
        chart = "click_rate_equal_position_by_group"
        return Evidence(chart, "top_k", "See clicks by group", {"top": "Clicks"})


TOPIC = Clicks()


@memoised
def _tested(grouped: Grouped) -> Eligible:
    people = headcount(grouped)
    large = [g for g in (people.large if people else ()) if g not in grouped.grouping.small]
    who = "who were shown its items" if grouped.level == "item" else "who are in the log"
    return large_groups(grouped.grouping, large, who)


def _across_items(grouped: Grouped, size: Interval, own: Flags, rest: Flags) -> Interval:
    """Widen an interval for the noise of sampling items, some of which are always clicked more."""
    if abs(size.value) >= 1:
        return size
    clicks, expected = _by_unit(grouped)
    sides = np.array([own, rest])
    ratios = Ratios.of(sides * clicks, sides * expected)
    error = np.sqrt(np.nansum(ratios.variances / np.square(ratios.values).clip(1e-12)))
    log_ratio = Interval.with_error(-np.sign(size.value) * np.log1p(-abs(size.value)), error)
    return size.covering(Interval(*map(size_of_log_ratio, log_ratio)))


def _adjustments(grouped: Grouped, members: Flags) -> list[Adjustment]:
    if (model := _on_controls(grouped)) is None:
        return []
    return [adjustment(model.gap(members), CONTROLS, ("position", *model.held_equal))]


@memoised
def _on_controls(grouped: Grouped) -> Regression | None:
    """Regress each user's clicks, over those that her positions predict, on the controls."""
    if not (controls := held_equal(grouped)):
        return None
    (clicks, expected), [division] = _by_unit(grouped), _tested(grouped).divisions
    rates = clicks / np.where(expected > 0, expected, 1)
    return Regression(rates, expected * (division.codes >= 0), controls)


def _by_unit(grouped: Grouped) -> tuple[Floats, Floats]:
    """Each user's or item's clicks, and those that the positions of its impressions predict."""
    lists = clicked_lists(grouped.output)
    assert lists is not None
    if grouped.level == "item":
        return _by_item(lists, len(grouped.grouping.codes))
    return _by_user(lists)


@memoised
def _rate_at_position(lists: Lists) -> Floats:
    stratum = strata(lists.size)
    shown, clicks = (np.bincount(stratum, counts) for counts in lists.by_position)
    return (clicks / shown.clip(1))[stratum]


@memoised
def _by_user(lists: Lists) -> tuple[Floats, Floats]:
    assert lists.clicks is not None
    any_item = np.zeros(lists.items.max() + 1, np.int32)
    expected = lists.totals(any_item, 1, _rate_at_position(lists))[:, 0]
    return lists.sum_by_user(lists.clicks), expected


@memoised
def _by_item(lists: Lists, items: int) -> tuple[Floats, Floats]:
    columns = np.zeros((items, 2))
    _add_by_item(lists.items, lists.clicked, _rate_at_position(lists), columns)
    return columns[:, 0], columns[:, 1]


@kernel()
def _add_by_item(items: Ints, clicked: Flags, rates: Floats, columns: Floats) -> None:
    for request in range(len(items)):
        for slot in range(items.shape[1]):
            if items[request, slot] >= 0:
                item = np.uint32(items[request, slot])
                columns[item, 0] += clicked[request, slot]
                columns[item, 1] += rates[slot]
