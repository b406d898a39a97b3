"""Users' shortlists under posted prices: what the steps that search for many prices share."""

from dataclasses import dataclass

import numpy as np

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


def spread_of(scores: Floats) -> tuple[float, float]:
    """The standard deviation of the finite scores, and their range. Neither is 0."""
    finite = scores[np.isfinite(scores)].astype(np.float64)
    if not finite.size:
        return 1, 1
    return float(finite.std()) or 1, float(np.ptp(finite))


@dataclass(frozen=True)
class Market:
    """Each candidate's score with its offset, and the column of the prices that it pays."""

    scores: Floats
    columns: Ints

    @classmethod
    def of(cls, scores: Floats, columns: Ints, context: Context, jitter: float) -> "Market":
        moved, keys = np.empty_like(scores), context.keys[:, None]

        def move(rows: slice) -> None:
            moved[rows] = scores[rows] + offsets(keys[rows], columns[rows], jitter)

        spread(move, list(blocks(*scores.shape)), context.training.threads)
        return cls(moved, columns)

    def picks(self, prices: Floats, size: int) -> tuple[Ints, Floats]:
        """The column of each item in each user's list, and its priced score; -1 and 0 for none."""
        checkpoint()
        picked = np.full((len(self.scores), size), -1, np.int32)
        values = np.full(picked.shape, -np.inf)
        _pick(self.scores, self.columns, prices, picked, values)
        return picked, np.where(picked >= 0, values, 0)


class Bidding:
    """Moves each of many prices by a step of its own, which halves when its direction turns.

    That is Rprop. It needs only the sign of each excess, so it suits counts that move in jumps and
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
    last = picked.shape[1] - 1
    for user in range(len(scores)):
        mine, worth = picked[user], values[user]
        for place in range(scores.shape[1]):
            column = columns[user, place]
            value = scores[user, place] + prices[column]
            if value > worth[last]:
                slot = last
                while slot > 0 and worth[slot - 1] < value:
                    worth[slot], mine[slot] = worth[slot - 1], mine[slot - 1]
                    slot -= 1
                worth[slot], mine[slot] = value, column
