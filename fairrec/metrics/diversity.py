"""How concentrated recommendations are. Everything follows from rec(i), the lists that hold i.

With U full lists, each of c distinct items:

    Herfindahl = 1 − Σ rec(i)² / (Uc)²
    MIL        = 1 − (Σ rec(i)² − Uc) / (c·U·(U − 1))  =  U/(U − 1) · (1 − c·(1 − Herfindahl))
    Hamming    = 2c · MIL
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.metrics.concentration import coverage_damping, gini_of_sorted
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import MetricInput
from fairrec.metrics.list_set import ListSet, ListSetMetric, Statistic, averaged, whole
from fairrec.metrics.metric import RESTATES_ANOTHER, ByGroup, ChangeRule, CustomMetric
from fairrec.stats.intervals import Estimate


def mil(lists: ListSet) -> Statistic | None:
    """Take the mean inter-list diversity: the share of a list that another one lacks.

    Only lists with a different item in every slot count, and it is None with fewer than two.

    >>> mil(ListSet(np.array([[1, 2], [1, 3]]))).value
    0.5
    """
    if (users := int(lists.full.sum())) < 2:
        return None
    rec, slots = lists.counts_in_full, lists.size * users * (users - 1)
    value = 1 - int(rec @ (rec - 1)) / slots
    return Statistic(value, lists.full, lambda: -2 * lists.overlaps / slots)


def herfindahl(lists: ListSet) -> Statistic | None:
    """Take one less the sum of the items' squared shares of the slots in full lists."""
    if (users := int(lists.full.sum())) < 2:
        return None
    rec, slots = lists.counts_in_full, (users * lists.size) ** 2
    value = 1 - int(rec @ rec) / slots
    return Statistic(value, lists.full, lambda: -2 * lists.overlaps / slots)


def hamming(lists: ListSet) -> Statistic | None:
    """Count the items that are in just one of two full lists, on average over all pairs."""
    if (found := mil(lists)) is None:
        return None
    places = 2 * lists.size
    return Statistic(places * found.value, found.counted, lambda: places * found.drop())


def entropy(lists: ListSet) -> Statistic | None:
    """Take the entropy, in bits, of the items' shares of all filled slots."""

    def weighted(n: Ints) -> Floats:
        return n * np.log2(np.maximum(n, 1))

    if not (total := (rec := lists.counts).sum()):
        return None
    inner = weighted(rec).sum()

    def drop() -> Floats:
        lost = lists.sum_of(weighted(rec) - weighted(rec - 1))
        left = np.maximum(total - lists.filled, 1)
        return (inner - lost) / left - np.log2(left)

    return Statistic(np.log2(total) - inner / total, lists.filled > 0, drop)


def gini(lists: ListSet) -> Statistic | None:
    """Take the Gini of how many slots each item of the catalogue fills."""
    catalogue = lists.catalogue
    if not (total := (rec := lists.counts[:catalogue]).sum()):
        return None
    value = gini_of_sorted(np.sort(rec))

    def drop() -> Floats:
        less_recommended = np.r_[0, np.bincount(rec).cumsum()][rec]
        lost = lists.sum_of(2 * less_recommended + 1 - catalogue) / catalogue
        has_others = len(lists.counts) > catalogue
        in_catalogue = lists.sum_of(np.ones(catalogue)) if has_others else lists.filled
        return (lost - value * total) / np.maximum(total - in_catalogue, 1)

    return Statistic(value, lists.filled > 0, drop)


def coverage(lists: ListSet) -> Statistic | None:
    """Find the share of the catalogue that is in any list."""
    if not lists.catalogue or not lists.counts.any():
        return None
    rec = lists.counts[: lists.catalogue]

    def drop() -> Floats:
        return coverage_damping(rec) * lists.sum_of(rec == 1) / lists.catalogue

    return Statistic(np.count_nonzero(rec) / lists.catalogue, lists.filled > 0, drop)


def mil_of(lists: Ints) -> float:
    """The MIL of a table of lists. It is NaN with fewer than two full lists."""
    return found.value if (found := mil(ListSet(lists))) else np.nan


def highest_mil(users: int, size: int, items: int) -> float:
    """The MIL of lists that use all items as evenly as whole numbers allow."""
    each, more = divmod(users * size, items)
    shared = items * each * (each - 1) + 2 * more * each
    return 1 - shared / (size * users * (users - 1)) if users > 1 else 0


def _mil_within(grouped: Grouped) -> ByGroup:
    output, found = grouped.output, {}
    for g, label in enumerate(grouped.labels if grouped.level == "user" else ()):
        own = (
            lists.of_users(codes == g)
            for lists, codes in zip(output.lists, grouped.codes, strict=False)
        )
        folds = [(lists, mil(ListSet(lists.items))) for lists in own]
        if (estimate := averaged(folds, output.resampler)) is not None:
            found[label] = estimate
    return found


def _short_lists(output: MetricInput) -> Estimate | None:
    short = [
        lists.sum_by_user((lists.filled > 0) & ~whole(lists, context.catalogue).full)
        for lists, context in output.folds
    ]
    return Estimate(np.any(short, axis=0).sum()) if short else None


def _has_no_catalogue(grouped: Grouped) -> bool:
    """Entropy stands in for Gini and coverage where those cannot be measured."""
    return not grouped.output.contexts[0].catalogue


_metric = partial(ListSetMetric, better="higher", headline=True, diversity=True)
_SPREAD = ChangeRule(aspect="spread over items", needs="same traffic")
METRICS = [
    _metric("mil", "MIL", "The share of a list that another user's list lacks.", statistic=mil),
    _metric(
        "herfindahl",
        "Herfindahl",
        "MIL on another scale.",
        digits=4,
        change=replace(RESTATES_ANOTHER, needs="same traffic"),
        statistic=herfindahl,
    ),
    _metric(
        "hamming",
        "Hamming",
        "MIL times twice the list size.",
        bounds=(0, np.inf),
        digits=2,
        headline=False,
        change=RESTATES_ANOTHER,
        statistic=hamming,
    ),
    _metric(
        "coverage",
        "Coverage",
        "The share of the catalogue in any list.",
        percent=True,
        change=_SPREAD,
        statistic=coverage,
    ),
    _metric(
        "gini",
        "Gini",
        "0 if all items are recommended equally often, and near 1 if a few get everything.",
        better="lower",
        phrase="concentration on few items (Gini)",
        change=replace(_SPREAD, over_time=False),
        statistic=gini,
    ),
    _metric(
        "entropy",
        "Entropy",
        "Bits needed to name a recommended item.",
        bounds=(0, np.inf),
        digits=2,
        phrase="the variety of listed items (entropy)",
        headline=False,
        change=replace(_SPREAD, between_versions=_has_no_catalogue, followed=False),
        statistic=entropy,
    ),
    CustomMetric(
        "mil_within",
        "MIL within the group",
        "MIL among one group's users.",
        better="higher",
        change=RESTATES_ANOTHER,
        of_groups=_mil_within,
    ),
    CustomMetric(
        "short_lists",
        "Short lists",
        "Users with a list that is short or repeats an item. MIL and Herfindahl leave it out.",
        better="lower",
        bounds=(0, np.inf),
        digits=0,
        diversity=True,
        change=replace(RESTATES_ANOTHER, needs="same traffic"),
        of_everyone=_short_lists,
    ),
]
