"""Each group's sums under many permutations of the labels.

Any rotation of shuffled labels is a random permutation too. So one shuffle serves for up to
`MAX_ROTATIONS` permutations, whose sums are taken side by side.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fairrec import streams
from fairrec.base import Floats, Ints
from fairrec.compute import vectorised
from fairrec.progress import checkpoint
from fairrec.stats.intervals import Resampler, sum_rows

MAX_ROTATIONS = 50
MIN_SHIFT = 200
"""Rotations that lie this many units apart are as good as independent."""


def permuted_totals(codes: Ints, groups: int, columns: np.ndarray, resampler: Resampler) -> Floats:
    """Sum a table of units × columns by group, under the real labels and then each permutation.

    The result is (1 + permutations) × groups × columns. A unit with the code -1 takes no part.
    """
    labelled = np.flatnonzero(codes >= 0)
    labels, rows = codes[labelled].astype(np.int32), columns[labelled].astype(np.float32)
    real = sum_rows(labels, groups, rows)
    return np.concatenate([real[None], *permuted_sums(labels, groups, rows, resampler)])


def permuted_sums(
    labels: Ints,
    groups: int,
    rows: np.ndarray,
    resampler: Resampler,
    *,
    at_once: int = MAX_ROTATIONS,
    regroup: Callable[[Floats], Floats] = np.asarray,
) -> Iterator[Floats]:
    """Yield the sums of `rows` by permuted label, in blocks of permutations × groups × columns.

    There are as many permutations as `resampler` has resamples, and `at_once` in a block at most.
    `regroup` may add groups up into others: it gets a float32 array of three axes, and must change
    only the middle one.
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
            sums = np.zeros((shuffles, groups, count * width), np.float32)
            window = np.zeros((len(rows) // shift + count) * width, np.float32)
            for own_labels, own_sums in zip(shuffled, sums, strict=True):
                _add_rotations(own_labels, shift, first, count, rows, window, own_sums)
            apart = regroup(sums).reshape(shuffles, -1, count, width)
            yield apart.swapaxes(1, 2).reshape(shuffles * count, -1, width)
            left -= shuffles * count


@vectorised()
def _add_rotations(
    labels: Ints, shift: int, first: int, count: int, rows: Floats, window: Floats, sums: Floats
) -> None:
    """Add up `count` rotations. In rotation r, a label meets the row that is r shifts before it.

    Labels that are whole shifts apart meet much the same rows. Those rows are copied to `window`,
    end to end, so that one label's rows in all rotations are a single run of numbers.
    """
    units, width = rows.shape
    last = (units - 1) // shift
    for start in range(shift):
        unit = (start + (last - first) * shift) % units
        for n in range(last + count):
            for column in range(np.uint64(width)):
                window[np.uint64(n * width) + column] = rows[np.uint64(unit), column]
            unit += units - shift if unit < shift else -shift
        for n, place in enumerate(range(start, units, shift)):
            met, into = window[(last - n) * width :], sums[np.uint32(labels[np.uint64(place)])]
            for column in range(np.uint64(len(into))):
                into[column] += met[column]
