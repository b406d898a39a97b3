"""Users' shortlists under posted prices: what the steps that search for many prices share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from fairrec.base import Floats, Ints
from fairrec.compute import kernel, spread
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


@kernel()
def _pick(scores: Floats, columns: Ints, prices: Floats, picked: Ints, values: Floats) -> None:
    """Fill each user's list by insertion sort. Ties keep the order of the candidates.

    Candidates come roughly from best to worst, so most fail the first comparison.
    """
    size = picked.shape[1]
    for user in range(len(scores)):
        filled, to_beat = 0, -np.inf
        for place in range(u64(scores.shape[1])):
            column = columns[user, place]
            value = scores[user, place] + prices[u32(max(column, 0))]  # padding is -1, with -inf
            if value > to_beat:
                slot, filled = min(filled, size - 1), min(filled + 1, size)
                while slot > 0 and values[user, u64(slot - 1)] < value:
                    values[user, u64(slot)] = values[user, u64(slot - 1)]
                    picked[user, u64(slot)] = picked[user, u64(slot - 1)]
                    slot -= 1
                values[user, u64(slot)], picked[user, u64(slot)] = value, column
                if filled == size:
                    to_beat = values[user, size - 1]
