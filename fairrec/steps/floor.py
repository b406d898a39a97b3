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

JITTERS = (0.02, 0.15, 1)
"""As shares of the scores' standard deviation. Users whose scores are alike all switch at one
price, so they need a larger one. The smallest that works is used."""

SETTLING_ROUNDS, RAISING_ROUNDS = 60, 40
HOPELESS, ENOUGH = 0.05, 0.001
"""Shares of what is owed that are still lacking: after settling, and in the end."""

SLACK, SLACK_PLACES = 0.04, 3
"""A price falls only if its provider has this share, and so many places, more than it is owed."""

DEPTH = 10
RESERVE = 10
"""A model's best items leave out most small providers. Each is also offered to this many
users for every impression that it is owed."""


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
    count, extent = len(floors.shares), spread_of(found.scores)[1]
    columns = np.append(floors.codes, -1).astype(np.int32)[found.items] % np.int32(count + 1)
    tried = []
    for jitter in (share * scale for share in JITTERS):
        market = Market.of(found.scores, columns, context, jitter)
        search = _Search(market, floors, context.list_size, highest=extent + 3 * scale)
        tried.append((search.run(scale / 8, jitter / 1000), jitter, search.prices))
        if tried[-1][0] <= ENOUGH:
            break
    lacking = min(attempt[0] for attempt in tried)
    _, jitter, prices = next(a for a in tried if a[0] <= 1.5 * lacking + ENOUGH)
    rule = Prices(
        item_group=floors.codes, prices=prices[None], jitter=jitter, depth=None if held else depth
    )
    return Ruled(Shortlisted(scorer, found) if held else scorer, rule, context.user_keys)


class _Search:
    """Prices first move both ways, to come close. Then they only rise, until nobody is short."""

    prices: Floats
    short: Flags
    lacking: float

    def __init__(self, market: Market, floors: Floors, size: int, highest: float) -> None:
        self.market, self.floors, self.size, self.highest = market, floors, size, highest
        self.count, self.place = len(floors.shares), rank_weights(size)[-1]
        self.offered = tally(market.columns[market.scores > -np.inf], self.count + 1)[:-1]
        self._post(np.zeros(self.count))

    def run(self, step: float, least_step: float) -> float:
        """Returns the share of what is owed that is still lacking."""
        own, common = Bidding(self.count, step, least_step), Bidding(1, step, least_step)
        for _ in range(SETTLING_ROUNDS):
            if not self._settle(own, common):
                break
        own.steps /= 2
        best = (self.lacking, self.prices)
        for _ in range(RAISING_ROUNDS if self.lacking < HOPELESS else 0):
            if not (rising := self.short & (self.prices[:-1] < self.highest)).any():
                break
            self._post(self.prices[:-1] + own.moves(rising.astype(np.float64)))
            best = min(best, (self.lacking, self.prices), key=lambda tried: tried[0])
        lacking, self.prices = best
        return lacking

    def _settle(self, own: Bidding, common: Bidding) -> bool:
        """One move, if any is called for.

        Priced providers mostly take places from each other. So one common move decides how much
        they get together, and each one's own move only its part of that.
        """
        priced, exposure = self.prices[:-1] > 0, self.exposure
        most = self.owed * (1 + SLACK) + SLACK_PLACES * self.place
        if not (self.short | (priced & (exposure > most))).any():
            return False
        bidders = priced | self.short
        supply = 2 * exposure[bidders].sum() / (self.owed + most)[bidders].sum()
        part = min(supply, 1)
        low = (exposure < part * self.owed) | (self.short & (exposure == 0))
        direction = low.astype(np.float64) - (priced & (exposure > part * most))
        together = common.moves(np.array([float(supply < 0.97) - (supply > 1.1)]))
        self._post(self.prices[:-1] + own.moves(direction) + bidders * together)
        return True

    def _post(self, prices: Floats) -> None:
        self.prices = np.append(prices.clip(0, self.highest), 0)
        self.exposure, owed = self.floors.standing(self.market.picks(self.prices, self.size)[0])
        # One that even the top of every list could not satisfy need only be in those lists.
        self.owed = np.where(owed > self.offered, self.offered * self.place, owed)
        self.short = _short(self.exposure, self.owed)
        self.lacking = (self.owed - self.exposure)[self.short].sum() / (self.owed.sum() or 1)


def _with_reserve(scorer: Scorer, context: Context, best: Candidates, floors: Floors) -> Candidates:
    """The shortlist, and for each user the best further item of some providers."""
    training, weights = context.training, rank_weights(context.list_size)
    owed = floors.shares * weights.sum()  # from each list
    # A provider's items are one lot; or several, if it is owed more than one place in a list.
    lots = np.where(owed * training.n_users >= weights[-1], np.ceil(2 * owed / weights.mean()), 0)
    lots = lots.astype(np.int32)
    own = np.append(lots, 0)[floors.codes]
    place = np.argsort(np.argsort(floors.codes, kind="stable"))
    lot = np.where(own > 0, (np.cumsum(lots) - lots)[floors.codes] + place % own.clip(1), -1)
    # Each lot falls to every so-manyth user.
    periods = (weights.mean() / (RESERVE * np.repeat(owed, lots))).astype(np.int64).clip(1)
    phases = np.random.default_rng([training.seed, 6]).integers(periods)
    expected = (1 / periods).sum()
    width = int(min(expected + 5 * np.sqrt(expected) + 1, len(periods)))
    items = np.full((training.n_users, width), -1, np.int32)
    scores = np.full(items.shape, -np.inf, best.scores.dtype)

    def draw(users: slice) -> None:
        found = scorer.candidates(training, users, None)
        _reserve(
            users.start,
            *(np.ascontiguousarray(found.items), found.scores, best.items[users]),
            *(lot, periods, phases, items[users], scores[users]),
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
    periods: Ints,
    phases: Ints,
    out_items: Ints,
    out_scores: Floats,
) -> None:
    """For each user, the best item of each lot that falls to her, less those already `listed`."""
    slot, listed_for = np.empty(len(periods), np.int32), np.full(len(lot), -1, np.int32)
    wait = (phases - first_user) % periods
    for row in range(len(scores)):
        filled = 0
        for n in range(len(periods)):
            falls = wait[n] == 0 and filled < out_items.shape[1]
            wait[n] = (wait[n] or periods[n]) - 1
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
