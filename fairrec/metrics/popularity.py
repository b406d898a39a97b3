"""How well known the listed items are."""

import numpy as np

from fairrec.base import Floats
from fairrec.metrics.input import FoldContext, Lists
from fairrec.metrics.per_list import CheckRule, ListMetric


def popularity(lists: Lists, context: FoldContext) -> Floats | None:
    """The share of users who rated an item in training, averaged over the list."""
    return None if context.history is None else lists.mean_of(context.history.popularity)


def _at_random(lists: Lists, context: FoldContext) -> Floats | None:
    """The mean over the items that she has not rated. Active users have used up the best known."""
    if (history := context.history) is None:
        return None
    shares = history.popularity
    rated = history.totals(np.zeros(len(shares), np.int16), 1, shares)[:, 0]
    return ((shares.sum() - rated) / (context.catalogue - history.activity).clip(1))[lists.user]


METRICS = [
    ListMetric(
        "popularity",
        "Popularity",
        "The share of users who rated a listed item.",
        per_list=popularity,
        check=CheckRule(
            "popularity",
            "hold items that are {change} popular",
            needs="the ratings that the system was trained on",
            at_random=_at_random,
        ),
    )
]
