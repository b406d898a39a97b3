"""Packs a score and its item's tie rank into one integer key. A smaller key is a better item.

One comparison then orders by both. A search keeps a user's best keys in a heap, whose first entry
is the worst of them.
"""

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel

EMPTY = np.iinfo(np.int64).max
"""The key of a slot with no item."""


@kernel(forceinline=True)
def key_of(score: float, tie_rank: int) -> np.int64:
    bits = np.float32(score).view(np.int32)
    magnitude = np.int64(bits & 0x7FFFFFFF)
    return (magnitude if bits < 0 else -magnitude) << 32 | tie_rank


@kernel(forceinline=True)
def score_of(key: int) -> np.float32:
    if key == EMPTY:
        return np.float32(-np.inf)
    high = key >> 32
    return np.int32(-high if high <= 0 else high - 0x80000000).view(np.float32)


@kernel(forceinline=True)
def replace_worst(heaps: Ints, row: int, key: int) -> None:
    """Replace the worst key in this row's heap with `key`, which must be better."""
    at, child, one, size = np.uint64(0), np.uint64(1), np.uint64(1), np.uint64(heaps.shape[1])
    while child < size:
        child += np.uint64(heaps[row, min(child + one, size - one)] > heaps[row, child])
        if heaps[row, child] <= key:
            break
        heaps[row, at] = heaps[row, child]
        at, child = child, child + child + one
    heaps[row, at] = key


@kernel()
def prune(keys: Ints, size: int, count: int, room: int) -> tuple[int, int]:
    """Move the best of `keys[:size]` to the front, unordered: at least `count`, at most `room`.

    Returns their number, and a key that none of them exceeds.
    """
    turn, worst = np.uint64(size), EMPTY
    while size > room:  # drop what lies beyond a random pivot, if enough remains
        turn = turn * np.uint64(6364136223846793005) + np.uint64(1)
        pivot, within = keys[(turn >> np.uint64(33)) % np.uint64(size)], 0
        for n in range(np.uint64(size)):
            within += keys[n] <= pivot
        if within >= count:
            kept = np.uint64(0)
            for n in range(np.uint64(size)):
                key = keys[kept] = keys[n]
                kept += np.uint64(key <= pivot)
            size, worst = within, pivot
    return size, worst


@kernel()
def unpack(keys: Ints, tie_order: Ints, items: Ints, scores: Floats) -> None:
    """Decode the first keys of each row into `items` and `scores`, which have the same shape."""
    for row in range(len(items)):
        for n in range(items.shape[1]):
            key = keys[row, n]
            items[row, n] = -1 if key == EMPTY else tie_order[key & 0xFFFFFFFF]
            scores[row, n] = score_of(key)
