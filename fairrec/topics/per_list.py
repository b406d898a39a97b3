"""A topic made from any metric that gives each list a value: groups of users against the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.comparison import Adjustment, Allowance, Comparison, Group
from fairrec.checks.phrases import Words, from_users, less_or_more, name_of, name_of_reference
from fairrec.metrics.grouping import Grouped, recoded
from fairrec.metrics.input import MetricInput, memoised
from fairrec.metrics.per_list import ListMetric, PerList, headcount, per_user
from fairrec.stats.intervals import Estimate
from fairrec.stats.regression import Control, Regression
from fairrec.stats.sizes import Interval, size_between
from fairrec.topics.controls import CONTROLS, activity_control, adjustment, held_equal
from fairrec.topics.topic import (
    NEEDS_LISTS,
    Eligible,
    Means,
    Topic,
    Untestable,
    large_groups,
)

RANDOM_LISTS = Allowance(
    "beyond what random lists would show",
    "random lists would show that too: it is an artefact of the metric",
)


class Yardstick(NamedTuple):
    """What each user's list should be in proportion to. Only a gap beyond it can be a finding."""

    per_list: PerList
    allowance: Allowance


@dataclass(frozen=True, eq=False, kw_only=True)
class ListTopic(Topic):
    """Compares each group's mean of a `ListMetric` with that of the other users.

    The metric's values must never be negative, since a size is a share of the larger mean.
    """

    name: str
    about: str
    metric: ListMetric
    claim: str
    """The middle of “Lists from S for G … than those for H”. `{change}` is like “18% less”."""
    needs: str
    """It follows “It needs”, if the input does not define the metric."""
    counts: str = "who have a list"
    """The users who count. It follows “It needs at least 10 users in the group”."""
    figure: str | None = None
    """What the sentence calls the value, if not by the metric's label."""
    at_random: PerList | None = None
    """What lists of random items would get, if that differs between users."""
    grows_with_activity: PerList | None = None
    """A count that moves the metric, and that is held equal together with activity."""
    yardstick: Yardstick | None = None

    levels = ("user",)

    def __post_init__(self) -> None:
        if "{change}" not in self.claim:
            raise ValueError("A claim needs a verb and {change}, as in 'are {change} accurate'.")

    @property
    def shortfall(self) -> str | None:
        change = "{} more" if self.metric.worse_sign > 0 else "{} less"
        clause = f"its lists {self.claim.format(change=change)} than the others'"
        return self.metric.better and clause

    def require(self, grouped: Grouped) -> None:
        if per_user(grouped.output, self.metric.per_list) is None:
            raise Untestable(f"It needs {self.needs}." if grouped.output.lists else NEEDS_LISTS)

    def eligible(self, grouped: Grouped) -> Eligible:
        people = headcount(grouped, self.metric)
        return large_groups(grouped.grouping, people.large if people else (), self.counts)

    def compare(self, grouped: Grouped, group: Group) -> Comparison:
        people, users = headcount(grouped, self.metric), _tested_users(grouped, self)
        assert people is not None
        others = tuple(label for label in people.large if label != group.label)
        own, rest = _mean(grouped, self, (group.label,)), _mean(grouped, self, others)
        plain = Comparison(
            group=group,
            metric=self.metric.name,
            value=Interval.of(own.within(*self.metric.bounds)),
            reference=rest.value,
            size=size_between(own, rest),
            users=(people.groups[group.label], sum(people.groups[label] for label in others)),
        )
        members = grouped.grouping.codes == grouped.labels.index(group.label)
        return users.adjusted(plain, members)

    def unit_values(self, grouped: Grouped) -> Means:
        users = _Users(grouped, self, np.ones(grouped.output.resampler.units, dtype=bool))
        counted, plain = users.weights > 0, users.values[:, None]
        if not counted.any() or not (controls := users.all_explanations):
            return Means(plain, plain, counted)
        return Means(
            plain, Regression(users.values, 1.0 * counted, controls).residuals(plain), counted
        )

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        amount, way, interval = less_or_more(size)
        values = comparison.value.value, comparison.reference
        digits = max(self.metric.digits, 2 - int(np.floor(np.log10(max(values) or 1))))
        own, rest = (f"{value:.{digits}f}" for value in values)  # three significant digits
        figure = self.figure or self.metric.label
        return Words(
            f"Lists from “{system}” for {name_of(comparison.group)} "
            f"{self.claim.format(change=f'{amount} {way}')} than those for "
            f"{name_of_reference(comparison.group)} {interval}.",
            f"{figure} is {own} against {rest}, {from_users(comparison)}.",
        )


@memoised
def _mean(grouped: Grouped, topic: ListTopic, labels: tuple[str, ...]) -> Estimate:
    """Estimate the mean of these groups together, as the table of metrics does for one."""
    values = per_user(grouped.output, topic.metric.per_list)
    assert values is not None
    among = (recoded(grouped.codes, grouped.labels, labels) >= 0) & ~np.isnan(values)
    return grouped.output.resampler.mean(values, among)


@memoised
def _tested_users(grouped: Grouped, topic: ListTopic) -> "_Users":
    """Groupings that compare the same users share their regressions, as most of a scan's do."""
    [division] = topic.eligible(grouped).divisions
    among = division.codes >= 0
    key = topic, np.packbits(among).tobytes(), grouped.grouping.rests_on_activity
    if key not in (shared := _shared_users(grouped.output)):
        shared[key] = _Users(grouped, topic, among)
    return shared[key]


@memoised
def _shared_users(output: MetricInput) -> dict[object, "_Users"]:
    return {}


class _Users:
    """Each user's mean over the folds in which she counts, and all that may explain it."""

    def __init__(self, grouped: Grouped, topic: ListTopic, among: Flags) -> None:
        by_fold = per_user(grouped.output, topic.metric.per_list)
        assert by_fold is not None
        counted = ~np.isnan(by_fold)

        def over_folds(per_list: PerList | None) -> Floats | None:
            if (values := per_list and per_user(grouped.output, per_list)) is None:
                return None
            return np.where(counted, values, 0).sum(axis=0) / counted.sum(axis=0).clip(1)

        self.topic, self.weights = topic, counted.sum(axis=0) * among
        self.values = np.nansum(by_fold, axis=0) / counted.sum(axis=0).clip(1)
        self.controls, has_activity = held_equal(grouped), bool(activity_control(grouped))
        if has_activity and (counts := over_folds(topic.grows_with_activity)) is not None:
            self.controls.append(Control("activity", np.log1p(counts)))
        # What random lists would get stands in for activity where that cannot be held equal.
        self.at_random = None if has_activity else over_folds(topic.at_random)
        self.due = over_folds(topic.yardstick and topic.yardstick.per_list)

    @property
    def all_explanations(self) -> list[Control]:
        further = (
            Control("", values) for values in (self.at_random, self.due) if values is not None
        )
        return [*self.controls, *further]

    def adjusted(self, plain: Comparison, members: Flags) -> Comparison:
        """Add what each explanation leaves of a group's difference, and its size at equal controls.

        That size is absent without controls, or if no two users compare at equal ones.
        """
        model, yardstick = self._on_controls, self.topic.yardstick
        gap = model.gap(members) if model else None
        beyond = self._on_yardstick.gap(members) if self._on_yardstick else None

        def adjustments(before: float | None = None) -> Iterator[Adjustment]:
            if model:
                yield adjustment(gap, CONTROLS, model.held_equal, before=before)
            if yardstick and beyond:
                yield adjustment(beyond, yardstick.allowance, before=before)

        found, hidden, bounds = [], None, self.topic.metric.bounds
        if plain.size.excludes_zero:
            found = [*adjustments(), *self._beyond_random_lists(members)]
        if gap:
            hidden = replace(
                plain,
                value=Interval(*(gap.means(end)[0] for end in gap.interval)).clip(*bounds),
                reference=float(np.clip(gap.means(gap.value)[1], *bounds)),
                size=gap.size,
                adjustments=[*adjustments(before=gap.value)],
            )
        return replace(plain, adjustments=found, at_equal_controls=hidden)

    def _beyond_random_lists(self, members: Flags) -> list[Adjustment]:
        both = [
            adjustment(model.gap(members), RANDOM_LISTS, model.held_equal)
            for model in self._on_random_lists
        ]
        return [max(both, key=lambda left: left.z)] if both else []

    @cached_property
    def _on_controls(self) -> Regression | None:
        return Regression(self.values, self.weights, self.controls) if self.controls else None

    @cached_property
    def _on_yardstick(self) -> Regression | None:
        """The yardstick is an offset and no control, because its noise would flatten a slope."""
        if self.due is None:
            return None
        return Regression(self.values, self.weights, self.controls, self._scaled(self.due))

    @cached_property
    def _on_random_lists(self) -> Sequence[Regression]:
        """A gap is an artefact only if it goes away in both of these regressions.

        The first compares users for whom random lists would do equally well. The second takes off
        what those lists would get.
        """
        if self.at_random is None:
            return ()
        return (
            Regression(self.values, self.weights, [Control("activity", self.at_random)]),
            Regression(self.values, self.weights, [], self._scaled(self.at_random)),
        )

    def _scaled(self, values: Floats) -> Floats:
        """Scale other values so that they have the same mean as the system's."""
        return values * (self.values @ self.weights) / (values @ self.weights or 1)
