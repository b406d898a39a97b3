"""Metrics of all lists taken together, which no single list has a value of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints, tally
from fairrec.metrics.input import Lists, MetricInput, count_filled, memoised, sum_in_lists
from fairrec.metrics.intervals import Estimate, Resampler
from fairrec.metrics.metric import Metric


@dataclass(frozen=True, eq=False)
class ListSet:
    """Some lists, and how often each item is in them."""

    items: Ints
    """Lists × size, with -1 for an empty slot."""
    catalogue: int = 0

    @cached_property
    def filled(self) -> Ints:
        return count_filled(self.items)

    @cached_property
    def full(self) -> Flags:
        return self.filled == self.items.shape[1]

    @cached_property
    def counts(self) -> Ints:
        """The lists that hold each item. The catalogue's items come first."""
        return tally(self.items, self.catalogue)

    @cached_property
    def counts_in_full(self) -> Ints:
        """The same, among the full lists."""
        return self.counts if self.full.all() else tally(self.items[self.full], len(self.counts))

    def sum_of(self, per_item: np.ndarray) -> Floats:
        """Each list's sum of a value that the first items have. The others count 0."""
        return sum_in_lists(self.items, per_item)


class Statistic(NamedTuple):
    value: float
    counted: Flags
    """The lists that it rests on."""
    drop: Callable[[], Floats]
    """How much it would fall without each list, give or take a constant. It is for the interval."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ListSetMetric(Metric):
    """A statistic of each fold's lists, averaged over folds. It is drawn against the list size."""

    statistic: Callable[[ListSet], Statistic | None]

    def overall(self, output: MetricInput) -> Estimate | None:
        folds = [
            (lists, self.statistic(_whole(lists, context.catalogue)))
            for lists, context in output.folds
        ]
        return averaged(folds, output.resampler)


@memoised
def _whole(lists: Lists, catalogue: int) -> ListSet:
    return ListSet(lists.items, catalogue)


def averaged(folds: list[tuple[Lists, Statistic | None]], resampler: Resampler) -> Estimate | None:
    """The mean over the folds that define it, with an interval from each user's influence."""
    values, influences, users = [], [], np.zeros(resampler.units, dtype=bool)
    for lists, statistic in folds:
        if statistic is not None:
            drop, counted = statistic.drop(), statistic.counted
            values.append(statistic.value)
            influences.append(lists.sum_by_user(np.where(counted, drop - drop[counted].mean(), 0)))
            users[lists.user[counted]] = True
    if not values:
        return None
    return resampler.linear(float(np.mean(values)), np.mean(influences, axis=0), users.sum())
