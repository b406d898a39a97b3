"""Metrics that give each list a value. Means, gaps, intervals and trends follow from that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairrec.base import Flags, Floats, Ints, Level
from fairrec.metrics.gaps import NO_MEANS, GroupMeans, gap, group_means, ratio
from fairrec.metrics.grouping import Grouped, Headcount
from fairrec.metrics.input import FoldContext, Lists, MetricInput, memoised
from fairrec.metrics.metric import ByGroup, CustomMetric, Metric
from fairrec.metrics.timeline import Rate, Timeline
from fairrec.stats.intervals import Estimate
from fairrec.stats.regression import piecewise_linear

PerList = Callable[[Lists, FoldContext], Floats | None]
"""One value for each list, and NaN for one that does not count. None if the context lacks what it
needs."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ListMetric(Metric):
    """A value for each list, averaged over each user's lists, then over users, then over folds.

    >>> length = ListMetric(
    ...     "length", "Length", "Items in a list.", bounds=(0, np.inf),
    ...     per_list=lambda lists, context: lists.filled.astype(float),
    ... )
    >>> [variant.name for variant in length.variants][:2]
    ['length_gap', 'length_ratio']
    """

    per_list: PerList
    charted: bool = True
    """Whether the report draws it by group."""
    headline_ratio: str | None = None
    """The label under which the table of all systems shows its ratio between groups, if it does."""

    def overall(self, output: MetricInput) -> Estimate | None:
        values = per_user(output, self.per_list)
        return None if values is None else output.resampler.mean(values, ~np.isnan(values))

    def by_group(self, grouped: Grouped) -> ByGroup:
        return _means(grouped, metric=self).own

    def rates(self, timeline: Timeline, level: Level | None) -> Iterator[Rate]:
        if (values := self.per_list(timeline.lists, timeline.context)) is not None:
            yield timeline.mean_over_users(values)

    @cached_property
    def variants(self) -> tuple[Metric, ...]:
        plain, adjusted = partial(_means, metric=self), partial(_at_equal_activity, metric=self)
        equal = CustomMetric(
            f"{self.name}_equal_activity",
            f"{self.label} at equal activity",
            "The same, less the part that follows from how many ratings each user has.",
            better=self.better,
            bounds=self.bounds,
            digits=self.digits,
            needs_heldout=self.needs_heldout,
            change=replace(self.change, between_versions=False),
            variant_of=self,
            of_groups=lambda grouped: adjusted(grouped).own,
        )
        between = ratio(self, plain)
        if self.headline_ratio:
            between = replace(between, label=self.headline_ratio, headline=True, topic=self.topic)
        return gap(self, plain), between, equal, gap(equal, adjusted), ratio(equal, adjusted)


@memoised
def per_user(output: MetricInput, per_list: PerList) -> Floats | None:
    """Average each user's lists, as folds × users. A user who does not count gets NaN."""
    folds = []
    for lists, context in output.folds:
        if (values := per_list(lists, context)) is None:
            return None
        folds.append(lists.mean_by_user(values))
    if not folds:
        return None
    return np.array(folds) if output.left_out is None else np.where(output.left_out, np.nan, folds)


@memoised
def headcount(grouped: Grouped, metric: ListMetric) -> Headcount | None:
    """Count the users who have a value for this metric."""
    values = per_user(grouped.output, metric.per_list)
    return None if values is None else grouped.headcount(~np.isnan(values))


@memoised
def _means(grouped: Grouped, metric: ListMetric) -> GroupMeans:
    values, people = per_user(grouped.output, metric.per_list), headcount(grouped, metric)
    if values is None or people is None or grouped.level != "user":
        return NO_MEANS
    group = np.where(np.isnan(values), -1, grouped.codes)
    mean = partial(grouped.output.resampler.mean, values)
    return group_means(grouped.labels, group, mean, people.comparable)


@memoised
def _at_equal_activity(grouped: Grouped, metric: ListMetric) -> GroupMeans:
    output, plain = grouped.output, _means(grouped, metric=metric)
    values = per_user(output, metric.per_list)
    activity = [context.history.activity for context in output.contexts if context.history]
    if values is None or not plain.own or not activity or grouped.grouping.rests_on_activity:
        return NO_MEANS
    group = np.where(np.isnan(values), -1, grouped.codes)
    adjusted, influence = _without_activity_curve(values, np.array(activity), group)

    def mean(among: Flags) -> Estimate:
        return output.resampler.mean(adjusted, among, influence(among))

    return group_means(grouped.labels, group, mean, plain.comparable)


def _without_activity_curve(
    values: Floats, activity: Ints, group: Ints
) -> tuple[Floats, Callable[[Flags], Floats]]:
    """Take out a curve of value against log activity that is fitted within groups.

    Returns the adjusted values, and each user's influence on a group's mean through that curve.
    """
    known = group >= 0
    user, code = np.nonzero(known)[1], group[known]
    design = piecewise_linear(np.log1p(activity[known]))

    sizes = np.maximum(np.bincount(code), 1)
    inside = np.array(
        [row - (np.bincount(code, row) / sizes)[code] for row in (values[known], *design)]
    )
    inverse = np.linalg.pinv(inside[1:] @ inside[1:].T, rcond=1e-10, hermitian=True)
    slopes = inverse @ (inside[1:] @ inside[0])
    leverage = inverse @ (inside[1:] * (inside[0] - slopes @ inside[1:]))
    curve = slopes @ design
    adjusted = values.copy()
    adjusted[known] -= curve

    def influence(among: Flags) -> Floats:
        shift = design @ among[known] / among.sum()
        return np.bincount(user, curve / len(user) - shift @ leverage, values.shape[1])

    return adjusted, influence
