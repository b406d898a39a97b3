"""Metrics of all of a period's lists together, such as coverage, as sums by period and block."""

from collections.abc import Sequence

import numpy as np

from fairrec.base import Ints
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.input import memoised
from fairrec.metrics.list_set import ListSet, ListSetMetric
from fairrec.metrics.timeline import MOST_SAMPLED, Sums, Timeline
from fairrec.progress import checkpoint

_Measured = dict[ListSetMetric, Sums]


def of_all_lists(timeline: Timeline, metrics: Sequence[ListSetMetric], blocks: int) -> _Measured:
    """Measure all of each period's lists. The sums are periods × blocks × 1."""
    visits = timeline.visits
    return _measured(timeline, metrics, blocks, np.split(visits.requests, visits.start[1:-1]))


def of_equal_samples(
    timeline: Timeline, metrics: Sequence[ListSetMetric], blocks: int
) -> _Measured:
    """Measure one list each of `sample_size` users, since traffic alone moves these metrics."""
    size = sample_size(timeline)

    def sample(requests: Ints) -> Ints:
        if len(requests) < size:
            return requests[:0]
        return requests[timeline.first_in_turn(timeline.lists.user[requests], size)]

    return _measured(timeline, metrics, blocks, [*map(sample, _first_requests(timeline))])


@memoised
def sample_size(timeline: Timeline) -> int:
    """The number of users in each period's sample.

    A period with under half the usual number of users is too thin to set it. It is a round number,
    so that it does not tell any period's count.
    """
    users = np.array([len(requests) for requests in _first_requests(timeline)])
    fewest = int(min(users[users >= np.median(users) / 2].min(), MOST_SAMPLED))
    return fewest - fewest % MIN_USERS


def _first_requests(timeline: Timeline) -> list[Ints]:
    """For each period, list the first request of each of its users."""
    first = timeline.visits.first
    return np.split(first, np.searchsorted(timeline.period[first], np.arange(1, timeline.periods)))


def _measured(
    timeline: Timeline, metrics: Sequence[ListSetMetric], blocks: int, by_period: list[Ints]
) -> _Measured:
    """Make sums whose ratio is the value, and in which each block has its influence on it."""
    found = {metric: np.zeros((2, timeline.periods, blocks, 1)) for metric in metrics}
    for period, requests in enumerate(by_period):
        checkpoint()
        lists = ListSet(timeline.lists.items.take(requests, axis=0), timeline.context.catalogue)
        block = timeline.block(blocks).take(requests)
        for metric, (above, below) in found.items():
            if len(requests) and (statistic := metric.statistic(lists)):
                counted, drop = block[statistic.counted], statistic.drop()[statistic.counted]
                values = statistic.value + len(drop) * (drop - drop.mean())
                above[period, :, 0] = np.bincount(counted, values, blocks)
                below[period, :, 0] = np.bincount(counted, minlength=blocks)
    return {metric: Sums(*sums) for metric, sums in found.items()}
