"""Selects each user's best items without sorting the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import vectorised
from fairrec.data.training import Ties, Training
from fairrec.models.keys import EMPTY, key_of, prune, unpack

u64 = np.uint64
STRIDE = 32
"""Scores are tested in blocks of this size, which are skipped if none reaches the threshold."""

MAXIMA = 128
"""About this many running maxima fill the processor's vector registers."""

SPARE_KEYS = 16


class Keep(NamedTuple):
    """How many items a caller needs for each user: in all, or from each item group."""

    size: int
    per_group: bool = False

    def runs(self, training: Training) -> int:
        """Return how many runs of `size` items a user gets. Items with no group form the last."""
        return len(training.groups.labels) + 1 if self.per_group else 1

    def run_of_items(self, training: Training) -> Ints:
        """Return the run that each item belongs to."""
        if not self.per_group:
            return np.zeros(training.n_items, np.int16)
        return training.groups.codes[: training.n_items] % np.int16(self.runs(training))


@dataclass(frozen=True)
class Candidates:
    """One row of scored items per user. A score of -inf marks an empty or ineligible slot.

    `items` has the shape of `scores`, or a single row that all users share. Padding is item -1.
    """

    items: Ints
    scores: Floats

    @classmethod
    def of_keys(cls, keys: Ints, count: int, ties: Ties) -> Self:
        """Decode the `count` best keys of each row, from best to worst. Sorts `keys` in place."""
        keys.sort(axis=1)
        items = np.empty((len(keys), count), np.int32)
        scores = np.empty(items.shape, np.float32)
        unpack(keys, ties.order, items, scores)
        return cls(items, scores)

    @classmethod
    def side_by_side(cls, runs: Sequence[Self]) -> Self:
        if len(runs) == 1:
            return runs[0]
        return cls(np.hstack([r.items for r in runs]), np.hstack([r.scores for r in runs]))

    def with_scores(self, scores: Floats) -> Self:
        return type(self)(self.items, scores)

    def best(self, count: int, ties: Ties, above: float = -np.inf) -> Self:
        """Return each row's `count` best candidates in order, among scores that exceed `above`."""
        if self.scores.dtype == np.float64:
            return self._best_by_sorting(count, ties)
        scores = np.ascontiguousarray(self.scores)
        keys = np.full((len(scores), 2 * count + SPARE_KEYS), EMPTY)
        lowest = np.nextafter(np.float32(above), np.float32(np.inf))
        _shortlist(np.ascontiguousarray(self.items), scores, ties.rank, count, lowest, keys)
        return self.of_keys(keys, count, ties)

    def _best_by_sorting(self, count: int, ties: Ties) -> Self:
        """Do the same as `best` for uploaded float64 scores, which float32 keys would blur."""
        room = ((0, 0), (0, count))
        scores = np.pad(self.scores, room, constant_values=-np.inf)
        items = np.pad(np.broadcast_to(self.items, self.scores.shape), room)
        order = np.lexsort((ties.rank[items], -scores))[:, :count]
        items, scores = (np.take_along_axis(table, order, axis=1) for table in (items, scores))
        return type(self)(np.where(scores > -np.inf, items, -1), scores)

    def keep(self, keep: Keep | None, training: Training) -> Self:
        """Return the candidates that `keep` asks for, or all of them if it is None."""
        if keep is None:
            return self
        if not keep.per_group:
            return self.best(keep.size, training.ties)
        group = training.groups.codes[self.items]
        runs = [
            self._only(group == code).best(keep.size, training.ties)
            for code in (*range(len(training.groups.labels)), -1)
        ]
        return self.side_by_side(runs)

    def _only(self, wanted: np.ndarray) -> Self:
        if len(self.items) > 1:
            return self.with_scores(np.where(wanted, self.scores, -np.inf))
        columns = np.flatnonzero(wanted)
        return type(self)(self.items[:, columns], self.scores.take(columns, axis=1))


@vectorised()
def _threshold(scores: Floats, count: int, maxima: Floats) -> float:
    """Return a score that at least `count` entries reach: the least of `count` disjoint maxima."""
    width = u64(len(maxima))
    if len(scores) < 2 * len(maxima):
        return -np.inf
    for j in range(width):
        maxima[j] = scores[j]
    for first in range(len(maxima), len(scores) - len(maxima) + 1, len(maxima)):
        for j in range(width):
            score = scores[u64(first) + j]
            maxima[j] = score if score > maxima[j] else maxima[j]
    threshold = np.inf
    for part in range(count):
        highest = maxima[part]
        for j in range(part, len(maxima), count):
            highest = max(highest, maxima[j])
        threshold = min(threshold, highest)
    return threshold


@vectorised()
def _shortlist(
    items: Ints, scores: Floats, tie_rank: Ints, count: int, lowest: float, out: Ints
) -> None:
    """Fill each row of `out` with keys, unordered, among which are the `count` smallest."""
    width = scores.shape[1]
    maxima = np.empty(count * -(-MAXIMA // count), dtype=np.float32)
    keys = np.empty(width + 1, dtype=np.int64)
    for row in range(len(scores)):
        ids, line = items[min(row, len(items) - 1)], scores[row]
        threshold, size = max(np.float32(_threshold(line, count, maxima)), lowest), u64(0)
        for first in range(0, width, STRIDE):
            last = min(first + STRIDE, width)
            if last - first == STRIDE:
                reached = False
                for j in range(u64(STRIDE)):
                    reached |= line[u64(first) + j] >= threshold
                if not reached:
                    continue
            for j in range(u64(first), u64(last)):
                keys[size] = j
                size += u64(line[j] >= threshold)
        for n in range(size):
            at = u64(keys[n])
            keys[n] = key_of(line[at], tie_rank[ids[at]])
        for n in range(prune(keys, np.int64(size), count, out.shape[1])[0]):
            out[row, n] = keys[n]
