"""Each subgroup's mean against its reference's, for values that every user or item has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import vectorised
from fairrec.metrics.intervals import Resampler
from fairrec.scan.search import Fit, Null
from fairrec.scan.subgroups import FAMILIES, Subgroups, SubgroupSums


@dataclass(eq=False)
class Contrasts:
    """The differences in some columns of values. A subgroup's z is that of its widest column.

    The variance is the larger of the pooled one and the two sides' own. So neither an outlier nor
    a few users who happen to agree make a large z, and nor does a group that merely varies more.
    """

    subgroups: Subgroups
    values: Floats
    """Users or items × columns."""
    counted: Flags
    null: Null | None = None
    """`calibrate` sets it. Without one, statistics are plain z."""

    @property
    def by_chance(self) -> Floats:
        return np.empty(0) if self.null is None else self.null.by_chance

    @cached_property
    def counts(self) -> SubgroupSums:
        return self.subgroups.sums(self.counted)

    @property
    def testable(self) -> Flags:
        return np.minimum(self.counts.own, self.counts.rest) >= self.subgroups.least

    @cached_property
    def moments(self) -> Floats:
        """3 × users or items × columns: 1, the standardised value and its square; or else 0."""
        counted = np.broadcast_to(self.counted[:, None], self.values.shape)
        count = max(self.counted.sum(), 1)
        centred = np.where(counted, self.values - self.values[self.counted].sum(axis=0) / count, 0)
        spread = np.sqrt(np.square(centred).sum(axis=0) / count)
        standard = centred / np.where(spread > 1e-9, spread, np.inf)
        return np.array([counted, standard, np.square(standard)])

    @cached_property
    def _by_profile(self) -> list[Floats]:
        return [self.subgroups.by_profile(moment) for moment in self.moments]

    @cached_property
    def widest(self) -> Ints:
        """For each subgroup, the column in which it differs most."""
        return self._by_column([]).statistic.argmax(axis=1)

    def given(self, causes: Sequence[int]) -> Fit:
        rows = np.arange(len(self.subgroups))
        gap, z, size = (part[rows, self.widest] for part in self._by_column(causes))
        statistic = size if self.null is None else self.null.scale(size)
        return Fit(gap, z, np.where(size > 0, statistic, -np.inf))

    def _by_column(self, causes: Sequence[int]) -> Fit:
        """Subgroups × columns. The statistic is the size of z with the larger variance."""
        subgroups, (count, first, second) = self.subgroups, self._by_profile
        n = subgroups.sums_of_profiles(count)
        share = n.own / n.known.clip(1)
        spread, overlap = n.own * (1 - share), np.zeros((len(subgroups), 1))
        if len(causes):  # least squares on the causes; all of it is constant within a profile
            sides = np.array([subgroups.sides(cause) for cause in causes]).T
            design = (sides == 0) - share[list(causes), 0] * (sides >= 0)
            weighted = design * count[:, :1]
            inverse = np.linalg.pinv(design.T @ weighted, hermitian=True)
            fitted = design @ (inverse @ (design.T @ first))
            first, second = first - count * fitted, second - fitted * (2 * first - count * fitted)
            own, known = subgroups.sums_of_profiles(weighted)
            cross = own - share[:, :1] * known
            overlap = ((cross @ inverse) * cross).sum(axis=1, keepdims=True)
        total, squares = subgroups.sums_of_profiles(first), subgroups.sums_of_profiles(second)
        free = 1 - overlap / spread.clip(1e-9)
        pooled = spread * squares.known / n.known.clip(1)
        robust = np.square(1 - share) * squares.own + np.square(share) * squares.rest
        testable = (np.minimum(n.own, n.rest) >= subgroups.least) & (free > 1e-6) & (pooled > 1e-9)
        gap = np.where(testable, total.own - share * total.known, 0)
        pooled, larger = (
            np.where(testable, variance * free, 1)
            for variance in (pooled, np.maximum(pooled, robust))
        )
        difference = gap / np.where(testable, spread * free, 1)
        return Fit(difference, gap / np.sqrt(pooled), np.abs(gap) / np.sqrt(larger))


def calibrate(all_of: Sequence[Contrasts], resampler: Resampler) -> None:
    """Give each its null distribution. They share their subgroups, and one pass of permutations."""
    if not (varying := [each for each in all_of if each.moments[1].any()]):
        return
    subgroups = varying[0].subgroups
    moments = np.concatenate([each.moments for each in varying], axis=2)
    width, blocks = moments.shape[2], []
    for totals in subgroups.permuted(np.hstack([*moments]), resampler):
        blocks.append(np.zeros((len(totals), FAMILIES, width), np.float32))
        totals = np.ascontiguousarray(totals)
        _largest_squares(totals, subgroups.table, subgroups.family, subgroups.least, blocks[-1])
    ends = np.cumsum([each.values.shape[1] for each in varying])
    largest = np.split(np.sqrt(np.concatenate(blocks), dtype=np.float64), ends[:-1], axis=2)
    for each, own in zip(varying, largest, strict=True):
        each.null = Null.of(own.max(axis=2), subgroups.family)


@vectorised()
def _largest_squares(
    totals: Floats, table: Ints, family: Ints, least: int, largest: Floats
) -> None:
    """The cautious z² of `Contrasts`, for each permutation, family and column."""
    width, one = np.uint64(largest.shape[2]), np.float32(1)
    for permutation in range(len(totals)):
        for subgroup in range(len(table)):
            own, known = (
                totals[permutation, subgroup],
                totals[permutation, len(table) + table[subgroup]],
            )
            best = largest[permutation, family[subgroup]]
            for n in range(width):
                first, second = width + n, width + width + n
                share, others = own[n] / max(known[n], one), known[n] - own[n]
                gap = own[first] - share * known[first]
                pooled = share * (one - share) * known[second]
                robust = (one - share - share) * own[second] + share * share * known[second]
                square = gap * gap / max(pooled, robust, np.float32(1e-9))
                best[n] = max(best[n], square * (min(own[n], others) >= np.float32(least)))
