"""How unexpected a list is: the mean self-information of its items."""

import numpy as np

from fairrec.base import Floats
from fairrec.metrics.input import FoldContext, Lists
from fairrec.metrics.metric import ChangeRule
from fairrec.metrics.per_list import ListMetric


def novelty(lists: Lists, context: FoldContext) -> Floats | None:
    """The mean of −log₂(the share of users who rated the item). An unrated one counts one rater."""
    if (history := context.history) is None:
        return None
    one_rater = 1 / np.count_nonzero(history.activity)
    return lists.mean_of(-np.log2(np.maximum(history.popularity, one_rater)))


METRICS = [
    ListMetric(
        "novelty",
        "Novelty",
        "Bits of surprise in a listed item: each one halves the share of users who rated it.",
        better="higher",
        bounds=(0, np.inf),
        digits=2,
        diversity=True,
        change=ChangeRule(between_versions=False, over_time=False),  # it restates popularity
        per_list=novelty,
    )
]
