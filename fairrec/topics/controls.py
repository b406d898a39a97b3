"""What groups of users are compared at equal values of, and what that leaves of a difference."""

import numpy as np

from fairrec.checks.comparison import UNKNOWN, Adjustment, Allowance
from fairrec.checks.judge import EXPLAINING_SHARE
from fairrec.metrics.grouping import Grouped
from fairrec.stats.intervals import Z
from fairrec.stats.regression import Control, Gap

CONTROLS = Allowance(
    "at equal {held}", "that is explained: at equal {held}, most or all of it goes away"
)


def activity_control(grouped: Grouped) -> list[Control]:
    """Count each user's training ratings, unless they are unknown or define the groups."""
    histories = [context.history for context in grouped.output.contexts if context.history]
    if not histories or grouped.grouping.rests_on_activity:
        return []
    return [Control("activity", np.log1p(np.mean([h.activity for h in histories], axis=0)))]


def held_equal(grouped: Grouped) -> list[Control]:
    """Activity and the chosen controls. Only groups of users have any."""
    if grouped.level != "user":
        return []
    return [*activity_control(grouped), *grouped.grouping.controls]


def adjustment(
    gap: Gap | None, by: Allowance, held: tuple[str, ...] = (), before: float | None = None
) -> Adjustment:
    """Describe what a regression leaves of a difference.

    `gap` is None if the controls leave no two users comparable. `before` is the gap that is to be
    explained, if that is not the plain one.
    """
    if gap is None:
        return Adjustment(by, UNKNOWN, 0.0, 0.0, held, entangled=True)
    before = gap.unadjusted if before is None else before
    share, sign = gap.value / before if before else 0.0, np.sign(before)
    z = sign * gap.value / gap.error
    # The controls alone would predict most of the gap, and the rest of it is within chance.
    entangled = bool(held and share * gap.overlap <= EXPLAINING_SHARE and z < Z)
    return Adjustment(by, gap.size.times(sign), z, 1 - share, held, entangled)
