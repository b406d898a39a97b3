"""How far one change only follows from others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairrec.checks.comparison import Comparison, Group
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import METRICS
from fairrec.stats.strata import Remainder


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
        implied = _implied_for_share if rule.yardsticks else _implied_for_mean
        return Remainder(1 - implied(comparison, same))


_Causes = Sequence[tuple[Comparison, float, float]]
"""Each cause, how far it coincides with a change in time, and how far it does in members."""


def _implied_for_mean(comparison: Comparison, causes: _Causes) -> float:
    """The part of a mean's change that its members' being in the causes' groups accounts for."""
    general = sum(weight * c.size.value for c, weight, _ in causes if c.group.label == EVERYONE)
    special = sum(inside * (weight * c.size.value - general) for c, weight, inside in causes)
    return (general + special) / comparison.size.value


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
