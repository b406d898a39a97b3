"""A log's shifts as comparisons: a run of periods against the others, in either direction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairrec.changes.overlap import ChangeOverlap
from fairrec.changes.trend import Movement, Trend
from fairrec.checks.check import CHANGE
from fairrec.checks.comparison import (
    Adjustment,
    Allowance,
    Comparison,
    Family,
    Group,
    Overlap,
    Untested,
)
from fairrec.checks.judge import EXPLAINING_SHARE
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.metric import EVERYONE
from fairrec.metrics.periods import Period
from fairrec.registry import METRICS
from fairrec.stats.multiplicity import Null, z_of_p
from fairrec.stats.sizes import ANY_SIZE, Interval

NEEDS_TIMES = "It needs a log with a time for each request."

EQUAL_MIX = Allowance(
    "at an equal mix of groups",
    "that is explained: the groups' parts of the traffic changed, not what each gets",
)
RETURNING = Allowance(
    "among users who came both then and at other times",
    "users who came both then and at other times saw little of it: it lies in who came, or in "
    "what newcomers get",
)


class ShiftDetails(NamedTuple):
    unit: Period
    other_periods: tuple[str, ...]
    """The periods that the run is compared with."""
    difference: Interval
    lasts: bool
    """True if no period that it is compared with comes after it."""
    is_ongoing: bool
    """True if it also holds in the log's last period."""
    at_equal_position: bool
    sample: int
    """The number of users in each period, if it is measured on samples of equal size."""
    swing: tuple[float, float] | None
    """The lowest and the highest period, if periods vary far more than their users account for."""


def compare_periods(trend: Trend, attribute: str) -> Family:
    """Make a comparison of each shift. Each series is one test, and two mirrored shares are one."""
    main = [movement for movement in trend.movements if movement.is_main]
    if not main:
        reason = (
            f"It needs two {trend.period}s with at least {MIN_USERS} users each, and something to "
            "follow: clicks, ratings, or groups of items."
        )
        return Family(CHANGE, "time", untested=[Untested(Group(attribute), reason)])
    shares = [movement.group for movement in main if movement.is_share]
    others = (
        dict(zip(shares, shares[::-1], strict=True))
        if len(trend.labels) == len(shares) == 2
        else {}
    )
    null = Null.of_normals(len(main) - bool(others))
    comparisons = [
        comparison_of(
            movement,
            Group(
                attribute, movement.group, others.get(movement.group) if movement.is_share else None
            ),
            trend.names,
            trend.period,
            null,
        )
        for movement in trend.movements
    ]
    overlap = ChangeOverlap()
    return Family(CHANGE, "time", in_order(comparisons, overlap), [null], overlap)


def comparison_of(
    movement: Movement, group: Group, names: Sequence[str], unit: Period, null: Null
) -> Comparison:
    """Express one shift as a comparison. `names` has the first day of each period."""
    shift = movement.shift
    larger = max(shift.before, shift.after)
    size = shift.difference.times(1 / larger).clip(-1, 1) if larger else ANY_SIZE
    value, z = Interval(*(shift.before + end for end in shift.difference)), z_of_p(shift.p_value)
    periods = tuple(names[n] for n in shift.inside)
    return Comparison(
        group=group,
        metric=movement.metric,
        value=value.clip(*METRICS[movement.metric].bounds),
        reference=shift.before,
        size=size,
        z=z,
        null=null,
        undetectable=min(shift.undetectable / larger, 1) if larger else 1,
        adjustments=[*_who_came(movement, size, z)] if size.excludes_zero else (),
        only_if_found=not movement.is_main,
        periods=periods,
        weight=movement.weight,
        details=ShiftDetails(
            unit=unit,
            other_periods=tuple(names[n] for n in shift.outside),
            difference=shift.difference,
            lasts=shift.lasts,
            is_ongoing=shift.lasts and periods[-1] == names[-1],
            at_equal_position=movement.at_equal_position,
            sample=movement.sample,
            swing=shift.swing,
        ),
    )


def _who_came(movement: Movement, size: Interval, z: float) -> Iterator[Adjustment]:
    """Allow for a change in who came, where that may account for most of a shift.

    The returning users can be few. So they count only if they clearly saw less than everyone did.
    """
    whole = movement.shift.difference.value
    if (share := movement.at_equal_mix / whole) <= EXPLAINING_SHARE:
        left = Interval(*(end - (1 - share) * abs(size.value) for end in size.absolute))
        yield Adjustment(EQUAL_MIX, left, share * z, 1 - share)
    seen = movement.returning.times(1 / whole)
    if seen.value <= EXPLAINING_SHARE and seen.high < 1:
        left = seen.times(abs(size.value))
        yield Adjustment(RETURNING, left, min(left.z, max(seen.value, 0) * z), 1 - seen.value)


def in_order(comparisons: Sequence[Comparison], overlap: Overlap) -> list[Comparison]:
    """Put the likelier causes among some shifts before their echoes.

    When one group's share falls, the others rise. So a shift takes the z of any later one that it
    mostly accounts for, if that is larger. Otherwise the echo could be a finding and its cause not.
    """
    comparisons, ordered = sorted(comparisons, key=_precedence), []
    for place, cause in enumerate(comparisons):
        z = cause.z
        if METRICS[cause.metric].change.yardsticks and cause.size.excludes_zero:
            for other in comparisons[place + 1 :]:
                is_alike = (other.metric, other.periods) == (cause.metric, cause.periods)
                if is_alike and other.z > z and other.size.value:
                    z = (
                        other.z
                        if abs(overlap.remainder(other, [cause]).share) < EXPLAINING_SHARE
                        else z
                    )
        ordered.append(replace(cause, z=z))
    return ordered


def _precedence(comparison: Comparison) -> tuple[bool, bool, float]:
    """Everyone comes first, and then the clearest. Of two shares, the one that fell does.

    When one share moves and the others make up for it, its own χ² is the largest.
    """
    group, strength, rose = comparison.group, comparison.z, False
    if METRICS[comparison.metric].change.yardsticks:
        moved = comparison.details.difference.value
        mean = comparison.reference + moved / 2
        strength = moved**2 / max(mean * (1 - mean), 1e-12)
        rose = group.other is not None and moved > 0
    return group.label != EVERYONE, rose, -strength
