"""Item groups' shares of what users are shown, beside the catalogue, demand and histories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np

from fairrec.base import Floats, Ints, Level, tally
from fairrec.compute import kernel
from fairrec.data.groups import Groups
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import Lists, MetricInput, memoised
from fairrec.metrics.metric import EVERYONE, ByGroup, ChangeRule, CustomMetric
from fairrec.metrics.timeline import Columns, Rate, RequestRows, Sums, Timeline
from fairrec.stats.distances import distance, largest
from fairrec.stats.intervals import Estimate

PROVIDERS_IN_METRICS = 100
"""So many of the largest providers are groups in the table of metrics, and can have limits."""

CELLS_AT_ONCE = 4_000_000
CENTRED_FROM = 0.01
"""Centring keeps the float32 sums of a larger share exact. A smaller one is quicker left sparse."""


def _item_exposure(lists: Ints, items: int) -> Floats:
    """Each item's impressions, where one at rank r is worth 1 / log2(r + 1)."""
    exposure = np.zeros(max(items, int(lists.max(initial=-1)) + 1))
    _add_impressions(lists, rank_weights(lists.shape[1]), exposure)
    return exposure


@kernel()
def _add_impressions(lists: Ints, weights: Floats, exposure: Floats) -> None:
    for row in range(len(lists)):
        for slot in range(lists.shape[1]):
            if lists[row, slot] >= 0:
                exposure[np.uint32(lists[row, slot])] += weights[slot]


@memoised
def received(lists: Lists, items: int) -> Floats:
    """Return the exposure of each of the first `items` items in one fold's lists."""
    return _item_exposure(lists.items, items)


def exposure_shares(lists: Ints, groups: Groups) -> Floats:
    """Each group's part of all exposure."""
    return groups.shares(len(groups.codes), _item_exposure(lists, len(groups.codes)))


def _shares(output: MetricInput, codes: Sequence[Ints], count: int) -> list[Estimate]:
    """The share of exposure of the first `count` codes, among all. `codes` has a row per fold."""
    resampler, folds, of_user = output.resampler, [], np.zeros(output.resampler.units)
    values = np.zeros(count)
    for lists, own in zip(output.lists, codes, strict=True):
        weights = rank_weights(lists.size)
        by_user = lists.totals(np.minimum(own, 0), 1, weights)[:, 0]
        if total := by_user.sum():
            folds.append((lists, own, weights / total, resampler.block[lists.user]))
            of_user += by_user / total
            values += tally(own, count, received(lists, len(own)))[:count] / total
    if not folds:
        return []
    values, of_user = values / len(folds), of_user / len(folds)
    of_block = np.bincount(resampler.block, of_user, resampler.blocks)[:, None]
    resampled_total, errors = (
        resampler.totals_of_blocks(of_block),
        np.zeros((resampler.count, count)),
    )
    shown = np.flatnonzero(values if resampler.count else ())
    width = max(CELLS_AT_ONCE // resampler.blocks, 1)
    for chosen in (shown[first : first + width] for first in range(0, len(shown), width)):
        column = np.full(count + 2, -1, np.int32)
        column[chosen] = np.arange(len(chosen))
        by_block = np.zeros((resampler.blocks, len(chosen)))
        for lists, own, weights, block in folds:
            by_block += lists.totals(column[own], len(chosen), weights, (block, resampler.blocks))
        by_block /= len(folds)
        is_large = values[chosen] > CENTRED_FROM
        by_block[:, is_large] -= of_block * values[chosen[is_large]]
        centre = np.where(is_large, 0, values[chosen])
        with np.errstate(invalid="ignore", divide="ignore"):
            errors[:, chosen] = resampler.totals_of_blocks(by_block) / resampled_total - centre
    users, people = 1 / np.square(of_user).sum(), int(np.count_nonzero(of_user))
    estimates = map(Estimate.around, values, errors.T.copy(), repeat(users))
    return [replace(estimate, n=people) for estimate in estimates]


def _applies(grouped: Grouped) -> bool:
    return grouped.level == "item" and bool(grouped.output.lists)


@memoised
def exposure(grouped: Grouped) -> ByGroup:
    """Estimate each group's share of exposure, among the items that have a group."""
    if not _applies(grouped):
        return {}
    shares = _shares(grouped.output, list(grouped.codes), len(grouped.labels))
    return dict(zip(grouped.labels, shares, strict=False))


def yardsticks(grouped: Grouped) -> dict[str, list[Floats]]:
    """Give each item's weight in each fold under "catalogue" and "demand", where they are known."""
    contexts, items = grouped.output.contexts, np.arange(len(grouped.grouping.codes))
    weights = {
        "catalogue": [(items < context.catalogue).astype(float) for context in contexts],
        "demand": [c.demand.astype(float) for c in contexts if c.demand is not None],
    }
    labelled = grouped.grouping.codes >= 0
    return {name: folds for name, folds in weights.items() if any(w @ labelled for w in folds)}


@memoised
def due_shares(grouped: Grouped, yardstick: str) -> ByGroup:
    """Each group's share of the catalogue, or of demand."""
    if not exposure(grouped) or not (folds := yardsticks(grouped).get(yardstick)):
        return {}
    count, pairs = len(grouped.labels), zip(grouped.codes, folds, strict=True)
    totals = np.sum([tally(codes, count, weights) for codes, weights in pairs], axis=0)
    return dict(zip(grouped.labels, map(Estimate, totals / totals.sum()), strict=True))


class ProviderShares(NamedTuple):
    exposure: dict[str, Estimate]
    due: dict[str, Floats]
    """The providers' shares of each yardstick, in the order of `exposure`."""


@memoised
def large_provider_shares(grouped: Grouped) -> ProviderShares:
    """The large providers' shares, among all providers."""
    if (providers := grouped.grouping.providers) is None or not _applies(grouped):
        return ProviderShares({}, {})
    codes, count = providers.large_codes, len(providers.large)
    shares = _shares(grouped.output, [codes] * len(grouped.output.lists), count)
    totals = {n: tally(codes, count, np.sum(w, axis=0)) for n, w in yardsticks(grouped).items()}
    due = {name: total[:count] / total.sum() for name, total in totals.items()}
    return ProviderShares(dict(zip(providers.large, shares, strict=False)), due)


def _exposure_with_providers(grouped: Grouped) -> ByGroup:
    """Each group's share, and the largest providers'."""
    largest = islice(large_provider_shares(grouped).exposure.items(), PROVIDERS_IN_METRICS)
    return {**exposure(grouped), **dict(largest)}


def _due_with_providers(yardstick: str, grouped: Grouped) -> ByGroup:
    """Each group's share of a yardstick, and the largest providers'."""
    names, due = large_provider_shares(grouped)
    largest = map(Estimate, due.get(yardstick, ())[:PROVIDERS_IN_METRICS])
    return {**due_shares(grouped, yardstick), **dict(zip(names, largest, strict=False))}


def _exposure_gaps(grouped: Grouped) -> ByGroup:
    shares, due = exposure(grouped), due_shares(grouped, "catalogue")
    if not due:
        return {}
    gaps = {
        label: Estimate.around(share.value - due[label].value, share.errors, share.effective_n)
        for label, share in shares.items()
    }
    values = np.array([gap.value for gap in gaps.values()])
    errors = np.column_stack([gap.errors for gap in gaps.values()])
    return gaps | {EVERYONE: distance(values, errors, largest(np.abs))}


@memoised
def _lists_and_histories(grouped: Grouped) -> dict[str, tuple[Estimate, Estimate]]:
    """Each group's mean share of a user's lists and of her ratings, for users who have both."""
    output, count = grouped.output, len(grouped.labels)
    histories = [context.history for context in output.contexts if context.history]
    if not _applies(grouped) or not histories:
        return {}
    folds = list(zip(output.lists, histories, grouped.codes, strict=True))
    listed = np.array([x.totals(codes, count).astype(np.float32) for x, _, codes in folds])
    rated = np.array([history.totals(codes, count) for _, history, codes in folds])
    in_list, in_history = (part.sum(axis=2, dtype=np.float64) for part in (listed, rated))
    mean = partial(output.resampler.mean, counted=(in_list > 0) & (in_history > 0))
    return {
        label: (mean(listed[..., g] / in_list.clip(1)), mean(rated[..., g] / in_history.clip(1)))
        for g, label in enumerate(grouped.labels)
    }


def _list_shares(grouped: Grouped) -> ByGroup:
    return {label: listed for label, (listed, _) in _lists_and_histories(grouped).items()}


def _history_shares(grouped: Grouped) -> ByGroup:
    return {label: rated for label, (_, rated) in _lists_and_histories(grouped).items()}


def _amplification(grouped: Grouped) -> ByGroup:
    shares = _lists_and_histories(grouped)
    return {label: listed - rated for label, (listed, rated) in shares.items()}


def _over_time(timeline: Timeline, level: Level | None) -> Iterator[Rate]:
    def sums(columns: Columns, rows: RequestRows) -> Sums:
        lists, weights = rows.of(timeline.lists), rank_weights(timeline.lists.size)
        above = lists.totals(columns.codes, columns.groups + 1, weights, (rows.row, rows.rows))
        return Sums(above, np.broadcast_to(above.sum(axis=1, keepdims=True), above.shape))

    if level == "item":
        yield Rate(sums, is_share=True)


_share = partial(CustomMetric, digits=4)  # one group among a hundred has about 0.01
EXPOSURE_SHARE = _share(
    "exposure_share",
    "Exposure",
    "A group's part of all exposure in lists.",
    percent=True,
    phrase="the share of exposure",
    change=ChangeRule(yardsticks=("catalogue_share", "demand_share")),
    of_groups=_exposure_with_providers,
    of_requests=_over_time,
)
METRICS = [
    EXPOSURE_SHARE,
    _share(
        "catalogue_share",
        "Catalogue",
        "A group's part of the catalogue.",
        is_exact=True,
        of_groups=partial(_due_with_providers, "catalogue"),
    ),
    _share(
        "demand_share",
        "Demand",
        "A group's part of the relevant held-out ratings, or else of the relevant training ones.",
        is_exact=True,
        of_groups=partial(_due_with_providers, "demand"),
    ),
    CustomMetric(
        "exposure_gap",
        "Exposure gap",
        "A group's share of exposure less its share of the catalogue; overall, the widest.",
        better="lower",
        bounds=(-1, 1),
        headline=True,
        topic="exposure",
        change=ChangeRule(between_versions=False, relative_to="exposure_share"),
        form="gap",
        of_groups=_exposure_gaps,
    ),
    CustomMetric(
        "list_share", "In lists", "A group's mean share of a user's list.", of_groups=_list_shares
    ),
    CustomMetric(
        "history_share",
        "In histories",
        "A group's mean share of a user's ratings.",
        of_groups=_history_shares,
    ),
    CustomMetric(
        "amplification",
        "Amplification",
        "The share in lists less that in histories.",
        bounds=(-1, 1),
        change=ChangeRule(relative_to="list_share"),
        of_groups=_amplification,
    ),
]
