"""Compare a group of users with the others at equal values of something else."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.comparison import Adjustment, Interval
from fairrec.metrics.grouping import Control, Grouped
from fairrec.metrics.per_list import piecewise_linear

Z = 1.96


class Regression:
    """Weighted least squares of one value per user on curves of some controls.

    By Frisch, Waugh and Lovell, a group's coefficient is that of its indicator's residual on the
    value's residual. So the controls are decomposed once, for any number of groups.
    """

    def __init__(self, values: Floats, weights: Floats, controls: Sequence[Control]) -> None:
        """Users with no weight take no part."""
        self.rows = np.flatnonzero(weights > 0)
        self.values, self.weights = values[self.rows], weights[self.rows]
        self.held = tuple(dict.fromkeys(control.name for control in controls))
        terms = [term for control in controls for term in _terms(control.values[self.rows])]
        self.root = np.sqrt(self.weights)
        design = np.array([np.ones(len(self.rows)), *terms]) * self.root
        design /= np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-300)
        strength, turn = np.linalg.eigh(design @ design.T)
        kept = strength > 1e-10 * strength.max()
        self.basis = (turn[:, kept] / np.sqrt(strength[kept])).T @ design
        self.residual = self._unexplained(self.values)

    def adjust(self, kind: Literal["controls", "random"], own: Flags, size: float) -> Adjustment:
        """What is left of `size`, the difference between the users in `own` and the others."""
        own, weights = own[self.rows], self.weights
        if own.all() or not own.any():
            return Adjustment(kind, Interval(size), 0.0, 0.0, self.held)
        raw = np.subtract(*(np.average(self.values[s], weights=weights[s]) for s in (own, ~own)))
        indicator = self._unexplained(own.astype(float))
        spread, whole = (
            indicator @ indicator,
            weights[own].sum() * weights[~own].sum() / weights.sum(),
        )
        if spread < 1e-8 * whole or not raw:  # the controls alone tell who is in the group
            return Adjustment(kind, Interval(0.0), 0.0, 1.0, self.held)

        gap = indicator @ self.residual / spread
        errors = self.residual - gap * indicator
        # The robust variance alone is too small for a few users who happen to agree.
        variance = max(np.square(indicator * errors).sum(), np.square(errors).mean() * spread)
        inflation = len(own) / max(len(own) - len(self.basis) - 1, 1)
        share, error = gap / raw, np.sqrt(variance * inflation) / spread / abs(raw)
        left = Interval(share, share - Z * error, share + Z * error).times(size)
        accounted = 1 - share * spread / whole
        return Adjustment(kind, left, share / max(error, 1e-12), float(accounted), self.held)

    def _unexplained(self, values: Floats) -> Floats:
        weighted = values * self.root
        return weighted - (self.basis @ weighted) @ self.basis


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
