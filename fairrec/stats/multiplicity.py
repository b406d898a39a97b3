"""How large a statistic must be, so that chance rarely gives one as large among many.

Tests come in sets, and a `Null` describes the largest statistic of one set when nothing differs.
All sets that share a budget are put on one scale, on which the median of each set's largest
statistic is 0 and its 97.5th percentile is 1. A set with many tests or a heavy tail then takes no
more of the budget than any other. `common_level` finds the point on that scale that keeps to the
budget, and each `Null` turns it back into a critical value for its own tests.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import special

from fairrec.base import Floats

_ANCHORS = np.array([0.5, 0.975])
_LEAST_UNIT = 0.5
_ROUNDING = 1e-3
"""A statistic must pass the critical value by this much, or float32 sums could break a tie."""


@dataclass(frozen=True, eq=False)
class Null:
    """The distribution of the largest z in a set of tests, if nothing differs."""

    centre: float
    unit: float
    maxima: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    """The largest z under each permutation, on the common scale. Sets that were permuted together
    keep their dependence this way, as in Westfall and Young's method."""
    tests: int = 0
    """If there are no permutations: the number of two-sided tests with a standard normal z."""

    @classmethod
    def of_permutations(cls, largest: Floats) -> Self:
        """Describe a set from its largest z under each permutation."""
        centre, tail = np.quantile(largest, _ANCHORS).tolist()
        unit = max(tail - centre, _LEAST_UNIT)
        return cls(centre, unit, (largest - centre) / unit)

    @classmethod
    def of_normals(cls, tests: int) -> Self:
        """Describe a set of two-sided z tests. If they are dependent, this errs on the safe side.

        >>> null = Null.of_normals(20)
        >>> round(null.critical_value(common_level([null], alpha=0.05)), 2)
        3.02
        """
        tests = max(tests, 1)
        centre, tail = special.ndtri((1 + _ANCHORS ** (1 / tests)) / 2).tolist()
        return cls(centre, max(tail - centre, _LEAST_UNIT), tests=tests)

    @classmethod
    def of_one_sided_normals(cls, tests: int) -> Self:
        """Describe z tests in which only one direction counts. Two count as one two-sided test."""
        return cls.of_normals((tests + 1) // 2)

    def critical_value(self, level: float) -> float:
        """The z that stands at `level` on the common scale."""
        return self.centre + self.unit * level


def common_level(nulls: Iterable[Null], alpha: float) -> float:
    """Find the level that any z of these sets passes by chance with probability `alpha` at most.

    It is infinite if there are too few permutations to tell.
    """
    nulls = list(nulls)
    permuted = [null.maxima for null in nulls if not null.tests]
    maxima = np.sort(np.max(permuted, axis=0)) if permuted else None
    normal = np.array([(n.centre, n.unit, n.tests) for n in nulls if n.tests]).reshape(-1, 3).T

    def keeps_to_budget(level: float) -> bool:
        z = (normal[0] + normal[1] * level).clip(0)
        all_below = np.prod((1 - 2 * special.ndtr(-z)) ** normal[2])
        if maxima is not None:  # the observed labels count as one more permutation
            all_below *= np.searchsorted(maxima, level, "right") / (len(maxima) + 1)
        return bool(all_below >= 1 - alpha - 1e-12)

    low, high = 0.0, 20 + (0.0 if maxima is None else float(maxima[-1]))
    if not keeps_to_budget(high):
        return np.inf
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (low, middle) if keeps_to_budget(middle) else (middle, high)
    return float(high + _ROUNDING)


def z_of_p(p_value: float) -> float:
    """Find the normal deviate that has this two-sided p-value. A bound above 1 counts as 1."""
    return float(abs(special.ndtri(min(p_value, 1) / 2)))
