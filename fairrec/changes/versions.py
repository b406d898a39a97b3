"""One system against the baseline: every metric's difference, and the comparisons among them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fairrec.changes.audience import Audience
from fairrec.changes.overlap import ChangeOverlap
from fairrec.checks.check import CHANGE
from fairrec.checks.comparison import Comparison, Family, Group, Untested
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.clicks import at_equal_position
from fairrec.metrics.grouping import Headcount
from fairrec.metrics.metric import EVERYONE, Metric
from fairrec.progress import checkpoint
from fairrec.registry import METRICS
from fairrec.stats.differences import difference, further_outside
from fairrec.stats.intervals import Estimate, Z, t_quantile, z_of_t
from fairrec.stats.multiplicity import Null
from fairrec.stats.sizes import Interval, relative_size

SAME_USERS, OTHER_USERS = 0.9, 0.5
"""Audiences count as the same above the first overlap, and as arms of a test below the second."""

POSITION_MATTERS = 0.2
"""The position adjustment is skipped if it moves a change by less than this share of the margin."""

OTHER_ARM = (
    "The two systems served different users, and this counts the other's as having no list. "
    "Compare their NDCG among users with a list."
)
OTHER_TRAFFIC = "It depends on the number of lists, and the two systems made different numbers."
OTHER_POSITIONS = "The two share no position, and people click the top of a list more."
NEEDS_A_METRIC = f"It needs a metric that both systems have, from at least {MIN_USERS} users."

Pairing = Literal["same users", "some of the same users", "different users"]


class Measured(NamedTuple):
    """What a comparison between versions needs of one system."""

    estimates: Mapping[tuple[str, str], Estimate]
    """They are keyed by metric and group, and still have their resamples."""
    audience: Audience
    people: Mapping[str, Headcount]


class Levels(NamedTuple):
    """A value under the baseline and under the other system."""

    before: float
    after: float
    difference: Interval


class VersionDetails(NamedTuple):
    plain: Levels
    at_equal_position: Levels | None
    """For a rate, if the two systems fill different positions. The size then rests on this."""


@dataclass(frozen=True)
class Difference:
    """One metric of one group under two systems."""

    movement: Comparison
    """Its size is how far the value moved, in either direction."""
    harm: Comparison | None
    """Its size is how much worse it got. It is None if the metric has no better direction."""
    obstacle: str
    """Why the two values do not compare, if they do not."""
    is_checked: bool
    """Whether it gets a check. The others restate one that does, or rest on too few users."""


class Pair:
    """A system and the baseline."""

    def __init__(self, new: Measured, old: Measured, baseline: str, margin: float) -> None:
        self.new, self.old, self.baseline, self.margin = new, old, baseline, margin
        self._overlap = new.audience.overlap(old.audience)
        fewer, more = sorted([new.audience.lists, old.audience.lists])
        # Coverage grows at most in proportion to traffic, so less cannot reach the margin.
        self._has_same_traffic = fewer >= (1 - margin / 2) * more

    @property
    def pairing(self) -> Pairing:
        if self._overlap >= SAME_USERS:
            return "same users"
        return "different users" if self._overlap <= 1 - SAME_USERS else "some of the same users"

    def differences(self, attribute: str) -> tuple[list[Difference], Family]:
        """Compare every metric and group that both have, and gather those that are checked.

        All of them are held to the critical value of the checked ones. Only a loss can be a
        finding, so the tests are one-sided.
        """
        shared = (key for key in self.new.estimates if key in self.old.estimates)
        every = [self.difference(METRICS[name], Group(attribute, label)) for name, label in shared]
        null = Null.of_one_sided_normals(sum(d.is_checked and not d.obstacle for d in every))
        every = [
            replace(
                d,
                movement=replace(d.movement, null=null),
                harm=d.harm and replace(d.harm, null=null),
            )
            for d in every
        ]
        checked = [d for d in every if d.is_checked]
        comparisons = [d.harm for d in checked if d.harm and not d.obstacle]
        comparisons.sort(key=_precedence)
        untested = [
            Untested(d.movement.group, d.obstacle, d.movement.metric) for d in checked if d.obstacle
        ]
        return every, Family(
            CHANGE,
            "named",
            comparisons,
            [null] if comparisons else [],
            ChangeOverlap(),
            untested if checked else [Untested(Group(attribute), NEEDS_A_METRIC)],
            self.baseline,
        )

    def difference(self, metric: Metric, group: Group) -> Difference:
        checkpoint()
        new, old = (side.estimates[metric.name, group.label] for side in (self.new, self.old))
        moved, unit = difference(new, old), self._unit(metric, group.label)
        details = VersionDetails(
            Levels(float(old.value), float(new.value), Interval.of(moved)), None
        )
        size, harm = _over(moved, unit), self._harm(metric, group.label, moved)
        harm, obstacle = harm and _over(harm, unit), self._obstacle(metric)
        if rates := self._at_equal_position(metric, group.label, size.value):
            after, before = rates
            moved = difference(after, before)
            equal = Levels(before.value, after.value, Interval.of(moved))
            details, size = details._replace(at_equal_position=equal), _over(moved, max(equal[:2]))
            harm, obstacle = _over(size, -1), "" if np.isfinite(size.value) else OTHER_POSITIONS

        bounds = (0, 1) if metric.form == "ratio" and group.label == EVERYONE else metric.bounds
        value = Interval(*(old.value + end for end in details.plain.difference)).clip(*bounds)
        movement = Comparison(
            group=group,
            metric=metric.name,
            value=value,
            reference=float(old.value),
            size=Interval.of(size),
            users=tuple(int(np.nan_to_num(side.n)) for side in (new, old)),
            z=_z(size),
            baseline=self.baseline,
            weight=self._weight(metric, group.label),
            details=details,
        )
        if harm is None:
            return Difference(movement, None, obstacle, is_checked=False)
        # The size keeps the sign of the movement, so it is negative where someone gets less.
        sign = int(np.sign(size.value * harm.value)) if np.isfinite(size.value) else 0
        sign = sign or metric.worse_sign
        directed = replace(
            movement, size=Interval.of(harm).times(sign), z=_z(harm), harmful_sign=sign
        )
        return Difference(movement, directed, obstacle, self._is_checked(metric, group.label))

    def _weight(self, metric: Metric, label: str) -> float:
        own, everyone = (self.new.estimates.get((metric.name, x)) for x in (label, EVERYONE))
        return own.n / everyone.n if own and everyone and own.n < everyone.n else 0.0

    def _is_checked(self, metric: Metric, label: str) -> bool:
        sides = self.new, self.old
        estimates = [side.estimates[metric.name, label] for side in sides]
        if label != EVERYONE and not metric.change.by_group:
            return False
        if all(e.low == e.high == estimates[0].value for e in estimates):
            return False  # there is nothing to estimate, as when everyone has a list under both
        return all(
            metric.name in side.audience.checked
            and label not in side.audience.small
            and not estimate.n < MIN_USERS
            and (metric.form is None or _has_two_large_groups(side, metric.base))
            for side, estimate in zip(sides, estimates, strict=True)
        )

    def _at_equal_position(
        self, metric: Metric, label: str, plain_size: float
    ) -> tuple[Estimate, Estimate] | None:
        """Give the new and the old rate at equal position, unless that makes little difference."""
        if metric.name not in self.new.audience.by_position:
            return None
        pair = [side.audience.by_position[metric.name][label] for side in (self.new, self.old)]
        shared = min(counts.shown.shape[1] for counts in pair)
        new, old = at_equal_position(
            *(c._replace(clicks=c.clicks[:, :shared], shown=c.shown[:, :shared]) for c in pair)
        )
        moved_by = abs(relative_size(new.value, old.value) - plain_size)
        return None if moved_by < POSITION_MATTERS * self.margin else (new, old)

    def _harm(self, metric: Metric, label: str, moved: Estimate) -> Estimate | None:
        """Estimate how much worse it got. A group's gap is best at 0, and its ratio at 1."""
        new, old = (side.estimates[metric.name, label] for side in (self.new, self.old))
        if label != EVERYONE and metric.form:
            even = float(metric.form == "ratio")
            return further_outside(new, old, even, even)
        known = (self.old.estimates.get((name, label)) for name in metric.change.yardsticks)
        if due := [yardstick.value for yardstick in known if yardstick]:
            return further_outside(new, old, min(due), max(due))
        return metric.better and _over(moved, metric.worse_sign)

    def _unit(self, metric: Metric, label: str) -> float:
        """What a difference is a share of: the larger value, or for a gap, that of its metric."""
        if metric.change.in_points:
            return 1
        name = metric.change.relative_to or metric.name
        any_group = name != metric.name and label == EVERYONE
        values = [
            estimate.value
            for side in (self.new, self.old)
            for estimate in (
                [e for key, e in side.estimates.items() if key[0] == name]
                if any_group
                else filter(None, [side.estimates.get((name, label))])
            )
        ]
        return float(np.abs(values).max(initial=0))

    def _obstacle(self, metric: Metric) -> str:
        if metric.change.needs == "same traffic" and not self._has_same_traffic:
            return OTHER_TRAFFIC
        if metric.change.needs == "same users" and self._overlap < OTHER_USERS:
            served = (side.estimates.get(("served", EVERYONE)) for side in (self.new, self.old))
            return OTHER_ARM if any(share and share.value < 1 for share in served) else ""
        return ""


def _precedence(comparison: Comparison) -> tuple[bool, bool, float]:
    """Everyone's changes come first, and then the largest losses."""
    is_worse = comparison.harmful_sign * comparison.size.value > 0
    return comparison.group.label != EVERYONE, not is_worse, comparison.size.value


def _has_two_large_groups(side: Measured, metric: Metric) -> bool:
    people = side.people.get(metric.name) or side.people.get("scored") or side.people["listed"]
    return len(people.large) > 1 or not any(people.groups.values())


def _z(size: Estimate) -> float:
    """The normal deviate that is as far out as this estimate is from 0, by its own interval."""
    z, dof = Interval.of(size).z, np.round(size.effective_n) - 1
    return z_of_t(z * float(t_quantile(dof)) / Z, dof) if dof >= 1 and np.isfinite(z) else z


def _over(estimate: Estimate, unit: float) -> Estimate:
    """Divide by a constant. If that is 0, so are both values, and nothing can be said."""
    if not unit:
        return Estimate(0.0)
    value, low, high = Interval.of(estimate).times(1 / unit)
    return Estimate(value, low, high, estimate.errors / unit, estimate.effective_n)
