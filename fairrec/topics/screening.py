"""What the quick screens of slow topics share: a sample of users, and the items that each has.

A screen looks at single groups, on the first fold. The topic's own comparison then judges the one
group that stands out most, and its verdict allows for how many groups were screened.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Ints
from fairrec.metrics.baskets import Baskets, listed_baskets, rated_baskets
from fairrec.metrics.input import FoldContext, Lists, Memo, memoised
from fairrec.metrics.leakage import MAX_USERS

LEAST_Z = 4
"""A group passes a screen with this z, which chance alone reaches among a thousand groups."""


@dataclass(frozen=True, eq=False)
class SingleGroups(Memo):
    """The groups of users, or of items, that a screen looks at."""

    profile: Ints
    """The profile of each user or item."""
    sides: Ints
    """An array of profiles × groups: 0 in the group, 1 in its reference, and -1 in neither."""

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.profile, minlength=len(self.sides)) @ (self.sides == 0)

    @cached_property
    def sample(self) -> Ints:
        return np.sort(np.random.default_rng(0).permutation(len(self.profile))[:MAX_USERS])

    @cached_property
    def sides_in_sample(self) -> Ints:
        return self.sides[self.profile[self.sample]]


class Pick(NamedTuple):
    """The group that stands out in a screen, by its column in `SingleGroups.sides`."""

    users: int
    among: int
    """How many groups, or pairs of groups, it was picked from."""
    items: int | None = None
    """The group of items in which it stands out, if the topic has such a side."""


@memoised
def listed(lists: Lists, users: SingleGroups) -> Baskets:
    """The items in the lists of the sampled users."""
    return listed_baskets(lists, users.sample)


@memoised
def rated(users: SingleGroups, context: FoldContext) -> Baskets:
    """The items in the training ratings of the sampled users."""
    assert context.history is not None
    return rated_baskets(context.history, users.sample)
