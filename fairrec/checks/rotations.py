"""Each group's sums under a thousand permutations of the labels, without a thousand shuffles.

Any rotation of shuffled labels is a random permutation too. So one shuffle serves for up to
`MAX_ROTATIONS` permutations, whose sums are taken side by side.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fairrec import streams
from fairrec.base import Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.intervals import Resampler
from fairrec.models.lanes import LANES, aligned_zeros, load, store
from fairrec.progress import checkpoint

MAX_ROTATIONS = 50
MIN_SHIFT = 200
"""Rotations that lie this many users or items apart are as good as independent."""


def permuted_sums(
    labels: Ints,
    groups: int,
    rows: np.ndarray,
    resampler: Resampler,
    *,
    at_once: int = MAX_ROTATIONS,
    regroup: Callable[[Floats], Floats] = np.asarray,
) -> Iterator[Floats]:
    """Blocks of at most `at_once` permutations × groups × columns.

    `labels` and `rows` have an entry for each user or item. `regroup` may add groups up into
    others. It gets float32 shuffles × groups × whole lanes, and changes only the middle axis.
    """
    rng = streams.rng(resampler.seed, streams.PERMUTATIONS)
    rows = np.ascontiguousarray(rows, np.float32)
    rotations = min(max(len(labels) // MIN_SHIFT, 1), MAX_ROTATIONS)
    shift, width, left = len(labels) // rotations, rows.shape[1], resampler.count
    while left:
        shuffles = max(min(at_once, left) // rotations, 1)
        shuffled = np.array([labels[rng.permutation(len(labels))] for _ in range(shuffles)])
        for first in range(0, min(rotations, left), at_once):
            checkpoint()
            count = min(at_once, rotations - first, left)
            sums = regroup(
                _rotated_sums(shuffled, groups, rows, shift, range(first, first + count))
            )
            apart = sums[..., : count * width].reshape(shuffles, -1, count, width)
            yield apart.swapaxes(1, 2).reshape(shuffles * count, -1, width)
            left -= shuffles * count


def _rotated_sums(
    shuffled: Ints, groups: int, rows: Floats, shift: int, rotations: range
) -> Floats:
    """Shuffles × groups × (rotations · columns), with the last axis padded to whole lanes."""
    units, width = rows.shape
    padded = -(-len(rotations) * width // LANES) * LANES
    sums = aligned_zeros(len(shuffled) * groups, padded).reshape(len(shuffled), groups, padded)
    window = aligned_zeros(1, units // shift * width + padded).ravel()
    for labels, own in zip(shuffled, sums, strict=True):
        _add_rotations(labels, shift, rotations.start, len(rotations), rows, window, own)
    return sums


@kernel()
def _add_rotations(
    labels: Ints, shift: int, first: int, count: int, rows: Floats, window: Floats, sums: Floats
) -> None:
    """In rotation r, the label at a place meets the row that is r shifts before it.

    Places that are whole shifts apart meet much the same rows. Those are copied to `window`, end to
    end, so that one label's rows in all rotations are a single run of numbers.
    """
    units, width = rows.shape
    bands, last = sums.shape[1] // LANES, (units - 1) // shift
    for start in range(shift):
        unit = (start + (last - first) * shift) % units
        for n in range(last + count):
            for column in range(np.uint64(width)):
                window[np.uint64(n * width) + column] = rows[np.uint64(unit), column]
            unit += units - shift if unit < shift else -shift
        for n, place in enumerate(range(start, units, shift)):
            met, into = window[(last - n) * width :], labels[np.uint64(place)] * bands
            for band in range(bands):
                store(sums, into + band, load(sums, into + band) + load(met, band))
