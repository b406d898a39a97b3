"""The inner loop of logistic PMF: one Newton system per user, or per item, sixteen at a time."""

from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, vectorised
from fairrec.lanes import (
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
    triangle,
    vector,
)
from fairrec.sparse import Rows

MAX_MOVE = 2.0
"""The most that one step may move an entity's logits, as a root mean square."""

TILE = 16
"""So many rows are fetched before any is used, so that their waits for memory overlap."""

RELEVANT, LIVE, FLAG_BITS = 1, 2, 2
"""A member is the other side's entity, followed by two flags. Padding is not `LIVE`."""

PRICES = 2
"""After an entity's parameters come the prices that its rows pay, on Σ score and Σ score²."""


class Batches(NamedTuple):
    """Entities of like length side by side, with their rows' members down the lanes."""

    entities: Ints
    """Batches × `LANES`. The last batch repeats its last entity, with no rows."""
    size: int
    """The number of entities."""
    start: Ints
    members: Ints
    """Batch b has the rows `start[b]:start[b + 1]`."""

    @classmethod
    def of(cls, rows: Rows, entities: Ints) -> Self:
        """`entities` must run from the longest to the shortest."""
        first = rows.start[entities]
        length = rows.start[entities + 1] - first
        start = np.append(0, length[::LANES].cumsum())
        members = np.zeros((start[-1], LANES), np.int32)
        _interleave(first, length, rows.members, start, members)
        padded = np.append(entities, entities[-1:].repeat(-len(entities) % LANES))
        return cls(padded.astype(np.int32).reshape(-1, LANES), len(entities), start, members)


@kernel()
def _interleave(first: Ints, length: Ints, members: Ints, start: Ints, out: Ints) -> None:
    for n in range(len(first)):
        top, lane = start[n // LANES], n % LANES
        for j in range(length[n]):
            out[np.uint64(top + j), lane] = members[np.uint64(first[n] + j)]


def parameter_table(entities: int, columns: int) -> Floats:
    """With room for the prices."""
    return aligned_zeros(entities, -(-(columns + PRICES) // CHUNK) * CHUNK)


@vectorised(forceinline=True)
def _sigmoid(z: Lanes) -> Lanes:
    """Accurate to 1e-6, with no call of `exp`: e^x = (e^(x/32))^32."""
    x = minimum(maximum(z, 0 - z), 16) * (-1 / 32)
    e = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    for _ in range(5):
        e *= e
    return maximum(e, z > 0) / (1 + e)


@kernel(forceinline=True)
def _at(a: int, b: int) -> int:
    """The place of row a and column b ≤ a in a triangle."""
    return (a * (a + 1) >> 1) + b


@vectorised(forceinline=True)
def _add(table: Floats, row: int, value: Lanes) -> None:
    store(table, row, load(table, row) + value)


@vectorised()
def newton_systems(
    batches: Batches,
    own: Floats,
    fixed: Floats,
    offset: float,
    ridge: float,
    counted_from: int,
    prices: Floats,
    steps: Floats,
    response: Floats,
    tile: Floats,
    dims: tuple[int, ...],
) -> None:
    """Solve for the entities' next steps while the other side stays `fixed`.

    Column 0 of `own` and `fixed` is the bias. `steps[0, e]` is the Newton step for the loss plus
    prices on Σ score and Σ score², and `steps[m, e]` is how that step answers a unit rise in the
    price of Σ score^m. `response[m - 1]` gains that sum itself in column 0, and its change along
    each of the steps in the columns after it.
    A row pays `prices`, plus those of its entity in `fixed`. Only rows whose label is at least
    `counted_from` enter those sums.

    `dims` is any tuple with one entry per column, prices included: its length is known when numba
    compiles, which unrolls the loops over columns. `tile` is room for `TILE` times so many lanes.
    """
    width, d, sides, members = len(dims), len(dims) - PRICES, len(steps), batches.members
    x, theta, gradient, hessian = vector(dims), vector(dims), vector(dims), triangle(dims)
    # The systems leave the registers here, since the loops that solve them are not unrolled.
    # `right` holds the three right sides, and then the two sums.
    system, solved = np.empty((_at(d, 0), LANES), np.float32), np.empty((3 * d, LANES), np.float32)
    right = np.empty((3 * d + 2, LANES), np.float32)
    counted = RELEVANT if counted_from else LIVE

    for batch in range(len(batches.entities)):
        gather(own, batches.entities, batch, 0, theta, dims)
        zero = everywhere(0)
        for a in range(d):
            gradient[a] = ridge * theta[a]
        for cell in range(d, len(right)):
            store(right, cell, zero)
        for cell in range(_at(d, 0)):
            hessian[cell] = zero
        for first in range(batches.start[batch], batches.start[batch + 1], TILE):
            size = min(TILE, batches.start[batch + 1] - first)
            for n in range(size):
                gather(fixed, members, first + n, FLAG_BITS, x, dims)
                for a in range(width):
                    store(tile, n * width + a, x[a])
            for n in range(size):  # each row's score takes the place of its bias
                z = offset + theta[0] + load(tile, n * width)
                for a in range(1, d):
                    z += theta[a] * load(tile, n * width + a)
                store(tile, n * width, _sigmoid(z) * flag(members, first + n, LIVE))
            for n in range(size):
                for a in range(width):
                    x[a] = load(tile, n * width + a)
                row, s, x[0] = first + n, x[0], everywhere(1)
                weight, pull = s * (1 - s), s - flag(members, row, RELEVANT)
                if sides > 1:
                    s *= flag(members, row, counted)
                    slope, quadratic = s * (1 - s), 2 * (prices[1] + x[d + 1])
                    price = prices[0] + x[d] + quadratic * s
                    pull += price * slope
                    weight += slope * maximum(price * (1 - 2 * s) + quadratic * slope, 0)
                    _add(right, 3 * d, s)
                    _add(right, 3 * d + 1, s * s)
                    for a in range(d):
                        _add(right, d + a, slope * x[a])
                        _add(right, 2 * d + a, 2 * s * slope * x[a])
                for a in range(d):
                    gradient[a] += pull * x[a]
                    scaled = weight * x[a]
                    for b in range(d):
                        if b <= a:
                            hessian[_at(a, b)] += scaled * x[b]

        for cell in range(_at(d, 0)):
            store(system, cell, hessian[cell])
        for a in range(d):
            store(right, a, gradient[a])
        _solve(system, ridge, right, solved, d, sides)
        for lane in range(min(LANES, batches.size - batch * LANES)):
            entity = np.uint32(batches.entities[batch, lane])
            for side in range(sides):
                for a in range(d):
                    steps[side, entity, a] = solved[np.uint64(side * d + a), lane]
            for moment in range(1, sides):
                response[moment - 1, 0] += right[3 * d + moment - 1, lane]
                for side in range(sides):
                    change = np.float32(0)
                    for a in range(d):
                        change += right[moment * d + a, lane] * solved[side * d + a, lane]
                    response[moment - 1, side + 1] += change


@vectorised(forceinline=True)
def _solve(system: Floats, ridge: float, right: Floats, out: Floats, d: int, sides: int) -> None:
    """Add the ridge, factorise in place, and give each right side its damped step downhill."""
    for a in range(d):  # keeps float32 safe when λ is tiny, and leaves the optimum where it is
        store(system, _at(a, a), (load(system, _at(a, a)) + ridge) * (1 + 1e-4) + 0.02)
    curvature = load(system, 0)

    for a in range(d):  # Cholesky, with the diagonal inverted
        for b in range(a + 1):
            total = load(system, _at(a, b))
            for c in range(b):
                total -= load(system, _at(a, c)) * load(system, _at(b, c))
            scale = 1 / sqrt(maximum(total, 0.02)) if a == b else total * load(system, _at(b, b))
            store(system, _at(a, b), scale)
    damping = everywhere(1)
    for top in range(0, sides * d, d):
        decrement = everywhere(0)
        for a in range(d):
            total = load(right, top + a)
            for b in range(a):
                total -= load(system, _at(a, b)) * load(out, top + b)
            total *= load(system, _at(a, a))
            store(out, top + a, total)
            decrement += total * total
        if top == 0:
            damping = -1 / maximum(sqrt(decrement / curvature) * (1 / MAX_MOVE), 1)
        for a in range(d - 1, -1, -1):
            total = damping * load(out, top + a)
            for b in range(a + 1, d):
                total -= load(system, _at(b, a)) * load(out, top + b)
            store(out, top + a, total * load(system, _at(a, a)))
