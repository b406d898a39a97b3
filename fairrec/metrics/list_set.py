"""Metrics of all lists taken together, which no single list has a value of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.input import Lists, MetricInput, Slots, memoised
from fairrec.metrics.metric import Metric
from fairrec.stats.intervals import Estimate, Resampler


@dataclass(frozen=True, eq=False)
class ListSet(Slots):
    """Some lists, and how often each item is in them."""

    items: Ints
    catalogue: int = 0

    @cached_property
    def full(self) -> Flags:
        """Whether each list has a different item in every slot."""
        return self._distinct_places >= self.size

    @cached_property
    def _distinct_places(self) -> Ints:
        """Each list's number of slots before its first empty one or its first repeated item."""
        places, last_list = np.empty(len(self.items), np.int32), np.full(len(self.counts), -1)
        _count_distinct_places(np.ascontiguousarray(self.items), last_list, places)
        return places

    @cached_property
    def counts(self) -> Ints:
        """The number of slots that hold each item. The catalogue's items come first."""
        known = max(self.catalogue, self.items.max(initial=-1) + 1)
        return self._counts_in(np.ones(len(self.items), dtype=bool), known)

    @cached_property
    def counts_in_full(self) -> Ints:
        """The number of full lists that hold each item."""
        return self.counts if self.full.all() else self._counts_in(self.full, len(self.counts))

    def _counts_in(self, chosen: Flags, items: int) -> Ints:
        counts = np.zeros(items + 1, np.int64)
        _count(np.ascontiguousarray(self.items), chosen, counts)
        return counts[:-1]

    @cached_property
    def overlaps(self) -> Floats:
        """Each list's sum of `counts_in_full`."""
        return self.sum_of(self.counts_in_full)

    def tops(self, sizes: Iterable[int]) -> Iterator["ListSet"]:
        """Yield the lists cut to each of some rising `sizes`. Each slot is counted just once."""
        counts, filled, done = np.zeros_like(self.counts), np.zeros_like(self.filled), 0
        for size in sizes:
            counts, filled = counts.copy(), filled.copy()
            _add_places(self.items, done, size, counts, filled)
            top, done = ListSet(self.items[:, :size], self.catalogue), size
            vars(top).update(counts=counts, filled=filled, _distinct_places=self._distinct_places)
            yield top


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
            (lists, self.statistic(whole(lists, context.catalogue)))
            for lists, context in output.folds
        ]
        return averaged(folds, output.resampler)


@memoised
def whole(lists: Lists, catalogue: int) -> ListSet:
    return ListSet(lists.items, catalogue)


def averaged(folds: list[tuple[Lists, Statistic | None]], resampler: Resampler) -> Estimate | None:
    """Average over the folds that have a statistic, with an interval from each user's influence."""
    values, influences, users = [], [], np.zeros(resampler.units, dtype=bool)
    for lists, statistic in folds:
        if statistic is not None:
            drop, counted = statistic.drop(), statistic.counted
            influence = (drop - drop.mean(where=counted)) * counted
            values.append(statistic.value)
            influences.append(lists.sum_by_user(influence))
            users |= lists.served if counted.all() else lists.sum_by_user(counted) > 0
    if not values:
        return None
    return resampler.linear(float(np.mean(values)), np.mean(influences, axis=0), users.sum())


@kernel()
def _count(items: Ints, chosen: Flags, counts: Ints) -> None:
    """An empty slot counts in the last place."""
    for row in range(len(items)):
        for slot in range(items.shape[1] if chosen[row] else 0):
            counts[items[row, slot]] += 1


@kernel()
def _count_distinct_places(items: Ints, last_list: Ints, places: Ints) -> None:
    for row in range(len(items)):
        count = 0
        for item in items[row]:
            if item < 0 or last_list[np.uint32(item)] == row:
                break
            last_list[np.uint32(item)] = row
            count += 1
        places[row] = count


@kernel()
def _add_places(items: Ints, first: int, end: int, counts: Ints, filled: Ints) -> None:
    for row in range(len(items)):
        for slot in range(np.uint64(first), np.uint64(end)):
            if items[row, slot] >= 0:
                counts[np.uint32(items[row, slot])] += 1
                filled[row] += 1
