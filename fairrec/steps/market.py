"""Users' shortlists under posted prices: what the steps that search for many prices share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, spread
from fairrec.lanes import (
    LANES,
    everywhere,
    highest,
    load,
    lowest_bit,
    maximum,
    minimum,
    reaching,
    store,
)
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer, blocks
from fairrec.progress import checkpoint
from fairrec.shipping.rules import offsets
from fairrec.steps.step import Context

DEPTH = 30
"""Candidates per list position."""

MAX_CELLS = 100_000_000

CELLS_PER_OFFSET = 16
"""Hashing an offset takes the room of so many scores."""

ROWS_PER_WORD = 64 // LANES
u32, u64 = np.uint32, np.uint64


def deepest(scorer: Scorer, context: Context) -> int:
    """The most candidates per user that there are, and that memory allows."""
    size, users = context.list_size, context.training.n_users
    return max(min(scorer.width(context.training), max(MAX_CELLS // users, 2 * size)), size)


def shortlist(scorer: Scorer, context: Context, depth: int = DEPTH) -> Candidates:
    """Each user's best `depth` per list position; of an uploaded system, all that it has."""
    most = deepest(scorer, context)
    return scorer.top(
        context.training, Keep(most if context.ships else min(depth * context.list_size, most))
    )


class Dispersion(NamedTuple):
    deviation: float
    """The standard deviation, or 1 if that is 0."""
    extent: float
    """From the lowest to the highest."""


def dispersion(scores: Floats) -> Dispersion:
    """Of the finite scores."""
    finite = scores[np.isfinite(scores)].astype(np.float64)
    if not finite.size:
        return Dispersion(1, 1)
    return Dispersion(float(finite.std()) or 1, float(np.ptp(finite)))


@dataclass(frozen=True)
class Market:
    """Each candidate's score with its offset, and the column of the prices that it pays."""

    scores: Floats
    columns: Ints
    list_size: int

    @classmethod
    def of(cls, scores: Floats, columns: Ints, context: Context, jitter: float) -> Self:
        moved, keys = np.empty_like(scores), context.keys[:, None]

        def move(rows: slice) -> None:
            moved[rows] = scores[rows] + offsets(keys[rows], columns[rows], jitter)

        runs = blocks(len(scores), CELLS_PER_OFFSET * scores.shape[1])
        spread(move, list(runs), context.training.threads)
        return cls(moved, columns, context.list_size)

    def of_users(self, users: Ints) -> Self:
        return type(self)(self.scores[users], self.columns[users], self.list_size)

    def picks(self, prices: Floats) -> tuple[Ints, Floats]:
        """The column of each item in each user's list, and its priced score; -1 and 0 for none."""
        checkpoint()
        picked = np.full((len(self.scores), self.list_size), -1, np.int32)
        values = np.zeros(picked.shape)
        _pick(self.scores, self.columns, prices, picked, values)
        return picked, values


def minimise_dual(
    dual: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    bound: float,
    aim: float,
    rounds: int,
) -> Floats:
    """Prices within ±`bound`, at which no part of the gradient that `dual` gives exceeds `aim`."""
    options = {"gtol": aim, "ftol": 0, "maxfun": rounds, "maxcor": 30}
    bounds = [(-bound, bound)] * len(start)
    return scipy.optimize.minimize(
        dual, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x


class Rprop:
    """Moves each of many prices by a step of its own, which halves when its direction turns.

    It needs only the sign of each excess, so it suits counts that move in jumps and
    differ by orders of magnitude.
    """

    def __init__(self, count: int, step: float, least: float) -> None:
        self.steps, self.least = np.full(count, step), least
        self._last = np.zeros(count)

    def moves(self, direction: Floats) -> Floats:
        turn = direction * self._last
        self.steps *= np.where(turn > 0, 1.3, np.where(turn < 0, 0.5, 1))
        self.steps, self._last = self.steps.clip(self.least), direction
        return direction * self.steps


@kernel(forceinline=True)
def _reached_by(count: int, table: Floats, maxima: Floats) -> np.float32:
    """A value that `count` entries of the table reach, and few more: `count` disjoint maxima do."""
    for part in range(len(maxima)):
        top = everywhere(-np.inf)
        for row in range(part, len(table), len(maxima)):
            top = maximum(load(table, row), top)
        store(maxima, part, top)
    least = everywhere(np.inf)  # of the maxima that fewer than `count` others beat
    for part in range(len(maxima)):
        own, beaten_by = load(maxima, part), everywhere(0)
        for other in range(len(maxima)):
            for lane in range(LANES):
                beaten_by += maxima[other, lane] > own
        ruled_out = (beaten_by - (count - 0.5)) * np.inf
        least = minimum(least, maximum(own, ruled_out))
    return -highest(0 - least)[0]


@kernel()
def _pick(scores: Floats, columns: Ints, prices: Floats, picked: Ints, values: Floats) -> None:
    """Only the few candidates that are near the top in float32 are sorted. Ties keep order."""
    size, width = picked.shape[1], scores.shape[1]
    rows = -(-width // LANES)
    priced, table = np.full(rows * LANES, -np.inf), np.full((rows, LANES), -np.inf, np.float32)
    rounded = table.ravel()
    maxima = np.empty(((size + size // 2) // LANES + 1, LANES), np.float32)
    for user in range(len(scores)):
        for place in range(u64(width)):
            price = prices[u32(max(columns[user, place], 0))]  # padding has no column, and -inf
            rounded[place] = priced[place] = scores[user, place] + price
        least, filled = _reached_by(size, table, maxima), 0
        for first in range(0, rows, ROWS_PER_WORD):
            bits = u64(0)
            for row in range(first, min(first + ROWS_PER_WORD, rows)):
                bits |= u64(reaching(load(table, row), least)) << u64((row - first) * LANES)
            while bits:
                at, bits = u64(first * LANES) + lowest_bit(bits), bits & bits - u64(1)
                value = priced[at]
                if value > (values[user, size - 1] if filled == size else -np.inf):
                    slot, filled = min(filled, size - 1), min(filled + 1, size)
                    while slot > 0 and values[user, u64(slot - 1)] < value:
                        values[user, u64(slot)] = values[user, u64(slot - 1)]
                        picked[user, u64(slot)] = picked[user, u64(slot - 1)]
                        slot -= 1
                    values[user, u64(slot)], picked[user, u64(slot)] = value, columns[user, at]
