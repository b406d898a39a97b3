"""Do some users get better-known items than the others, by more than their own tastes call for?"""

import numpy as np

from fairrec.base import Floats
from fairrec.checks.comparison import Allowance
from fairrec.metrics.input import FoldContext, Lists, memoised
from fairrec.metrics.per_list import ListMetric
from fairrec.topics.per_list import ListTopic, Yardstick

TASTE = Allowance(
    "beyond what their own tastes account for",
    "that is explained: the items that they like differ about as much in popularity",
)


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


def _of_liked_items(lists: Lists, context: FoldContext) -> Floats | None:
    return None if context.history is None else _liked_by_user(context)[lists.user]


@memoised
def _liked_by_user(context: FoldContext) -> Floats:
    """Average the popularity of each user's relevant held-out items, or else of her training ones.

    A user who has liked nothing gets the mean of the others.
    """
    history = context.history
    assert history is not None
    shares, one_group = history.popularity, np.zeros(len(history.popularity), np.int16)
    liked = history._replace(trained=history.liked)
    total, count = (liked.totals(one_group, 1, weights)[:, 0] for weights in (shares, None))
    if (truth := context.truth) is not None:
        held_out = np.bincount(truth.owners, shares[truth.members], len(count))
        total, count = np.where(truth.sizes > 0, [held_out, truth.sizes], [total, count])
    means = total / count.clip(1)
    return np.where(count > 0, means, means.sum() / max(np.count_nonzero(count), 1))


TOPIC = ListTopic(
    name="popularity",
    about="how well known the listed items are, beside those that users like",
    metric=ListMetric(
        "popularity",
        "Popularity",
        "The share of users who rated a listed item.",
        phrase="the popularity of listed items",
        per_list=popularity,
    ),
    claim="hold items that are {change} popular",
    needs="the ratings that the system was trained on",
    at_random=_at_random,
    yardstick=Yardstick(_of_liked_items, TASTE),
)
