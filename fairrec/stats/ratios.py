"""The error of a ratio of two sums over units, by formula.

`Resampler.ratio` estimates the same error by resampling. The formula serves where thousands of
ratios are needed, or where the units are not the ones that are resampled.
"""

from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Flags, Floats, Ints


class Ratios(NamedTuple):
    """Several ratios Σ above / Σ below over the same units. One with no units has the value NaN."""

    values: Floats
    errors: Floats
    """How far each value would fall without each unit (the jackknife), as ratios × units."""
    weights: Floats
    """How much each ratio says. It is less than its total if a few units hold most of that."""
    dof: Floats
    """The effective number of units behind each value, less one."""
    n: Ints
    """The number of units behind each value."""
    totals: Floats
    """Each ratio's denominator."""

    @classmethod
    def of(cls, above: Floats, below: Floats) -> Self:
        """Take the ratios from two tables of ratios × units.

        >>> ratios = Ratios.of(np.array([[1.0, 2, 6]]), np.array([[1.0, 1, 1]]))
        >>> ratios.values, ratios.errors
        (array([3.]), array([[-1. , -0.5,  1.5]]))
        """
        total, n = below.sum(axis=1), np.count_nonzero(below, axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            values, effective = above.sum(axis=1) / total, total**2 / np.square(below).sum(axis=1)
            errors = (above - values[:, None] * below) / (total[:, None] - below)
            weights = total * effective / n
        errors = np.where(np.isfinite(errors), errors, 0)
        return cls(values, errors, weights, effective - 1, n, total)

    @property
    def variances(self) -> Floats:
        return np.square(self.errors).sum(axis=1)

    def take(self, rows: Flags | Ints) -> Self:
        return type(self)(*(part[rows] for part in self))
