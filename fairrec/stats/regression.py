"""Compare a group with the other units at equal values of some control columns."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.stats.sizes import Interval, relative_size

KNOTS = 6


class Control(NamedTuple):
    """A column at equal values of which groups are compared."""

    name: str
    values: Floats | Ints
    """A number for each unit, with NaN where it is missing; or the code of its category."""


class Gap(NamedTuple):
    """A group's mean less that of the other units, at equal controls."""

    value: float
    error: float
    unadjusted: float
    """The same gap with nothing held equal."""
    overlap: float
    """The part of the variance in who belongs to the group that the controls do not predict."""
    mean: float
    """The mean of all units."""
    share: float
    """The group's part of all units."""

    @property
    def interval(self) -> Interval:
        return Interval.with_error(self.value, self.error)

    @property
    def size(self) -> Interval:
        """The gap as a `relative_size`."""
        return Interval(*(relative_size(*self.means(end)) for end in self.interval))

    def means(self, gap: float) -> tuple[float, float]:
        """The group's mean and the others' under this gap, if both had everyone's controls."""
        own, rest = self.mean + (1 - self.share) * gap, self.mean - self.share * gap
        return max(own, 0), max(rest, 0)


class Regression:
    """Weighted least squares of one value for each unit on curves of some controls.

    By the theorem of Frisch, Waugh and Lovell, a group's coefficient is that of its indicator's
    residual on the value's residual. So the controls are decomposed once, for any number of groups.
    """

    def __init__(
        self,
        values: Floats,
        weights: Floats,
        controls: Sequence[Control],
        offset: Floats | None = None,
    ) -> None:
        """Fit the controls. `values`, `weights` and `offset` have a number for each unit.

        Units with no weight take no part. An `offset` is a control whose slope is fixed at 1.
        """
        self.rows = np.flatnonzero(weights > 0)
        self.values, self.weights = values[self.rows], weights[self.rows]
        self.held_equal = tuple(dict.fromkeys(control.name for control in controls))
        terms = [term for control in controls for term in _terms(control.values[self.rows])]
        self._numbers = [c.values[self.rows] for c in controls if c.values.dtype.kind == "f"]
        self._root = np.sqrt(self.weights)
        design = np.array([np.ones(len(self.rows)), *terms]) * self._root
        design /= np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-300)
        eigenvalues, eigenvectors = np.linalg.eigh(design @ design.T)
        kept = eigenvalues > 1e-10 * eigenvalues.max()
        self._basis = (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).T @ design
        self._residual = self._unexplained(
            self.values - (0 if offset is None else offset[self.rows])
        )

    def gap(self, members: Flags) -> Gap | None:
        """Compare the units that `members` marks with the others, in the unit of the values.

        The result is None if the two sides never meet at equal controls.
        """
        own, total = members[self.rows], self.weights.sum()
        if own.all() or not own.any() or any(_separates(x, own) for x in self._numbers):
            return None
        own_weights = self.weights * own
        share, mean = own_weights.sum() / total, self.weights @ self.values / total
        indicator = self._unexplained(own.astype(float))
        spread = indicator @ indicator
        overlap = spread / (total * share * (1 - share))
        if overlap < 1e-8:
            return None
        plain = (own_weights @ self.values / own_weights.sum() - mean) / (1 - share)
        gap = indicator @ self._residual / spread
        errors = self._residual - gap * indicator
        # The robust variance alone is too small for a few units that happen to agree.
        variance = max(np.square(indicator * errors).sum(), np.square(errors).mean() * spread)
        variance *= len(own) / max(len(own) - len(self._basis) - 1, 1)
        return Gap(gap, max(np.sqrt(variance) / spread, 1e-12), plain, overlap, mean, share)

    def residuals(self, table: Floats) -> Floats:
        """Take the controls out of a table of units × columns. A unit with no weight gets 0."""
        left = np.zeros(table.shape)
        left[self.rows] = (self._unexplained(table[self.rows].T) / self._root).T
        return left

    def _unexplained(self, values: Floats) -> Floats:
        weighted = values * self._root
        return weighted - (weighted @ self._basis.T) @ self._basis


def piecewise_linear(values: Floats) -> Floats:
    """Make a basis, as pieces × rows, for any curve that bends at some quantiles of the values."""
    knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS + 1)))
    pieces = np.array([values.clip(a, b) for a, b in pairwise(knots)]).reshape(-1, len(values))
    return pieces - pieces.mean(axis=1, keepdims=True)


def _separates(values: Floats, own: Flags) -> bool:
    """True if the group lies wholly below the others, or wholly above them.

    Missing values are a level of their own, in which the two meet if both have some.
    """
    inside, outside = values.compress(own), values.compress(~own)
    if np.isnan(inside).any() and np.isnan(outside).any():
        return False
    least, most = np.fmin.reduce, np.fmax.reduce  # these pass over NaN
    return not (most(inside) >= least(outside) and most(outside) >= least(inside))


def _terms(values: np.ndarray) -> list[Floats]:
    """Numbers get a curve, and categories a level each. A missing value is one more level."""
    if values.dtype.kind != "f":
        return [values == code for code in np.unique(values)[1:]]
    if (missing := np.isnan(values)).all():
        return []
    return [*piecewise_linear(np.where(missing, np.nanmedian(values), values)), missing]
