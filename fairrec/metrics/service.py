"""Who gets a list at all."""

import numpy as np

from fairrec.base import Floats
from fairrec.metrics.input import FoldContext, Lists
from fairrec.metrics.per_list import CheckRule, ListMetric


def served(lists: Lists, context: FoldContext) -> Floats | None:
    """1 for a list and 0 for none, among the users who are due one."""
    if context.due is None:
        return None
    answered = lists.filled > 0 if lists.withheld is None else (lists.filled > 0) | lists.withheld
    return np.where(context.due[lists.user], answered, np.nan)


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
            counts="who are due a list, by having a relevant held-out item if any are held out",
        ),
    )
]
