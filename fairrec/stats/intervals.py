"""95% intervals from resampling units. A unit's rows always stay together.

Each resample gives every unit a Poisson(1) weight. All estimates from one `Resampler` share the
weights, so the difference between any two of them has an interval too.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from fairrec import streams
from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel, vectorised
from fairrec.progress import checkpoint

if TYPE_CHECKING:
    from fairrec.stats.distances import Departures

LEVEL = 0.95
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
Z = 1.96
"""Half the width of a 95% interval, in standard errors."""

BLOCKS = 4096
"""Pooled units form this many blocks. Their spread is then known to 1%, which is better than the 2%
to which 1,000 resamples tell it."""

_POISSON = np.repeat(np.arange(6, dtype=np.uint8), [94, 95, 47, 15, 4, 1])
"""The Poisson(1) distribution in 256ths, so that one random byte makes one weight."""

_DENSE_FROM = 16
"""A table with this many columns is resampled by a matrix product, unless it is mostly zeros."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, and with the resamples that the interval came from."""

    value: float
    low: float = np.nan
    high: float = np.nan
    errors: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    """The value in each resample, less `value`."""
    effective_n: float = np.nan
    """The effective number of units, which is below `n` if a few of them carry most weight."""
    n: float = np.nan
    """The number of units that the value rests on."""
    departures: "Departures | None" = field(default=None, repr=False)
    """A distance between groups has these in the place of `errors`."""

    @classmethod
    def around(cls, value: float, errors: Floats, effective_n: float) -> Self:
        """Make a t interval from the spread of the resamples' errors.

        `errors` has each resample's value less `value`; any that is not finite is passed over. The
        interval has `effective_n` − 1 degrees of freedom.
        """
        finite = errors[np.isfinite(errors)]
        error = finite.std() if len(finite) > 1 else np.nan
        return replace(cls.with_error(value, error, effective_n), errors=errors)

    @classmethod
    def of_resamples(cls, values: Floats, effective_n: float) -> Self:
        """Make a t interval from the observed value, followed by the value in each resample."""
        return cls.around(values[0], values[1:] - values[0], effective_n)

    @classmethod
    def with_error(cls, value: float, error: float, effective_n: float) -> Self:
        """Make a t interval from a standard error."""
        half = _half_width(effective_n) * error
        return cls(float(value), float(value - half), float(value + half), effective_n=effective_n)

    @property
    def error(self) -> float:
        """The standard error. It is right only for an interval that `within` has not cut."""
        return (self.high - self.value) / _half_width(self.effective_n)

    def __sub__(self, other: Self) -> Self:
        return self._combine(other, self.value - other.value, 1, -1)

    def __truediv__(self, other: Self) -> Self:
        if not other.value:
            return type(self)(np.nan)
        ratio = self.value / other.value
        return self._combine(other, ratio, 1 / other.value, -ratio / other.value)

    def within(self, low: float, high: float) -> Self:
        """Cut the interval to the values that the quantity can take."""
        ends = np.clip([self.low, self.high], min(low, self.value), max(high, self.value))
        return replace(self, low=float(ends[0]), high=float(ends[1]))

    def _combine(self, other: Self, value: float, own_slope: float, other_slope: float) -> Self:
        if len(self.errors) != len(other.errors):
            return type(self)(value)
        errors = own_slope * self.errors + other_slope * other.errors
        estimate = self.around(value, errors, min(self.effective_n, other.effective_n))
        return replace(estimate, n=min(self.n, other.n))


def t_quantile(dof: float | Floats) -> Floats:
    """Half the width of a 95% t interval with so many degrees of freedom, in standard errors."""
    return special.stdtrit(dof, TAILS[1])


def z_of_t(t: float, dof: float) -> float:
    """Convert a t statistic to the normal deviate that is as unlikely.

    >>> round(z_of_t(2.228, dof=10), 2)
    1.96
    """
    return min(float(-special.ndtri(special.stdtr(dof, -t))), t)


def _half_width(effective_n: float) -> float:
    return float(t_quantile(np.round(effective_n) - 1)) if effective_n >= 2 else np.nan


@dataclass(frozen=True)
class Resampler:
    """`count` seeded resamples of `units` units. With no resamples, estimates have no interval.

    If `pooled`, more than `BLOCKS` units are put at random into that many blocks, and a block's
    units share a weight. Blocks are as independent as units, so the intervals are the same, and
    the weights of ten million units take no more room than those of a few thousand.
    """

    units: int
    count: int = 1000
    seed: int = 0
    pooled: bool = False

    @property
    def blocks(self) -> int:
        return min(self.units, BLOCKS) if self.pooled else self.units

    @cached_property
    def block(self) -> Ints:
        """The block of each unit."""
        block = np.arange(self.units, dtype=np.int32) % np.int32(max(self.blocks, 1))
        if self.blocks < self.units:
            streams.rng(self.seed, streams.USER_BLOCKS, self.units).shuffle(block)
        return block

    @cached_property
    def weights(self) -> Ints:
        """The weight of each block in each resample, as blocks × resamples."""
        rng = streams.rng(self.seed, streams.RESAMPLES, self.units)
        weights = np.empty((self.blocks, self.count), np.uint8)
        for first in range(0, self.blocks, 256):
            rows = weights[first : first + 256]
            _POISSON.take(np.frombuffer(rng.bytes(rows.size), np.uint8), out=rows.ravel())
        return weights

    def totals(self, columns: np.ndarray) -> Floats:
        """Sum a table of units × columns under each resample's weights: resamples × columns."""
        if self.count and self.blocks < self.units:
            columns = sum_rows(self.block, self.blocks, columns)
        return self.totals_of_blocks(columns)

    def totals_of_blocks(self, columns: np.ndarray) -> Floats:
        """Sum a table of blocks × columns under each resample's weights: resamples × columns."""
        checkpoint()
        totals = np.zeros((columns.shape[1], self.count), np.float32)
        if not self.count:
            return totals.T.astype(np.float64)
        columns = np.ascontiguousarray(columns, dtype=np.float32)
        rows = np.flatnonzero(columns.any(axis=1)) if columns.shape[1] >= _DENSE_FROM else ()
        if len(rows) and 8 * np.count_nonzero(columns) > len(rows) * columns.shape[1]:
            for part in np.array_split(rows, len(rows) // 512 + 1):
                totals += columns[part].T @ self.weights[part].astype(np.float32)
        else:
            _add_weighted(self.weights, columns, totals)
        return totals.T.astype(np.float64)

    def ratio(self, above: np.ndarray, below: np.ndarray, extra: Floats | None = None) -> Estimate:
        """Estimate Σ above / Σ below, from one value of each for every unit.

        `extra` is any further influence that each unit has on the ratio.
        """
        total = below.sum()
        if not total:
            return Estimate(np.nan)
        value, weight = above.sum() / total, below / total
        influence = above / total - value * weight + (0 if extra is None else extra)
        scale = np.abs(influence).max() or 1  # values may be of any size, and the sums are float32
        moved, weighed = self.totals(np.column_stack([influence / scale, weight])).T
        with np.errstate(invalid="ignore", divide="ignore"):
            estimate = Estimate.around(value, scale * moved / weighed, 1 / np.square(weight).sum())
        return replace(estimate, n=int(np.count_nonzero(below)))

    def mean(self, values: Floats, counted: Flags, extra: Floats | None = None) -> Estimate:
        """Estimate the mean of several means, such as one for each fold.

        `values` and `counted` are means × units, and a unit enters a mean only where it is counted.
        `extra` is as for `ratio`.
        """
        weight = counted / np.maximum(counted.sum(axis=1, keepdims=True), 1)
        return self.ratio((np.where(counted, values, 0) * weight).sum(0), weight.sum(0), extra)

    def linear(self, value: float, influence: Floats, n: float) -> Estimate:
        """Give a statistic an interval from the `influence` of each unit, which sum to 0.

        This is for statistics of pairs or of distinct things. Recomputing those on a resample would
        count a repeated unit as two identical ones, which biases them.
        """
        return replace(Estimate.around(value, self.totals(influence[:, None])[:, 0], n), n=n)


def sum_rows(into: Ints, count: int, table: np.ndarray) -> Floats:
    """Add each row of `table` to row `into[row]` of a new table of `count` rows."""
    sums = np.zeros((count, table.shape[1]))
    _add_rows(into, table, sums)
    return sums


@kernel()
def _add_rows(into: Ints, table: np.ndarray, sums: Floats) -> None:
    for row in range(len(table)):
        for column in range(table.shape[1]):
            sums[np.uint32(into[row]), column] += table[row, column]


@vectorised()
def _add_weighted(weights: Ints, columns: Floats, totals: Floats) -> None:
    for unit in range(len(columns)):
        for column in range(columns.shape[1]):
            value = columns[unit, column]
            if value != 0:
                for n in range(np.uint64(weights.shape[1])):
                    totals[column, n] += value * np.float32(weights[unit, n])
