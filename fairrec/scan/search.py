"""From many overlapping differences to the few subgroups that describe them best.

A badly served intersection drags its parents down, and a badly served parent all its intersections.
So the subgroup that fits the data best is picked, every other is tested again with that one allowed
for, and so on until none is beyond chance. This is stepwise regression on the subgroups. It only
decides which subgroups are compared and in which order: the judge gives the verdicts.
"""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.judge import FALSE_ALARMS
from fairrec.progress import checkpoint
from fairrec.scan.subgroups import Subgroups
from fairrec.stats.contrasts import Contrast, Fit
from fairrec.stats.groups import TIERS
from fairrec.stats.multiplicity import common_level

MOST_CAUSES = 25
BROAD = 0.25
"""An intersection is broad if it holds more than this share of the users or items."""


class Search:
    """Picks subgroups one by one, and then drops those that later picks account for."""

    def __init__(self, subgroups: Subgroups, contrast: Contrast, worse_sign: int = -1) -> None:
        """`worse_sign` is the sign of the difference of a subgroup that is worse off."""
        self.subgroups, self.contrast, self._worse_sign = subgroups, contrast, worse_sign
        # These would hold if this were the audit's only test, so the real ones are never lower.
        level = common_level(dict.fromkeys(contrast.nulls.values()), FALSE_ALARMS)
        self._critical_values = np.full((TIERS, 2), np.inf)
        for (tier, sign), null in contrast.nulls.items():
            self._critical_values[tier, int(sign > 0)] = null.critical_value(level)
        self._fits: dict[tuple[int, ...], Fit] = {}

        self.standing_out = self._stand_out([])
        """Whether each subgroup is beyond chance when it is taken alone."""
        slopes: dict[Hashable, list[int]] = {}
        for pick in (picks := self._pruned(self._forward())):
            slopes.setdefault(self._slope_of(pick), []).append(pick)
        self.causes = {
            own[0]: own
            for own in slopes.values()
            if self.standing_out[own[0]]
            and self._stand_out([pick for pick in picks if pick not in own])[own[0]]
        }
        """The subgroups whose difference is their own, as far as the data can tell. Each comes with
        the picks that cut the same number at other places."""

    @cached_property
    def strength(self) -> Floats:
        """How well each subgroup fits when it is taken alone. Mirror images get the same value."""
        z = np.abs(self._given([]).z)
        return np.maximum(z, z[self.subgroups.mirror])

    def stands_for(self, row: int) -> list[int]:
        """List a subgroup, and then the other cuts of the same slope that a finding on it covers.

        A cause covers only the cuts that were picked, so that it cannot hide another cause.
        """
        if row in self.causes:
            return self.causes[row]
        singles = np.flatnonzero(self.standing_out & ~self.subgroups.family.is_intersection)
        slope = self._slope_of(row)
        return [row, *(n for n in singles.tolist() if n != row and self._slope_of(n) == slope)]

    def _forward(self) -> list[int]:
        subgroups, sizes = self.subgroups, self.subgroups.family.sizes
        broad = subgroups.family.is_intersection & (sizes.own > BROAD * sizes.known)
        picks: list[int] = []
        while len(picks) < MOST_CAUSES:
            # If a broad intersection gets more, the answer to who gets less lies in its groups.
            beyond = self._stand_out(picks)
            if (others := beyond & ~(broad & (self._loss(picks) < 0))).any() or picks:
                beyond = others
            if not beyond.any():
                break
            gain = self._gain(picks)
            best = int(np.where(beyond, gain, -np.inf).argmax())
            # Two groups that each get less make an intersection that gets least, and is no cause.
            parents = sorted(subgroups.parents(best), key=lambda parent: -gain[parent])
            if len(parents) == 2 and beyond[first := parents[0]]:
                together = gain[first] + self._gain([*picks, first])[parents[1]]
                best = first if together > gain[best] else best
            mirror = int(subgroups.mirror[best])
            picks.append(mirror if beyond[mirror] and gain[mirror] > gain[best] else best)
        return picks

    def _gain(self, picks: list[int]) -> Floats:
        """How much better each subgroup would make the fit, less a penalty for having chosen it."""
        z = self._loss(picks)
        tie_break = 1 + 1e-6 * (z > 0)  # of two mirror images, take the one that is worse off
        return np.square(z) * tie_break - self.subgroups.penalty

    def _loss(self, picks: list[int]) -> Floats:
        """Each subgroup's z with the picks allowed for. It is positive where it is worse off."""
        return self._given(picks).z * self._worse_sign

    def _pruned(self, picks: list[int]) -> list[int]:
        for pick in picks[::-1]:
            others = [other for other in picks if other != pick]
            if not self._stand_out(others)[pick]:
                picks = others
        return picks

    def _stand_out(self, picks: list[int]) -> Flags:
        """Mark the subgroups that are beyond chance once the picks are allowed for."""
        fit = self._given(picks)
        return fit.cautious_z > self._critical_values[self.subgroups.family.tier, 1 * (fit.z > 0)]

    def _given(self, picks: list[int]) -> Fit:
        if (key := tuple(picks)) not in self._fits:
            checkpoint()
            self._fits[key] = self.contrast.given(picks)
        return self._fits[key]

    def _slope_of(self, pick: int) -> Hashable:
        """Picks that differ only in where they cut a number are steps of one slope."""
        conditions, sign = self.subgroups.all[pick].conditions, np.sign(self._given([]).z[pick])
        if len(conditions) == 1 and conditions[0].bound:
            return conditions[0].spec.column, conditions[0].bound * sign
        return sign, *((c.spec.column, c.bound or c.label) for c in conditions)
