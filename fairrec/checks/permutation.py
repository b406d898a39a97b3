"""Is a difference more than chance would give?

An interval that resamples users cannot say that alone. A random half of the *items* differs from
the other half for every user alike, and among many groups one always looks odd. So the labels are
permuted among the users or items that carry them, and a difference counts only if it beats the
largest that any comparison of the audit shows in 95% of the permutations.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel
from fairrec.lanes import LANES, load, store
from fairrec.metrics.intervals import LEVEL, Resampler
from fairrec.progress import checkpoint

MAX_ROTATIONS = 50
MIN_SHIFT = 200
"""Any rotation of shuffled labels is a random permutation too, and costs no shuffle. Rotations
that lie this many units apart are as good as independent."""

UNITS_IN_CACHE = 2048


def recoded(codes: Ints, labels: Sequence[str], kept: Sequence[str]) -> Ints:
    """Indices into `kept` for indices into `labels`, and -1 for the groups that it lacks."""
    places = [kept.index(label) if label in kept else -1 for label in labels]
    return np.array([*places, -1], np.int16)[codes]


def permuted_totals(codes: Ints, groups: int, columns: np.ndarray, resampler: Resampler) -> Floats:
    """(1 + permutations) × groups × columns: each group's sums, first under the real labels.

    `codes` and `columns` have a row for each user or item. One with no group takes no part.
    """
    labelled = np.flatnonzero(codes >= 0)
    labels, rows, width = codes[labelled].astype(np.int32), columns[labelled], columns.shape[1]
    real = _rotations(labels, 0, 1, groups, _padded(rows))
    blocks = chain([real], permutations(labels, groups, rows, resampler))
    return np.concatenate([block[..., :width].astype(np.float64) for block in blocks])


def permutations(
    labels: Ints, groups: int, rows: np.ndarray, resampler: Resampler, most: int = MAX_ROTATIONS
) -> Iterator[Floats]:
    """Each group's sums under permuted labels, `most` at a time, with columns padded to `LANES`."""
    rows = _padded(rows)
    for shuffled, shift, count in _shuffles(labels, resampler):
        for turn in range(0, count, most):
            checkpoint()
            yield _rotations(shuffled[turn * shift :], shift, min(most, count - turn), groups, rows)


def _padded(rows: np.ndarray) -> Floats:
    padded = np.zeros((len(rows), rows.shape[1] + -rows.shape[1] % LANES), np.float32)
    padded[:, : rows.shape[1]] = rows
    return padded


def _rotations(labels: Ints, shift: int, turns: int, groups: int, rows: Floats) -> Floats:
    totals = np.zeros((turns, groups, rows.shape[1]), np.float32)
    _add_rotations(labels, shift, rows, totals)
    return totals


def _shuffles(labels: Ints, resampler: Resampler) -> Iterator[tuple[Ints, int, int]]:
    """Runs of labels, in each of which a permutation starts every so many places, so many times."""
    rng, units = np.random.default_rng([resampler.seed, 4]), len(labels)
    if (rotations := min(units // MIN_SHIFT, MAX_ROTATIONS)) < 2:
        each = rng.permuted(np.tile(labels, (resampler.count, 1)), axis=1)
        yield each.ravel(), units, resampler.count
        return
    for first in range(0, resampler.count, rotations):
        twice = np.tile(labels[rng.permutation(units)], 2)
        yield twice, units // rotations, min(rotations, resampler.count - first)


@kernel()
def _add_rotations(labels: Ints, shift: int, rows: Floats, totals: Floats) -> None:
    groups, bands = totals.shape[1], rows.shape[1] // LANES
    for first in range(0, len(rows), UNITS_IN_CACHE):
        for turn in range(len(totals)):
            for unit in range(first, min(first + UNITS_IN_CACHE, len(rows))):
                into = (turn * groups + labels[np.uint64(turn * shift + unit)]) * bands
                for band in range(bands):
                    total = load(totals, into + band) + load(rows, unit * bands + band)
                    store(totals, into + band, total)


def gaps_to_rest(totals: Floats) -> Floats:
    """Each group's ratios less the other groups'. The last column is the divisor."""
    rest = totals.sum(axis=1, keepdims=True) - totals
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = totals[..., :-1] / totals[..., -1:] - rest[..., :-1] / rest[..., -1:]
    return np.where(np.isfinite(gaps), gaps, 0)


class Scale(NamedTuple):
    """Puts statistics in units of how much chance moves them."""

    centre: Floats
    unit: Floats

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.unit

    @classmethod
    def of_groups(cls, values: Floats) -> Self:
        """In standard deviations, so that groups of all sizes compare. Rows are permutations."""
        spread = values.std(axis=0)
        varies = spread > 1e-6 * np.abs(values).max() + 1e-6
        return cls(values.mean(axis=0), np.where(varies, spread, np.inf))

    @classmethod
    def of_largest(cls, largest: Floats) -> Self:
        """From the median to the upper tail of a test's largest statistic.

        A test with many groups or a heavy tail then takes no more of the budget than any other.
        """
        median, tail = np.quantile(largest, [0.5, 0.975])
        return cls(median, np.maximum(tail - median, 0.5))


def statistics(sizes: Floats) -> tuple[Floats, Floats]:
    """From (1 + permutations) × groups: the groups' statistics, and each permutation's largest."""
    z = Scale.of_groups(sizes)(sizes)
    common = Scale.of_largest(z.max(axis=1))(z)
    return common[0], common[1:].max(axis=1)


def threshold(by_chance: Iterable[Floats]) -> float:
    """What a statistic must exceed, so that chance alone yields any at most 5% of the time."""
    columns = [column for column in by_chance if len(column)]
    largest = np.sort(np.max(columns, axis=0)) if columns else np.empty(0)
    at = int(np.ceil(LEVEL * (len(largest) + 1))) - 1
    return float(largest[at]) + 1e-3 if at < len(largest) else np.inf
