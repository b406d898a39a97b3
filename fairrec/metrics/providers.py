"""How exposure is spread over the values of an item attribute, of which there may be a million.

Nothing here holds users × providers. Only the large ones get figures of their own.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairrec.base import Floats, Ints, tally
from fairrec.compute import kernel
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.concentration import MOST_TIMES, coverage_damping, gini_of_sorted, lorenz_curve
from fairrec.metrics.exposure import (
    due_shares,
    exposure,
    large_provider_shares,
    received,
    yardsticks,
)
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import Lists, memoised
from fairrec.metrics.metric import EVERYONE, ByGroup, ChangeRule, CustomMetric

COLUMNS = ["provider", "exposure_share", "low", "high", "catalogue_share", "demand_share", "ratio"]
MANY_GROUPS = 10
"""So many groups of items are spoken of as providers too."""
LORENZ_POINTS = np.r_[np.arange(0, 180, 4), np.arange(180, 200), 199.5, 199.8, 200] / 200


class _Fold(NamedTuple):
    """One fold's exposure, over the providers that have an item in the catalogue."""

    lists: Lists
    codes: Ints
    """Each item's index into `exposure`, or -1."""
    exposure: Floats


def first_users(shown: Iterable[tuple[Ints, Ints]], codes: Ints, count: int, most: int) -> Ints:
    """Find the first `most` distinct users with an item of each code, as `count` × `most`.

    `shown` holds any number of pairs: some users, and a row of items for each. Places that are left
    over get -1.

    >>> first_users([(np.array([7, 7, 8]), np.array([[0], [1], [0]]))], np.array([0, 0]), 1, most=3)
    array([[ 7,  8, -1]], dtype=int32)
    """
    found = np.full((count, most), -1, np.int32)
    for user, items in shown:
        _note_users(*(x.astype(np.int32, copy=False) for x in (user, items, codes)), found)
    return found


@kernel()
def _note_users(user: Ints, items: Ints, codes: Ints, found: Ints) -> None:
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            item = items[row, slot]
            if item < 0 or codes[item] < 0 or found[codes[item], -1] >= 0:
                continue
            code, place = codes[item], 0
            while found[code, place] >= 0 and found[code, place] != user[row]:
                place += 1
            found[code, place] = user[row]


@kernel()
def _add_by_user(user: Ints, items: Ints, per_item: Floats, weights: Floats, out: Floats) -> None:
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            if items[row, slot] >= 0:
                out[user[row]] += weights[slot] * per_item[items[row, slot]]


@memoised
def _folds(grouped: Grouped) -> list[_Fold]:
    """For providers, and for three or more groups of items that are the same in every fold."""
    grouping, output = grouped.grouping, grouped.output
    few = len(grouping.labels) < 3 or grouping.by_fold is not None
    if grouping.level != "item" or (few and not grouping.providers):
        return []
    codes = (grouping.providers or grouping).codes
    counted = tally(codes[: output.contexts[0].catalogue or None], int(codes.max()) + 1) > 0
    codes = np.append(np.where(counted, counted.cumsum() - 1, -1), -1).astype(np.int32)[codes]
    folds = (
        _Fold(lists, codes, tally(codes, counted.sum(), received(lists, len(codes))))
        for lists in output.lists
    )
    return [fold for fold in folds if fold.exposure.any()]


def _gini(fold: _Fold) -> tuple[float, Floats]:
    lists, codes, amounts = fold
    ordered, count, total = np.sort(amounts), len(amounts), amounts.sum()
    value = gini_of_sorted(ordered)
    # A provider that loses an impression passes others on its way down, so its rank is taken
    # halfway. Most have only a few, and their rank as it stands would overstate the influence.
    weights = rank_weights(lists.size)
    rank = np.searchsorted(ordered, amounts - np.minimum(amounts, weights.mean()) / 2)
    slope = ((2 * rank + 1 - count) / count - value) / total
    influence = np.zeros(lists.users)
    _add_by_user(lists.user, lists.items, np.append(slope, 0)[codes], weights, influence)
    return value, influence


def _coverage(fold: _Fold) -> tuple[float, Floats]:
    lists, codes, amounts = fold
    users = first_users([(lists.user, lists.items)], codes, len(amounts), MOST_TIMES + 1)
    times = (users >= 0).sum(axis=1)
    alone = np.bincount(users[times == 1, 0], minlength=lists.users)
    return float((times > 0).mean()), coverage_damping(times) * alone / len(amounts)


def _over_folds(statistic: Callable[[_Fold], tuple[float, Floats]], grouped: Grouped) -> ByGroup:
    """Average a statistic over the folds, and give it an interval.

    `statistic` gives a fold's value, and each user's influence on it up to a constant.
    """
    if not (folds := _folds(grouped)):
        return {}
    values, drops = zip(*map(statistic, folds), strict=True)
    served = [fold.lists.served for fold in folds]
    centred = [np.where(s, drop - drop[s].mean(), 0) for s, drop in zip(served, drops, strict=True)]
    users = np.any(served, axis=0).sum()
    return {EVERYONE: grouped.output.resampler.linear(np.mean(values), np.mean(centred, 0), users)}


def provider_lorenz(grouped: Grouped) -> pd.DataFrame | None:
    """The share of exposure that goes to the least exposed share of providers.

    `demand` is the same curve for demand, with the least demanded providers first.
    """
    if not (folds := _folds(grouped)):
        return None

    def curve(by_fold: list[Floats]) -> Floats:
        return np.mean([lorenz_curve(amounts, LORENZ_POINTS) for amounts in by_fold], axis=0)

    codes, count = folds[0].codes, len(folds[0].exposure)
    table = {"providers": LORENZ_POINTS, "exposure": curve([fold.exposure for fold in folds])}
    known = (context.demand for context in grouped.output.contexts if context.demand is not None)
    if np.any(demand := [tally(codes, count, wanted) for wanted in known]):
        table["demand"] = curve(demand)
    return pd.DataFrame(table)


def providers(grouped: Grouped) -> pd.DataFrame | None:
    """The large providers, from the furthest below its demand, or else its part of the catalogue.

    `low` and `high` bound the share of exposure, and `ratio` is that share over the same yardstick.
    """
    shares, due = large_provider_shares(grouped)
    if _folds(grouped) and not grouped.grouping.providers:  # so few that each is a group
        shares = dict(exposure(grouped))
        known = {name: due_shares(grouped, name).values() for name in yardsticks(grouped)}
        due = {name: np.array([share.value for share in own]) for name, own in known.items()}
    if not shares:
        return None
    cut = [share.within(0, 1) for share in shares.values()]
    table = pd.DataFrame(
        [(e.value, e.low, e.high) for e in cut], columns=["exposure_share", "low", "high"]
    ).assign(**{f"{name}_share": values for name, values in due.items()})
    table.insert(0, "provider", list(shares))
    if not due:
        return table
    yardstick = table["demand_share" if "demand" in due else "catalogue_share"]
    table["ratio"] = table["exposure_share"] / yardstick.where(yardstick > 0)
    order = np.argsort((table["exposure_share"] - yardstick).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def _are_many(grouped: Grouped) -> bool:
    """The Gini of only a few groups restates their shares, which have checks of their own."""
    return bool(grouped.grouping.providers) or len(grouped.labels) >= MANY_GROUPS


METRICS = [
    CustomMetric(
        "provider_gini",
        "Provider Gini",
        "0 if all providers get the same exposure, and near 1 if a few get everything.",
        better="lower",
        phrase="concentration on few providers (Gini)",
        change=ChangeRule(between_versions=_are_many, needs="same traffic"),
        of_groups=partial(_over_folds, _gini),
    ),
    CustomMetric(
        "provider_coverage",
        "Provider coverage",
        "The share of providers with an item in any list.",
        better="higher",
        change=ChangeRule(between_versions=False, needs="same traffic"),
        of_groups=partial(_over_folds, _coverage),
    ),
]
