"""Give item groups their target share of exposure, at the least loss of score.

A list that is sorted by score plus a price per group has the highest rank-weighted score of all
lists with the same exposure. So it is enough to search for the prices.
"""

from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fairrec.base import Floats, Ints, PublicError, tally
from fairrec.compute import kernel
from fairrec.data.groups import Groups
from fairrec.data.notes import Figure, Note, Public
from fairrec.data.training import Training
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.exposure import exposure_shares
from fairrec.models.candidates import Keep
from fairrec.models.scorer import Scorer
from fairrec.progress import checkpoint
from fairrec.shipping.rules import Prices, offsets
from fairrec.steps.floor import Floors, guarantee
from fairrec.steps.history import Histories, match_histories
from fairrec.steps.market import dispersion, minimise_dual
from fairrec.steps.ruled import GroupMap, Ruled
from fairrec.steps.step import Context, Goal, Step

Shares = dict[str, Annotated[float, Field(ge=0, le=1)]]

GRADIENT_TOLERANCE = 0.0002
"""The search for prices stops once every share is about this close to its target."""
TOLERANCE = 0.005
"""The step fails if a share stays further than this from its target."""
MAX_EVALUATIONS = 400

ROUNDING = 0.011
"""Given shares may miss a total of 1 by this much, as three thirds of 0.33 do."""

NEAR_HISTORY = 0.02
"""A note says so if some share is further than this from its history's."""

JITTERS = (1e-3, 1e-2, 1e-1, 1)
"""The sizes of offsets to try, in standard deviations of the scores. The first that works is used.

Users with equal scores all switch at one price, and overshoot the target. A small fixed offset for
each user and group lets some switch first.
"""


class Balance(Step):
    """Add a price per item group to the scores, until exposure meets the target."""

    title: ClassVar[str] = "Balance exposure of item groups"
    uses_groups: ClassVar[bool] = True

    kind: Literal["balance"] = "balance"
    target: Literal["catalogue", "demand", "ratings", "history"] | Shares = Field(
        "catalogue",
        description="Match each group's share of the catalogue, of demand (the relevant "
        "training ratings), of all training ratings, or of each user group's own history",
    )
    floor: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="Only guarantee each group or provider this part of its target share",
    )

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if self.floor and self.target == "history":
            raise ValueError(
                "a floor is part of one share for all users, so it cannot follow history"
            )
        return self

    @property
    def holds_shortlists(self) -> bool:
        return bool(self.floor) or self.target == "history"

    @property
    def searches(self) -> bool:
        return self.holds_shortlists

    def check(self, groups: Groups) -> None:
        if self.target == "history":
            if groups.sides is None:
                raise PublicError(
                    "balance can follow each user group's history only in an audit of an attribute "
                    "of users together with one of items. Choose both, or another target."
                )
            return
        if groups.level != "item" or not groups.labels:
            audited = f"an attribute of {groups.level}s" if groups.labels else "no attribute"
            raise PublicError(
                f"balance shares exposure among groups of items, and this audit has {audited}. "
                "Choose an attribute of items, or remove the step."
            )
        if isinstance(self.target, dict):
            if self.floor and groups.providers:
                raise PublicError(
                    "With so many providers, balance's floor needs the catalogue, demand or "
                    "ratings as its target."
                )
            if set(self.target) != set(groups.labels):
                names = ", ".join(map(repr, groups.labels))
                needs = "balance's target needs one share for each"
                raise PublicError(f"{needs} of {names}.", public=f"{needs} group.")
            if abs(sum(self.target.values()) - 1) > ROUNDING:
                total = sum(self.target.values())
                raise PublicError(f"balance's target shares add up to {total:g}. Make that 1.")

    def shares(self, training: Training) -> Floats:
        """Return each item group's target share; with a floor, each provider's if there are any."""
        units = (self.floor and training.groups.providers) or training.groups
        if isinstance(self.target, dict):
            shares = np.array([self.target[label] for label in units.labels])
        else:
            size = training.n_items - training.outside
            rows = {"ratings": training.rows.item, "demand": training.liked.members}
            items = rows.get(self.target, np.arange(size))
            shares = tally(units.codes[items], len(units.labels))
        if not shares.any():
            raise PublicError(f"balance has no {self.target} to take shares from. Add them first.")
        return shares / shares.sum()

    def _floors(self, training: Training) -> Floors:
        assert self.floor is not None
        units = training.groups.providers or training.groups
        return Floors(self.floor * self.shares(training), units.codes)

    def apply(self, scorer: Scorer, context: Context) -> Ruled:
        if self.target == "history":
            return match_histories(scorer, context)
        if self.floor:
            return guarantee(scorer, context, self._floors(context.training))
        applied = Ruled if context.ships else GroupMap
        return applied(scorer, self._prices(scorer, context), context.user_keys)

    def _prices(self, scorer: Scorer, context: Context) -> Prices:
        training, size = context.training, context.list_size
        target, users = self.shares(training), training.n_users
        runs = scorer.top(training, Keep(size, per_group=True)).scores.reshape(users, -1, size)
        scale, score_range = dispersion(runs)
        unit_noise = offsets(context.keys[:, None], np.arange(runs.shape[1]), 1)
        # With few users, one swap moves the shares by more than the usual tolerance.
        tolerance = _tolerance(int(np.isfinite(runs).any(axis=(1, 2)).sum()), size)

        prices, closest = np.zeros(len(target) + 1), np.zeros(len(target))
        for jitter in JITTERS:
            noise = unit_noise * jitter * scale
            prices, closest = _search(runs, noise, target, prices, scale, score_range + 2 * scale)
            if np.abs(closest - target).max() <= tolerance / 2:
                break
        worst = np.abs(closest - target).argmax()
        if abs(closest - target)[worst] > tolerance:
            advice = (
                "Users have too few eligible candidates in some group. Change the target, shorten "
                "the lists, or supply more candidates."
            )
            raise PublicError(
                f"balance cannot meet its target: {training.groups.labels[worst]!r} should get "
                f"{target[worst]:.1%} of exposure, and the closest reachable is "
                f"{closest[worst]:.1%}. {advice}",
                public=f"balance cannot meet its target. {advice}",
            )
        return Prices(item_group=training.groups.codes, prices=prices[None], jitter=jitter * scale)

    def goal(self, training: Training) -> Goal:
        if self.floor:
            return Goal(
                "Exposure that the floors still lack",
                self._floors(training).shortfall,
                in_points=False,
            )
        if self.target == "history":
            return Goal("Largest miss of a history's share", Histories(training).largest_miss)
        target = self.shares(training)
        return Goal(
            "Largest miss of a target share",
            lambda lists: np.abs(exposure_shares(lists, training.groups) - target).max(),
        )

    def remark(self, lists: Ints, training: Training) -> Note | None:
        if self.floor:
            return self._remark_on_floor(lists, training)
        miss = self.goal(training).shortfall(lists)
        if self.target == "history":
            note = Note(
                "balance leaves a share up to {:.0f} points from its history's. The candidates "
                "lack such items, or a later step undoes it.",
                Figure(100 * miss),
            )
            return note if miss > NEAR_HISTORY else None
        if miss <= _tolerance(int((lists >= 0).any(axis=1).sum()), lists.shape[1]):
            return None
        return Note(
            "A later step moves exposure off balance's target. Put balance last to keep it."
        )

    def _remark_on_floor(self, lists: Ints, training: Training) -> Note | None:
        floors = self._floors(training)
        units = Public("providers" if training.groups.providers else "groups")
        (short, owed), due = floors.unmet(lists), np.count_nonzero(floors.shares)
        below = Note(
            "{:,} of {:,} {} stay below balance's floor: they are too rarely among the candidates, "
            "or a later step undoes it.",
            Public(short),
            Public(owed),
            units,
        )
        lacking = Note(
            "{:,} {} have no floor, as it would be less than one place in one list.",
            Public(due - owed),
            units,
        )
        if short and due > owed:
            return Note("{} {}", below, lacking)
        return below if short else lacking if due > owed else None


def _tolerance(users: int, size: int) -> float:
    return max(TOLERANCE, 1 / max(users * rank_weights(size).sum(), 1))


def _search(
    runs: Floats, noise: Floats, target: Floats, start: Floats, scale: float, max_price: float
) -> tuple[Floats, Floats]:
    """Return the prices that come closest to the target, and the shares that they give.

    They minimise the problem's convex dual, whose gradient is each group's excess exposure. `runs`
    is users × groups × list size, with each group's best scores in order.
    """
    weights = rank_weights(runs.shape[2])
    least_miss, best = np.inf, (start, np.zeros(len(target)))

    def dual(scaled: Floats) -> tuple[float, Floats]:
        nonlocal least_miss, best
        checkpoint()
        # Centred, the prices are neutral toward items with no group, whose price stays 0.
        prices = np.append(scaled - target @ scaled, 0) * scale
        exposure = np.zeros(len(prices))
        value = _add_exposure(runs, noise, prices, weights, exposure)
        shares = exposure[:-1] / (exposure[:-1].sum() or 1)
        if (miss := np.abs(shares - target).max()) < least_miss:
            least_miss, best = miss, (prices, shares)
        total = exposure.sum() or 1
        return value / scale / total, (shares - target) * exposure[:-1].sum() / total

    minimise_dual(dual, start[:-1] / scale, max_price / scale, GRADIENT_TOLERANCE, MAX_EVALUATIONS)
    return best


@kernel()
def _add_exposure(
    runs: Floats, noise: Floats, prices: Floats, weights: Floats, out: Floats
) -> float:
    """Merge each user's sorted runs, one per group, adding each group's exposure to `out`.

    Returns the rank-weighted sum of the priced scores.
    """
    users, groups, size = runs.shape
    taken, head = np.empty(groups, np.int64), np.empty(groups)
    value = 0.0
    for user in range(users):
        for g in range(groups):
            taken[g], head[g] = 0, runs[user, g, 0] + (prices[g] + noise[user, g])
        for rank in range(size):
            best = 0
            for g in range(1, groups):
                if head[g] > head[best]:
                    best = g
            if head[best] == -np.inf:
                break
            out[best] += weights[rank]
            value += weights[rank] * head[best]
            taken[best] = min(taken[best] + 1, size - 1)
            head[best] = runs[user, best, taken[best]] + (prices[best] + noise[user, best])
    return value
