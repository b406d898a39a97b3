"""All that a metric may see of a system: its lists and scores. Never a model, and no groups."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel, vectorised
from fairrec.data.log import NO_DAY
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows
from fairrec.stats.intervals import Resampler, sum_rows


@dataclass(frozen=True, eq=False)
class Memo:
    """An object on which `memoised` functions keep their results."""

    results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)


M = TypeVar("M", bound=Memo)
T = TypeVar("T")
P = ParamSpec("P")


def memoised(compute: Callable[Concatenate[M, P], T]) -> Callable[Concatenate[M, P], T]:
    """Cache a function that several metrics share, for as long as its first argument lives."""

    @wraps(compute)
    def once(owner: M, /, *args: P.args, **named: P.kwargs) -> T:
        if (key := (compute, args, *named.items())) not in owner.results:
            owner.results[key] = compute(owner, *args, **named)
        return owner.results[key]

    return once


_EVERY_SLOT = np.empty((0, 0), dtype=bool)


class Slots:
    """A table of lists, with the counts and sums that need nothing else."""

    items: Ints
    """Lists × size: item indices, best first, with -1 for an empty slot."""

    @property
    def size(self) -> int:
        return self.items.shape[1]

    @cached_property
    def filled(self) -> Ints:
        """The number of items in each list."""
        return _count_in_rows(self.items, least=0)

    def sum_of(self, per_item: np.ndarray) -> Floats:
        """Sum a value over each list's items. Items beyond the end of `per_item` count 0."""
        sums = np.empty(len(self.items))
        _sum_in_lists(self.items, np.append(per_item, 0.0), sums)
        return sums


@dataclass(frozen=True, eq=False)
class Lists(Slots, Memo):
    """One row for each request. A user who got no list has an empty one, except in a log: there
    she never asked, and is left out.

    A log has millions of rows, so nothing here makes a temporary as large as `items`.

    >>> lists = Lists.of(user=np.array([0, 0]), items=np.array([[5, 7], [7, -1]]), users=2)
    >>> lists.user, lists.filled
    (array([0, 0, 1]), array([2, 1, 0], dtype=int32))
    """

    user: Ints
    items: Ints
    users: int
    withheld: Flags | None = None
    """Rows that are empty only because their items may not be looked at."""
    day: Ints | None = None
    """Each request's day in UTC, counted from 1970-01-01, or `NO_DAY`."""
    clicked: Flags | None = None
    """Requests × list size. An empty slot is never clicked."""

    @classmethod
    def of(
        cls,
        user: Ints,
        items: Ints,
        users: int,
        day: Ints | None = None,
        clicked: Flags | None = None,
    ) -> Self:
        """Make lists from some requests, and add an empty list for each user who has none.

        `user` and `day` have a number for each request, `items` and `clicked` are requests × list
        size, and `users` is the number of all users.
        """
        unserved = np.flatnonzero(np.bincount(user, minlength=users) == 0)
        if more := len(unserved):
            user = np.append(user, unserved.astype(user.dtype))
            items = np.pad(items, ((0, more), (0, 0)), constant_values=-1)
            day = None if day is None else np.pad(day, (0, more), constant_values=NO_DAY)
            clicked = None if clicked is None else np.pad(clicked, ((0, more), (0, 0)))
        return cls(user, items, users, day=day, clicked=clicked)

    @classmethod
    def one_each(cls, items: Ints, users: int) -> Self:
        """Make lists from a table of users × list size, whose row u is the list of user u."""
        return cls.of(np.arange(len(items)), items, users)

    @cached_property
    def clicks(self) -> Ints | None:
        """The number of clicks on each list."""
        return None if self.clicked is None else _count_in_rows(self.clicked.view(np.int8), 1)

    @cached_property
    def by_position(self) -> tuple[Ints, Ints]:
        """Count the impressions and the clicks at each position. The lists must have clicks."""
        shown, clicks = np.zeros((2, self.size), np.int64)
        _count_positions(self.items, self.clicked, shown, clicks)
        return shown, clicks

    @cached_property
    def _is_one_each(self) -> bool:
        return len(self.user) == self.users and np.array_equal(self.user, np.arange(self.users))

    @cached_property
    def served(self) -> Flags:
        """Whether each user has a list."""
        return self.sum_by_user(self.filled) > 0

    def first_of_each_user(self) -> Ints:
        """Return each user's first list, as users × list size."""
        users, rows = np.unique(self.user, return_index=True)
        first = np.full((self.users, self.size), -1, np.int32)
        first[users] = self.items[rows]
        return first

    def take(self, rows: Flags | Ints) -> Self:
        """Keep only these requests. A user may then have none."""
        parts = {
            name: getattr(self, name) for name in ("user", "items", "withheld", "day", "clicked")
        }
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, **{n: x.take(rows, axis=0) for n, x in parts.items() if x is not None})

    def of_users(self, chosen: Flags) -> Self:
        """Keep only the requests of the users whom `chosen` marks."""
        return self.take(chosen[self.user])

    def emptied(self, users: Flags) -> Self:
        """Withhold the items and clicks of the users whom `users` marks."""
        theirs = users[self.user]
        withheld = theirs & (self.filled > 0)
        return replace(
            self,
            items=np.where(theirs[:, None], -1, self.items),
            withheld=withheld if self.withheld is None else withheld | self.withheld,
            clicked=None if self.clicked is None else self.clicked & ~theirs[:, None],
        )

    def mean_of(self, per_item: Floats) -> Floats:
        """Each list's mean of a value that every item has; NaN for an empty list."""
        return self.sum_of(per_item) / np.where(self.filled > 0, self.filled, np.nan)

    def totals(
        self,
        codes: Ints,
        groups: int,
        weights: Floats | None = None,
        by: tuple[Ints, int] | None = None,
        clicks: bool = False,
    ) -> Floats:
        """Count impressions, or only the clicked ones, by their item's code, as users × `groups`.

        `weights` are the ranks' (1 by default). `by` replaces the user: each request's row in the
        result, and the number of rows. A negative code or row is passed over.

        >>> lists = Lists.of(np.array([0, 0]), np.array([[0, 1], [2, 0]]), users=1)
        >>> lists.totals(np.array([0, 1, 1]), 2, weights=np.array([1, 0.5]))
        array([[1.5, 1.5]])
        """
        row, rows = by or (self.user, self.users)
        weights = np.ones(self.size) if weights is None else weights.astype(np.float64)
        totals, only = np.zeros((rows, groups)), self.clicked if clicks else _EVERY_SLOT
        if only is not None:
            row, codes = row.astype(np.int32, copy=False), codes.astype(np.int32, copy=False)
            _add_slots(self.items, only, row, codes, weights, totals)
        return totals

    def sum_by_user(self, per_list: np.ndarray) -> Floats:
        return sum_rows(self.user, self.users, per_list[:, None])[:, 0]

    def mean_by_user(self, per_list: Floats) -> Floats:
        """Each user's mean over her lists that have a value; NaN if none has."""
        if self._is_one_each:
            return per_list
        known = ~np.isnan(per_list)
        count = self.sum_by_user(known)
        return self.sum_by_user(np.where(known, per_list, 0)) / np.where(count > 0, count, np.nan)


def _count_in_rows(table: Ints, least: int) -> Ints:
    """Each row's number of entries that are at least `least`."""
    counts = np.empty(len(table), np.int32)
    _count_at_least(table, least, counts)
    return counts


@vectorised()
def _count_at_least(table: Ints, least: int, counts: Ints) -> None:
    for row in range(len(table)):
        count = 0
        for slot in range(table.shape[1]):
            count += table[row, slot] >= least
        counts[row] = count


@kernel()
def _count_positions(items: Ints, clicked: Flags, shown: Ints, clicks: Ints) -> None:
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            shown[slot] += items[row, slot] >= 0
            clicks[slot] += clicked[row, slot]


@kernel()
def _sum_in_lists(items: Ints, per_item: Floats, sums: Floats) -> None:
    nothing = np.uint32(len(per_item) - 1)  # as an unsigned number, -1 is beyond it too
    for row in range(len(items)):
        total = 0.0
        for slot in range(items.shape[1]):
            total += per_item[min(np.uint32(items[row, slot]), nothing)]
        sums[row] = total


@kernel()
def _add_slots(
    items: Ints, only: Flags, row: Ints, codes: Ints, weights: Floats, totals: Floats
) -> None:
    for request in range(len(items)):
        into = row[request]
        for slot in range(items.shape[1] if into >= 0 else 0):
            item = items[request, slot]
            if item < 0 or (len(only) > 0 and not only[request, slot]):
                continue
            code = codes[np.uint32(item)]
            if code >= 0:
                totals[np.uint32(into), np.uint32(code)] += weights[slot]


class History(NamedTuple):
    """One fold's training ratings."""

    ratings: Rows
    """Each user's items, held out or not. All folds share them."""
    trained: Flags
    """Which of those ratings this fold trains on."""
    activity: Ints
    """Each user's number of training ratings."""
    popularity: Floats
    """The share of users who rated each item in training."""
    relevant: Flags | None = None
    """Which of the ratings are relevant. If that is unknown, all count as relevant."""

    @property
    def liked(self) -> Flags:
        """Which of the ratings are both relevant and trained on."""
        return self.trained if self.relevant is None else self.trained & self.relevant

    def totals(self, codes: Ints, count: int, weights: Floats | None = None) -> Floats:
        """Count each user's training ratings by their item's code, as users × `count`.

        With `weights`, a rating counts as much as its item weighs.
        """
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
class FoldContext(Memo):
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
    is_log: bool = False
    calibrated: bool = True
    """Whether the scores mean the same for every user, and do not just order one user's items."""

    @property
    def folds(self) -> list[tuple[Lists, FoldContext]]:
        return list(zip(self.lists, self.contexts, strict=False))

    @property
    def served(self) -> Flags:
        """Whether each user has a list, as folds × users."""
        return np.array([lists.served for lists in self.lists])
