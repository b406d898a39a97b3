"""Each user's best items, chosen without sorting the rest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, vectorised
from fairrec.data.training import Ties, Training

u64 = np.uint64
STRIDE = 32
EMPTY = np.iinfo(np.int64).max


class Keep(NamedTuple):
    """How many items a caller needs for each user: in all, or from each item group."""

    size: int
    per_group: bool = False


@dataclass(frozen=True)
class Candidates:
    """One row of scored items per user. A score of -inf marks an empty or ineligible slot.

    `items` has the shape of `scores`, or a single row that all users share. Padding is item -1.
    """

    items: Ints
    scores: Floats

    def with_scores(self, scores: Floats) -> Self:
        return type(self)(self.items, scores)

    def best(self, count: int, ties: Ties, above: float = -np.inf) -> Self:
        """The `count` highest of each row in order, of those that exceed `above`.

        A score and its tie rank are packed into one integer, so that one SIMD sort orders both.
        """
        if self.scores.dtype == np.float64:
            return self._best_by_sorting(count, ties)
        scores = np.ascontiguousarray(self.scores)
        keys = np.full((len(scores), 2 * count + 16), EMPTY)
        lowest = np.nextafter(np.float32(above), np.float32(np.inf))
        _shortlist(np.ascontiguousarray(self.items), scores, ties.rank, count, lowest, keys)
        keys.sort(axis=1)
        items = np.empty((len(scores), count), np.int32)
        values = np.empty(items.shape, np.float32)
        _unpack(keys, ties.order, items, values)
        return type(self)(items, values)

    def _best_by_sorting(self, count: int, ties: Ties) -> Self:
        """For uploaded scores that float32 would blur."""
        room = ((0, 0), (0, count))
        scores = np.pad(self.scores, room, constant_values=-np.inf)
        items = np.pad(np.broadcast_to(self.items, self.scores.shape), room)
        order = np.lexsort((ties.rank[items], -scores))[:, :count]
        items, scores = (np.take_along_axis(table, order, axis=1) for table in (items, scores))
        return type(self)(np.where(scores > -np.inf, items, -1), scores)

    def keep(self, keep: Keep | None, training: Training) -> Self:
        """What the caller asked for. Per group, items with no group come last, as one more run."""
        if keep is None:
            return self
        if not keep.per_group:
            return self.best(keep.size, training.ties)
        group = training.groups.codes[self.items]
        runs = [
            self._only(group == code).best(keep.size, training.ties)
            for code in (*range(len(training.groups.labels)), -1)
        ]
        return type(self)(np.hstack([r.items for r in runs]), np.hstack([r.scores for r in runs]))

    def _only(self, wanted: np.ndarray) -> Self:
        if len(self.items) > 1:
            return self.with_scores(np.where(wanted, self.scores, -np.inf))
        columns = np.flatnonzero(wanted)
        return type(self)(self.items[:, columns], self.scores.take(columns, axis=1))


@vectorised()
def _floor(scores: Floats, count: int, lanes: Floats) -> float:
    """A score that at least `count` entries reach: the least of `count` disjoint maxima."""
    width = u64(len(lanes))
    if len(scores) < 2 * len(lanes):
        return -np.inf
    for j in range(width):
        lanes[j] = scores[j]
    for first in range(len(lanes), len(scores) - len(lanes) + 1, len(lanes)):
        for j in range(width):
            score = scores[u64(first) + j]
            lanes[j] = score if score > lanes[j] else lanes[j]
    floor = np.inf
    for part in range(count):
        highest = lanes[part]
        for j in range(part, len(lanes), count):
            highest = max(highest, lanes[j])
        floor = min(floor, highest)
    return floor


@vectorised()
def _shortlist(
    items: Ints, scores: Floats, tie_rank: Ints, count: int, lowest: float, out: Ints
) -> None:
    """Fill each row of `out` with keys, unordered, among which are the `count` smallest."""
    width = scores.shape[1]
    lanes = np.empty(count * (127 // count + 1), dtype=np.float32)
    keys = np.empty(width + 1, dtype=np.int64)
    for row in range(len(scores)):
        ids, line = items[min(row, len(items) - 1)], scores[row]
        bits = line.view(np.int32)
        floor, size = max(np.float32(_floor(line, count, lanes)), lowest), u64(0)
        for first in range(0, width, STRIDE):
            last = min(first + STRIDE, width)
            if last - first == STRIDE:
                reached = False
                for j in range(u64(STRIDE)):
                    reached |= line[u64(first) + j] >= floor
                if not reached:
                    continue
            for j in range(u64(first), u64(last)):
                keys[size] = j
                size += u64(line[j] >= floor)
        for n in range(size):
            at = u64(keys[n])
            magnitude = np.int64(bits[at] & 0x7FFFFFFF)
            keys[n] = (magnitude if bits[at] < 0 else -magnitude) << 32 | tie_rank[ids[at]]

        turn = u64(row)
        while size > out.shape[1]:  # drop what lies beyond a random pivot, if enough remains
            turn = turn * u64(6364136223846793005) + u64(1)
            pivot, within = keys[(turn >> u64(33)) % size], 0
            for n in range(size):
                within += keys[n] <= pivot
            if within >= count:
                kept = u64(0)
                for n in range(size):
                    key = keys[kept] = keys[n]
                    kept += u64(key <= pivot)
                size = kept
        for n in range(size):
            out[row, n] = keys[n]


@kernel()
def _unpack(keys: Ints, tie_order: Ints, items: Ints, scores: Floats) -> None:
    bits = scores.view(np.int32)
    for row in range(len(items)):
        for n in range(items.shape[1]):
            key = keys[row, n]
            if key == EMPTY:
                items[row, n], scores[row, n] = -1, -np.inf
            else:
                items[row, n], high = tie_order[key & 0xFFFFFFFF], key >> 32
                bits[row, n] = -high if high <= 0 else high - 0x80000000
