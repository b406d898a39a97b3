"""What is left of one group's difference once some other groups are allowed for.

The other groups divide the units into strata, and the group is compared with its reference within
each stratum. The strata are then pooled with Mantel and Haenszel's weights. This one method covers
groups that are disjoint, nested or overlapping.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.stats.intervals import sum_rows


class Remainder(NamedTuple):
    share: float
    """The part of the difference that is left. It is 1 if nothing changes, and may be above that or
    below 0."""
    information: float = 1.0
    """The part of the comparison's information that is left. Its error grows as 1 / √this."""


@dataclass(frozen=True, eq=False)
class Strata:
    """The sums of some ratios, for each cell of units that some groups do not split."""

    sides: Ints
    """The side of each cell, as groups × cells: 0 in a group, 1 in its reference, -1 in neither."""
    above: Floats
    """The numerators, as cells × ratios."""
    below: Floats
    """The denominators, as cells × ratios."""
    on_smallest_gap: bool = False
    """Whether a group is judged on the ratio in which it differs least, and not most."""

    @classmethod
    def of(cls, sides: Ints, above: Floats, below: Floats, on_smallest_gap: bool = False) -> Self:
        """Merge units, or finer cells, that have the same side in every group.

        `sides` is groups × units, and `above` and `below` are units × ratios.
        """
        key = sum(tag * row for tag, row in zip(_tags(len(sides)), sides, strict=True))
        _, first, cell = np.unique(key, return_index=True, return_inverse=True)
        sums = (sum_rows(cell.astype(np.int32), len(first), part) for part in (above, below))
        return cls(sides[:, first], next(sums), next(sums), on_smallest_gap)

    def remainder(self, group: int, others: Sequence[int]) -> Remainder:
        """Find what is left of a group's difference within the strata of the `others`.

        Here the first of three groups has less, which makes the second look as if it had more:

        >>> sides = np.array([[0, 1, 1], [1, 0, 1]])
        >>> strata = Strata(sides, np.array([[1.0], [4], [4]]), np.ones((3, 1)))
        >>> strata.remainder(1, [0]).share, strata.remainder(0, [1]).share
        (0.0, 1.0)
        """
        gaps, weights = self._pooled(group, np.zeros(self.sides.shape[1], np.int32))
        column = (np.argmin if self.on_smallest_gap else np.argmax)(np.abs(gaps))
        if not gaps[column]:
            return Remainder(1.0)
        key = self._tags[list(others)] @ self.sides[list(others)]
        left, kept = self._pooled(group, np.unique(key, return_inverse=True)[1].astype(np.int32))
        return Remainder(float(left[column] / gaps[column]), float(kept[column] / weights[column]))

    @cached_property
    def _tags(self) -> Floats:
        return _tags(len(self.sides))

    def _pooled(self, group: int, stratum: Ints) -> tuple[Floats, Floats]:
        """Pool the gaps within the strata, and return them with the sums of their weights."""
        count, side = int(stratum.max()) + 1, self.sides[group]
        into = np.where(side < 0, 2 * count, stratum + count * side.astype(np.int32))
        above, below = (
            sum_rows(into.astype(np.int32), 2 * count + 1, part)[:-1].reshape(2, count, -1)
            for part in (self.above, self.below)
        )
        both = below.sum(axis=0).clip(1e-300)
        weights = (below[0] * below[1] / both).sum(axis=0)
        gaps = ((above[0] * below[1] - above[1] * below[0]) / both).sum(axis=0)
        return gaps / weights.clip(1e-300), weights


def _tags(groups: int) -> Floats:
    """Random whole numbers whose sums are exact, so that equal sums mean equal sides."""
    return np.random.default_rng(0).integers(2**40, size=groups).astype(float)
