"""Do some users get a list less often than the others?"""

import numpy as np

from fairrec.base import Floats
from fairrec.checks.comparison import Comparison
from fairrec.checks.phrases import (
    Words,
    figures,
    from_users,
    less_or_more,
    name_of,
    name_of_reference,
)
from fairrec.metrics.input import FoldContext, Lists
from fairrec.metrics.metric import ChangeRule
from fairrec.metrics.per_list import ListMetric
from fairrec.stats.sizes import Interval
from fairrec.topics.per_list import ListTopic


def served(lists: Lists, context: FoldContext) -> Floats | None:
    """Give 1 for a list and 0 for none, among the users who are due one."""
    if context.due is None:
        return None
    answered = lists.filled > 0 if lists.withheld is None else (lists.filled > 0) | lists.withheld
    return np.where(context.due[lists.user], answered, np.nan)


class Service(ListTopic):
    shortfall = "its users get a list {} less often than the others"

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        values, (amount, way, interval) = (
            (comparison.value.value, comparison.reference),
            less_or_more(size),
        )
        own, rest = figures(*values, as_percent=True)
        return Words(
            f"“{system}” gives a list to {own} of users in {name_of(comparison.group)}, against "
            f"{rest} for {name_of_reference(comparison.group)}: that is {amount} {way} often "
            f"{interval}.",
            f"The share with a list is {values[0]:.3f} against {values[1]:.3f}, "
            f"{from_users(comparison)} who are due one.",
        )


TOPIC = Service(
    name="service",
    about="who gets a list at all",
    metric=ListMetric(
        "served",
        "Share with a list",
        "Of the users who are due a list, the share who get one.",
        better="higher",
        percent=True,
        phrase="the share of users with a list",
        charted=False,
        change=ChangeRule(followed=False, needs="same users"),
        per_list=served,
    ),
    claim="are made {change} often",
    needs="ratings or a held-out file, which tell who should have a list",
    counts="who are due a list, by having a relevant held-out item if any are held out",
)
