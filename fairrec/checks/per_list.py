"""Each group of users against the others, on any list metric that asks for a check."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.comparison import (
    NEEDS_LISTS,
    Adjustment,
    Comparison,
    Interval,
    TopicTest,
    left_untested,
    other_of,
    size_among,
    size_between,
    too_few_groups,
)
from fairrec.checks.permutation import common_statistics, gaps_to_rest, permuted_totals
from fairrec.checks.regression import Regression, activity_control, held_equal
from fairrec.metrics.contrasts import group_means
from fairrec.metrics.grouping import Control, Grouped, recoded
from fairrec.metrics.per_list import ListMetric, PerList, headcount, per_user


def test(grouped: Grouped, metric: ListMetric) -> TopicTest:
    check, output = metric.check, grouped.output
    assert check is not None
    values, people = per_user(output, metric.per_list), headcount(grouped, metric)
    if values is None or people is None:
        reason = f"It needs {check.needs}." if output.lists else NEEDS_LISTS
        return TopicTest.impossible(check.topic, reason)
    if len(tested := people.large) < 2:
        return too_few_groups(check.topic, check.counts)

    in_folds = np.where(np.isnan(values), -1, recoded(grouped.codes, grouped.labels, tested))
    means = group_means(tested, in_folds, lambda among: output.resampler.mean(values, among), ())
    users = UserValues(grouped, metric, values, tested)
    (plain, adjusted), by_chance = users.permutation_test()
    sizes = np.array([people.groups[label] for label in tested])
    comparisons = []
    for g, label in enumerate(tested):
        own, rest, members = means.own[label], means.rest[label], users.codes == g
        size = size_between(own, rest)
        comparison = Comparison(
            group=label,
            metric=metric.name,
            value=Interval.of(own.within(*metric.bounds)),
            reference=rest.value,
            size=size,
            statistic=plain[g] if size.excludes_zero else -np.inf,
            users=(int(sizes[g]), int(sizes.sum() - sizes[g])),
            other=other_of(label, tested),
            adjustments=users.adjustments(members, size),
        )
        hidden = users.at_equal_controls(members, replace(comparison, statistic=adjusted[g]))
        comparisons.append(replace(comparison, at_equal_controls=hidden))
    return TopicTest(
        check.topic,
        comparisons,
        by_chance,
        left_untested(grouped.grouping, tested, check.counts),
        partial(size_among, np.array([means.own[label].value for label in tested]), sizes),
    )


class UserValues:
    """Each user's mean over the folds in which she counts, and her group among the tested ones."""

    def __init__(
        self, grouped: Grouped, metric: ListMetric, values: Floats, tested: Sequence[str]
    ) -> None:
        assert metric.check is not None
        self.grouped, self.groups = grouped, len(tested)
        self.check, self.bounds = metric.check, metric.bounds
        self.counted = ~np.isnan(values)
        codes = recoded(grouped.grouping.codes, grouped.labels, tested)
        self.codes = np.where(self.counted.any(axis=0), codes, -1)
        self.weights = self.counted.sum(axis=0) * (self.codes >= 0)
        self.values = self._over_folds(values)
        self.activity = activity_control(grouped)

    def permutation_test(self) -> tuple[Floats, Floats]:
        """Each group's statistic as it stands and at equal controls, and the largest by chance."""
        observed = np.full((2, self.groups), -np.inf)
        if not np.ptp(self.values[self.codes >= 0]):  # as when everyone has a list
            return observed, np.empty(0)
        columns = [(self.values - np.average(self.values, weights=self.weights)) * self.weights]
        if self._on_controls:
            columns.append(self._on_controls.weighted_residuals(len(self.values)))
        table, resampler = np.column_stack([*columns, self.weights]), self.grouped.output.resampler
        gaps = gaps_to_rest(permuted_totals(self.codes, self.groups, table, resampler))
        found, by_chance = common_statistics(np.abs(gaps).transpose(0, 2, 1).reshape(len(gaps), -1))
        observed[: len(columns)] = found.reshape(len(columns), -1)
        return observed, by_chance

    def adjustments(self, own: Flags, size: Interval) -> list[Adjustment]:
        """What each explanation leaves of a group's difference, if it has one."""
        if not size.excludes_zero:
            return []
        found = [self._on_controls.adjust(own, size)] if self._on_controls else []
        if (at_random := self._at_random) is not None:
            # The difference must go away among users for whom random lists would do equally well,
            # and also once those lists' values, scaled to this system's, are taken off.
            scale = (self.values @ self.weights) / (at_random @ self.weights or 1)
            among_equals = Regression(self.values, self.weights, [Control("random", at_random)])
            outright = Regression(self.values, self.weights, [], offset=scale * at_random)
            both = (model.adjust(own, size, kind="random") for model in (among_equals, outright))
            found.append(max(both, key=lambda adjustment: adjustment.statistic))
        return found

    def at_equal_controls(self, own: Flags, plain: Comparison) -> Comparison | None:
        """None with no controls, or if they leave no two users comparable."""
        if not (model := self._on_controls) or (gap := model.gap(own)) is None:
            return None
        size, reference = gap.size, np.clip(gap.sides(gap.value).rest, *self.bounds)
        value = Interval(*(gap.sides(end).own for end in gap.interval)).clip(*self.bounds)
        adjustment = Adjustment(
            "controls", size.absolute, abs(gap.value) / gap.error, 0, model.held
        )
        return replace(plain, value=value, reference=reference, size=size, adjustments=[adjustment])

    @property
    def explanations(self) -> list[Control]:
        """All that may explain a difference."""
        return self._controls + (
            [] if self._at_random is None else [Control("random", self._at_random)]
        )

    @cached_property
    def _at_random(self) -> Floats | None:
        """What random lists would get. It stands in for activity that cannot be held equal."""
        return None if self.activity else self._per_user(self.check.at_random)

    @cached_property
    def _controls(self) -> list[Control]:
        controls = held_equal(self.grouped)
        if self.activity and (counts := self._per_user(self.check.held_equal)) is not None:
            controls.append(Control("activity", np.log1p(counts)))
        return controls

    @cached_property
    def _on_controls(self) -> Regression | None:
        return Regression(self.values, self.weights, self._controls) if self._controls else None

    def _per_user(self, per_list: PerList | None) -> Floats | None:
        values = per_list and per_user(self.grouped.output, per_list)
        return None if values is None else self._over_folds(values)

    def _over_folds(self, values: Floats) -> Floats:
        return np.where(self.counted, values, 0).sum(axis=0) / self.counted.sum(axis=0).clip(1)
