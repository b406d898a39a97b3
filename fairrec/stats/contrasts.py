"""Test every group of a family against its reference at once.

An interval cannot say by itself whether a difference is more than chance: among many groups, one
always looks odd. So the groups' labels are permuted among the units, and each z is set against the
largest z that any group of its tier shows under those permutations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import vectorised
from fairrec.stats.groups import TIERS, GroupFamily
from fairrec.stats.intervals import Resampler
from fairrec.stats.multiplicity import Null


class Fit(NamedTuple):
    """Each group's difference from its reference. All three are 0 where it cannot be tested."""

    gap: Floats
    """The difference, in the contrast's own unit. It is negative where the group has less."""
    z: Floats
    """The signed z under one pooled variance, which ranks groups by how well they fit the data."""
    cautious_z: Floats
    """The absolute z that is tested. It is never the larger of the two."""


class Contrast(Protocol):
    """One quantity over all groups of a family."""

    @property
    def testable(self) -> Flags:
        """Whether each group, and its reference, has enough units that count."""

    @property
    def nulls(self) -> dict[tuple[int, int], Null]:
        """The null distributions, by tier and by the sign of the difference."""

    def given(self, causes: Sequence[int]) -> Fit:
        """Fit every group's difference, with the differences of the `causes` allowed for."""


@dataclass(eq=False)
class MeanContrast:
    """Differences in the means of some columns. A group's z is that of its clearest column.

    The cautious variance is the larger of the pooled one and the two sides' own. So neither an
    outlier nor a few units that happen to agree make a large z, and nor does a group that merely
    varies more.
    """

    family: GroupFamily
    values: Floats
    """The values as units × columns."""
    counted: Flags
    nulls: dict[tuple[int, int], Null] = field(default_factory=dict)
    """These are empty until `calibrate` has run, and stay so if the values do not vary."""

    @cached_property
    def testable(self) -> Flags:
        counts = self.family.sums(self.counted)
        return np.minimum(counts.own, counts.rest) >= self.family.least

    @cached_property
    def moments(self) -> Floats:
        """1, the standardised value and its square, as 3 × units × columns; 0 if not counted."""
        counted = np.broadcast_to(self.counted[:, None], self.values.shape)
        count = max(self.counted.sum(), 1)
        centred = np.where(counted, self.values - self.values[self.counted].sum(axis=0) / count, 0)
        spread = np.sqrt(np.square(centred).sum(axis=0) / count)
        standard = centred / np.where(spread > 1e-9, spread, np.inf)
        return np.array([counted, standard, np.square(standard)])

    def given(self, causes: Sequence[int]) -> Fit:
        by_column = self._by_column(causes) if len(causes) else self._alone
        clearest = np.arange(len(self.family)), self._alone.cautious_z.argmax(axis=1)
        return Fit(*(part[clearest] for part in by_column))

    @cached_property
    def _by_profile(self) -> list[Floats]:
        return [self.family.by_profile(moment) for moment in self.moments]

    @cached_property
    def _alone(self) -> Fit:
        return self._by_column([])

    def _by_column(self, causes: Sequence[int]) -> Fit:
        """Fit groups × columns."""
        family, (count, first, second) = self.family, self._by_profile
        n = family.sums_of_profiles(count)
        share = n.own / n.known.clip(1)
        spread, overlap = n.own * (1 - share), np.zeros((len(family), 1))
        if len(causes):  # least squares on the causes, all of which are constant within a profile
            sides = np.array([family.sides(cause) for cause in causes]).T
            design = (sides == 0) - share[list(causes), 0] * (sides >= 0)
            weighted = design * count[:, :1]
            inverse = np.linalg.pinv(design.T @ weighted, hermitian=True)
            fitted = design @ (inverse @ (design.T @ first))
            first, second = first - count * fitted, second - fitted * (2 * first - count * fitted)
            own, known = family.sums_of_profiles(weighted)
            cross = own - share[:, :1] * known
            overlap = ((cross @ inverse) * cross).sum(axis=1, keepdims=True)
        total, squares = family.sums_of_profiles(first), family.sums_of_profiles(second)
        free = 1 - overlap / spread.clip(1e-9)
        pooled = spread * squares.known / n.known.clip(1)
        robust = np.square(1 - share) * squares.own + np.square(share) * squares.rest
        testable = (np.minimum(n.own, n.rest) >= family.least) & (free > 1e-6) & (pooled > 1e-9)
        gap = np.where(testable, total.own - share * total.known, 0)
        pooled, larger = (
            np.where(testable, variance * free, 1)
            for variance in (pooled, np.maximum(pooled, robust))
        )
        difference = gap / np.where(testable, spread * free, 1)
        return Fit(difference, gap / np.sqrt(pooled), np.abs(gap) / np.sqrt(larger))


def calibrate(contrasts: Sequence[MeanContrast], resampler: Resampler) -> None:
    """Give contrasts over one family their null distributions, in one pass of permutations."""
    if not (varying := [each for each in contrasts if each.moments[1].any()]):
        return
    family = varying[0].family
    moments = np.concatenate([each.moments for each in varying], axis=2)
    counted, blocks = moments[0].any(axis=1), []
    for totals in family.permuted(np.hstack([*moments]), counted, resampler):
        blocks.append(np.zeros((len(totals), TIERS, moments.shape[2]), np.float32))
        totals = np.ascontiguousarray(totals)
        _largest_squares(totals, family.table, family.tier, family.least, blocks[-1])
    ends = np.cumsum([each.values.shape[1] for each in varying])
    largest = np.split(np.sqrt(np.concatenate(blocks), dtype=np.float64), ends[:-1], axis=2)
    for each, own in zip(varying, largest, strict=True):
        by_tier = _nulls_by_tier(own.max(axis=2))
        each.nulls = {(tier, sign): null for tier, null in by_tier.items() for sign in (1, -1)}


def _nulls_by_tier(largest: Floats) -> dict[int, Null]:
    """Describe each tier that has a testable group, from its column of permutations × tiers."""
    return {tier: Null.of_permutations(z) for tier, z in enumerate(largest.T) if z.any()}


@vectorised()
def _largest_squares(totals: Floats, table: Ints, tier: Ints, least: int, largest: Floats) -> None:
    """Find the largest cautious z² of a `MeanContrast`, for each permutation, tier and column."""
    width, one = np.uint64(largest.shape[2]), np.float32(1)
    for permutation in range(len(totals)):
        for group in range(len(table)):
            own, known = totals[permutation, group], totals[permutation, len(table) + table[group]]
            best = largest[permutation, tier[group]]
            for n in range(width):
                first, second = width + n, width + width + n
                share, others = own[n] / max(known[n], one), known[n] - own[n]
                gap = own[first] - share * known[first]
                pooled = share * (one - share) * known[second]
                robust = (one - share - share) * own[second] + share * share * known[second]
                square = gap * gap / max(pooled, robust, np.float32(1e-9))
                best[n] = max(best[n], square * (min(own[n], others) >= np.float32(least)))


class ShareContrast:
    """How far each group's share of an amount lies outside the range that some yardsticks give it.

    It is tested on the log scale. Amounts have a heavy tail, so on the plain scale the few lucky
    groups would set a critical value that even a share of 0 could not pass. On the log scale the
    lower tail is the long one, so each tail has a null distribution of its own.
    """

    def __init__(self, family: GroupFamily, columns: Floats, resampler: Resampler) -> None:
        """`columns` has a row for each unit: its amount, and its weight under each yardstick."""
        self.family, self._by_profile = family, family.by_profile(columns)
        counts = family.sums(np.sign(columns[:, 1:].sum(axis=1)))
        self.testable: Flags = np.minimum(counts.own, counts.rest) >= family.least

        blocks = family.permuted(columns, np.abs(columns).sum(axis=1) > 0, resampler)
        z = np.concatenate([log_ratios(*family.own_and_known(block)) for block in blocks])
        self._centre, spread = z.mean(axis=0), z.std(axis=0)
        self._unit = np.where(spread > 1e-6, spread, np.inf)
        z -= self._centre  # in place, since it has a number for each permutation and group
        z /= self._unit
        self.nulls: dict[tuple[int, int], Null] = {}
        for sign in (1, -1):
            furthest = sign * (z.max(axis=2) if sign > 0 else z.min(axis=2)) * self.testable
            largest = [furthest[:, family.tier == n].max(axis=1, initial=0) for n in range(TIERS)]
            by_tier = _nulls_by_tier(np.column_stack(largest))
            self.nulls |= {(tier, sign): null for tier, null in by_tier.items()}

    def given(self, causes: Sequence[int]) -> Fit:
        """A cause is allowed for by giving its units the amount that they are due."""
        columns = self._by_profile.copy()
        for _ in range(3 if len(causes) > 1 else 1):  # causes that overlap disturb each other
            for sides in map(self.family.sides, causes):
                _neutralise(columns, sides)
        gap = outside_range(log_ratios(*self.family.sums_of_profiles(columns))) * self.testable
        sign = np.sign(gap)
        z = (sign[:, None] * (gap[:, None] - self._centre) / self._unit).max(axis=1).clip(0)
        z[np.abs(gap) < 1e-3] = 0
        return Fit(gap, sign * z, z)


def log_ratios(own: Floats, total: Floats) -> Floats:
    """Take log((amount + ½) / (due amount + ½)) for each yardstick.

    The last axis of both arrays holds the amount, and then the weight under each yardstick.
    """
    logs = np.log(own / total.clip(1e-30) * total[..., :1] + 0.5)
    return logs[..., :1] - logs[..., 1:]


def outside_range(ratios: Floats) -> Floats:
    """Pick the log ratio to the nearest yardstick along the last axis, or 0 between two."""
    return ratios.min(axis=-1).clip(0) + ratios.max(axis=-1).clip(max=0)


def _neutralise(columns: Floats, sides: Ints) -> None:
    """Give a group the amount of its nearest yardstick, and leave its reference as it is."""
    inside = sides == 0
    own, rest = columns[inside].sum(axis=0), columns[sides == 1].sum(axis=0)
    due = own[1:] / rest[1:].clip(1e-300) * rest[0]
    if own[0] > due.max():
        columns[inside, 0] *= due.max() / own[0]
    elif own[0] < due.min():
        nearest = 1 + due.argmin()
        columns[inside, 0] += (due.min() - own[0]) * columns[inside, nearest] / own[nearest]
