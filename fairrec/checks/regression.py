"""Compare a group of users with the others at equal values of something else."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.comparison import MOST, Adjustment, Interval, OwnAndRest, relative_size
from fairrec.checks.normal import Z
from fairrec.metrics.grouping import Control, Grouped
from fairrec.metrics.per_list import piecewise_linear


class Gap(NamedTuple):
    """A group's mean less the others', at equal controls."""

    value: float
    error: float
    raw: float
    """The same as it stands."""
    overlap: float
    """The share of who is in the group that the controls do not predict."""
    mean: float
    """Of all users."""
    share: float
    """The group's part of them."""

    def sides(self, gap: float) -> OwnAndRest:
        """The group's mean and the others' with this gap, if both had everyone's controls."""
        own, rest = self.mean + (1 - self.share) * gap, self.mean - self.share * gap
        return OwnAndRest(max(own, 0), max(rest, 0))

    @property
    def size(self) -> Interval:
        return Interval(*(relative_size(*self.sides(end)) for end in self.interval))

    @property
    def interval(self) -> Interval:
        return Interval(self.value, self.value - Z * self.error, self.value + Z * self.error)

    def left_of_size(self, size: Interval) -> Interval:
        """What it leaves of a `relative_size`; positive in the direction of that."""
        return self.size.times(np.sign(size.value))

    def left_of_ks(self, ks: Interval) -> Interval:
        """What it leaves of a KS, if it is the gap at the threshold where that is widest."""
        return self.interval.times(ks.value / self.raw if self.raw else 0)


class Regression:
    """Weighted least squares of one value per user on curves of some controls.

    By Frisch, Waugh and Lovell, a group's coefficient is that of its indicator's residual on the
    value's residual. So the controls are decomposed once, for any number of groups.
    """

    def __init__(
        self,
        values: Floats,
        weights: Floats,
        controls: Sequence[Control],
        offset: Floats | None = None,
    ) -> None:
        """Users with no weight take no part. An `offset` is a control whose slope is fixed at 1."""
        self.rows = np.flatnonzero(weights > 0)
        self.values, self.weights = values[self.rows], weights[self.rows]
        self.held = tuple(dict.fromkeys(control.name for control in controls))
        terms = [term for control in controls for term in _terms(control.values[self.rows])]
        self.numbers = [c.values[self.rows] for c in controls if c.values.dtype.kind == "f"]
        self.root = np.sqrt(self.weights)
        design = np.array([np.ones(len(self.rows)), *terms]) * self.root
        design /= np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-300)
        eigenvalues, eigenvectors = np.linalg.eigh(design @ design.T)
        kept = eigenvalues > 1e-10 * eigenvalues.max()
        self.basis = (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T @ design
        self.residual = self._unexplained(
            self.values - (0 if offset is None else offset[self.rows])
        )

    def gap(self, own: Flags) -> Gap | None:
        """Between the users in `own` and the others. None if no two of them are comparable."""
        own, weights = own[self.rows], self.weights
        if own.all() or not own.any() or any(_separates(x, own) for x in self.numbers):
            return None
        indicator = self._unexplained(own.astype(float))
        spread = indicator @ indicator
        overlap = spread * weights.sum() / (weights[own].sum() * weights[~own].sum())
        if overlap < 1e-8:
            return None
        raw = np.subtract(*(np.average(self.values[s], weights=weights[s]) for s in (own, ~own)))
        gap = indicator @ self.residual / spread
        errors = self.residual - gap * indicator
        # The robust variance alone is too small for a few users who happen to agree.
        variance = max(np.square(indicator * errors).sum(), np.square(errors).mean() * spread)
        variance *= len(own) / max(len(own) - len(self.basis) - 1, 1)
        mean, share = (np.average(x, weights=weights) for x in (self.values, own))
        return Gap(gap, max(np.sqrt(variance) / spread, 1e-12), raw, overlap, mean, share)

    def adjust(
        self,
        own: Flags,
        size: Interval,
        left_of: Callable[[Gap, Interval], Interval] = Gap.left_of_size,
        kind: Literal["controls", "random"] = "controls",
    ) -> Adjustment:
        """What the controls leave of a difference of this `size`."""
        if (gap := self.gap(own)) is None:
            return Adjustment(kind, Interval(np.nan), 0.0, 0.0, self.held, entangled=True)
        share = gap.value / gap.raw if gap.raw else 0.0
        z = np.sign(gap.raw) * gap.value / gap.error
        # The controls alone would predict most of it, and the rest is within chance.
        entangled = bool(share * gap.overlap <= MOST and z < Z)
        return Adjustment(kind, left_of(gap, size), z, 1 - share, self.held, entangled)

    def weighted_residuals(self, users: int) -> Floats:
        """What the controls leave of each user's value, times her weight."""
        return np.bincount(self.rows, self.residual * self.root, users)

    def residuals(self, table: Floats) -> Floats:
        """What the controls leave of a table of users × columns; 0 for a user with no weight."""
        left = np.zeros(table.shape)
        left[self.rows] = (self._unexplained(table[self.rows].T) / self.root).T
        return left

    def _unexplained(self, values: Floats) -> Floats:
        weighted = values * self.root
        return weighted - (weighted @ self.basis.T) @ self.basis


def _separates(values: Floats, own: Flags) -> bool:
    """Whether the group lies wholly below the others, or wholly above."""
    return bool(values[own].max() < values[~own].min() or values[~own].max() < values[own].min())


def _terms(values: np.ndarray) -> list[Floats]:
    """A curve for numbers, and a level for each category. Missing is one more level."""
    if values.dtype.kind != "f":
        return [values == code for code in np.unique(values)[1:]]
    if (missing := np.isnan(values)).all():
        return []
    return [*piecewise_linear(np.where(missing, np.nanmedian(values), values)), missing]


def activity_control(grouped: Grouped) -> list[Control]:
    """Each user's number of training ratings, unless it is unknown or what the groups rest on."""
    histories = [context.history for context in grouped.output.contexts if context.history]
    if not histories or grouped.grouping.rests_on_activity:
        return []
    return [Control("activity", np.log1p(np.mean([h.activity for h in histories], axis=0)))]


def held_equal(grouped: Grouped) -> list[Control]:
    """Activity and the chosen controls. Only groups of users have them."""
    if grouped.level != "user":
        return []
    return [*activity_control(grouped), *grouped.grouping.controls]
