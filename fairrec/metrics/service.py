"""Who gets a list at all."""

import numpy as np

from fairrec.base import Floats
from fairrec.metrics.input import FoldContext, Lists
from fairrec.metrics.per_list import CheckRule, ListMetric


def served(lists: Lists, context: FoldContext) -> Floats | None:
    """1 for a list and 0 for none, among the users who are due one.

    Those are the users with a relevant held-out item, or with nothing held out, all with a rating.
    """
    if context.truth is not None:
        due = context.truth.sizes > 0
    elif context.history is not None:
        due = context.history.activity > 0
    else:
        return None
    return np.where(due[lists.user], lists.filled > 0, np.nan)


METRICS = [
    ListMetric(
        "served",
        "Share with a list",
        "Of the users who are due a list, the share who get one.",
        better="higher",
        per_list=served,
        charted=False,
        check=CheckRule(
            "service",
            "are made {change} often",
            needs="ratings or a held-out file, which tell who should have a list",
        ),
    )
]
