"""Are some users' lists less accurate than those of the others?"""

import numpy as np

from fairrec.base import Floats
from fairrec.checks.comparison import Comparison
from fairrec.metrics.accuracy import NDCG_LISTED, rank_weights
from fairrec.metrics.input import FoldContext, Lists
from fairrec.topics.per_list import ListTopic
from fairrec.topics.topic import Evidence


def _relevant_items(lists: Lists, context: FoldContext) -> Floats | None:
    return None if context.truth is None else context.truth.sizes[lists.user].astype(float)


def _ndcg_at_random(lists: Lists, context: FoldContext) -> Floats | None:
    """A random item is likelier to be a hit for a user with many relevant held-out items."""
    if context.truth is None:
        return None
    wanted, weights = context.truth.sizes, rank_weights(lists.size)
    unrated = context.catalogue - (context.history.activity if context.history else 0)
    hit = wanted / np.maximum(unrated, wanted.clip(1))
    ndcg = hit * weights.sum() / weights.cumsum()[wanted.clip(1, lists.size) - 1]
    return np.where(wanted > 0, ndcg, np.nan)[lists.user]


class Accuracy(ListTopic):
    def evidence(self, system: str, comparison: Comparison) -> Evidence:
        """The report has a chart of NDCG, but none of NDCG among the users with a list."""
        view = {"top": "In users' own lists", "metric": self.metric.name}
        return Evidence("ndcg_by_group", "top_k", "See accuracy by group", view)


TOPIC = Accuracy(
    name="accuracy",
    about="how well lists find what users went on to like",
    metric=NDCG_LISTED,
    claim="are {change} accurate",
    needs="a held-out file that the system never saw",
    counts="who have a list and a relevant held-out item",
    figure="Among users with a list, NDCG",
    at_random=_ndcg_at_random,
    grows_with_activity=_relevant_items,
)
