"""The inner loop of logistic PMF: one Newton system per user, or per item, sixteen at a time.

Sums are taken three columns at a time, which keeps them in registers for any number of factors.
So one compiled kernel serves all models.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, vectorised
from fairrec.models.lanes import (
    CHUNK,
    LANES,
    Lanes,
    aligned_zeros,
    everywhere,
    flag,
    gather,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    sum_of,
)
from fairrec.sparse import Rows

MAX_MOVE = 2.0
"""The most that one step may move an entity's logits, as a root mean square."""

RELATIVE_DAMPING, LEAST_PIVOT = 1e-4, 0.02
"""These keep the float32 factorisation stable when λ is tiny, and do not move the optimum."""

TILE = 16
"""This many rows are fetched before any is used, so that their waits for memory overlap."""

RELEVANT, LIVE, FLAG_BITS = 1, 2, 2
"""A member packs the other side's entity with two flags in its low bits. Padding is not `LIVE`."""

PRICES = 2
"""After an entity's parameters come the prices that its rows pay, on Σ score and Σ score²."""

MAX_RIGHTS = 1 + PRICES
"""The most right sides of a system: the gradient, and its derivative by each price."""

Triple: TypeAlias = tuple[Lanes, Lanes, Lanes]


class Batches(NamedTuple):
    """Entities (users or items) with similar numbers of rows, laid out with one in each lane."""

    entities: Ints
    """Batches × `LANES`. The last batch repeats its last entity, with no rows."""
    start: Ints
    members: Ints
    """Batch b has the rows `start[b]:start[b + 1]`."""

    @classmethod
    def of(cls, rows: Rows, entities: Ints) -> Self:
        """Lay out the rows of `entities`, which must be sorted from most rows to fewest."""
        first = rows.start[entities]
        length = rows.start[entities + 1] - first
        start = np.append(0, length[::LANES].cumsum())
        members = np.zeros((start[-1], LANES), np.int32)
        _interleave(first, length, rows.members, start, members)
        padded = np.append(entities, entities[-1:].repeat(-len(entities) % LANES))
        return cls(padded.astype(np.int32).reshape(-1, LANES), start, members)


@kernel()
def _interleave(first: Ints, length: Ints, members: Ints, start: Ints, out: Ints) -> None:
    for n in range(len(first)):
        top, lane = start[n // LANES], n % LANES
        for j in range(length[n]):
            out[np.uint64(top + j), lane] = members[np.uint64(first[n] + j)]


def parameter_table(entities: int, columns: int) -> Floats:
    """Return a zeroed table with `columns` parameters for each entity, and room for its prices."""
    return aligned_zeros(entities, -(-(columns + PRICES) // CHUNK) * CHUNK)


@vectorised(forceinline=True)
def _sigmoid(z: Lanes) -> Lanes:
    """Compute the sigmoid to within 1e-6 with no call of `exp`, from e^x = (e^(x/32))^32."""
    x = minimum(maximum(z, 0 - z), 16) * (-1 / 32)
    e = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(5):
        e *= e
    return maximum(e, z > 0) / (1 + e)


class Scratch(NamedTuple):
    """The kernel's working memory. Every row of each table is one `Lanes`."""

    stride: int
    """The number of columns, rounded up to whole triples."""
    tile: Floats
    """Column × `TILE`: the parameters of the other side's entity in each row."""
    theta: Floats
    """The parameters of the batch's own entities."""
    weights: Floats
    """Each row's weight in the Hessian."""
    pulls: Floats
    """Right side × `TILE`: each row's weight in each right side."""
    hessian: Floats
    """`stride` × `stride`, of which the lower triangle counts."""
    right: Floats
    """Right side × `stride`."""
    solved: Floats
    """Right side × `stride`: the solution for each right side."""

    @classmethod
    def of(cls, columns: int, table: Floats) -> Self:
        stride, width = -(-columns // 3) * 3, table.shape[1]
        sizes = (
            width * TILE,
            width,
            TILE,
            MAX_RIGHTS * TILE,
            stride**2,
            MAX_RIGHTS * stride,
            MAX_RIGHTS * stride,
        )
        room = aligned_zeros(sum(sizes), LANES)
        return cls(stride, *(room[a:b] for a, b in pairwise(accumulate(sizes, initial=0))))


@vectorised()
def newton_systems(
    batches: Batches,
    own: Floats,
    fixed: Floats,
    columns: int,
    offset: float,
    ridge: float,
    positives_only: bool,
    prices: Floats,
    steps: Floats,
    response: Floats,
    scratch: Scratch,
) -> None:
    """Solve for the entities' next steps while the other side stays `fixed`.

    Column 0 of `own` and `fixed` is the bias. `steps[0, e]` is the Newton step for the loss plus
    prices on Σ score and Σ score², and `steps[m, e]` is how that step answers a unit rise in the
    price of Σ score^m. `response[m - 1]` gains that sum itself in column 0, and its change along
    each of the steps in the columns after it.
    A row pays `prices`, plus those of its entity in `fixed`. With `positives_only`, only relevant
    rows enter those sums.
    """
    stride, tile, theta, weights, pulls, hessian, right, solved = scratch
    rights, members, counted = len(steps), batches.members, RELEVANT if positives_only else LIVE

    for batch in range(len(batches.entities)):
        for a in range(0, own.shape[1], CHUNK):
            gather(own, batches.entities, batch, 0, a, theta, a, 1)
        zero = total = squares = everywhere(0)
        for a in range(stride):
            if a >= columns:
                store(theta, a, zero)
            store(right, a, ridge * load(theta, a))
            for r in range(1, rights):
                store(right, r * stride + a, zero)
            for b in range(a + 1):
                store(hessian, a * stride + b, zero)
        bias = offset + load(theta, 0)
        store(theta, 0, everywhere(1))

        for first in range(batches.start[batch], batches.start[batch + 1], TILE):
            size = min(TILE, batches.start[batch + 1] - first)
            for a in range(0, fixed.shape[1], CHUNK):
                for n in range(size):
                    gather(fixed, members, first + n, FLAG_BITS, a, tile, a * TILE + n, TILE)
            for a in range(0, columns, 3):  # each row's logit takes the place of its bias
                t = _triple(theta, a, 1)
                for n in range(size):
                    x, logit = _triple(tile, a * TILE + n, TILE), load(tile, n) if a else bias
                    store(tile, n, logit + t[0] * x[0] + t[1] * x[1] + t[2] * x[2])
            for n in range(size):
                store(tile, n, _sigmoid(load(tile, n)) * flag(members, first + n, LIVE))
            for n in range(size):
                s = load(tile, n)
                weight, pull = s * (1 - s), s - flag(members, first + n, RELEVANT)
                if rights > 1:
                    s *= flag(members, first + n, counted)
                    slope, paid = s * (1 - s), columns * TILE + n
                    quadratic = 2 * (prices[1] + load(tile, paid + TILE))
                    price = prices[0] + load(tile, paid) + quadratic * s
                    pull += price * slope
                    weight += slope * maximum(price * (1 - 2 * s) + quadratic * slope, 0)
                    total, squares = total + s, squares + s * s
                    store(pulls, TILE + n, slope)
                    store(pulls, 2 * TILE + n, 2 * s * slope)
                store(tile, n, everywhere(1))
                store(pulls, n, pull)
                store(weights, n, weight)
            for a in range(0, columns, 3):
                _add_diagonal(tile, weights, pulls, size, a, hessian, stride, right)
                for b in range(0, a, 3):
                    _add_block(tile, weights, size, a, b, hessian, stride)
                for r in range(1, rights):
                    row = _triple(right, r * stride + a, 1)
                    for n in range(size):
                        x = _triple(tile, a * TILE + n, TILE)
                        row = _plus(row, load(pulls, r * TILE + n), x)
                    _store_triple(right, r * stride + a, row)

        _solve(hessian, ridge, right, solved, columns, stride, rights)
        for r in range(rights):
            for a in range(columns):
                for back in range(LANES):  # backwards, so that padding is written over
                    lane = np.uint32(LANES - 1 - back)
                    entity = np.uint32(batches.entities[batch, lane])
                    steps[r, entity, a] = solved[np.uint64(r * stride + a), lane]
        for moment in range(1, rights):  # lanes with no rows add nothing
            response[moment - 1, 0] += sum_of(total if moment == 1 else squares)
            for r in range(rights):
                change = zero
                for a in range(columns):
                    change += load(right, moment * stride + a) * load(solved, r * stride + a)
                response[moment - 1, r + 1] += sum_of(change)


@vectorised(forceinline=True)
def _triple(table: Floats, row: int, step: int) -> Triple:
    return load(table, row), load(table, row + step), load(table, row + 2 * step)


@vectorised(forceinline=True)
def _store_triple(table: Floats, row: int, values: Triple) -> None:
    store(table, row, values[0])
    store(table, row + 1, values[1])
    store(table, row + 2, values[2])


@vectorised(forceinline=True)
def _plus(sums: Triple, factor: Lanes, x: Triple) -> Triple:
    return sums[0] + factor * x[0], sums[1] + factor * x[1], sums[2] + factor * x[2]


@vectorised(forceinline=True)
def _add_block(
    tile: Floats, weights: Floats, size: int, a: int, b: int, hessian: Floats, stride: int
) -> None:
    """Add the tile's rows to the Hessian's three rows from a and three columns from b."""
    at = a * stride + b
    top, middle = _triple(hessian, at, 1), _triple(hessian, at + stride, 1)
    bottom = _triple(hessian, at + 2 * stride, 1)
    for n in range(size):
        x, y = _triple(tile, a * TILE + n, TILE), _triple(tile, b * TILE + n, TILE)
        weight = load(weights, n)
        top = _plus(top, weight * x[0], y)
        middle = _plus(middle, weight * x[1], y)
        bottom = _plus(bottom, weight * x[2], y)
    _store_triple(hessian, at, top)
    _store_triple(hessian, at + stride, middle)
    _store_triple(hessian, at + 2 * stride, bottom)


@vectorised(forceinline=True)
def _add_diagonal(
    tile: Floats,
    weights: Floats,
    pulls: Floats,
    size: int,
    a: int,
    hessian: Floats,
    stride: int,
    gradient: Floats,
) -> None:
    """Add the tile's rows to a 3 × 3 diagonal block of the Hessian, and to the gradient."""
    at = a * stride + a
    top, middle = _triple(hessian, at, 1), _triple(hessian, at + stride, 1)
    bottom, slopes = _triple(hessian, at + 2 * stride, 1), _triple(gradient, a, 1)
    for n in range(size):
        x, weight = _triple(tile, a * TILE + n, TILE), load(weights, n)
        top = _plus(top, weight * x[0], x)
        middle = _plus(middle, weight * x[1], x)
        bottom = _plus(bottom, weight * x[2], x)
        slopes = _plus(slopes, load(pulls, n), x)
    store(hessian, at, top[0])
    store(hessian, at + stride, middle[0])
    store(hessian, at + stride + 1, middle[1])
    _store_triple(hessian, at + 2 * stride, bottom)
    _store_triple(gradient, a, slopes)


@vectorised(forceinline=True)
def _solve(
    system: Floats, ridge: float, right: Floats, out: Floats, columns: int, stride: int, rights: int
) -> None:
    """Add the ridge, factorise in place, and give each right side its damped step downhill."""
    for a in range(columns):
        diagonal = load(system, a * stride + a) + ridge
        store(system, a * stride + a, diagonal * (1 + RELATIVE_DAMPING) + LEAST_PIVOT)
    curvature = load(system, 0)

    for a in range(columns):  # Cholesky, with the diagonal inverted
        for b in range(a + 1):
            total = load(system, a * stride + b)
            for c in range(b):
                total -= load(system, a * stride + c) * load(system, b * stride + c)
            if a == b:
                store(system, a * stride + b, 1 / sqrt(maximum(total, LEAST_PIVOT)))
            else:
                store(system, a * stride + b, total * load(system, b * stride + b))
    damping = everywhere(1)
    for top in range(0, rights * stride, stride):
        decrement = everywhere(0)
        for a in range(columns):
            total = load(right, top + a)
            for b in range(a):
                total -= load(system, a * stride + b) * load(out, top + b)
            total *= load(system, a * stride + a)
            store(out, top + a, total)
            decrement += total * total
        if top == 0:
            damping = -1 / maximum(sqrt(decrement / curvature) * (1 / MAX_MOVE), 1)
        for a in range(columns - 1, -1, -1):
            total = damping * load(out, top + a)
            for b in range(a + 1, columns):
                total -= load(system, b * stride + a) * load(out, top + b)
            store(out, top + a, total * load(system, a * stride + a))
