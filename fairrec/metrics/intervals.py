"""95% intervals from resampling users. A user's rows always stay together.

Each resample gives every user a Poisson(1) weight. All metrics of all systems share the weights,
so the difference between any two estimates has an interval too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import scipy

from fairrec import streams
from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel, vectorised
from fairrec.progress import checkpoint

LEVEL = 0.95
BLOCKS = 4096
"""The spread of so many blocks is known to 1%, and that of 1,000 resamples only to 2%."""
KEPT_ERRORS = 500_000
"""A distance among many curves keeps only as many resamples as make this many numbers."""
_POISSON = np.repeat(np.arange(6, dtype=np.uint8), [94, 95, 47, 15, 4, 1])
"""Poisson(1) in 256ths, so that one random byte makes one weight."""


@dataclass(frozen=True)
class Estimate:
    """A value and its interval. `errors` holds each resample's value less this one."""

    value: float
    low: float = np.nan
    high: float = np.nan
    errors: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    users: float = np.nan
    """The effective number of users behind it, which is lower if a few carry most weight."""
    people: float = np.nan
    """Their plain number."""
    departures: "Departures | None" = field(default=None, repr=False)
    """A distance has these in the place of `errors`."""

    @classmethod
    def around(cls, value: float, errors: Floats, users: float) -> Self:
        """A t interval on the resamples' spread, which few users widen as they should."""
        finite = errors[np.isfinite(errors)]
        error = finite.std() if len(finite) > 1 else np.nan
        return replace(cls.with_error(value, error, users), errors=errors)

    @classmethod
    def with_error(cls, value: float, error: float, users: float) -> Self:
        """The same interval, from a standard error."""
        half = _t(users) * error
        return cls(float(value), float(value - half), float(value + half), users=users)

    @property
    def error(self) -> float:
        """The standard error of an interval that has not been cut."""
        return (self.high - self.value) / _t(self.users)

    def __sub__(self, other: Self) -> Self:
        return self._combine(other, self.value - other.value, 1, -1)

    def __truediv__(self, other: Self) -> Self:
        if not other.value:
            return type(self)(np.nan)
        ratio = self.value / other.value
        return self._combine(other, ratio, 1 / other.value, -ratio / other.value)

    def within(self, low: float, high: float) -> Self:
        """With the interval cut to the values that the metric can take."""
        ends = np.clip([self.low, self.high], min(low, self.value), max(high, self.value))
        return replace(self, low=float(ends[0]), high=float(ends[1]))

    def _combine(self, other: Self, value: float, own: float, others: float) -> Self:
        if len(self.errors) != len(other.errors):
            return type(self)(value)
        errors = own * self.errors + others * other.errors
        estimate = self.around(value, errors, min(self.users, other.users))
        return replace(estimate, people=min(self.people, other.people))


def _t(users: float) -> float:
    """Student's quantile for an interval on so many users.

    With many, its series (Abramowitz and Stegun, 26.7.5) spares an audit the import of SciPy.

    >>> [bool(abs(_t(n) - scipy.stats.t.ppf(0.975, n - 1)) < 1e-10) for n in (5, 201, 10**6)]
    [True, True, True]
    """
    if not users >= 2:
        return np.nan
    if (freedom := round(users) - 1) < 200:
        return scipy.special.stdtrit(freedom, (1 + LEVEL) / 2)
    z = NormalDist().inv_cdf((1 + LEVEL) / 2)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


@dataclass(frozen=True)
class Resampler:
    """`count` seeded resamples of `units` users. With none, estimates have no interval.

    If `pooled`, more than `BLOCKS` users are put at random into that many blocks, and a block's
    users share a weight. Blocks are as independent as users, so the intervals are the same, and
    the weights of ten million users take no more room than those of a few thousand.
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
        """Each user's block."""
        block = np.arange(self.units, dtype=np.int32) % np.int32(max(self.blocks, 1))
        if self.blocks < self.units:
            streams.rng(self.seed, streams.USER_BLOCKS, self.units).shuffle(block)
        return block

    @cached_property
    def weights(self) -> Ints:
        """Blocks × resamples."""
        rng = streams.rng(self.seed, streams.RESAMPLES, self.units)
        weights = np.empty((self.blocks, self.count), np.uint8)
        for first in range(0, self.blocks, 256):
            rows = weights[first : first + 256]
            _POISSON.take(np.frombuffer(rng.bytes(rows.size), np.uint8), out=rows.ravel())
        return weights

    def totals(self, columns: np.ndarray) -> Floats:
        """Each resample's weighted sum of each column: count × columns. Rows are the users."""
        if self.count and self.blocks < self.units:
            columns = sum_rows(self.block, self.blocks, columns)
        return self.totals_of_blocks(columns)

    def totals_of_blocks(self, columns: np.ndarray) -> Floats:
        """The same, from sums by `block`."""
        checkpoint()
        totals = np.zeros((columns.shape[1], self.count), np.float32)
        if self.count:
            _add_weighted(self.weights, np.ascontiguousarray(columns, dtype=np.float32), totals)
        return totals.T.astype(np.float64)

    def ratio(self, above: np.ndarray, below: np.ndarray, extra: Floats | None = None) -> Estimate:
        """Σ above / Σ below over users. `extra` is any further influence of each user."""
        total = below.sum()
        if not total:
            return Estimate(np.nan)
        value, weight = above.sum() / total, below / total
        pull = above / total - value * weight + (0 if extra is None else extra)
        scale = np.abs(pull).max() or 1  # scores may be of any size, and the sums are float32
        pulled, weighed = self.totals(np.column_stack([pull / scale, weight])).T
        with np.errstate(invalid="ignore", divide="ignore"):
            estimate = Estimate.around(value, scale * pulled / weighed, 1 / np.square(weight).sum())
        return replace(estimate, people=int(np.count_nonzero(below)))

    def mean(self, values: Floats, counted: Flags, extra: Floats | None = None) -> Estimate:
        """The mean over each fold's counted users, averaged over folds. Rows are folds."""
        weight = counted / np.maximum(counted.sum(axis=1, keepdims=True), 1)
        return self.ratio((np.where(counted, values, 0) * weight).sum(0), weight.sum(0), extra)

    def linear(self, value: float, influence: Floats, users: float) -> Estimate:
        """A statistic that each user moves by her `influence`; those sum to 0.

        Recomputing it on a resample would count a repeated user as two people with the same list,
        which biases MIL, coverage, Gini and entropy. Resampling influences does not.
        """
        estimate = Estimate.around(value, self.totals(influence[:, None])[:, 0], users)
        return replace(estimate, people=users)


def sum_rows(into: Ints, count: int, table: np.ndarray) -> Floats:
    """`count` × columns: the sum of the table's rows that go `into` each."""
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


class Distance(NamedTuple):
    """It is cached with an estimate, so its functions must be picklable: no lambdas."""

    size: Callable[[Floats], Floats]
    """From groups' departures (the last axes) to how far apart they are."""
    shrink: Callable[[Floats, float], Floats]
    """The nearest departures whose size is at most the given one."""


class Departures(NamedTuple):
    """What a distance was taken from. The difference between two distances needs it."""

    observed: Floats
    errors: Floats
    kind: Distance
    least: float
    """The lower end of the interval of their size."""
    reported: Callable[[Floats], Floats]
    """From their size to the metric."""


def widest_range(axis: int) -> Distance:
    """The highest group less the lowest. With `axis` -2, the widest such range along curves."""
    return Distance(partial(_range, axis), _shrink_range)


def _range(axis: int, departures: Floats) -> Floats:
    ranges = np.ptp(departures, axis=axis)
    return ranges if axis == -1 else ranges.max(axis=-1)


def _shrink_range(departures: Floats, most: float) -> Floats:
    middle = (departures.max(axis=0) + departures.min(axis=0)) / 2
    return (departures - middle).clip(-most / 2, most / 2)


def largest(each: Callable[[Floats], Floats]) -> Distance:
    """The largest of several contrasts, whose sizes `each` gives along its last axis."""
    return Distance(partial(_largest, each), partial(_shrink_each, each))


def _largest(each: Callable[[Floats], Floats], contrasts: Floats) -> Floats:
    return each(contrasts).max(axis=-1)


def _shrink_each(each: Callable[[Floats], Floats], contrasts: Floats, most: float) -> Floats:
    return (contrasts.T * np.minimum(1, most / np.maximum(each(contrasts), 1e-30))).T


def distance(
    observed: Floats,
    errors: Floats,
    kind: Distance,
    reported: Callable[[Floats], Floats] = np.positive,
) -> Estimate:
    """An interval for a distance between groups, such as KS or the widest gap.

    `reported` is a monotone, picklable function from the distance to the metric.
    """
    found = _inverted_test(observed, errors, kind)
    value, *ends = reported(np.array([found.value, found.low, found.high])).tolist()
    kept = errors[: max(KEPT_ERRORS // observed.size, 200)].copy()
    departures = Departures(observed, kept, kind, found.low, reported)
    return Estimate(value, min(ends), max(ends), departures=departures)


def _inverted_test(observed: Floats, errors: Floats, kind: Distance) -> Estimate:
    """The distances that could have given the observed one.

    Noise only ever adds to a distance, so a plain resampled interval misses 0 even when groups are
    alike. Instead, each candidate value θ is tried: move the groups' observed departures until
    their distance is θ, add the resampled errors, and keep θ if what was observed is no further
    from it than 95% of those.
    """
    size = kind.size
    value = float(size(observed))
    errors = errors[np.isfinite(errors).all(axis=tuple(range(1, errors.ndim)))]
    if len(errors) < 2 or not np.isfinite(value):
        return Estimate(value)
    # With the resamples as the fastest axis in memory, each reduction in `size` vectorises.
    errors = np.moveaxis(np.ascontiguousarray(np.moveaxis(errors, 0, -1)), -1, 0)
    noise = _upper(size(errors))
    if not value:
        return Estimate(value, 0.0, noise)

    def slack(theta: float) -> float:
        checkpoint()
        truth = kind.shrink(observed, theta) if theta < value else observed * theta / value
        return _upper(np.abs(size(errors + truth) - theta)) - abs(value - theta)

    def edge(outside: float) -> float:
        inside = value
        for _ in range(9):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if slack(middle) >= 0 else (inside, middle)
        return (inside + outside) / 2

    low = 0.0 if value <= noise else edge(max(value - 1.5 * noise, 0))
    return Estimate(value, low, edge(value + 1.5 * noise))


def _upper(values: Floats) -> float:
    at = int(LEVEL * len(values))
    return float(np.partition(values, at)[at])
