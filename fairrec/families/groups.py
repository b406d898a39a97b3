"""What any family of groups needs: how far each is beyond chance, and which ones overlap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.checks.comparison import Comparison, Group
from fairrec.stats.contrasts import Contrast, Fit, MeanContrast, ShareContrast, calibrate
from fairrec.stats.groups import GroupFamily, distinct_rows
from fairrec.stats.intervals import Resampler, Z, sum_rows
from fairrec.stats.multiplicity import Null
from fairrec.stats.strata import Remainder, Strata
from fairrec.topics.topic import Means, Shares


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """One topic's values over a family of groups, tested by permuting the groups' labels."""

    family: GroupFamily
    values: Means | Shares
    contrast: Contrast

    @property
    def nulls(self) -> list[Null]:
        return list(dict.fromkeys(self.contrast.nulls.values())) or [self._normal_null]

    @cached_property
    def _normal_null(self) -> Null:
        """This stands in where the adjusted values do not vary, so that permuting tells nothing."""
        return Null.of_normals(len(self.family))

    def applied(self, comparison: Comparison, row: int) -> Comparison:
        """Give the comparison of one of the family's groups its z and its null distribution.

        The permutations are of the adjusted values. A difference in the plain ones counts too, but
        it becomes a finding only if it then withstands the comparison's own adjustments.
        """
        hidden = comparison.at_equal_controls
        return replace(
            self._tested(comparison, row, self._fits),
            at_equal_controls=hidden and self._tested(hidden, row, self._fits[:1]),
        )

    def _tested(self, comparison: Comparison, row: int, fits: Sequence[Fit]) -> Comparison:
        sign = -1 if comparison.size.value < 0 else 1
        has_no_direction = isinstance(self.values, Means) and self.values.plain.shape[1] > 1
        agreeing = (fit for fit in fits if has_no_direction or sign * fit.z[row] > 0)
        z = max((fit.cautious_z[row] for fit in agreeing), default=0.0)
        null = self.contrast.nulls.get((self.family.tier[row], sign))
        return replace(
            comparison,
            z=float(min(z, comparison.z)),
            null=null or self._normal_null,
        )

    @cached_property
    def _fits(self) -> list[Fit]:
        """The fit of the adjusted values, and then that of the plain ones if they differ."""
        fits, values = [self.contrast.given([])], self.values
        if isinstance(values, Means) and values.plain is not values.adjusted:
            fits.append(MeanContrast(self.family, values.plain, values.counted).given([]))
        return fits


def permutation_tests(
    family: GroupFamily, of_topics: Sequence[Means | Shares], resampler: Resampler
) -> list[PermutationTest]:
    """Test several topics' values over one family. Their means share one pass of permutations."""
    contrasts = [
        ShareContrast(family, values.columns, resampler)
        if isinstance(values, Shares)
        else MeanContrast(family, values.adjusted, values.counted)
        for values in of_topics
    ]
    calibrate([each for each in contrasts if isinstance(each, MeanContrast)], resampler)
    return [PermutationTest(family, *pair) for pair in zip(of_topics, contrasts, strict=True)]


def may_be_found(comparison: Comparison) -> bool:
    """False if no critical value is so low that the comparison could be a finding."""
    return any(each and each.z > Z for each in (comparison, comparison.at_equal_controls))


class Members(NamedTuple):
    """Where some groups stand in a family."""

    family: GroupFamily
    rows: Mapping[Group, Sequence[int]]
    """Each group's own row, and then any further rows that belong to the same cause."""


@dataclass(frozen=True)
class GroupOverlap:
    """Allows for earlier findings by comparing a group with its reference within their strata."""

    rows: Mapping[Group, Sequence[int]]
    strata: Strata

    @classmethod
    def of(cls, values: Means | Shares, members: Sequence[Members]) -> "GroupOverlap | None":
        """It is None if there are no two groups that could echo each other."""
        if sum(len(each.rows) for each in members) < 2:
            return None
        cell, first = distinct_rows([each.family.profile for each in members])
        rows: dict[Group, Sequence[int]] = {}
        sides: list[Ints] = []
        for family, own in members:
            for group, places in own.items():
                rows[group] = range(len(sides), len(sides) + len(places))
                sides += [family.sides(place)[family.profile[first]] for place in places]
        above, below = (sum_rows(cell, len(first), part) for part in _ratio_of(values))
        strata = Strata.of(
            np.array(sides), above, below, on_smallest_gap=isinstance(values, Shares)
        )
        return cls(rows, strata)

    def remainder(self, comparison: Comparison, causes: Sequence[Comparison]) -> Remainder:
        others = [row for cause in causes for row in self.rows.get(cause.group, ())]
        if not others or comparison.group not in self.rows:
            return Remainder(1.0)
        return self.strata.remainder(self.rows[comparison.group][0], others)


def _ratio_of(values: Means | Shares) -> tuple[Floats, Floats]:
    """Express each unit's values as numerators and denominators, both units × columns."""
    if isinstance(values, Shares):
        parts = values.columns / values.columns.sum(axis=0).clip(1e-300)
        return np.repeat(parts[:, :1], parts.shape[1] - 1, axis=1), parts[:, 1:].copy()
    counted = np.repeat(1.0 * values.counted[:, None], values.adjusted.shape[1], axis=1)
    return values.adjusted * counted, counted
