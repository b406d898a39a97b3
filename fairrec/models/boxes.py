"""Each user's largest dot products with short item vectors, found without scoring most items.

The items sit in a tree of bounding boxes. A box's best possible score is Σ max(a·low, a·high). The
search opens the most promising box first, and skips any that cannot beat the list's last entry.
Bounds and scores are summed in one order, and rounding is monotone, so the lists are exact.
"""

from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel
from fairrec.data.training import Ties
from fairrec.models.keys import key_of, replace_worst, score_of
from fairrec.models.lanes import (
    LANES,
    Lanes,
    everywhere,
    highest,
    load,
    maximum,
    multiply_add,
    reaching,
    store,
)
from fairrec.sparse import Rows

MAX_LENGTH = 16
"""Boxes around longer vectors are too loose to save anything."""

_LOWEST = np.finfo(np.float32).min


class BoxTree(NamedTuple):
    """Nodes of `LANES` boxes each, from the root down. The last level's boxes are single items."""

    bounds: Floats
    """For each node and coordinate, a row of lows and a row of highs. NaN marks no box."""
    tie_rank: Ints
    """For each box, the lowest tie rank of the items in it."""
    first_node: Ints
    """The index of each level's first node."""

    @classmethod
    def of(cls, vectors: Floats, tie_rank: Ints, user_scale: Floats) -> Self:
        """Build the tree.

        Args:
            vectors: Items × coordinates.
            tie_rank: Each item's tie rank.
            user_scale: The typical size of each coordinate of users' vectors. It affects only the
                speed of a search, never its result.
        """
        order = _neighbours_together(vectors * user_scale)
        low = high = vectors[order].T
        rank = tie_rank[order]
        levels: list[tuple[Floats, Ints]] = []
        while not levels or len(rank) > 1:
            low, high, rank = _in_nodes(low, np.nan), _in_nodes(high, np.nan), _in_nodes(rank, None)
            levels.insert(0, (np.stack([low, high]).transpose(2, 1, 0, 3), rank))
            low, high, rank = np.fmin.reduce(low, -1), np.fmax.reduce(high, -1), rank.min(axis=-1)
        bounds, ranks = zip(*levels, strict=True)
        first_node = np.cumsum([0, *map(len, ranks[:-1])])
        return cls(np.concatenate(bounds).reshape(-1, LANES), np.concatenate(ranks), first_node)

    def search(self, vectors: Floats, users: Ints, seen: Rows, ties: Ties, heaps: Ints) -> None:
        """Add each user's best unseen items to her heap, in place.

        Args:
            vectors: Users × coordinates.
            users: The rows of `vectors`, `seen` and `heaps` to search for.
            seen: Each user's items to leave out.
            ties: The order of items with equal scores.
            heaps: Users × list size, of the keys that `keys.key_of` makes.
        """
        _search(*self, np.ascontiguousarray(vectors), users, *seen, ties.order, heaps)


def _in_nodes(boxes: np.ndarray, padding: float | None) -> np.ndarray:
    """Cut the last axis into nodes, and fill the last node with `padding`, or else its last box."""
    count = boxes.shape[-1]
    nodes = boxes.take(np.arange(count + -count % LANES), axis=-1, mode="clip")
    if padding is not None:
        nodes[..., count:] = padding
    return nodes.reshape(*boxes.shape[:-1], -1, LANES)


def _neighbours_together(points: Floats) -> Ints:
    """Order points so that each aligned run of 2ⁿ is compact, by halving along the widest side."""
    columns, order = np.ascontiguousarray(points.T), np.arange(len(points))
    half = 1 << (len(points) - 1).bit_length() >> 1
    while half >= LANES:
        whole = len(order) // (2 * half) * (2 * half)
        for runs in (order[:whole].reshape(-1, 2 * half), order[None, whole:]):
            if len(runs) and runs.shape[1] > half:
                sides = columns.take(runs, axis=1)
                widest = sides[np.ptp(sides, axis=2).argmax(axis=0), np.arange(len(runs))]
                runs[:] = np.take_along_axis(runs, widest.argpartition(half, axis=1), axis=1)
        half //= 2
    return order


@kernel(forceinline=True)
def _best_possible(bounds: Floats, node: int, vectors: Floats, user: int) -> Lanes:
    length, best = vectors.shape[1], everywhere(0)
    for a in range(length):
        weight = vectors[np.uint64(user), np.uint64(a)]
        best = multiply_add(weight, load(bounds, 2 * (node * length + a) + (weight > 0)), best)
    return maximum(best, -np.inf)


@kernel()
def _search(
    bounds: Floats,
    tie_rank: Ints,
    first_node: Ints,
    vectors: Floats,
    users: Ints,
    start: Ints,
    seen: Ints,
    tie_order: Ints,
    heaps: Ints,
) -> None:
    items_level = len(first_node) - 1
    above = np.empty((len(first_node), LANES), np.float32)
    seen_by = np.full(len(tie_order), -1, np.int32)
    for user in users:
        for at in range(np.uint64(start[user]), np.uint64(start[user + 1])):
            seen_by[np.uint32(seen[at])] = user
        level = place = 0
        floor = max(score_of(heaps[user, 0]), _LOWEST)
        unopened = _best_possible(bounds, 0, vectors, user)
        while True:
            if not reaching(unopened, floor):
                if level == 0:
                    break
                level, place = level - 1, place // LANES
                unopened = load(above, level)
                continue
            bound, lane, unopened = highest(unopened)
            rank = tie_rank[np.uint64(first_node[level] + place), lane]
            if bound == floor and key_of(bound, rank) > heaps[user, 0]:
                continue
            if level < items_level:
                child = place * LANES + lane
                inside = _best_possible(bounds, first_node[level + 1] + child, vectors, user)
                if reaching(inside, floor):
                    store(above, level, unopened)
                    level, place, unopened = level + 1, child, inside
            elif seen_by[np.uint32(tie_order[rank])] != user:
                replace_worst(heaps, user, key_of(bound, rank))
                floor = max(score_of(heaps[user, 0]), _LOWEST)
