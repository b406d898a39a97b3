"""How far one change only follows from others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairrec.checks.comparison import Comparison, Group
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import METRICS
from fairrec.stats.strata import Remainder

FEW_OTHERS = 0.02
"""If less than this part of everyone is left to compare with, a group's change is everyone's."""


@dataclass(frozen=True)
class ChangeOverlap:
    """Works out the change that the earlier findings imply for a group, and takes that off.

    A change for everyone moves each group. A share that falls makes the others rise. And metrics of
    one aspect, such as coverage and Gini, move together.
    """

    inside: Mapping[tuple[Group, Group], float] = field(default_factory=dict)
    """The part of the first group's members that are in the second, where the two overlap."""

    def remainder(self, comparison: Comparison, causes: Sequence[Comparison]) -> Remainder:
        rule = METRICS[comparison.metric].change
        same = []
        for cause in causes:
            weight = _coincidence(comparison, cause)
            if cause.metric != comparison.metric:
                if rule.aspect and rule.aspect == METRICS[cause.metric].change.aspect and weight:
                    return Remainder(0.0)
            elif cause.group != comparison.group and weight:
                same.append((cause, weight, self.inside.get((comparison.group, cause.group), 0.0)))
        if not same:
            return Remainder(1.0)
        if rule.yardsticks:
            return Remainder(1 - _implied_for_share(comparison, same))
        return _remainder_of_mean(comparison, same)


_Causes = Sequence[tuple[Comparison, float, float]]
"""Each cause, how far it coincides with a change in time, and how far it does in members."""


def _remainder_of_mean(comparison: Comparison, causes: _Causes) -> Remainder:
    """Take off what a group shares with the causes that it overlaps, and with everyone else.

    A group that falls takes everyone's mean down with it. So a change for everyone explains the
    group's only as far as it also holds for the users outside that group and the other causes.
    """
    changes = [(cause, part * cause.size.value, inside) for cause, part, inside in causes]
    general, information = 0.0, 1.0
    if of_all := [change for cause, change, _ in changes if cause.group.label == EVERYONE]:
        apart = [(cause.weight, change) for cause, change, inside in changes if not inside]
        weights, moved = np.array([(comparison.weight, comparison.size.value), *apart]).T
        if (others := 1 - weights.sum()) < FEW_OTHERS:
            return Remainder(0.0)
        general = (sum(of_all) - weights @ moved) / others
        information = others / (others + comparison.weight)
    special = sum(inside * (change - general) for _, change, inside in changes)
    return Remainder(1 - (general + special) / comparison.size.value, information)


def _implied_for_share(comparison: Comparison, causes: _Causes) -> float:
    """The part of a share's change that follows if everything outside the causes moved alike."""
    before, moved, inside = np.array(
        [(c.reference, weight * (c.value.value - c.reference), part) for c, weight, part in causes]
    ).T
    of_others = -moved.sum() / max(1 - before.sum(), 1e-9)
    growth = inside @ (moved / before.clip(1e-12)) + max(1 - inside.sum(), 0) * of_others
    return float(growth * comparison.reference / (comparison.value.value - comparison.reference))


def _coincidence(comparison: Comparison, cause: Comparison) -> float:
    """How much of a cause's change falls between the two sets of periods that are compared."""
    if not comparison.periods:
        return 1.0
    inside, outside = comparison.periods, comparison.details.other_periods
    return float(np.isin(inside, cause.periods).mean() - np.isin(outside, cause.periods).mean())
