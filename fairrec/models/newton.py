"""The inner loop of logistic PMF: one Newton system per user, or per item."""

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import vectorised

TILE = 256
"""Rows gathered at a time: few enough to stay in the first-level cache."""

LANES = 32
"""Tiles are padded to a multiple of this, so that no loop ends in slow scalar steps."""

MAX_MOVE = 2.0
"""The most that one step may move an entity's logits, as a root mean square."""

f32, u64 = np.float32, np.uint64


@vectorised(inline="always")
def _sigmoid(z: np.float32) -> np.float32:
    """Accurate to 1e-6, and vectorisable where `exp` is not: e^x = (e^(x/32))^32."""
    x = min(abs(z), f32(16)) * f32(-1 / 32)
    e = f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120))
    e = f32(1) + x * (f32(1) + x * (f32(0.5) + x * e))
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    return (f32(1) if z > 0 else e) / (f32(1) + e)


@vectorised()
def newton_systems(
    entities: Ints,
    start: Ints,
    members: Ints,
    own: Floats,
    fixed: Floats,
    offset: float,
    ridge: float,
    counted_from: int,
    prices: Floats,
    price_of: Ints | None,
    steps: Floats,
    response: Floats,
    dims: tuple[int, ...],
) -> None:
    """Solve for the entities' next steps while the other side stays `fixed`.

    A row's member is twice its entity on the other side, plus its label.
    Column 0 of `own` and `fixed` is the bias. `steps[0, e]` is the Newton step for the loss plus
    `prices` on Σ score and Σ score², and `steps[m, e]` is how that step answers a unit rise in the
    price of Σ score^m. `response[m - 1]` gains that sum itself in column 0, and its change along
    each of the steps in the columns after it.
    A row pays `prices[price_of[its entity on the other side]]`, or with no `price_of`, `prices[0]`.
    Only rows whose label is at least `counted_from` enter those sums.

    `dims` is any tuple with one entry per column: its length is known when numba compiles, which
    unrolls the loops over columns.
    """
    d, sides = len(dims), steps.shape[0]
    x = np.zeros((d, TILE), f32)
    z, y, live = np.zeros(TILE, f32), np.zeros(TILE, f32), np.zeros(TILE, f32)
    weight, scaled, pull = np.zeros(TILE, f32), np.zeros(TILE, f32), np.zeros((3, TILE), f32)
    paid = np.zeros((2, TILE), f32)
    hessian, right, solved = np.zeros((d, d), f32), np.zeros((3, d), f32), np.zeros((3, d), f32)

    for e in entities:
        for a in range(d):
            for b in range(a + 1):
                hessian[a, b] = ridge if a == b else 0
            right[0, a], right[1, a], right[2, a] = ridge * own[e, a], 0, 0
        for first in range(start[e], start[e + 1], TILE):
            size = min(TILE, start[e + 1] - first)
            padded = u64((size + LANES - 1) // LANES * LANES)
            for j in range(u64(size)):
                row = u64(members[u64(first) + j] >> 1)
                for a in range(d):
                    x[a, j] = fixed[row, a]
            for j in range(u64(size)):
                y[j] = f32(np.int32(members[u64(first) + j] & 1))
            base = f32(offset) + own[e, 0]
            for j in range(padded):
                z[j] = base + x[0, j]
                x[0, j] = live[j] = f32(np.int32(j) < np.int32(size))
            for a in range(1, d):
                factor = own[e, a]
                for j in range(padded):
                    z[j] += factor * x[a, j]
            for j in range(padded):
                z[j] = s = _sigmoid(z[j])
                weight[j] = s * (f32(1) - s) * live[j]
                pull[0, j] = (s - y[j]) * live[j]
            if sides > 1:
                total = squares = f32(0)
                linear, quadratic = f32(prices[0, 0]), f32(2 * prices[0, 1])
                if price_of is not None:  # numba compiles each case on its own
                    for j in range(u64(size)):
                        group = price_of[members[u64(first) + j] >> 1]
                        paid[0, j], paid[1, j] = prices[group, 0], 2 * prices[group, 1]
                for j in range(padded):
                    if price_of is not None:
                        linear, quadratic = paid[0, j], paid[1, j]
                    s = z[j] * live[j] * f32(y[j] >= f32(counted_from))
                    slope, price = s * (f32(1) - s), linear + quadratic * s
                    pull[0, j] += price * slope
                    pull[1, j] = slope
                    pull[2, j] = f32(2) * s * slope
                    bend = price * (f32(1) - f32(2) * s) + quadratic * slope
                    weight[j] += slope * max(f32(0), bend)
                    total += s
                    squares += s * s
                response[0, 0] += total
                response[1, 0] += squares
            for a in range(d):
                for side in range(sides):
                    total = f32(0)
                    for j in range(padded):
                        total += pull[side, j] * x[a, j]
                    right[side, a] += total
                for j in range(padded):
                    scaled[j] = weight[j] * x[a, j]
                for b in range(a + 1):
                    total = f32(0)
                    for j in range(padded):
                        total += scaled[j] * x[b, j]
                    hessian[a, b] += total
        for a in range(d):  # keeps float32 safe when λ is tiny, and leaves the optimum where it is
            hessian[a, a] += f32(1e-4) * hessian[a, a] + f32(0.02)
        curvature = hessian[0, 0]

        for a in range(d):  # Cholesky in place, with the diagonal inverted
            for b in range(a + 1):
                total = hessian[a, b]
                for c in range(b):
                    total -= hessian[a, c] * hessian[b, c]
                if a == b:
                    hessian[a, a] = f32(1) / np.sqrt(max(total, f32(0.02)))
                else:
                    hessian[a, b] = total * hessian[b, b]
        damping = f32(1)
        for side in range(sides):
            decrement = f32(0)
            for a in range(d):
                total = right[side, a]
                for b in range(a):
                    total -= hessian[a, b] * solved[side, b]
                solved[side, a] = total * hessian[a, a]
                decrement += solved[side, a] * solved[side, a]
            if side == 0:
                damping = f32(-1) / max(f32(1), np.sqrt(decrement / curvature) / f32(MAX_MOVE))
            for a in range(d - 1, -1, -1):
                total = solved[side, a]
                for b in range(a + 1, d):
                    total -= hessian[b, a] * solved[side, b]
                solved[side, a] = total * hessian[a, a]
                steps[side, e, a] = damping * solved[side, a]
            for moment in range(1, sides):
                for a in range(d):
                    response[moment - 1, side + 1] += right[moment, a] * steps[side, e, a]
