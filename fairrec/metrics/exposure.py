"""Item groups' shares of what users are shown, beside the catalogue, demand and histories."""

from functools import partial

import numpy as np

from fairrec.base import Floats, Ints, tally
from fairrec.data.groups import Groups
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import Lists, memoised
from fairrec.metrics.intervals import Estimate, distance, largest
from fairrec.metrics.metric import EVERYONE, ByGroup, CustomMetric


def item_exposure(lists: Ints, items: int) -> Floats:
    """Each item's impressions, where one at rank r is worth 1 / log2(r + 1)."""
    return tally(lists, items, np.tile(rank_weights(lists.shape[1]), len(lists)))


def exposure_shares(lists: Ints, groups: Groups) -> Floats:
    """Each group's part of all exposure."""
    return groups.shares(len(groups.codes), item_exposure(lists, len(groups.codes)))


def _by_user(lists: Lists, codes: Ints, groups: int, weights: Floats) -> Floats:
    """Users × groups: the summed weight of the ranks that each group holds in her lists."""
    width = groups + 1
    cells = lists.user[:, None] * np.int64(width) + np.append(codes, -1)[lists.items] + 1
    totals = np.bincount(cells.ravel(), np.tile(weights, len(cells)), lists.users * width)
    return totals.reshape(-1, width)[:, 1:]


def _applies(grouped: Grouped) -> bool:
    return grouped.level == "item" and bool(grouped.output.lists)


@memoised
def exposure(grouped: Grouped) -> ByGroup:
    if not _applies(grouped):
        return {}
    output = grouped.output
    each = (
        _by_user(lists, codes, len(grouped.labels), rank_weights(lists.size))
        for lists, codes in zip(output.lists, grouped.codes, strict=True)
    )
    received = np.sum([fold / (fold.sum() or 1) for fold in each], axis=0)
    if not received.any():
        return {}
    shares = (output.resampler.ratio(own, received.sum(axis=1)) for own in received.T)
    return dict(zip(grouped.labels, shares, strict=True))


def yardsticks(grouped: Grouped) -> dict[str, list[Floats]]:
    """Of "catalogue" and "demand", those that are known: each item's weight in each fold."""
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


def _exposure_gaps(grouped: Grouped) -> ByGroup:
    shares, due = exposure(grouped), due_shares(grouped, "catalogue")
    if not due:
        return {}
    gaps = {
        label: Estimate.around(share.value - due[label].value, share.errors, share.users)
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
    listed = np.array([_by_user(x, codes, count, np.ones(x.size)) for x, _, codes in folds], "f4")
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


_share = partial(CustomMetric, digits=4)  # one group among a hundred has about 0.01
METRICS = [
    _share(
        "exposure_share", "Exposure", "A group's part of all exposure in lists.", of_groups=exposure
    ),
    _share(
        "catalogue_share",
        "Catalogue",
        "A group's part of the catalogue.",
        of_groups=lambda grouped: due_shares(grouped, "catalogue"),
    ),
    _share(
        "demand_share",
        "Demand",
        "A group's part of the relevant held-out ratings, or else of the relevant training ones.",
        of_groups=lambda grouped: due_shares(grouped, "demand"),
    ),
    CustomMetric(
        "exposure_gap",
        "Exposure gap",
        "A group's share of exposure less its share of the catalogue; overall, the widest.",
        better="lower",
        bounds=(-1, 1),
        headline=True,
        topic="exposure",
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
        of_groups=_amplification,
    ),
]
