"""A log's metrics, period by period.

Users are put at random into blocks, and every metric is kept as two sums for each period and
block. One pass over the log makes them. A user stays in her block in every period, so the spread
between blocks gives intervals that allow both for heavy users and for those who return.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fairrec import streams
from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel
from fairrec.data.groups import MIN_USERS
from fairrec.metrics import LIST_METRICS, METRICS
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import Lists
from fairrec.metrics.list_set import ListSet, ListSetMetric
from fairrec.metrics.periods import Calendar
from fairrec.progress import checkpoint
from fairrec.sparse import bucket

MOST_BLOCKS, FEWEST_BLOCKS = 1024, 64
MOST_SUMS = 2**22
"""With many periods and groups, there are only as many blocks as make this many sums."""
MOST_SAMPLED = 20_000
"""The users of a period in a sample of equal size, and the returning users who are followed."""

SET_METRICS = ("mil", "coverage", "gini")
"""They describe all of a period's lists together. Other such metrics restate them."""


class Sums(NamedTuple):
    """A metric is `above` over `below`, each summed. The last axis: each group, then none."""

    above: Floats
    below: Floats


class Rate(NamedTuple):
    """A metric that is a ratio of sums over requests."""

    metric: str
    sums: Callable[[Ints | None, Ints, int], Sums]
    """From some requests (None for all), the row of the result that each goes to, and the number
    of rows. A request with a negative row is passed over."""
    is_share: bool = False
    """Whether the groups share one `below`. There is no value for everyone then."""
    is_shown: bool = True
    is_checked: bool = True


@dataclass(frozen=True, eq=False)
class Timeline:
    """One system's requests by period and user."""

    grouped: Grouped
    calendar: Calendar

    @property
    def lists(self) -> Lists:
        return self.grouped.output.lists[0]

    @property
    def periods(self) -> int:
        return len(self.calendar.names)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.grouped.labels if self.grouped.level in ("user", "item") else ()

    @cached_property
    def period(self) -> Ints:
        """Each request's, or -1 if it does not count."""
        return np.where(self.lists.filled > 0, self.calendar.of_request, np.int32(-1))

    @cached_property
    def blocks(self) -> int:
        room = MOST_SUMS // (self.periods * (len(self.labels) + 1))
        return int(min(self.lists.users, np.clip(room, FEWEST_BLOCKS, MOST_BLOCKS)))

    @cached_property
    def turn(self) -> Ints:
        """Each user's place in a random order. It decides her block, and who is in a sample."""
        rng = streams.rng(self.grouped.output.resampler.seed, streams.USER_ORDER)
        return rng.permutation(self.lists.users).astype(np.int32)

    @cached_property
    def visits(self) -> "Visits":
        return Visits.of(self.period, self.periods, self.lists.user, self.lists.users)

    @cached_property
    def _block(self) -> Ints:
        """Each request's."""
        return (self.turn % np.int32(self.blocks)).take(self.lists.user)

    @cached_property
    def _row(self) -> Ints:
        """Each request's period and block as one number, which is negative if it does not count."""
        return self.period * np.int32(self.blocks) + self._block

    def by_block(self, rate: Rate) -> Sums:
        """Periods × blocks × columns."""
        checkpoint()
        sums = rate.sums(None, self._row, self.periods * self.blocks)
        return Sums(*(part.reshape(self.periods, self.blocks, -1) for part in sums))

    def among_returning(self, rate: Rate, side: Ints) -> Sums:
        """2 × users × columns, for some who came in several periods. `side` is 0, 1 or -1."""
        requests, user, users = self._returning
        of_request = side[self.period[requests]]
        row = (of_request * users + user).astype(np.int32)  # negative for side -1
        sums = rate.sums(requests, row, 2 * users)
        return Sums(*(part.reshape(2, users, len(self.labels) + 1) for part in sums))

    @cached_property
    def _returning(self) -> tuple[Ints, Ints, int]:
        """Their requests, each one's user counted from 0, and their number."""
        periods = np.bincount(self.lists.user[self.visits.first], minlength=self.lists.users)
        chosen = np.flatnonzero(periods > 1)
        chosen = chosen[_lowest(self.turn[chosen], MOST_SAMPLED)]
        place = np.full(self.lists.users, -1, np.int32)
        place[chosen] = np.arange(len(chosen))
        requests = np.flatnonzero((place[self.lists.user] >= 0) & (self.period >= 0))
        return requests, place[self.lists.user[requests]], len(chosen)

    # Rates

    def rates(self) -> Iterator[Rate]:
        if self.grouped.level == "item" and self.labels:
            yield Rate("exposure_share", self._exposure, is_share=True)
        if self.lists.clicked is not None:
            yield Rate("click_rate", partial(self._clicks, None), is_checked=False)
            at_equal_position = partial(self._clicks, self._worth_of_positions())
            yield Rate("click_rate", at_equal_position, is_shown=False)
        for metric in (metric for metric in LIST_METRICS if metric.charted):
            checkpoint()
            values = metric.per_list(self.lists, self.grouped.output.contexts[0])
            if values is not None:
                yield Rate(metric.name, partial(self._by_user_group, *self._per_visit(values)))

    def _exposure(self, requests: Ints | None, row: Ints, rows: int) -> Sums:
        lists, codes = self._some(requests), self.grouped.codes[0]
        above = lists.totals(codes, len(self.labels) + 1, rank_weights(lists.size), (row, rows))
        return Sums(above, np.broadcast_to(above.sum(axis=1, keepdims=True), above.shape))

    def _worth_of_positions(self) -> Floats:
        """Each position's click rate in the whole log, as a multiple of the overall one."""
        shown, clicks = self.lists.by_position
        if not clicks.any():
            return np.ones(len(shown))
        return (clicks / shown.clip(1) * shown.sum() / clicks.sum()).clip(1e-6)

    def _clicks(self, worth: Floats | None, requests: Ints | None, row: Ints, rows: int) -> Sums:
        """With `worth`, impressions weigh that, so that longer or shorter lists move nothing."""
        if self.grouped.level != "item" or not self.labels:
            assert self.lists.clicks is not None
            shown = self.lists.filled if worth is None else _weighted_slots(self.lists.items, worth)
            return self._by_user_group(self.lists.clicks, shown, requests, row, rows)
        count = len(self.labels) + 1
        totals = partial(self._some(requests).totals, self.grouped.codes[0] % count, count)
        return Sums(totals(by=(row, rows), clicks=True), totals(worth, by=(row, rows)))

    def _some(self, requests: Ints | None) -> Lists:
        return self.lists if requests is None else self.lists.take(requests)

    def _per_visit(self, values: Floats) -> Sums:
        """Weights under which a user counts once in each period, however many lists she has."""
        sums, lists = Sums(*np.zeros((2, len(values)))), np.zeros(len(self.visits.first), np.int32)
        _weigh_by_visit(values.astype(np.float64, copy=False), self.visits.of_request, lists, *sums)
        return sums

    def _by_user_group(
        self, above: Floats, below: Floats, requests: Ints | None, row: Ints, rows: int
    ) -> Sums:
        some, count = slice(None) if requests is None else requests, len(self.labels) + 1
        sums, column = Sums(*np.zeros((2, rows, count))), self._column[some]
        for values, totals in zip((above, below), sums, strict=True):
            _add_requests(row, column, values[some].astype(np.float64, copy=False), totals)
        return sums

    @cached_property
    def _column(self) -> Ints:
        """Each request's group of users."""
        if self.grouped.level != "user" or not self.labels:
            return np.full(len(self.lists.user), len(self.labels), np.int16)
        column = self.grouped.codes[0] % (len(self.labels) + 1)
        return column.astype(np.int16).take(self.lists.user)

    def traffic(self) -> Sums:
        """Periods × blocks × columns: requests above, and users below."""
        is_first = np.zeros(len(self.period), dtype=bool)
        is_first[self.visits.first] = True
        requests = partial(self._by_user_group, self.period >= 0, is_first)
        return self.by_block(Rate("", requests))

    # Metrics of all lists together

    def of_all_lists(self, metrics: Sequence[str]) -> dict[str, Sums]:
        """Periods × blocks × 1, for each of some `SET_METRICS`."""
        return self._set_metrics(metrics, np.split(self.visits.requests, self.visits.start[1:-1]))

    def of_equal_samples(self, metrics: Sequence[str]) -> dict[str, Sums]:
        """The same from one list each of `sample_size` users, since traffic alone moves them."""

        def sample(requests: Ints) -> Ints:
            if len(requests) < self.sample_size:
                return requests[:0]
            return requests[_lowest(self.turn[self.lists.user[requests]], self.sample_size)]

        return self._set_metrics(metrics, [*map(sample, self._first_requests)])

    @cached_property
    def sample_size(self) -> int:
        """A period with under half the usual number of users is too thin to set it.

        It is a round number, so that it does not tell any period's count.
        """
        users = np.array([len(requests) for requests in self._first_requests])
        fewest = int(min(users[users >= np.median(users) / 2].min(), MOST_SAMPLED))
        return fewest - fewest % MIN_USERS

    @cached_property
    def _first_requests(self) -> list[Ints]:
        """For each period, the first request of each of its users."""
        first = self.visits.first
        return np.split(first, np.searchsorted(self.period[first], np.arange(1, self.periods)))

    def _set_metrics(self, metrics: Sequence[str], each: list[Ints]) -> dict[str, Sums]:
        """As sums whose ratio is the value, and in which each block has its influence on it."""
        catalogue = self.grouped.output.contexts[0].catalogue
        found = {name: np.zeros((2, self.periods, self.blocks, 1)) for name in metrics}
        for period, requests in enumerate(each):
            checkpoint()
            lists, block = (
                ListSet(self.lists.items.take(requests, axis=0), catalogue),
                self._block.take(requests),
            )
            for name, (above, below) in found.items():
                metric = METRICS[name]
                assert isinstance(metric, ListSetMetric)
                if len(requests) and (statistic := metric.statistic(lists)):
                    counted, drop = block[statistic.counted], statistic.drop()[statistic.counted]
                    values = statistic.value + len(drop) * (drop - drop.mean())
                    above[period, :, 0] = np.bincount(counted, values, self.blocks)
                    below[period, :, 0] = np.bincount(counted, minlength=self.blocks)
        return {name: Sums(*sums) for name, sums in found.items()}


@kernel()
def _add_requests(row: Ints, column: Ints, values: Floats, totals: Floats) -> None:
    for request in range(len(row)):
        if row[request] >= 0:
            totals[np.uint32(row[request]), np.uint32(column[request])] += values[request]


@kernel()
def _weigh_by_visit(values: Floats, visit: Ints, lists: Ints, above: Floats, below: Floats) -> None:
    for request in range(len(values)):
        if visit[request] >= 0 and not np.isnan(values[request]):
            lists[np.uint32(visit[request])] += 1
    for request in range(len(values)):
        if visit[request] >= 0 and not np.isnan(values[request]):
            below[request] = 1 / lists[np.uint32(visit[request])]
            above[request] = values[request] * below[request]


@kernel()
def _weighted_slots(items: Ints, weights: Floats) -> Floats:
    """Each list's sum of the weights of its filled positions."""
    sums = np.zeros(len(items))
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            sums[row] += weights[slot] * (items[row, slot] >= 0)
    return sums


def _lowest(keys: Ints, count: int) -> Ints:
    """Where the `count` lowest keys are."""
    return np.argpartition(keys, count)[:count] if count < len(keys) else np.arange(len(keys))


class Visits(NamedTuple):
    """A visit is all of one user's requests in one period."""

    requests: Ints
    """Those that count, period by period."""
    start: Ints
    """Where each period starts in `requests`."""
    of_request: Ints
    """Each request's visit, or -1."""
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


class Series(NamedTuple):
    """One metric of one group, with NaN for a period in which it has no value."""

    values: Floats
    errors: Floats
    """Periods × blocks: how far each value would fall without that block."""
    weights: Floats
    """How much each period has to say, which is less if a few users have most of its requests."""
    freedom: Floats
    """The effective number of blocks in each period, less one."""
    people: Ints
    """There are at least so many users behind each value."""
    totals: Floats
    """What each value is taken over, such as impressions."""

    @classmethod
    def of(cls, above: Floats, below: Floats) -> "Series":
        """From periods × blocks."""
        total, people = below.sum(axis=1), np.count_nonzero(below, axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            values, effective = above.sum(axis=1) / total, total**2 / np.square(below).sum(axis=1)
            errors = (above - values[:, None] * below) / (total[:, None] - below)
            weights = total * effective / people
        return cls(
            values, np.where(np.isfinite(errors), errors, 0), weights, effective - 1, people, total
        )

    def take(self, periods: Flags | Ints) -> "Series":
        return Series(*(part[periods] for part in self))


def public_cells(below: Floats) -> Flags:
    """Periods × columns: the cells that may be passed on, from periods × blocks × columns.

    A cell needs enough users. A group's total over all periods is public, so its hidden cells must
    together rest on enough users too; if they do not, its smallest other cell joins them.
    """
    present = below > 0
    people = present.sum(axis=1)
    shown = people >= MIN_USERS
    hidden_people = (present & ~shown[:, None]).any(axis=0).sum(axis=0)
    for column in np.flatnonzero((hidden_people > 0) & (hidden_people < MIN_USERS)):
        shown[np.where(shown[:, column], people[:, column], np.inf).argmin(), column] = False
    return shown
