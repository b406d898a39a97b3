"""Intervals for a distance between groups, such as a KS or the widest gap.

Noise only ever adds to a distance, so a plain resampled interval would miss 0 even where the groups
are alike. These intervals come from inverting a test instead.

They are least exact where several groups tie at the top and several at the bottom. The lower end
then lies above the truth up to 9% of the time.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fairrec.base import Floats
from fairrec.progress import checkpoint
from fairrec.stats.intervals import LEVEL, Estimate

KEPT_ERRORS = 500_000
"""A distance among many curves keeps only as many resamples as make this many numbers."""


class Distance(NamedTuple):
    """A kind of distance. It is cached with estimates, so its functions must be picklable."""

    size: Callable[[Floats], Floats]
    """Measures how far apart the groups are, from their departures along the last axes."""
    shrink: Callable[[Floats, float], Floats]
    """Finds the nearest departures whose size is at most a given one."""


class Departures(NamedTuple):
    """What a distance was taken from. The difference between two distances needs it."""

    observed: Floats
    errors: Floats
    kind: Distance
    least: float
    """The lower end of the interval of their size."""
    reported: Callable[[Floats], Floats]
    """Converts their size to the quantity that is reported."""


def widest_range(axis: int) -> Distance:
    """Make the distance that is the highest group's value less the lowest group's.

    `axis` is that of the groups: -1 for one value each, and -2 for a curve each. Among curves, the
    widest range at any point counts.
    """
    return Distance(partial(_range, axis), _shrink_range)


def _range(axis: int, departures: Floats) -> Floats:
    ranges = np.ptp(departures, axis=axis)
    return ranges if axis == -1 else ranges.max(axis=-1)


def _shrink_range(departures: Floats, most: float) -> Floats:
    middle = (departures.max(axis=0) + departures.min(axis=0)) / 2
    return (departures - middle).clip(-most / 2, most / 2)


def largest(each: Callable[[Floats], Floats]) -> Distance:
    """Make the distance that is the largest of several contrasts.

    `each` maps the contrasts to their sizes, which lie along the last axis of its result.
    """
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
    """Estimate a distance from the groups' `observed` departures and their resampled `errors`.

    `errors` has the shape of `observed` after an axis of resamples. `reported` is a monotone,
    picklable function from the distance to the quantity that is reported.
    """
    found = _inverted_test(observed, errors, kind)
    value, *ends = reported(np.array([found.value, found.low, found.high])).tolist()
    kept = errors[: max(KEPT_ERRORS // observed.size, 200)].copy()
    departures = Departures(observed, kept, kind, found.low, reported)
    return Estimate(value, min(ends), max(ends), departures=departures)


def _inverted_test(observed: Floats, errors: Floats, kind: Distance) -> Estimate:
    """Find the true distances that could have given the observed one.

    To try a value θ, the observed departures are moved until their distance is θ, and the
    resampled errors are added. θ is kept if the observed distance is no further from it than 95%
    of those are.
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


def largest_noise(covariance: Floats) -> float:
    """Find the value below which the largest of some normal errors stays 95% of the time.

    The errors have the mean 0 and this `covariance` matrix, and their signs are ignored.

    >>> round(largest_noise(np.ones((3, 3))), 1), round(largest_noise(np.eye(3)), 1)
    (2.0, 2.4)
    """
    variances, directions = np.linalg.eigh(covariance)
    root = directions * np.sqrt(variances.clip(0)) @ directions.T
    errors = _standard_normals(len(covariance)) @ root
    return _upper(np.abs(errors).max(axis=1))


@cache
def _standard_normals(columns: int) -> Floats:
    return np.random.default_rng(0).standard_normal((4000, columns))
