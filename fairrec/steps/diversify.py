"""Optimise MIL directly: maximise Σ score − strength · Σ rec(i)² / users.

Herfindahl and MIL are both linear in Σ rec(i)², so this is their exact trade against score. Each
user in turn re-picks her best items at the others' current choices. No turn lowers the objective.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fairrec.base import Floats, InputError, Ints
from fairrec.compute import kernel
from fairrec.data.training import Pairs, Training
from fairrec.metrics.diversity import highest_mil, mil_of
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer
from fairrec.progress import checkpoint
from fairrec.steps.step import Context, Step

DEPTH = 30
"""Candidates per list position. More are fetched if these cannot reach the MIL asked for."""

MAX_CELLS = 100_000_000
MAX_STRENGTH = 4096.0
MAX_TRIALS = 40
CLOSE = 0.005
"""A search ends once lists overlap no more than this much less than was asked for."""

MAX_PASSES = 12
SETTLED = 0.005
"""Passes end once fewer than this share of slots change."""


@dataclass(frozen=True)
class Diversified(Scorer):
    """Scores are (score − low) / span, less the price of crowding."""

    inner: Scorer
    low: Floats
    span: Floats
    crowding: Floats
    shortlist: Candidates
    chosen: Ints

    @property
    def reported(self) -> Scorer:
        return self.inner.reported

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        scaled = (self.inner.pairs(training, pairs) - self.low[pairs.user]) / self.span[pairs.user]
        return (scaled - self.crowding[pairs.item]).astype(np.float32)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        found = Candidates(self.shortlist.items[users], self.shortlist.scores[users])
        return found.keep(keep, training)

    def lists(self, training: Training, size: int) -> Ints:
        """The chosen items in the order of their own scores: order does not affect MIL."""
        return self.chosen

    def width(self, training: Training) -> int:
        return self.shortlist.items.shape[1]


class _Market:
    """Users' current picks among their scaled candidates."""

    def __init__(self, scorer: Scorer, context: Context, depth: int) -> None:
        self.scorer, size = scorer, context.list_size
        found = scorer.top(context.training, Keep(max(depth, size)))
        self.items, available = found.items, (found.items >= 0).sum(axis=1)
        last = found.scores[np.arange(len(available)), np.maximum(available - 1, 0)]
        self.low = np.where(available > 0, last, 0)
        # Scale so that a user's worst candidate is worth 0 and her own list 1 per item.
        self.gain = found.scores
        self.gain -= self.low[:, None]
        span = self.gain[:, :size].clip(0).mean(axis=1)
        self.span = np.where(span > 0, span, 1)
        self.gain = (self.gain / self.span[:, None]).astype(np.float32, copy=False)
        places = np.arange(size, dtype=np.int32)
        self.picks = np.where(places < available[:, None], places, np.int32(-1))
        self.users = max(int((available > 0).sum()), 1)
        lists = self.lists()
        self.counts = np.bincount(lists[lists >= 0], minlength=context.training.n_items)
        self.strength = 0.0

    def lists(self) -> Ints:
        places = np.sort(self.picks.view(np.uint32), axis=1).view(np.int32)  # -1 sorts last
        return np.where(places >= 0, np.take_along_axis(self.items, places, axis=1), np.int32(-1))

    def settle(self, strength: float) -> float:
        """Let users re-pick at this strength, and return the MIL."""
        self.strength = strength
        for _ in range(MAX_PASSES):
            checkpoint()
            changed = _repick(self.items, self.gain, self.picks, self.counts, self._unit())
            if changed <= SETTLED * self.picks.size:
                break
        return mil_of(self.lists())

    def reach(self, mil: float) -> float:
        """Settle at about the least strength that gives this MIL, or else at the greatest."""
        if not (reached := mil_of(self.lists())) < mil:
            return reached
        best, strength, factor, was_short = None, 1 / 4, 4.0, True
        for _ in range(MAX_TRIALS):
            reached = self.settle(strength)
            short = reached < mil
            if not short and (best is None or reached < best[0]):
                best = (reached, strength, self.picks.copy(), self.counts.copy())
            if (short and strength >= MAX_STRENGTH) or 0 <= reached - mil <= CLOSE * (1 - mil):
                break
            # Picks carry over between trials, so no bracket stays valid: walk, in shrinking steps.
            factor = factor ** (0.5 if short != was_short else 1)
            strength, was_short = (
                min(strength * factor ** (1 if short else -1), MAX_STRENGTH),
                short,
            )
        if best:
            reached, self.strength, self.picks, self.counts = best
        return reached

    def result(self) -> Diversified:
        crowding = (self._unit() * self.counts).astype(np.float32)
        scores = self.gain - crowding[self.items]
        user, slot = np.nonzero(self.picks >= 0)
        scores[user, self.picks[user, slot]] += self._unit()  # nobody crowds herself
        shortlist = Candidates(self.items, scores)
        return Diversified(self.scorer, self.low, self.span, crowding, shortlist, self.lists())

    def _unit(self) -> float:
        """What one more recommendation of an item adds to its price."""
        return 2 * self.strength / self.users


class Diversify(Step):
    """Spread recommendations over more items, to a requested MIL or with a given strength."""

    title: ClassVar[str] = "Diversify directly"

    kind: Literal["diversify"] = "diversify"
    mil: float | None = Field(None, gt=0, le=1, description="The MIL to reach")
    strength: float | None = Field(
        None, ge=0, le=MAX_STRENGTH, description="The weight of diversity, instead of a MIL"
    )

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if (self.mil is None) == (self.strength is None):
            raise ValueError("diversify needs either mil or strength, and not both")
        return self

    def apply(self, scorer: Scorer, context: Context) -> Diversified:
        training, size = context.training, context.list_size
        deepest = min(scorer.width(training), max(MAX_CELLS // training.n_users, 2 * size))
        depth = min(DEPTH * size, deepest)
        market = _Market(scorer, context, depth)
        if self.mil is None:
            market.settle(self.strength or 0)
            return market.result()

        ceiling = highest_mil(market.users, size, training.n_items)
        if self.mil > ceiling:
            raise InputError(
                f"diversify cannot reach MIL {self.mil:g}: with {market.users:,} lists of {size} "
                f"from {training.n_items:,} items the maximum is {ceiling:.4f}. Ask for less."
            )
        while not (reached := market.reach(self.mil)) >= self.mil:
            if depth >= deepest:
                most = f"{reached:.4f}" if np.isfinite(reached) else "undefined (no two full lists)"
                raise InputError(
                    f"diversify cannot reach MIL {self.mil:g}: the most that users' candidates "
                    f"allow is {most}. Ask for less, or supply more candidates per user."
                )
            depth = min(4 * depth, deepest)
            market = _Market(scorer, context, depth)
        return market.result()

    def remark(self, lists: Ints, training: Training) -> str | None:
        if self.mil is None or mil_of(lists) >= self.mil:
            return None
        return "A later step lowers MIL below diversify's target. Put diversify last to keep it."

    @classmethod
    def grid(cls, scorer: Scorer, training: Training, size: int) -> list["Diversify"]:
        return [cls(strength=2.0**n) for n in range(-1, 7)]


@kernel()
def _repick(items: Ints, gain: Floats, picks: Ints, counts: Ints, unit: float) -> int:
    """One turn for every user. Returns how many slots changed."""
    size, changed = picks.shape[1], 0
    value, mine = np.empty(size), np.full(items.shape[1], -1)
    for user in range(len(items)):
        for slot in range(size):
            if picks[user, slot] >= 0:
                counts[items[user, picks[user, slot]]] -= 1
                mine[picks[user, slot]] = user
            value[slot], picks[user, slot] = -np.inf, -1
        for place in range(items.shape[1]):
            if gain[user, place] <= value[size - 1]:
                break  # gains only fall from here, and no price is negative
            net = gain[user, place] - unit * counts[items[user, place]]
            if net > value[size - 1]:
                slot = size - 1
                while slot > 0 and value[slot - 1] < net:
                    value[slot], picks[user, slot] = value[slot - 1], picks[user, slot - 1]
                    slot -= 1
                value[slot], picks[user, slot] = net, place
        for slot in range(size):
            if picks[user, slot] >= 0:
                counts[items[user, picks[user, slot]]] += 1
                changed += mine[picks[user, slot]] != user
    return changed
