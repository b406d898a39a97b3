"""What the steps that search for prices share: shortlists, the lists at given prices, and solvers.

A price is a number that is added to the scores of an item or of a group of items.
"""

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
"""A shortlist has this many candidates for each position in a list."""

MAX_CELLS = 100_000_000
"""The most candidates that all users' shortlists hold together, unless lists need more."""

CELLS_PER_OFFSET = 16
"""Hashing one offset takes the memory of this many scores."""

u32, u64 = np.uint32, np.uint64


def max_depth(scorer: Scorer, context: Context) -> int:
    """Return the most candidates per user that the scorer has and that memory allows."""
    size, users = context.list_size, context.training.n_users
    return max(min(scorer.width(context.training), max(MAX_CELLS // users, 2 * size)), size)


def shortlist(scorer: Scorer, context: Context, depth: int = DEPTH) -> Candidates:
    """Return each user's best `depth` candidates per list position, or all uploaded ones."""
    most = max_depth(scorer, context)
    return scorer.top(
        context.training, Keep(most if context.ships else min(depth * context.list_size, most))
    )


class Dispersion(NamedTuple):
    deviation: float
    """The standard deviation, or 1 if that is 0."""
    extent: float
    """The highest score minus the lowest."""


def dispersion(scores: Floats) -> Dispersion:
    """Return the standard deviation and the range of the finite scores."""
    finite = scores[np.isfinite(scores)].astype(np.float64)
    if not finite.size:
        return Dispersion(1, 1)
    return Dispersion(float(finite.std()) or 1, float(np.ptp(finite)))


@dataclass(frozen=True)
class Market:
    """Users' candidates, from which each user picks her best at any given prices."""

    scores: Floats
    """Users × candidates: each score plus its fixed offset. Padding is -inf."""
    columns: Ints
    """Users × candidates: the index of the price that each candidate gets."""
    list_size: int

    @classmethod
    def of(cls, scores: Floats, columns: Ints, context: Context, jitter: float) -> Self:
        """Build a market, adding an offset within ±`jitter` / 2 for each user and column."""
        moved, keys = np.empty_like(scores), context.keys[:, None]

        def move(rows: slice) -> None:
            moved[rows] = scores[rows] + offsets(keys[rows], columns[rows], jitter)

        runs = blocks(len(scores), CELLS_PER_OFFSET * scores.shape[1])
        spread(move, list(runs), context.training.threads)
        return cls(moved, columns, context.list_size)

    def of_users(self, users: Ints) -> Self:
        return type(self)(self.scores[users], self.columns[users], self.list_size)

    def picks(self, prices: Floats) -> tuple[Ints, Floats]:
        """Pick each user's list by score plus price. `prices` has an entry for each column.

        Returns:
            Two arrays of users × list size: each picked item's column, and its priced score. An
            empty slot has -1 and 0.
        """
        checkpoint()
        picked = np.full((len(self.scores), self.list_size), -1, np.int32)
        values = np.zeros(picked.shape)
        _pick(self.scores, self.columns, prices, picked, values)
        return picked, values


def minimise_dual(
    dual: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    bound: float,
    tolerance: float,
    max_evaluations: int,
) -> Floats:
    """Find the prices that minimise a convex dual, with L-BFGS-B.

    Args:
        dual: Returns the dual's value and gradient at some prices.
        start: The prices to start from.
        bound: Every price stays within ±`bound`.
        tolerance: The search stops once no entry of the gradient exceeds this.
        max_evaluations: The search also stops after about this many calls of `dual`.
    """
    options = {"gtol": tolerance, "ftol": 0, "maxfun": max_evaluations, "maxcor": 30}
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
        """Return each price's move, for directions of -1, 0 or 1, and adapt the step sizes."""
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
