"""Balance with a floor: raise each provider's price until it has a share of its due exposure."""

from typing import NamedTuple, Self

import numpy as np

from fairrec import streams
from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel, spread
from fairrec.metrics.accuracy import rank_weights
from fairrec.models.candidates import Candidates
from fairrec.models.scorer import Scorer, blocks
from fairrec.shipping.rules import Prices
from fairrec.sparse import Rows, bucket, count_each
from fairrec.steps.market import Market, Rprop, dispersion, shortlist
from fairrec.steps.ruled import Ruled, Shortlisted
from fairrec.steps.step import Context

JITTERS = (0.02, 0.15, 1)
"""The sizes of offsets to try, in standard deviations of the scores.

Users whose scores are alike all switch at one price, so they need a larger one. The smallest that
works is used.
"""

SETTLING_ROUNDS, RAISING_ROUNDS = 60, 40
GIVE_UP_SHORTFALL, ACCEPTED_SHORTFALL = 0.05, 0.001
"""Shares of the owed exposure that is still missing.

Above the first, a search gives up after its settling rounds. Below the second, it has succeeded.
"""

NEARLY_AS_GOOD = 1.5
"""A smaller jitter is preferred if its shortfall is at most this many times the best one's."""

SUPPLY_LOW, SUPPLY_HIGH = 0.97, 1.1
"""All prices move together while priced providers' exposure / due is outside this range."""

SLACK, SLACK_PLACES = 0.04, 3
"""A price falls only if its provider exceeds its due by this share plus this many last places."""

DEPTH = 10
RESERVE = 10
"""Each provider is also a candidate for this many users per impression that it is owed.

Without this reserve, a model's best items would leave out most small providers.
"""


class Floors(NamedTuple):
    """The least share of exposure for each provider, and each item's provider or -1."""

    shares: Floats
    codes: Ints

    def exposure_and_owed(self, providers: Ints) -> tuple[Floats, Floats]:
        """Return each provider's exposure, and the exposure that it is owed.

        `providers` is users × list size, with each listed item's provider or -1. Nothing is owed
        where the floor comes to less than one place at the bottom of a list.
        """
        weights, exposure = rank_weights(providers.shape[1]), np.zeros(len(self.shares))
        _add_exposure(providers.astype(np.int32, copy=False), weights, exposure)
        owed = self.shares * exposure.sum()
        return exposure, np.where(owed >= weights[-1], owed, 0)

    def unmet(self, lists: Ints) -> tuple[int, int]:
        """Count the providers that these lists leave below their floor, and those that have one."""
        exposure, owed = self.exposure_and_owed(np.append(self.codes, -1)[lists])
        return int(_short(exposure, owed).sum()), int(np.count_nonzero(owed))

    def shortfall(self, lists: Ints) -> float:
        """Return the share of all owed exposure that these lists do not give."""
        exposure, owed = self.exposure_and_owed(np.append(self.codes, -1)[lists])
        return (owed - exposure).clip(0).sum() / owed.sum() if owed.any() else np.nan


def _short(exposure: Floats, owed: Floats) -> Flags:
    return exposure < owed * (1 - 1e-9)


def guarantee(scorer: Scorer, context: Context, floors: Floors) -> Ruled:
    """Return the system with about the lowest prices that keep every provider at its floor."""
    found = shortlist(scorer, context, DEPTH)
    scale, depth = dispersion(found.scores).deviation, found.items.shape[1]
    if has_reserve := not context.ships and depth < scorer.width(context.training):
        found = _with_reserve(scorer, context, found, floors)
    count, extent = len(floors.shares), dispersion(found.scores).extent
    columns = np.append(floors.codes, -1).astype(np.int32)[found.items] % np.int32(count + 1)
    offered = count_each(columns[found.scores > -np.inf], count + 1)[:-1]
    tried = []
    for jitter in (share * scale for share in JITTERS):
        market = Market.of(found.scores, columns, context, jitter)
        search = _Search(market, floors, offered, context.list_size, highest=extent + 3 * scale)
        tried.append((search.run(scale / 8, jitter / 1000), jitter))
        if tried[-1][0].shortfall <= ACCEPTED_SHORTFALL:
            break
    least = min(outcome.shortfall for outcome, _ in tried)
    prices, jitter = next(
        (outcome.prices, jitter)
        for outcome, jitter in tried
        if outcome.shortfall <= NEARLY_AS_GOOD * least + ACCEPTED_SHORTFALL
    )
    rule = Prices(
        item_group=floors.codes,
        prices=prices[None],
        jitter=jitter,
        depth=None if has_reserve else depth,
    )
    return Ruled(Shortlisted(scorer, found) if has_reserve else scorer, rule, context.user_keys)


class _Outcome(NamedTuple):
    shortfall: float
    """The share of what is owed that these prices do not give."""
    prices: Floats


class _Search:
    """Prices first move both ways, to come close. Then they only rise, until nobody is short."""

    prices: Floats
    short: Flags
    shortfall: float

    def __init__(
        self, market: Market, floors: Floors, offered: Ints, size: int, highest: float
    ) -> None:
        """`offered` counts each provider's candidates, and no price goes above `highest`."""
        self.market, self.floors, self.offered, self.highest = market, floors, offered, highest
        self.count, self.place = len(floors.shares), rank_weights(size)[-1]
        self._set_prices(np.zeros(self.count))

    def run(self, step: float, least_step: float) -> _Outcome:
        own, common = Rprop(self.count, step, least_step), Rprop(1, step, least_step)
        for _ in range(SETTLING_ROUNDS):
            if not self._settle(own, common):
                break
        own.steps /= 2
        best = _Outcome(self.shortfall, self.prices)
        for _ in range(RAISING_ROUNDS if self.shortfall < GIVE_UP_SHORTFALL else 0):
            if not (rising := self.short & (self.prices[:-1] < self.highest)).any():
                break
            self._set_prices(self.prices[:-1] + own.moves(rising.astype(np.float64)))
            best = min(
                best, _Outcome(self.shortfall, self.prices), key=lambda tried: tried.shortfall
            )
        return best

    def _settle(self, own: Rprop, common: Rprop) -> bool:
        """Move the prices once, or return False if none needs to move.

        Priced providers mostly take places from each other. So one common move decides how much
        they get together, and each one's own move decides only its part of that.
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
        together = common.moves(np.array([float(supply < SUPPLY_LOW) - (supply > SUPPLY_HIGH)]))
        self._set_prices(self.prices[:-1] + own.moves(direction) + bidders * together)
        return True

    def _set_prices(self, prices: Floats) -> None:
        """Set the prices, and measure the exposure and the shortfall that they lead to."""
        self.prices = np.append(prices.clip(0, self.highest), 0)
        self.exposure, owed = self.floors.exposure_and_owed(self.market.picks(self.prices)[0])
        # One that even the top of every list could not satisfy need only be in those lists.
        self.owed = np.where(owed > self.offered, self.offered * self.place, owed)
        self.short = _short(self.exposure, self.owed)
        self.shortfall = (self.owed - self.exposure)[self.short].sum() / (self.owed.sum() or 1)


@kernel()
def _add_exposure(providers: Ints, weights: Floats, exposure: Floats) -> None:
    for row in range(len(providers)):
        for rank in range(len(weights)):
            if 0 <= providers[row, rank] < len(exposure):
                exposure[providers[row, rank]] += weights[rank]


class _Lots(NamedTuple):
    """Sets of items from which users draw their reserve candidates.

    A provider's items are one lot, or several if it is owed more than one place in a list. Lot n is
    assigned to user `phases[n]`, and then to every `periods[n]`-th user.
    """

    items: Rows
    periods: Ints
    phases: Ints

    @classmethod
    def of(cls, floors: Floors, context: Context) -> Self:
        training, weights = context.training, rank_weights(context.list_size)
        owed = floors.shares * weights.sum()  # from each list
        has_floor = owed * training.n_users >= weights[-1]
        counts = np.where(has_floor, np.ceil(2 * owed / weights.mean()), 0).astype(np.int32)
        items = np.flatnonzero(np.append(counts, 0)[floors.codes])
        place = np.argsort(np.argsort(floors.codes, kind="stable"))[items]
        provider = floors.codes[items]
        lot = (np.cumsum(counts) - counts)[provider] + place % counts[provider]
        periods = (weights.mean() / (RESERVE * np.repeat(owed, counts))).astype(np.int64).clip(1)
        phases = streams.rng(training.seed, streams.FLOOR_PHASES).integers(periods)
        return cls(bucket(lot, len(periods), items), periods, phases)

    @property
    def most_for_one_user(self) -> int:
        """The most lots that a user gets: five standard deviations above the mean."""
        expected = (1 / self.periods).sum()
        return int(min(expected + 5 * np.sqrt(expected) + 1, len(self.periods)))


def _with_reserve(scorer: Scorer, context: Context, best: Candidates, floors: Floors) -> Candidates:
    """Extend each user's shortlist with her best further item from each of her lots."""
    training, lots = context.training, _Lots.of(floors, context)
    items = np.full((training.n_users, lots.most_for_one_user), -1, np.int32)
    scores = np.full(items.shape, -np.inf, best.scores.dtype)

    def draw(users: slice) -> None:
        found = scorer.candidates(training, users, None)
        assigned = np.full_like(items[users], -1)
        _assign_lots((lots.phases - users.start) % lots.periods, lots.periods, assigned)
        _best_of_lots(
            np.ascontiguousarray(found.items),
            found.scores,
            listed=best.items[users],
            lots=lots.items,
            assigned=assigned,
            n_items=len(floors.codes),
            out_items=items[users],
            out_scores=scores[users],
        )

    spread(draw, list(blocks(training.n_users, scorer.width(training))), training.threads)
    return Candidates(np.hstack([best.items, items]), np.hstack([best.scores, scores]))


@kernel()
def _assign_lots(first_rows: Ints, periods: Ints, assigned: Ints) -> None:
    """Fill each user's row with the lots that are assigned to her."""
    filled = np.zeros(len(assigned), np.int64)
    for lot in range(len(periods)):
        row = first_rows[lot]
        while row < len(assigned):
            if filled[row] < assigned.shape[1]:
                assigned[row, filled[row]] = lot
                filled[row] += 1
            row += periods[lot]


@kernel()
def _best_of_lots(
    items: Ints,
    scores: Floats,
    listed: Ints,
    lots: Rows,
    assigned: Ints,
    n_items: int,
    out_items: Ints,
    out_scores: Floats,
) -> None:
    """Find each user's best candidate in each lot `assigned` to her, except those `listed`.

    Among equal scores, the first candidate wins.
    """
    # The last entry of both is for padding, which is item -1.
    place_of, listed_for = np.full(n_items + 1, -1, np.int32), np.full(n_items + 1, -1, np.int32)
    for row in range(len(scores)):
        ids = items[min(row, len(items) - 1)]
        if row < len(items):
            for place in range(len(ids)):
                place_of[ids[place]] = place
        for item in listed[row]:
            listed_for[item] = row
        for slot, lot in enumerate(assigned[row]):
            if lot < 0:
                break
            highest, first = -np.inf, -1
            for at in range(lots.start[lot], lots.start[lot + 1]):
                item = lots.members[at]
                place = place_of[item]
                if place >= 0 and ids[place] == item and listed_for[item] != row:
                    score = scores[row, place]
                    if score > highest or (score == highest and place < first):
                        highest, first = score, place
            if first >= 0:
                out_items[row, slot], out_scores[row, slot] = ids[first], highest
