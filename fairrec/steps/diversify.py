"""Optimise MIL directly: maximise Σ score − strength · Σ rec(i)² / users.

Herfindahl and MIL are both linear in Σ rec(i)², so this is their exact trade against score. Each
user in turn re-picks her best items at the others' current choices. No turn lowers the objective.

A reranker in production cannot take turns. For an uploaded system, each item gets a fixed price
instead, at which users' separate choices come to nearly the same lists.
"""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fairrec.base import Floats, Ints, PublicError, tally
from fairrec.compute import kernel, spread
from fairrec.data.notes import Note
from fairrec.data.training import Pairs, Training
from fairrec.metrics.diversity import highest_mil, mil_of
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Scorer, blocks
from fairrec.progress import checkpoint
from fairrec.shipping.rules import Crowding, Gains, gains
from fairrec.steps.market import DEPTH, Market, Rprop, max_depth
from fairrec.steps.ruled import Ruled, Shortlisted
from fairrec.steps.step import Context, Step

MAX_STRENGTH = 4096.0
MAX_TRIALS = 40
MIL_TOLERANCE = 0.005
"""A search for a MIL ends once it overshoots by at most this share of 1 - MIL."""

MAX_PASSES = 12
SETTLED = 0.005
"""Passes end once fewer than this share of slots change."""

JITTERS = (0.02, 0.1, 0.5)
"""The sizes of offsets to try, where the mean item of a user's own list is worth 1.

They let users with equal scores choose differently at fixed prices. The smallest with which the
prices converge is used.
"""

MAX_ROUNDS = 60
FIRST_STEP = 0.05
GAP_TOLERANCE = 0.003
"""Fixed prices have converged once the duality gap is at most this share of what they gain."""


@dataclass(frozen=True)
class Diversified(Shortlisted):
    """The result of taking turns. A score is (score − low) / span, less the price of crowding."""

    low: Floats
    span: Floats
    crowding: Floats
    chosen: Ints

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        scaled = (self.inner.pairs(training, pairs) - self.low[pairs.user]) / self.span[pairs.user]
        return (scaled - self.crowding[pairs.item]).astype(np.float32)

    def lists(self, training: Training, size: int) -> Ints:
        """Return the chosen items in the order of their own scores. Order does not affect MIL."""
        return self.chosen


class PricedDiversified(Ruled):
    """The result at fixed prices. A pair's score depends on the user's other candidates."""

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        rule = self.rule
        assert isinstance(rule, Crowding)
        _, low, span = gains(self.inner.top(training, Keep(rule.depth)).scores, rule.list_size)
        scaled = (self.inner.pairs(training, pairs) - low[pairs.user]) / span[pairs.user]
        return rule.priced(scaled, self._requests(pairs.user, pairs.item))

    def lists(self, training: Training, size: int) -> Ints:
        def choose(users: slice) -> Ints:
            found = self.candidates(training, users, None)  # in the order of their own scores
            best = found.best(size, training.ties).items
            chosen = np.zeros(found.items.shape, dtype=bool)
            for column in best.T:
                chosen |= found.items == column[:, None]
            chosen &= found.items >= 0
            best[best >= 0] = found.items[chosen]
            return best

        runs = list(blocks(training.n_users, self.rule.depth or size))
        return np.vstack(spread(choose, runs, training.threads))


def _scaled_candidates(scorer: Scorer, context: Context, depth: int) -> tuple[Ints, Gains]:
    """Return each user's best items and their scaled scores.

    The last result is cached on the fold, because a slider asks for it at every strength.
    """
    kept, shape = context.training.indexes, (depth, context.list_size)
    of_scorer, of_shape, made = kept.pop(_scaled_candidates, (None, None, None))
    if of_scorer is not scorer or of_shape != shape:
        del made, of_scorer  # before the new ones take their room
        found = scorer.top(context.training, Keep(depth))
        made = found.items, gains(found.scores, context.list_size)
    kept[_scaled_candidates] = scorer, shape, made
    return made


class _Choices(ABC):
    """Users' scaled candidates, and what they choose among them at one strength."""

    def __init__(self, scorer: Scorer, context: Context, depth: int) -> None:
        self.scorer, self.context, self.size = scorer, context, context.list_size
        self.items, (gain, self.low, self.span) = _scaled_candidates(scorer, context, depth)
        self.gain = gain.astype(np.float32, copy=False)
        self.users = max(int((self.items[:, 0] >= 0).sum()), 1)
        self.strength = 0.0

    @abstractmethod
    def at_strength(self, strength: float) -> Self:
        """Return the choices at another strength."""

    @abstractmethod
    def lists(self) -> Ints: ...

    @abstractmethod
    def result(self) -> Scorer: ...

    def search_for_mil(self, mil: float) -> tuple[Self, float]:
        """Return the choices at about the least strength that gives this MIL, and their MIL.

        If no strength gives it, they are those of the last strength that was tried.
        """
        if not (reached := mil_of(self.lists())) < mil:
            return self, reached
        tried, best, strength, factor, was_short = self, None, 1 / 4, 4.0, True
        for _ in range(MAX_TRIALS):
            reached = mil_of((tried := tried.at_strength(strength)).lists())
            short = reached < mil
            if not short and (best is None or reached < best[1]):
                best = tried, reached
            if (short and strength >= MAX_STRENGTH) or 0 <= reached - mil <= MIL_TOLERANCE * (
                1 - mil
            ):
                break
            # Picks carry over between trials, so no bracket stays valid: walk, in shrinking steps.
            if short != was_short:
                factor, was_short = factor**0.5, short
            strength = min(strength * factor ** (1 if short else -1), MAX_STRENGTH)
        return best or (tried, reached)

    @property
    def unit_price(self) -> float:
        """The amount that one more recommendation of an item adds to its price."""
        return 2 * self.strength / self.users


class _Turns(_Choices):
    """Users take turns to pick their best items, given the others' current choices."""

    def __init__(self, scorer: Scorer, context: Context, depth: int) -> None:
        super().__init__(scorer, context, depth)
        places = np.arange(self.size, dtype=np.int32)
        self.picks = np.where(self.items[:, : self.size] >= 0, places, np.int32(-1))
        self.counts = tally(self.lists(), context.training.n_items)

    def lists(self) -> Ints:
        places = np.sort(self.picks.view(np.uint32), axis=1).view(np.int32)  # -1 sorts last
        return np.where(places >= 0, np.take_along_axis(self.items, places, axis=1), np.int32(-1))

    def at_strength(self, strength: float) -> Self:
        new = copy(self)
        new.strength, new.picks, new.counts = strength, self.picks.copy(), self.counts.copy()
        for _ in range(MAX_PASSES):
            checkpoint()
            changed = _repick(new.items, new.gain, new.picks, new.counts, new.unit_price)
            if changed <= SETTLED * new.picks.size:
                break
        return new

    def result(self) -> Diversified:
        crowding = (self.unit_price * self.counts).astype(np.float32)
        scores = self.gain - crowding[self.items]
        user, slot = np.nonzero(self.picks >= 0)
        scores[user, self.picks[user, slot]] += self.unit_price  # nobody crowds herself
        shortlist = Candidates(self.items, scores)
        return Diversified(self.scorer, shortlist, self.low, self.span, crowding, self.lists())


class _FixedPrices(_Choices):
    """Users choose alone, at prices that equal the cost of each item's last recommendation."""

    def __init__(self, scorer: Scorer, context: Context, depth: int) -> None:
        super().__init__(scorer, context, depth)
        self.prices, self.jitter = np.zeros(context.training.n_items), 0.0
        self.offered = tally(self.items, len(self.prices)) > 0

    def lists(self) -> Ints:
        return self.result().lists(self.context.training, self.size)

    def at_strength(self, strength: float) -> Self:
        new = copy(self)
        new.strength, new.prices, new.jitter = strength, np.zeros(len(self.prices)), 0.0
        for jitter in JITTERS if strength and self.offered.any() else ():
            new.jitter = jitter
            new.prices, settled = new._search()
            if settled:
                break
        return new

    def _search(self) -> tuple[Floats, bool]:
        """Return the best prices that were found, and whether they have converged."""
        market = Market.of(self.gain, self.items, self.context, self.jitter)
        prices = np.zeros(len(self.prices))
        rprop = Rprop(len(prices), FIRST_STEP, self.jitter / 1000)
        best, start = (-np.inf, prices), None
        for _ in range(MAX_ROUNDS):
            picked, values = market.picks(-prices)
            counts = tally(picked, len(prices))
            objective = values.sum() + counts @ (prices - self.unit_price / 2 * counts)
            start = objective if start is None else start
            best = max(best, (objective, prices), key=lambda tried: tried[0])
            # No list changes if all prices move alike, so their level can be set exactly.
            prices = (
                prices + self.offered * (self.unit_price * counts - prices)[self.offered].mean()
            )
            # Any price within half a unit of unit × count is right for that count.
            excess = counts - prices / self.unit_price
            beyond = (np.abs(excess) - 0.5).clip(0)
            if self.unit_price / 2 * beyond @ (beyond + 1) <= GAP_TOLERANCE * (objective - start):
                return best[1], True
            moves = rprop.moves(np.sign(excess) * (beyond > 0))
            prices = prices + np.sign(moves) * np.minimum(
                np.abs(moves), np.abs(excess) * self.unit_price
            )
        return best[1], False

    def result(self) -> PricedDiversified:
        rule = Crowding(
            depth=self.items.shape[1],
            list_size=self.size,
            prices=self.prices,
            jitter=self.jitter,
        )
        return PricedDiversified(self.scorer, rule, self.context.user_keys)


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

    @property
    def holds_shortlists(self) -> bool:
        return True

    @property
    def searches(self) -> bool:
        return self.mil is not None

    def apply(self, scorer: Scorer, context: Context) -> Scorer:
        training, size = context.training, context.list_size
        kind = _FixedPrices if context.ships else _Turns
        most = max_depth(scorer, context)
        depth = min(DEPTH * size, most)
        choices: _Choices = kind(scorer, context, depth)
        if self.mil is None:
            return choices.at_strength(self.strength or 0).result()

        public = (
            f"diversify cannot reach MIL {self.mil:g} with these users' candidates. Ask for less."
        )
        ceiling = highest_mil(choices.users, size, training.n_items)
        if self.mil > ceiling:
            raise PublicError(
                f"diversify cannot reach MIL {self.mil:g}: with {choices.users:,} lists of {size} "
                f"from {training.n_items:,} items the maximum is {ceiling:.4f}. Ask for less.",
                public,
            )
        while True:
            choices, reached = choices.search_for_mil(self.mil)
            if reached >= self.mil:
                return choices.result()
            if depth >= most:
                best = f"{reached:.4f}" if np.isfinite(reached) else "undefined (no two full lists)"
                raise PublicError(
                    f"diversify cannot reach MIL {self.mil:g}: the most that users' candidates "
                    f"allow is {best}. Ask for less, or supply more candidates per user.",
                    public,
                )
            depth = min(4 * depth, most)
            choices = kind(scorer, context, depth)

    def remark(self, lists: Ints, training: Training) -> Note | None:
        if self.mil is None or mil_of(lists) >= self.mil:
            return None
        return Note(
            "A later step lowers MIL below diversify's target. Put diversify last to keep it."
        )

    @classmethod
    def grid(cls, scorer: Scorer, training: Training, size: int) -> list["Diversify"]:
        return [cls(strength=2.0**n) for n in range(-1, 7)]


@kernel()
def _repick(items: Ints, gain: Floats, picks: Ints, counts: Ints, unit_price: float) -> int:
    """Let each user in turn pick her list again, and return how many slots changed."""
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
            net = gain[user, place] - unit_price * counts[items[user, place]]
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
