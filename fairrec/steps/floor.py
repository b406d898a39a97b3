"""Balance with a floor: raise each provider's price until it has a share of its due exposure."""

from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints, tally
from fairrec.compute import kernel, spread
from fairrec.metrics.accuracy import rank_weights
from fairrec.models.candidates import Candidates
from fairrec.models.scorer import Scorer, blocks
from fairrec.shipping.rules import Prices
from fairrec.steps.market import Bidding, Market, shortlist, spread_of
from fairrec.steps.ruled import Ruled, Shortlisted
from fairrec.steps.step import Context

JITTER = 0.02
"""As a share of the scores' standard deviation."""

SETTLING_ROUNDS, RAISING_ROUNDS = 40, 300

DEPTH = 10
RESERVE = 10
"""A model's best items leave out most small providers. Each is also offered to this many users, at
random, for every impression that it is owed."""


class Floors(NamedTuple):
    """The least share of exposure for each provider, and each item's provider or -1."""

    shares: Floats
    codes: Ints

    def standing(self, providers: Ints) -> tuple[Floats, Floats]:
        """What each provider gets from lists that hold these providers, and what it is owed.

        Nothing is owed where the floor comes to less than one place at the bottom of a list.
        """
        weights, count = rank_weights(providers.shape[1]), len(self.shares)
        exposure = tally(providers, count, np.tile(weights, len(providers)))[:count]
        owed = self.shares * exposure.sum()
        return exposure, np.where(owed >= weights[-1], owed, 0)

    def unmet(self, lists: Ints) -> tuple[int, int]:
        """How many providers these lists leave below their floor, and how many have one."""
        exposure, owed = self.standing(np.append(self.codes, -1)[lists])
        return int(_short(exposure, owed).sum()), int(np.count_nonzero(owed))

    def shortfall(self, lists: Ints) -> float:
        """The part of all that is owed which these lists do not give."""
        exposure, owed = self.standing(np.append(self.codes, -1)[lists])
        return (owed - exposure).clip(0).sum() / owed.sum() if owed.any() else np.nan


def _short(exposure: Floats, owed: Floats) -> Flags:
    return exposure < owed * (1 - 1e-9)


def guarantee(scorer: Scorer, context: Context, floors: Floors) -> Ruled:
    """The system with about the least prices that keep every provider at its floor."""
    found = shortlist(scorer, context, DEPTH)
    scale, depth = spread_of(found.scores)[0], found.items.shape[1]
    if held := not context.ships and depth < scorer.width(context.training):
        found = _with_reserve(scorer, context, found, floors)
    count, jitter = len(floors.shares), JITTER * scale
    columns = np.append(floors.codes, -1).astype(np.int32)[found.items] % np.int32(count + 1)
    market = Market.of(found.scores, columns, context, jitter)
    reach = spread_of(found.scores)[1] + 2 * scale
    prices = _search(market, floors, context.list_size, scale, reach)
    rule = Prices(
        item_group=floors.codes, prices=prices[None], jitter=jitter, depth=None if held else depth
    )
    return Ruled(Shortlisted(scorer, found) if held else scorer, rule, context.user_keys)


def _search(market: Market, floors: Floors, size: int, scale: float, reach: float) -> Floats:
    """Prices first move both ways, to come close. Then they only rise, until nobody is short."""
    count, least = len(floors.shares), rank_weights(size)[-1]
    offered = tally(market.columns[market.scores > -np.inf], count + 1)[:count]
    prices, bidding = np.zeros(count + 1), Bidding(count, scale / 8, scale * JITTER / 100)
    best = (count + 1, prices)
    for turn in range(SETTLING_ROUNDS + RAISING_ROUNDS):
        exposure, owed = floors.standing(market.picks(prices, size)[0])
        # One that even the top of every list could not satisfy need only be in those lists.
        owed = np.where(owed > offered, offered * least, owed)
        short, own = _short(exposure, owed), prices[:count]
        if turn >= SETTLING_ROUNDS and short.sum() < best[0]:
            best = (short.sum(), prices)
        direction = (short & (own < reach)).astype(np.float64)
        if turn < SETTLING_ROUNDS:
            direction -= (exposure >= owed + least) & (own > 0)
        if not direction.any():
            return prices if short.sum() <= best[0] else best[1]
        prices = np.append((own + bidding.moves(direction)).clip(0, reach), 0)
    return best[1]


def _with_reserve(scorer: Scorer, context: Context, best: Candidates, floors: Floors) -> Candidates:
    """The shortlist, and for each user the best further item of some providers."""
    training, weights = context.training, rank_weights(context.list_size)
    owed = floors.shares * weights.sum()  # from each list
    chance = np.where(owed * training.n_users >= weights[-1], RESERVE * owed / weights.mean(), 0)
    chance = chance.clip(max=1)
    # A large provider may be owed several places in a list. It gets so many draws among its items.
    draws = np.where(chance > 0, np.ceil(2 * owed / weights.mean()), 0).astype(np.int32)
    first = np.cumsum(draws) - draws
    within = np.argsort(np.argsort(floors.codes, kind="stable"))
    drawn = np.append(draws, 0)[floors.codes]
    lot = np.where(drawn > 0, first[floors.codes] + within % drawn.clip(1), -1).astype(np.int32)
    chances = np.repeat(chance, draws)
    width = int(min(chances.sum() + 5 * np.sqrt(chances.sum()) + 1, len(chances)))
    phases = np.random.default_rng([training.seed, 6]).random((2, len(chances)))
    items = np.full((training.n_users, width), -1, np.int32)
    scores = np.full(items.shape, -np.inf, best.scores.dtype)

    def draw(users: slice) -> None:
        found = scorer.candidates(training, users, None)
        _reserve(
            users.start,
            *(np.ascontiguousarray(found.items), found.scores, best.items[users]),
            *(lot, chances, phases, items[users], scores[users]),
        )

    spread(draw, list(blocks(training.n_users, scorer.width(training))), training.threads)
    return Candidates(np.hstack([best.items, items]), np.hstack([best.scores, scores]))


@kernel()
def _reserve(
    first_user: int,
    items: Ints,
    scores: Floats,
    listed: Ints,
    lot: Ints,
    chances: Floats,
    phases: Floats,
    out_items: Ints,
    out_scores: Floats,
) -> None:
    """For each user, the best item of each lot that falls to her, less those already `listed`."""
    slot, listed_for = np.empty(len(chances), np.int32), np.full(len(lot), -1, np.int32)
    for row in range(len(scores)):
        filled = 0
        for n in range(len(chances)):
            turn = phases[0, n] + (first_user + row) * (0.1 + 0.8 * phases[1, n])
            falls = turn - np.floor(turn) < chances[n] and filled < out_items.shape[1]
            slot[n] = filled if falls else -1
            filled += falls
        for item in listed[row]:
            if item >= 0:
                listed_for[item] = row
        ids = items[min(row, len(items) - 1)]
        for place in range(scores.shape[1]):
            item = ids[place]
            if item >= 0 and lot[item] >= 0:
                at = slot[lot[item]]
                if at >= 0 and listed_for[item] != row and scores[row, place] > out_scores[row, at]:
                    out_items[row, at], out_scores[row, at] = item, scores[row, place]
