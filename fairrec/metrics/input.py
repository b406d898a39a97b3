"""All that a metric may see of a system: its lists and scores. Never a model, and no groups."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.intervals import Resampler
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows


@dataclass(frozen=True, eq=False)
class Memo:
    """An object on which `memoised` functions keep their results."""

    results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)


M = TypeVar("M", bound=Memo)
T = TypeVar("T")
P = ParamSpec("P")


def memoised(compute: Callable[Concatenate[M, P], T]) -> Callable[Concatenate[M, P], T]:
    """For work that several metrics share. The result lives as long as the first argument."""

    @wraps(compute)
    def once(owner: M, /, *args: P.args, **named: P.kwargs) -> T:
        if (key := (compute, args, *named.items())) not in owner.results:
            owner.results[key] = compute(owner, *args, **named)
        return owner.results[key]

    return once


@dataclass(frozen=True, eq=False)
class Lists(Memo):
    """One row for each request. Every user has at least one, which is empty if she got no list.

    >>> lists = Lists.of(user=np.array([0, 0]), items=np.array([[5, 7], [7, -1]]), users=2)
    >>> lists.user, lists.filled
    (array([0, 0, 1]), array([2, 1, 0]))
    """

    user: Ints
    items: Ints
    """Requests × list size: item indices, best first, with -1 for an empty slot."""
    users: int
    withheld: Flags | None = None
    """Rows that are empty only because their items may not be looked at."""

    @classmethod
    def of(cls, user: Ints, items: Ints, users: int) -> Self:
        """From the requests that there were."""
        unserved = np.flatnonzero(np.bincount(user, minlength=users) == 0)
        items = np.pad(items, ((0, len(unserved)), (0, 0)), constant_values=-1)
        return cls(np.append(user, unserved), items, users)

    @classmethod
    def one_each(cls, items: Ints, users: int) -> Self:
        """Row u is the one list of user u."""
        return cls.of(np.arange(len(items)), items, users)

    @property
    def size(self) -> int:
        return self.items.shape[1]

    @cached_property
    def filled(self) -> Ints:
        """The number of items in each list."""
        return ((self.items >= 0) @ np.ones(self.size)).astype(np.int64)

    @cached_property
    def _is_one_each(self) -> bool:
        return np.array_equal(self.user, np.arange(self.users))

    @cached_property
    def served(self) -> Flags:
        """Whether each user has a list."""
        return self.sum_by_user(self.filled) > 0

    def first_of_each_user(self) -> Ints:
        """Users × list size."""
        return self.items[np.unique(self.user, return_index=True)[1]]

    def of_users(self, chosen: Flags) -> Self:
        """The rows of these users alone."""
        rows = chosen[self.user]
        return type(self)(self.user[rows], self.items[rows], self.users)

    def mean_of(self, per_item: Floats) -> Floats:
        """Each list's mean of a value that every item has; NaN for an empty list."""
        total = np.append(per_item, 0.0)[self.items] @ np.ones(self.size)
        return total / np.where(self.filled > 0, self.filled, np.nan)

    def sum_by_user(self, per_list: np.ndarray) -> Floats:
        return np.bincount(self.user, per_list, self.users)

    def mean_by_user(self, per_list: Floats) -> Floats:
        """Each user's mean over her lists that have a value; NaN if none has."""
        if self._is_one_each:
            return per_list
        known = ~np.isnan(per_list)
        count = self.sum_by_user(known)
        return self.sum_by_user(np.where(known, per_list, 0)) / np.where(count > 0, count, np.nan)


class History(NamedTuple):
    """One fold's training ratings."""

    ratings: Rows
    """Each user's items, held out or not. All folds share them."""
    trained: Flags
    """Which of those this fold trains on."""
    activity: Ints
    """Each user's number of training ratings."""
    popularity: Floats
    """The share of users who rated each item in training."""

    def totals(self, codes: Ints, count: int, weights: Floats | None = None) -> Floats:
        """Users × `count`: her training ratings, or their items' weights, by the item's code."""
        totals = np.zeros((len(self.activity), count + 1), np.float32)
        weights = np.ones(len(codes)) if weights is None else weights
        columns = np.where(codes < 0, count, codes).astype(np.uint32)
        _add_ratings(*self.ratings, self.trained, columns, weights.astype(np.float32), totals)
        return totals[:, :count]


@kernel()
def _add_ratings(
    start: Ints, items: Ints, trained: Flags, columns: Ints, weights: Floats, totals: Floats
) -> None:
    for user in range(len(totals)):
        for at in range(np.uint64(start[user]), np.uint64(start[user + 1])):
            item = np.uint32(items[at])
            totals[user, columns[item]] += weights[item] * trained[at]


@dataclass(frozen=True, eq=False)
class FoldContext:
    """What one fold's lists are judged against. Arrays cover every user, or every item.

    Whatever the audit's files do not tell is None.
    """

    catalogue: int
    """The first so many items are the catalogue; 0 if it is unknown."""
    truth: Rows | None = None
    """Each user's relevant held-out items."""
    history: History | None = None
    demand: Ints | None = None
    """Each item's relevant held-out ratings, or with none held out, its relevant training ones."""
    item_labels: Rows | None = None
    """Each item's labels, sorted, under the attribute that diversity within a list is judged by."""
    due: Flags | None = None
    """Who should have a list: users with a relevant held-out item, or else all with a rating."""


@dataclass(frozen=True, eq=False)
class MetricInput(Memo):
    """One system's output, fold by fold."""

    lists: Sequence[Lists]
    """Empty if the system makes none."""
    contexts: Sequence[FoldContext]
    scores: Scores | None
    auc_pairs: Scores | None
    """`scores`, joined for implicit feedback by sampled negatives."""
    resampler: Resampler
    left_out: Flags | None = None
    """Users who count for nothing, not even as having no list."""

    @property
    def folds(self) -> list[tuple[Lists, FoldContext]]:
        return list(zip(self.lists, self.contexts, strict=False))

    @property
    def served(self) -> Flags:
        """Folds × users: who has a list."""
        return np.array([lists.served for lists in self.lists])
