"""Which items some users have, in their lists or in their training ratings."""

from typing import TypeAlias

import numpy as np
import scipy

from fairrec.base import Ints, tally
from fairrec.metrics.input import History, Lists

Baskets: TypeAlias = "scipy.sparse.csr_array"
"""The chosen users × items: 1 for an item that she has, however often."""


def listed_baskets(lists: Lists, users: Ints) -> Baskets:
    own = lists.of_users(tally(users, lists.users) > 0)
    row, slot = np.nonzero(own.items >= 0)
    return _baskets(own.user[row], own.items[row, slot], lists.users, users)


def rated_baskets(history: History, users: Ints) -> Baskets:
    user = np.repeat(np.arange(len(history.activity), dtype=np.int32), history.activity)
    return _baskets(user, history.ratings.members[history.trained], len(history.activity), users)


def _baskets(user: Ints, item: Ints, everyone: int, chosen: Ints) -> Baskets:
    shape = everyone, item.max(initial=0) + 1
    has = scipy.sparse.csr_array((np.ones(len(user), bool), (user, item)), shape)
    return has[chosen].astype(np.float32)
