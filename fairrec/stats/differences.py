"""The difference between two estimates that share their resampling weights.

Its interval is paired as far as the two rest on the same units, and is that of two independent
samples as far as they do not.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairrec.base import Floats
from fairrec.stats.distances import Departures
from fairrec.stats.intervals import LEVEL, TAILS, Estimate


def difference(new: Estimate, old: Estimate) -> Estimate:
    """Subtract `old` from `new`, whether they are means or distances.

    The two must come from one `Resampler`. The result is in their unit, and has no interval if
    either lacks one.
    """
    if new.departures and old.departures:
        return _between_distances(float(new.value - old.value), new.departures, old.departures)
    plain = new - old
    if not np.isfinite(plain.low):
        return plain
    variances = np.array([np.nanvar(side.errors) for side in (new, old)])
    wider = pooling_factor(variances, np.array([new.effective_n, old.effective_n]), np.ones(2))
    return Estimate.around(plain.value, plain.errors * np.sqrt(wider), plain.effective_n)


def pooling_factor(variances: Floats, sizes: Floats, contrast: Floats) -> float:
    """Find how much larger a contrast's variance would be if all samples' units varied alike.

    A small sample in which a rare event never happened shows no variance of its own. The factor is
    at least 1. Each array has a number for each sample: the variance of its mean, its number of
    units, and its coefficient in the contrast.

    >>> pooling_factor(np.array([0.0, 1.0]), np.array([10, 90]), np.array([1, -1]))
    9.0
    """
    own = np.square(contrast) @ variances
    pooled = variances @ np.square(sizes) / sizes.sum() * (np.square(contrast) / sizes).sum()
    return max(round(float(pooled / own), 9), 1.0) if own else 1.0


def further_outside(new: Estimate, old: Estimate, least: float, most: float) -> Estimate:
    """Estimate how much further `new` lies outside the range `least` to `most` than `old` does.

    A distance from a range is the largest of three linear pieces: below it, above it, and 0. The
    interval holds whichever of them `old` is truly on, so a gap near 0, whose sign is in doubt,
    neither widens nor narrows by chance.
    """
    slopes, offsets = np.array([-1, 1, 0]), np.array([least, -most, 0])
    gaps = np.subtract.outer(slopes * new.value + offsets, slopes * old.value + offsets)
    value, plain = float(gaps.max(axis=0).min()), difference(new, old)
    if not np.isfinite(plain.low):
        return Estimate(value)
    mirrored = replace(old, value=-old.value, errors=-old.errors)
    alone = (Estimate.around(side.value, side.errors, side.effective_n) for side in (new, old))
    own, others, both, crossed = (
        (e.high - e.low) / 2 for e in (*alone, plain, difference(new, mirrored))
    )
    reach = np.array([[both, crossed, own], [crossed, both, own], [others, others, 0]])
    low, high = (gaps - reach).max(axis=0).min(), (gaps + reach).min(axis=1).max()
    way = 1 if new.value > (least + most) / 2 else -1
    return replace(plain, value=value, low=float(low), high=float(high), errors=way * plain.errors)


def _between_distances(value: float, new: Departures, old: Departures) -> Estimate:
    """Take the widest of the resampled intervals under several truths that the data allow.

    What noise adds to a distance depends on the truth: most when groups tie, and nothing when one
    stands out. So each side is tried both shrunk to the lower end of its own interval and clear of
    any tie. The other side follows as far as the two have the same noise, so that equal inputs
    differ by exactly 0.
    """
    count = min(len(new.errors), len(old.errors))
    new, old = (side._replace(errors=side.errors[:count]) for side in (new, old))
    if count < 2 or not np.isfinite([new.least, old.least]).all():
        return Estimate(value)
    own, others = _moves(new), _moves(old)
    moves = list(zip(own, others, strict=True))
    for move, free in zip(own, others.contrary, strict=True):
        moves.append((move, _follows(old, new, move, free)))
    for move, free in zip(others, own.contrary, strict=True):
        moves.append((_follows(new, old, move, free), move))
    errors = np.array([_noise(new, first) - _noise(old, second) for first, second in moves])
    below, above = np.nanquantile(errors, TAILS, axis=1)
    binned = _reported(new, new.observed) - _reported(old, old.observed)  # KS is resampled in bins
    least, most = _triangle(new, old, others)
    low = max(binned - max(above.max(), 0), least) + min(value - binned, 0)
    high = min(binned - min(below.min(), 0), most) + max(value - binned, 0)
    return Estimate(value, float(low), float(high), errors[0] - np.nanmean(errors[0]))


class _Moves(NamedTuple):
    """Moves from the observed departures to some truths that the data allow."""

    none: Floats
    shrunk: Floats
    """The move to the lower end of the interval."""
    grown: Floats
    """The move away from a tie."""
    crossed: Floats
    """The move to the other side of a tie, if a tie is plausible."""

    @property
    def contrary(self) -> list[Floats]:
        """For each of the other side's moves, the one of these that contrasts most with it."""
        return [self.shrunk, self.grown, self.shrunk, self.none]


def _moves(side: Departures) -> _Moves:
    size, noise = side.kind.size(side.observed), np.nanquantile(side.kind.size(side.errors), LEVEL)
    shrunk = side.kind.shrink(side.observed, side.least) - side.observed
    grown = side.observed * noise / (size or 1)
    return _Moves(0 * grown, shrunk, grown, crossed=shrunk if side.least else -grown)


def _triangle(new: Departures, old: Departures, moves: _Moves) -> tuple[float, float]:
    """Two distances differ by no more than the distance of the difference between their inputs."""
    if new.errors.shape != old.errors.shape:
        return -np.inf, np.inf
    size = new.kind.size
    noise = np.nanquantile(size(new.errors - old.errors), TAILS[1])
    apart = (size(new.observed - old.observed) + noise) * np.array([-1, 1])
    truths = [old.observed + move for move in moves]
    ends = [new.reported(np.maximum(size(x) + apart, 0)) - _reported(old, x) for x in truths]
    return float(np.min(ends)), float(np.max(ends))


def _reported(side: Departures, departures: Floats) -> Floats:
    return side.reported(side.kind.size(departures))


def _noise(side: Departures, move: Floats) -> Floats:
    """Find each resample's error if the truth were `move` away from what was observed."""
    truth = side.observed + move
    return _reported(side, truth + side.errors) - _reported(side, truth)


def _follows(follower: Departures, leader: Departures, move: Floats, free: Floats) -> Floats:
    """Copy the leader's `move` as far as the two share their noise, and else take `free`."""
    if follower.errors.shape != leader.errors.shape:
        return free
    own, others, shared = (
        np.nansum(first.errors * second.errors, dtype=np.float64)
        for first, second in ((follower, follower), (leader, leader), (follower, leader))
    )
    if not own or not others:
        return free
    return move * shared / others + free * np.sqrt(max(1 - shared**2 / (own * others), 0))
