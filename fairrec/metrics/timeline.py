"""A log's requests by period, and the sums from which its metrics are followed over time.

Users are put at random into blocks, and a metric is kept as two sums for each period and block. A
user stays in her block in every period, so the spread between blocks gives intervals that allow
both for heavy users and for those who return.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from fairrec import streams
from fairrec.base import Floats, Ints, Level
from fairrec.compute import kernel
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import FoldContext, Lists, Memo, MetricInput, memoised
from fairrec.metrics.periods import Calendar, Period
from fairrec.progress import checkpoint
from fairrec.sparse import bucket

MOST_BLOCKS, FEWEST_BLOCKS = 1024, 64
MOST_SUMS = 2**22
"""With many periods and groups, there are only as many blocks as make this many sums."""
MOST_SAMPLED = 20_000
"""The most users in a sample, such as that of the returning users who are followed."""


class Sums(NamedTuple):
    """A metric is `above` over `below`. The last axis has each group, and then those in none."""

    above: Floats
    below: Floats


class Columns(NamedTuple):
    """The groups of users or items that a table of `Sums` has a column for."""

    level: Level | None
    """None if there are no groups, and so just one column."""
    codes: Ints
    groups: int

    @classmethod
    def of(cls, grouped: Grouped) -> Self:
        if grouped.level in ("user", "item") and grouped.labels:
            return cls(grouped.level, grouped.codes[0], len(grouped.labels))
        return cls(None, np.empty(0, np.int16), 0)


class RequestRows(NamedTuple):
    """Some requests, and the row of a table of `Sums` that each is added to."""

    requests: Ints | None
    """None stands for all requests."""
    row: Ints
    """A request with a negative row is passed over."""
    rows: int

    def of(self, lists: Lists) -> Lists:
        return lists if self.requests is None else lists.take(self.requests)


class Rate(NamedTuple):
    """A metric as a ratio of two sums over requests."""

    sums: Callable[[Columns, RequestRows], Sums]
    is_share: bool = False
    """Whether all groups have the same denominator. There is no value for everyone then."""
    is_shown: bool = True
    is_checked: bool = True
    at_equal_position: bool = False
    extra_variance: float = 0.0
    """This is added to the variance of the numerator, for events that did not happen."""


@memoised
def timeline_of(output: MetricInput, period: Period | None) -> "Timeline | None":
    """Cut a system's requests into periods. It is None unless they have times."""
    if period is None or not output.lists or (day := output.lists[0].day) is None:
        return None
    if (calendar := Calendar.of(day, period)) is None:
        return None
    return Timeline(output.lists[0], output.contexts[0], calendar, period, output.resampler.seed)


@dataclass(frozen=True, eq=False)
class Timeline(Memo):
    """One system's requests, by period and by user."""

    lists: Lists
    context: FoldContext
    calendar: Calendar
    unit: Period
    seed: int

    @property
    def periods(self) -> int:
        return len(self.calendar.names)

    @cached_property
    def period(self) -> Ints:
        """The period of each request, or -1 if the request does not count."""
        return np.where(self.lists.filled > 0, self.calendar.of_request, np.int32(-1))

    @cached_property
    def turn(self) -> Ints:
        """Each user's place in a random order. It decides her block, and who is in a sample."""
        rng = streams.rng(self.seed, streams.USER_ORDER)
        return rng.permutation(self.lists.users).astype(np.int32)

    @cached_property
    def visits(self) -> "Visits":
        return Visits.of(self.period, self.periods, self.lists.user, self.lists.users)

    def blocks(self, columns: Columns) -> int:
        room = MOST_SUMS // (self.periods * (columns.groups + 1))
        return int(min(self.lists.users, np.clip(room, FEWEST_BLOCKS, MOST_BLOCKS)))

    @memoised
    def block(self, blocks: int) -> Ints:
        """The block of each request, if there are so many blocks."""
        return (self.turn % np.int32(blocks)).take(self.lists.user)

    def by_period(self, rate: Rate, columns: Columns) -> Sums:
        """Sum a rate as periods × columns."""
        checkpoint()
        return rate.sums(columns, RequestRows(None, self.period, self.periods))

    def by_block(self, rate: Rate, columns: Columns) -> Sums:
        """Sum a rate as periods × blocks × columns."""
        checkpoint()
        blocks = self.blocks(columns)
        row = self.period * np.int32(blocks) + self.block(blocks)  # negative for the period -1
        sums = rate.sums(columns, RequestRows(None, row, self.periods * blocks))
        return Sums(*(part.reshape(self.periods, blocks, -1) for part in sums))

    def among_returning(self, rate: Rate, columns: Columns, side: Ints) -> Sums:
        """Sum a rate as 2 × users × columns, for a sample of those who came in several periods.

        `side` puts each period on side 0, on side 1, or with -1 on neither.
        """
        requests, user, users = self._returning
        row = (side[self.period[requests]] * users + user).astype(np.int32)
        sums = rate.sums(columns, RequestRows(requests, row, 2 * users))
        return Sums(*(part.reshape(2, users, columns.groups + 1) for part in sums))

    def traffic(self, columns: Columns) -> Sums:
        """Count requests (above) and users (below), as periods × blocks × columns."""
        is_first = np.zeros(len(self.period), dtype=bool)
        is_first[self.visits.first] = True
        counts = partial(self.sum_requests, Sums(self.period >= 0, is_first))
        return self.by_block(Rate(counts), columns)

    def mean_over_users(self, per_list: Floats) -> Rate:
        """Make the rate in which a user counts once in each period, however many lists she has."""
        each, lists = Sums(*np.zeros((2, len(per_list)))), np.zeros(len(self.visits.first), "i4")
        _weigh_by_visit(per_list.astype(float, copy=False), self.visits.of_request, lists, *each)
        return Rate(partial(self.sum_requests, each))

    def sum_requests(self, each: Sums, columns: Columns, rows: RequestRows) -> Sums:
        """Add up a numerator and a denominator that each request has, by its user's group."""
        some, count = slice(None) if rows.requests is None else rows.requests, columns.groups + 1
        column = np.full(self.lists.users, columns.groups, np.int32)
        if columns.level == "user":
            column[:] = columns.codes % count
        sums, user = Sums(*np.zeros((2, rows.rows, count))), self.lists.user[some]
        for values, totals in zip(each, sums, strict=True):
            _add_requests(rows.row, user, column, values[some].astype(float, copy=False), totals)
        return sums

    def first_in_turn(self, users: Ints, count: int) -> Ints:
        """Find the places in `users` of the `count` whose turn comes first."""
        keys = self.turn[users]
        return np.argpartition(keys, count)[:count] if count < len(keys) else np.arange(len(keys))

    @cached_property
    def _returning(self) -> tuple[Ints, Ints, int]:
        """The sampled users' requests, each request's user counted from 0, and their number."""
        periods = np.bincount(self.lists.user[self.visits.first], minlength=self.lists.users)
        chosen = np.flatnonzero(periods > 1)
        chosen = chosen[self.first_in_turn(chosen, MOST_SAMPLED)]
        place = np.full(self.lists.users, -1, np.int32)
        place[chosen] = np.arange(len(chosen))
        requests = np.flatnonzero((place[self.lists.user] >= 0) & (self.period >= 0))
        return requests, place[self.lists.user[requests]], len(chosen)


@kernel()
def _add_requests(row: Ints, user: Ints, column: Ints, values: Floats, totals: Floats) -> None:
    for request in range(len(row)):
        if row[request] >= 0:
            into = np.uint32(column[np.uint32(user[request])])
            totals[np.uint32(row[request]), into] += values[request]


@kernel()
def _weigh_by_visit(values: Floats, visit: Ints, lists: Ints, above: Floats, below: Floats) -> None:
    for request in range(len(values)):
        if visit[request] >= 0 and not np.isnan(values[request]):
            lists[np.uint32(visit[request])] += 1
    for request in range(len(values)):
        if visit[request] >= 0 and not np.isnan(values[request]):
            below[request] = 1 / lists[np.uint32(visit[request])]
            above[request] = values[request] * below[request]


class Visits(NamedTuple):
    """A visit is all of one user's requests in one period."""

    requests: Ints
    """The requests that count, period by period."""
    start: Ints
    """Where each period starts in `requests`."""
    of_request: Ints
    """The visit of each request, or -1."""
    first: Ints
    """Each visit's first request. Visits are in the order of their periods."""

    @classmethod
    def of(cls, period: Ints, periods: int, user: Ints, users: int) -> "Visits":
        by_period = bucket(period + 1, periods + 1)
        skipped = by_period.start[1]
        requests, start = by_period.members[skipped:], by_period.start[1:] - skipped
        of_request, first = np.full(len(user), -1, np.int32), np.empty(len(requests), np.int32)
        latest = np.full(users, -1, np.int32)
        count = _number_visits(
            requests, start, user.astype(np.int32, copy=False), latest, of_request, first
        )
        return cls(requests, start, of_request, first[:count])


@kernel()
def _number_visits(
    requests: Ints, start: Ints, user: Ints, latest: Ints, of_request: Ints, first: Ints
) -> int:
    count = 0
    for period in range(len(start) - 1):
        earlier = count
        for request in requests[start[period] : start[period + 1]]:
            if latest[user[request]] < earlier:
                latest[user[request]], first[count] = count, request
                count += 1
            of_request[request] = latest[user[request]]
    return count
