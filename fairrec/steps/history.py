"""Balance with a target per group of users: lists that hold each label as their histories do.

An item's price is the sum of its labels' prices, and each group of users has prices of its own.
"""

from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from fairrec.base import Floats, Ints, PublicError
from fairrec.data.groups import MIN_USERS
from fairrec.data.training import Training
from fairrec.models.scorer import Scorer
from fairrec.shipping.rules import Prices
from fairrec.steps.market import Market, dispersion, minimise_dual, shortlist
from fairrec.steps.ruled import Ruled
from fairrec.steps.step import Context

JITTER = 0.05
"""The size of users' fixed offsets, in standard deviations of the scores."""

GRADIENT_TOLERANCE = 0.001
MAX_EVALUATIONS = 150

RIDGE = 0.002
"""A penalty on prices: one standard deviation must bring its label's share this much closer.

Without it, a label that candidates rarely have would be pursued at any cost in score.
"""


class Histories:
    """Each user's share of each label among her training rows, as the `content` check counts it.

    Items with the same labels are of one kind, which is all that a price or a share depends on.
    """

    def __init__(self, training: Training) -> None:
        assert training.groups.sides is not None
        if not len(training.rows):
            raise PublicError("balance has no histories to take shares from. Add ratings first.")
        self.training, (self.users, items) = training, training.groups.sides
        start, members = items.of_item
        has = np.zeros((len(start) - 1, len(items.labels)), dtype=bool)
        has[np.repeat(np.arange(len(has)), np.diff(start)), members] = True
        packed = np.packbits(has, axis=1)
        labelled = has.any(axis=1)
        self.kind = np.full(len(has), -1, np.int32)
        self.kind[labelled] = pd.factorize(packed.view(f"S{packed.shape[1]}")[labelled, 0])[0]
        self.labels = np.zeros((self.kind.max() + 1, has.shape[1]))
        """Kinds × labels."""
        self.labels[self.kind[labelled]] = has[labelled]

    @cached_property
    def _rated(self) -> "scipy.sparse.csr_array":
        """Users × kinds: each kind's share of a user's ratings. A row adds up to 1, or is empty."""
        rows = self.training.rows
        known = self.kind[rows.item] >= 0
        user, kind = rows.user[known], self.kind[rows.item[known]]
        shape = self.training.n_users, len(self.labels)
        return scipy.sparse.csr_array((1 / np.bincount(user)[user], (user, kind)), shape)

    def members(self, kinds: Ints) -> dict[int, Ints]:
        """Return the users who have a list and a history, for each group with enough of them.

        `kinds` is users × slots, with the kind of each listed item or -1.
        """
        counted = (kinds >= 0).any(axis=1) & (np.diff(self._rated.indptr) > 0)
        codes = np.where(counted, self.users.codes[: len(counted)], -1)
        groups = {code: np.flatnonzero(codes == code) for code in range(len(self.users.labels))}
        return {code: users for code, users in groups.items() if len(users) >= MIN_USERS}

    def target(self, users: Ints) -> Floats:
        """Return each label's mean share in these users' histories."""
        return self._rated[users].mean(axis=0) @ self.labels

    def shares(self, kinds: Ints) -> Floats:
        """Return each label's mean share in lists of these kinds, among items that have a label."""
        known = (kinds >= 0) & (kinds < len(self.labels))
        slots = known.sum(axis=1)
        weights = np.repeat(1 / slots.clip(1), slots) / max(np.count_nonzero(slots), 1)
        return np.bincount(kinds[known], weights, len(self.labels)) @ self.labels

    def largest_miss(self, lists: Ints) -> float:
        """Return the largest gap between a label's share in a group's lists and in its history."""
        kinds = np.append(self.kind, -1)[lists]
        groups = self.members(kinds).values()
        misses = (np.abs(self.shares(kinds[users]) - self.target(users)).max() for users in groups)
        return max(misses, default=np.nan)


def match_histories(scorer: Scorer, context: Context) -> Ruled:
    """Fit prices with which each user group's lists hold each label as its histories do."""
    histories, found = Histories(context.training), shortlist(scorer, context)
    (scale, extent), kinds = dispersion(found.scores), np.append(histories.kind, -1)[found.items]
    if not (groups := histories.members(kinds)):
        raise PublicError(
            f"balance needs a group of at least {MIN_USERS} users who have both ratings and "
            "candidates, to take its target from. Merge small groups."
        )
    prices = np.zeros((len(histories.users.labels) + 1, len(histories.labels) + 1))
    columns = (kinds % prices.shape[1]).astype(np.int32)
    market = Market.of(found.scores, columns, context, JITTER * scale)
    for code, users in groups.items():
        prices[code] = _search(market.of_users(users), histories, users, scale, extent / scale + 2)
    rule = Prices(
        item_group=histories.kind, prices=prices, jitter=JITTER * scale, depth=kinds.shape[1]
    )
    return Ruled(scorer, rule, context.user_keys, histories.users)


def _search(
    market: Market, histories: Histories, users: Ints, scale: float, bound: float
) -> Floats:
    """Return one user group's price for each kind of item, by minimising the dual."""
    # Centred, the prices are neutral toward items with no label, whose price stays 0.
    excess = np.vstack([histories.labels, target := histories.target(users)]) - target

    def dual(scaled: Floats) -> tuple[float, Floats]:
        picked, values = market.picks(excess @ scaled * scale)
        slots = (picked >= 0).sum(axis=1)
        # Each user counts once, however short her list.
        weights = np.repeat(1 / slots.clip(1), slots) / len(slots)
        value = values[picked >= 0] @ weights / scale
        gradient = np.bincount(picked[picked >= 0], weights, len(excess)) @ excess
        return value + RIDGE * scaled @ scaled / 2, gradient + RIDGE * scaled

    return (
        excess
        @ minimise_dual(dual, np.zeros(len(target)), bound, GRADIENT_TOLERANCE, MAX_EVALUATIONS)
        * scale
    )
