"""How well lists find what users went on to like."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import FoldContext, Lists, MetricInput, memoised
from fairrec.metrics.metric import RESTATES_ANOTHER, ByGroup, ChangeRule, CustomMetric
from fairrec.metrics.per_list import ListMetric, per_user
from fairrec.sparse import Rows
from fairrec.stats.intervals import Estimate


def rank_weights(size: int) -> Floats:
    """Return 1 / log2(rank + 1) for the ranks from 1 to `size`."""
    return 1 / np.log2(np.arange(2, size + 2))


def list_accuracy(lists: Ints, truth: Rows, user: Ints | None = None) -> dict[str, Floats]:
    """Each list's NDCG, precision and recall; NaN if its user has no relevant held-out item.

    Without `user`, row u is user u's list. Gains are binary, and the ideal list is cut at the list
    size. With hits at ranks 1 and 3 of 3, and 4 relevant items:

    >>> found = list_accuracy(np.array([[1, 9, 3]]), Rows(np.array([0, 4]), np.array([1, 2, 3, 4])))
    >>> {name: round(float(values[0]), 3) for name, values in found.items()}
    {'ndcg': 0.704, 'precision': 0.667, 'recall': 0.5}
    """
    user, size = np.arange(len(lists), dtype=np.int32) if user is None else user, lists.shape[1]
    weights, wanted = rank_weights(size), truth.sizes[user]
    gain, count = np.zeros(len(lists)), np.zeros(len(lists))
    hit_in = np.full(truth.members.max(initial=0) + 2, -1, np.int32)
    _add_hits(lists, user.astype(np.int32, copy=False), *truth, hit_in, weights, gain, count)
    counted = np.where(wanted > 0, 1, np.nan)
    return {
        "ndcg": counted * gain / weights.cumsum()[wanted.clip(1, size) - 1],
        "precision": counted * count / size,
        "recall": counted * count / wanted.clip(1),
    }


@kernel()
def _add_hits(
    lists: Ints,
    user: Ints,
    start: Ints,
    liked: Ints,
    hit_in: Ints,
    weights: Floats,
    gain: Floats,
    count: Floats,
) -> None:
    """An item that a list holds twice is a hit only the first time.

    `hit_in` is for the row in which each item would be a hit. Its last place is for all others.
    """
    for row in range(len(lists)):
        for item in liked[start[user[row]] : start[user[row] + 1]]:
            hit_in[item] = row
        for slot in range(lists.shape[1]):
            item = min(lists[row, slot], len(hit_in) - 1)
            if hit_in[item] == row:
                hit_in[item] = -1
                gain[row] += weights[slot]
                count[row] += 1


@memoised
def _accuracies(lists: Lists, context: FoldContext) -> dict[str, Floats]:
    return {} if context.truth is None else list_accuracy(lists.items, context.truth, lists.user)


def _accuracy(name: str, lists: Lists, context: FoldContext) -> Floats | None:
    return _accuracies(lists, context).get(name)


_ndcg = partial(_accuracy, "ndcg")


def _ndcg_listed(lists: Lists, context: FoldContext) -> Floats | None:
    values = _ndcg(lists, context)
    return None if values is None else np.where(lists.filled > 0, values, np.nan)


def _judged(output: MetricInput) -> Flags | None:
    """Mark who has a relevant held-out item, as folds × users."""
    values = per_user(output, _ndcg)
    return None if values is None else ~np.isnan(values)


def _judged_with_no_list(output: MetricInput) -> Flags | None:
    judged = _judged(output)
    return None if judged is None else judged & ~output.served


def _count(
    name: str, label: str, about: str, chosen: Callable[[MetricInput], Flags | None]
) -> CustomMetric:
    """Make a metric that counts the users who are `chosen` in any fold."""

    def of_everyone(output: MetricInput) -> Estimate | None:
        users = chosen(output)
        return None if users is None else Estimate(users.any(axis=0).sum())

    def of_groups(grouped: Grouped) -> ByGroup:
        if (users := chosen(grouped.output)) is None or grouped.level != "user":
            return {}
        counts = grouped.headcount(users).groups
        return {label: Estimate(counts[label]) for label in _NDCG.by_group(grouped)}

    return CustomMetric(
        name,
        label,
        about,
        bounds=(0, np.inf),
        digits=0,
        needs_heldout=True,
        of_everyone=of_everyone,
        of_groups=of_groups,
    )


_list_metric = partial(ListMetric, better="higher", needs_heldout=True, charted=False)
_COUNTS_THE_UNSERVED = replace(RESTATES_ANOTHER, needs="same users")
_NDCG = _list_metric(
    "ndcg",
    "NDCG",
    "Hits in a list, worth more near the top, out of 1.",
    headline=True,
    charted=True,
    change=replace(_COUNTS_THE_UNSERVED, followed=True),
    per_list=_ndcg,
)
NDCG_LISTED = _list_metric(
    "ndcg_listed",
    "NDCG, if listed",
    "NDCG among the users who have a list.",
    phrase="NDCG",
    topic="accuracy",
    headline_ratio="NDCG ratio",
    change=ChangeRule(followed=False),
    per_list=_ndcg_listed,
)
_NO_LIST = _count(
    "no_list", "No list", "Those of them with no list, who score 0.", _judged_with_no_list
)
METRICS = [
    _NDCG,
    NDCG_LISTED,
    _list_metric(
        "precision",
        "Precision",
        "The share of a list that is a hit.",
        change=_COUNTS_THE_UNSERVED,
        per_list=partial(_accuracy, "precision"),
    ),
    _list_metric(
        "recall",
        "Recall",
        "The share of relevant items that are listed.",
        change=_COUNTS_THE_UNSERVED,
        per_list=partial(_accuracy, "recall"),
    ),
    _count("users", "Users", "Users with a relevant held-out item.", _judged),
    replace(_NO_LIST, better="lower", topic="service", change=_COUNTS_THE_UNSERVED),
]
