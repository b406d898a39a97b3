"""Metrics that give each list a value. All else follows: means, groups, intervals and checks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.metrics.contrasts import NO_MEANS, GroupMeans, gap, group_means, ratio
from fairrec.metrics.grouping import Grouped, Headcount
from fairrec.metrics.input import FoldContext, Lists, MetricInput, memoised
from fairrec.metrics.intervals import Estimate
from fairrec.metrics.metric import ByGroup, CustomMetric, Metric

PerList = Callable[[Lists, FoldContext], Floats | None]
"""One value for each list, and NaN for one that does not count. None if the context lacks what it
needs."""

KNOTS = 6


@dataclass(frozen=True)
class CheckRule:
    """Asks for a verdict on each group of users against the others."""

    topic: str
    claim: str
    """Ends “Lists from S for G … than those for H”. {change} becomes, say, “18% less”."""
    needs: str
    """Follows “It needs”, if the input does not define the metric."""
    counts: str = "who have a list"
    """The users who count. It follows “It needs at least 10 users in the group”."""
    figure: str | None = None
    """What the sentence calls the value, if not by the metric's label."""
    at_random: PerList | None = None
    """What lists of random items would get, if that differs between users."""
    held_equal: PerList | None = None
    """A count that grows with activity and moves the metric. It is held equal with activity."""

    def __post_init__(self) -> None:
        if "{change}" not in self.claim:
            raise ValueError("A claim needs a verb and {change}, as in 'are {change} accurate'.")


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
    check: CheckRule | None = None
    charted: bool = True
    """Whether the report draws it by group."""
    headline_ratio: str | None = None
    """The label under which the table of all systems shows its ratio between groups, if it does."""

    def overall(self, output: MetricInput) -> Estimate | None:
        values = per_user(output, self.per_list)
        return None if values is None else output.resampler.mean(values, ~np.isnan(values))

    def by_group(self, grouped: Grouped) -> ByGroup:
        return _means(grouped, metric=self).own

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
            of_groups=lambda grouped: adjusted(grouped).own,
        )
        between = ratio(self, plain)
        if self.headline_ratio and self.check:
            between = replace(
                between, label=self.headline_ratio, headline=True, topic=self.check.topic
            )
        return gap(self, plain), between, equal, gap(equal, adjusted), ratio(equal, adjusted)


@memoised
def per_user(output: MetricInput, per_list: PerList) -> Floats | None:
    """Folds × users: each user's mean over her lists, or NaN if she does not count."""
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
    """The users who count for this metric."""
    values = per_user(grouped.output, metric.per_list)
    return None if values is None else grouped.headcount(~np.isnan(values))


def piecewise_linear(values: Floats) -> Floats:
    """Pieces × rows: a basis for any curve that bends only at some quantiles of the values."""
    knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS + 1)))
    pieces = np.array([values.clip(a, b) for a, b in pairwise(knots)]).reshape(-1, len(values))
    return pieces - pieces.mean(axis=1, keepdims=True)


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
