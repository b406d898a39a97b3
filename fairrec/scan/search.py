"""From many overlapping differences to their few causes.

A badly served intersection drags its parents down, and a badly served parent all its intersections.
So the subgroup that fits the data best is picked, every other is tested again with that one allowed
for, and so on until none is beyond chance. This is stepwise regression on the subgroups.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.checks.permutation import Scale, threshold
from fairrec.progress import checkpoint
from fairrec.scan.conditions import Subgroup
from fairrec.scan.subgroups import Subgroups

MOST_CAUSES = 25
BROAD = 0.25
"""An intersection is broad if it holds more than this share."""


class Null(NamedTuple):
    """What chance alone gives: the largest z of each family of subgroups, by permutation."""

    scale: Scale
    """For each subgroup, from the size of its z to the scale that all of an audit's tests share."""
    by_chance: Floats

    @classmethod
    def of(cls, largest: Floats, family: Ints) -> Self:
        """From permutations × families."""
        centre, unit = np.array([Scale.of_largest(column) for column in largest.T]).T
        present = largest.any(axis=0)
        by_chance = Scale(centre, unit)(largest)[:, present].max(axis=1, initial=-np.inf)
        return cls(Scale(centre[family], unit[family]), by_chance[np.isfinite(by_chance)])


class Fit(NamedTuple):
    """For each subgroup. A z is negative where it gets less, and 0 if it cannot be tested."""

    gap: Floats
    """The difference, in any unit."""
    z: Floats
    statistic: Floats
    """On the audit's scale, and cautious where `z` is not."""


class Differences(Protocol):
    """How one system's subgroups differ from their references on one topic."""

    @property
    def by_chance(self) -> Floats:
        """For each permutation, the largest statistic of any subgroup."""

    def given(self, causes: Sequence[int]) -> Fit:
        """Every subgroup's difference from its reference, with these subgroups' allowed for."""


class Attribution(NamedTuple):
    """How one subgroup's difference stands to chance, and to the other subgroups'."""

    alone: float
    """Its statistic."""
    given_causes: float
    """The same, with the causes other than itself allowed for."""
    own_share: float
    """The part of its difference that those leave."""
    echo_of: Subgroup | None = None
    """The cause that accounts for most of the remainder."""


class Search:
    """Picks subgroups one by one, drops those that later picks account for, and merges the picks
    that cut one number at several places. What is left are the `causes`.
    """

    def __init__(self, subgroups: Subgroups, differences: Differences) -> None:
        self.subgroups, self.differences = subgroups, differences
        self.floor = threshold([differences.by_chance])
        """The bar if this were the audit's only test. The real one is never lower."""
        self.alone = differences.given([])
        self._fits: dict[tuple[int, ...], Fit] = {(): self.alone}
        self._picks = self._pruned(self._forward())
        self._path = [self._given(tuple(self._picks[:n])) for n in range(len(self._picks) + 1)]
        firsts: dict[Hashable, int] = {}
        self._first_of_cause = {
            pick: firsts.setdefault(self._cause_of(pick), pick)
            for pick in self._picks
            if self._left(pick, self._without(pick))[0] > self.floor
        }
        self.causes = list(firsts.values())
        """The subgroups whose difference is their own, as far as the data can tell."""

    def attribution(self, subgroup: int) -> Attribution:
        same = [
            cause for cause in self.causes if cause in (subgroup, self.subgroups.mirror[subgroup])
        ]
        statistic, share = self._left(subgroup, self._without(same[0]) if same else self._path[-1])
        # How far each other cause, when it was picked, lowered this subgroup's difference.
        falls = {
            pick: abs(before.gap[subgroup]) - abs(after.gap[subgroup])
            for pick, before, after in zip(self._picks, self._path, self._path[1:], strict=False)
            if pick in self._first_of_cause and self._first_of_cause[pick] not in same
        }
        cause = (
            self.subgroups.all[self._first_of_cause[max(falls, key=falls.__getitem__)]]
            if falls
            else None
        )
        return Attribution(float(self.alone.statistic[subgroup]), statistic, share, cause)

    def _forward(self) -> list[int]:
        # If a broad intersection gets more, the answer to who gets less lies in its groups.
        sizes = self.subgroups.sizes
        broad = self.subgroups.is_pair & (sizes.own > BROAD * sizes.known)
        picks: list[int] = []
        while len(picks) < MOST_CAUSES:
            fit = self._given(tuple(picks))
            beyond = fit.statistic > self.floor
            if (others := beyond & ~(broad & (fit.z > 0))).any() or picks:
                beyond = others
            if not beyond.any():
                break
            gain = self._gain(picks)
            best = int(np.where(beyond, gain, -np.inf).argmax())
            # Two groups that each get less make an intersection that gets least, and is no cause.
            parents = sorted(self.subgroups.parents(best), key=lambda parent: -gain[parent])
            if len(parents) == 2 and beyond[first := parents[0]]:
                together = gain[first] + self._gain([*picks, first])[parents[1]]
                best = first if together > gain[best] else best
            mirror = int(self.subgroups.mirror[best])
            picks.append(mirror if beyond[mirror] and gain[mirror] > gain[best] else best)
        return picks

    def _gain(self, picks: list[int]) -> Floats:
        """How much better each subgroup would make the fit, less a penalty for having chosen it."""
        z = self._given(tuple(picks)).z
        gets_less = 1 + 1e-6 * (z < 0)  # decides between two groups that mirror each other
        return np.square(z) * gets_less - self.subgroups.penalty

    def _pruned(self, picks: list[int]) -> list[int]:
        """Without the picks that later ones account for."""
        for pick in picks[::-1]:
            others = [other for other in picks if other != pick]
            if not self._given(tuple(others)).statistic[pick] > self.floor:
                picks = others
        return picks

    def _without(self, pick: int) -> Fit:
        """Given the other picks, but for the further steps of its own slope."""
        cause = self._cause_of(pick)
        return self._given(tuple(other for other in self._picks if self._cause_of(other) != cause))

    def _left(self, subgroup: int, fit: Fit) -> tuple[float, float]:
        """The statistic and the share of a subgroup's difference that this fit leaves."""
        if not fit.gap[subgroup] * self.alone.gap[subgroup] > 0:
            return -np.inf, 0.0
        statistic = min(fit.statistic[subgroup], self.alone.statistic[subgroup])
        return float(statistic), float(fit.gap[subgroup] / self.alone.gap[subgroup])

    def _given(self, causes: tuple[int, ...]) -> Fit:
        if causes not in self._fits:
            checkpoint()
            self._fits[causes] = self.differences.given(causes)
        return self._fits[causes]

    def _cause_of(self, pick: int) -> Hashable:
        """Picks that differ only in where they cut a number are steps of one slope: one cause."""
        conditions, sign = self.subgroups.all[pick].conditions, np.sign(self.alone.z[pick])
        if len(conditions) == 1 and conditions[0].bound:
            return conditions[0].spec.column, conditions[0].bound * sign
        return sign, *((c.spec.column, c.bound or c.label) for c in conditions)
