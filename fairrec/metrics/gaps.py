"""How groups' means stand to each other: each against the rest, and the highest and the lowest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.metric import EVERYONE, ByGroup, ChangeRule, CustomMetric, Metric
from fairrec.stats.distances import distance, widest_range
from fairrec.stats.intervals import Estimate


class GroupMeans(NamedTuple):
    own: dict[str, Estimate]
    rest: dict[str, Estimate]
    """For each group, the mean of all the others. Empty with fewer than two groups."""
    comparable: Sequence[str]
    """The groups among which the highest and the lowest are picked."""


NO_MEANS = GroupMeans({}, {}, ())


def group_means(
    labels: Sequence[str], group: Ints, mean: Callable[[Flags], Estimate], comparable: Sequence[str]
) -> GroupMeans:
    """Apply `mean` to the rows that each group has in `group`, and to the other groups' rows."""
    own = {label: mean(among) for g, label in enumerate(labels) if (among := group == g).any()}
    if len(own) <= 2:
        rest = dict(zip(own, reversed(own.values()), strict=True)) if len(own) == 2 else {}
    else:
        rest = {label: mean((group >= 0) & (group != labels.index(label))) for label in own}
    return GroupMeans(own, rest, [label for label in comparable if label in own])


def gap(metric: Metric, means: Callable[[Grouped], GroupMeans]) -> CustomMetric:
    """Derive the metric `NAME_gap`."""

    def of_groups(grouped: Grouped) -> ByGroup:
        found = means(grouped)
        gaps = {label: found.own[label] - rest for label, rest in found.rest.items()}
        if len(found.comparable) > 1:
            values, errors = _stacked(found)
            gaps[EVERYONE] = distance(values - values.mean(), errors, widest_range(-1))
        return gaps

    width = metric.bounds[1] - metric.bounds[0]
    return CustomMetric(
        f"{metric.name}_gap",
        f"{metric.label}, gap",
        "A group's value less everyone else's; overall, the highest group's less the lowest's.",
        better="lower",
        bounds=(-width, width),
        digits=metric.digits,
        needs_heldout=metric.needs_heldout,
        change=ChangeRule(
            between_versions=False, relative_to=metric.name, needs=metric.change.needs
        ),
        variant_of=metric,
        form="gap",
        of_groups=of_groups,
    )


def ratio(metric: Metric, means: Callable[[Grouped], GroupMeans]) -> CustomMetric:
    """Derive the metric `NAME_ratio`. Its overall value is checked where the groups' values are."""

    def of_groups(grouped: Grouped) -> ByGroup:
        found = means(grouped)
        ratios = {label: found.own[label] / rest for label, rest in found.rest.items()}
        if len(found.comparable) > 1:
            ratios[EVERYONE] = _lowest_over_highest(found)
        return ratios

    is_checked = metric.change.by_group and metric.better is not None
    return CustomMetric(
        f"{metric.name}_ratio",
        f"{metric.label}, ratio",
        "A group's value over everyone else's; overall, the lowest group's over the highest's.",
        better="higher",
        bounds=(0, np.inf),
        percent=True,
        needs_heldout=metric.needs_heldout,
        change=ChangeRule(
            between_versions=is_checked and metric.change.between_versions,
            by_group=False,
            in_points=True,
            needs=metric.change.needs,
        ),
        variant_of=metric,
        form="ratio",
        of_groups=of_groups,
    )


def _stacked(means: GroupMeans) -> tuple[np.ndarray, np.ndarray]:
    estimates = [means.own[label] for label in means.comparable]
    return np.array([e.value for e in estimates]), np.column_stack([e.errors for e in estimates])


def _lowest_over_highest(means: GroupMeans) -> Estimate:
    """Divide the lowest mean by the highest, with an interval that allows for picking them."""
    values, errors = _stacked(means)
    if not values.min() > 0:
        return Estimate(0.0 if values.min() == 0 < values.max() else np.nan)
    logs = np.log(values / values.mean())
    return distance(logs, errors / values, widest_range(-1), _ratio_of_range)


def _ratio_of_range(log_range: Floats) -> Floats:
    return np.exp(-log_range)
