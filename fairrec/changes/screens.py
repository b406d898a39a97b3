"""A scan for changes: which group, of any attribute, shifted over time or lost by a new version?

A quick screen goes over the single groups. The few that stand out get the comparison that a named
group would get, and their verdict allows for how many groups were screened.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.changes.audience import Audience
from fairrec.changes.over_time import comparison_of, in_order
from fairrec.changes.overlap import ChangeOverlap
from fairrec.changes.trend import follow_first_group
from fairrec.changes.versions import Measured, Pair
from fairrec.checks.check import CHANGE
from fairrec.checks.comparison import Comparison, Family, Group
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import MetricInput
from fairrec.metrics.metric import Metric
from fairrec.metrics.periods import Period
from fairrec.metrics.timeline import Columns, Rate, Timeline, timeline_of
from fairrec.registry import METRICS, TOPICS
from fairrec.scan.subgroups import Subgroups
from fairrec.stats.contrasts import MeanContrast
from fairrec.stats.groups import GroupFamily
from fairrec.stats.multiplicity import Null
from fairrec.stats.shifts import runs
from fairrec.topics.topic import Means, Shares, Topic, Untestable

CONFIRMED = 3
"""This many groups of each screen get the full comparison."""
LEAST_Z = 2.5
"""A group passes a screen above this z. It is lenient, since a screen's errors are rough."""


class _Screen(NamedTuple):
    """One metric over the single groups of one side."""

    subgroups: Subgroups
    z: Floats
    """How far each of the `largest_singles` stands out."""
    compare: Callable[[int, Null], Sequence[Comparison]]
    """Makes the full comparisons of one subgroup."""


def screen_periods(grouped: Grouped, sides: Sequence[Subgroups], period: Period | None) -> Family:
    """Look for groups that shifted over time. `grouped` has the attribute that the user named."""
    output, screens = grouped.output, []
    timeline = timeline_of(output, period) if output.resampler.count else None
    if timeline is not None and timeline.periods > 1:
        for subgroups, topic in product(sides, TOPICS.values()):
            metric = topic.metric
            if (
                subgroups.side in topic.levels
                and metric.change.followed
                and metric.change.over_time
            ):
                for rate in (r for r in metric.rates(timeline, subgroups.side) if r.is_checked):
                    shifts = partial(_shifts, output, timeline, subgroups, metric, rate)
                    screens.append(_Screen(subgroups, _shift_z(timeline, subgroups, rate), shifts))
    family = _family(grouped, screens, Null.of_normals)
    if family.overlap is None:
        return family
    return replace(family, comparisons=in_order(family.comparisons, family.overlap))


def screen_versions(
    grouped: Grouped, old: MetricInput, baseline: str, sides: Sequence[Subgroups], margin: float
) -> Family:
    """Look for groups that lost against the baseline, whose output is `old`."""
    outputs, screens = (grouped.output, old), []
    for subgroups, topic in product(sides if old.resampler.count else (), TOPICS.values()):
        rule = topic.metric.change
        is_checked = (
            rule.between_versions and rule.by_group and (topic.metric.better or rule.yardsticks)
        )
        if (
            subgroups.side in topic.levels
            and is_checked
            and (z := _loss_z(topic, subgroups, outputs)) is not None
        ):
            loss = partial(_loss, outputs, baseline, margin, subgroups, topic.metric)
            screens.append(_Screen(subgroups, z, loss))
    return replace(_family(grouped, screens, Null.of_one_sided_normals), baseline=baseline)


def _family(named: Grouped, screens: Sequence[_Screen], null_of: Callable[[int], Null]) -> Family:
    """Compare in full the groups that pass the screens, apart from those that the user named.

    `null_of` makes the null distribution from the number of groups that were screened.
    """
    if not screens:
        return Family(CHANGE, "scan")
    null = null_of(sum(len(screen.z) for screen in screens))
    comparisons: list[Comparison] = []
    members: dict[Group, Flags] = {}
    for subgroups, z, compare in screens:
        divisions = [(len(named.labels), named.grouping.codes)] * (named.level == subgroups.side)
        repeated, z = subgroups.repeating(divisions), np.nan_to_num(z)
        by_z = (
            subgroups.largest_singles[n] for n in np.argsort(-z, kind="stable") if z[n] > LEAST_Z
        )
        for row in [row for row in by_z if row not in repeated][:CONFIRMED]:
            comparisons += (replace(c, only_if_found=True) for c in compare(row, null))
            members[subgroups.group(row)] = subgroups.family.codes(row) == 0
    overlap = ChangeOverlap(dict(_shared_members(named, members)))
    return Family(CHANGE, "scan", comparisons, [null], overlap)


def _shared_members(
    named: Grouped, members: dict[Group, Flags]
) -> Iterator[tuple[tuple[Group, Group], float]]:
    """Yield the part of each screened group that is in each other one, and in each named group."""
    for group, own in members.items():
        for other, theirs in members.items():
            if other.level == group.level:
                yield (group, other), float(theirs[own].mean())
        if named.level == group.level:
            for code, label in enumerate(named.labels):
                share = (named.grouping.codes[own] == code).mean()
                yield (group, Group(named.grouping.name, label)), float(share)


# Over time


def _shift_z(timeline: Timeline, subgroups: Subgroups, rate: Rate) -> Floats:
    family, cells = subgroups.family, subgroups.family.cells[: subgroups.single_tables]
    known = cells < family.holds.shape[1]
    count = int(cells[known].max()) + 1
    by_cell = np.zeros((2, timeline.periods, count + 1))
    for codes in np.where(known, cells, -1):
        columns = Columns(subgroups.side, codes[family.profile], count)
        by_cell += timeline.by_period(rate, columns)
    above, below = (family.sums_of_cells(part[:, :count].T) for part in by_cell)
    return np.array(
        [
            _z_of_clearest_run(
                np.array([above.own[row], above.rest[row]]),
                np.array(
                    [above.known[row]] * 2 if rate.is_share else [below.own[row], below.rest[row]]
                ),
            )
            for row in subgroups.largest_singles
        ]
    )


def _z_of_clearest_run(above: Floats, below: Floats) -> float:
    """Find how clearly a group's value shifts against the rest's, from sums as 2 × periods.

    The z assumes independent impressions. If the periods are overdispersed it is reduced, but only
    in part, because a few periods give a poor estimate of the dispersion.
    """
    usable = (below > 1e-9).all(axis=0)
    above, below = above[:, usable], below[:, usable]
    if usable.sum() < 2 or not (above.sum(axis=1) > 0).all():
        return 0.0
    expected = below * (above.sum(axis=1) / below.sum(axis=1))[:, None]
    values, weights = np.subtract(*(above / expected)), 1 / (1 / expected).sum(axis=0)
    start, end, fit = runs(values, weights)
    centred = values - np.average(values, weights=weights)
    best, total = fit.argmax(), weights.sum()
    scatter = (weights @ centred**2 - total * fit[best]) / max(len(values) - 2, 1)
    fell = centred[start[best] : end[best]].sum() < 0  # of two groups, speak of the one that fell
    return float(np.sqrt(total * fit[best] / max(scatter, 1) ** 0.5)) * (1 + 1e-6 * fell)


def _shifts(
    output: MetricInput,
    timeline: Timeline,
    subgroups: Subgroups,
    metric: Metric,
    rate: Rate,
    row: int,
    null: Null,
) -> list[Comparison]:
    grouped, group = Grouped(output, subgroups.grouping([row])), subgroups.group(row)
    people = grouped.headcount(output.served)
    users = tuple(people.groups.values()) if subgroups.side == "user" else (people.everyone,)
    return [
        replace(
            comparison_of(movement, group, timeline.calendar.names, timeline.unit, null),
            users=users,
        )
        for movement in follow_first_group(grouped, timeline, metric, rate)
    ]


# Between versions


def _loss_z(topic: Topic, subgroups: Subgroups, outputs: Sequence[MetricInput]) -> Floats | None:
    """Find how clearly each group lost more than the rest, if both systems have the topic."""
    try:
        new, old = (
            _unit_values(topic, Grouped(output, subgroups.grouping())) for output in outputs
        )
    except Untestable:
        return None
    if isinstance(new, Means) and isinstance(old, Means):
        z = _z_of_means(subgroups.family, new, old)
    elif isinstance(new, Shares) and isinstance(old, Shares):
        z = _z_of_shares(subgroups.family, new, old)
    else:
        return None
    return z[subgroups.largest_singles] * topic.metric.worse_sign


def _unit_values(topic: Topic, everyone: Grouped) -> Means | Shares | None:
    topic.require(everyone)
    return topic.unit_values(everyone)


def _z_of_means(family: GroupFamily, new: Means, old: Means) -> Floats:
    """Contrast each unit's influence on the new mean less its influence on the old one.

    That serves both for shared users and for the arms of a test.
    """

    def influence(values: Means) -> Floats:
        count = max(values.counted.sum(), 1)
        mean = values.plain[values.counted, 0].sum() / count
        return np.where(values.counted, values.plain[:, 0] - mean, 0) / count

    counted = new.counted | old.counted
    change = (influence(new) - influence(old)) * counted.sum()
    return MeanContrast(family, change[:, None], counted).given([]).z


def _z_of_shares(family: GroupFamily, new: Shares, old: Shares) -> Floats:
    """Compare two proportions, as if all impressions were independent."""
    own, known = family.sums(np.column_stack([new.columns[:, 0], old.columns[:, 0]]))
    with np.errstate(invalid="ignore", divide="ignore"):
        pooled = own.sum(axis=1) / known.sum(axis=1)
        return np.subtract(*(own / known).T) / np.sqrt(
            pooled * (1 - pooled) * (1 / known).sum(axis=1)
        )


def _loss(
    outputs: Sequence[MetricInput],
    baseline: str,
    margin: float,
    subgroups: Subgroups,
    metric: Metric,
    row: int,
    null: Null,
) -> list[Comparison]:
    grouping, sides = subgroups.grouping([row]), []
    for output in outputs:
        grouped, names = Grouped(output, grouping), (metric.name, *metric.change.yardsticks)
        found = {(n, g): e for n in names for g, e in METRICS[n].by_group(grouped).items()}
        sides.append(Measured(found, Audience.of(grouped, [metric]), {}))
    labels = grouping.labels if subgroups.side == "user" else grouping.labels[:1]
    estimates = [[side.estimates.get((metric.name, label)) for side in sides] for label in labels]
    counts = [[e.n if e else 0 for e in pair] for pair in estimates]
    users: Ints = np.fmin(counts, outputs[0].resampler.units).min(axis=1).astype(int)
    if users.min() < MIN_USERS:
        return []
    found_loss = Pair(sides[0], sides[1], baseline, margin).difference(metric, subgroups.group(row))
    if found_loss.harm is None or found_loss.obstacle:
        return []
    weight = float(users[0] / users.sum())
    return [replace(found_loss.harm, users=tuple(users.tolist()), weight=weight, null=null)]
