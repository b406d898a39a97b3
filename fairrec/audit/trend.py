"""One log over time: its metrics by period and group, and where each of them shifts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from fairrec.audit.study import Study
from fairrec.base import Flags, Floats
from fairrec.checks.comparison import Interval
from fairrec.checks.shifts import Shift, shifts
from fairrec.data.groups import MIN_USERS
from fairrec.metrics import METRICS
from fairrec.metrics.clicks import UNSEEN_CLICKS
from fairrec.metrics.differences import TAILS
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.metric import EVERYONE
from fairrec.metrics.periods import Calendar, Period, distinct_days, suitable_period
from fairrec.metrics.series import SET_METRICS, Rate, Series, Sums, Timeline, public_cells

COLUMNS: dict[str, type] = (
    dict.fromkeys(["period", "metric", "group"], str)
    | dict.fromkeys(["value", "low", "high"], float)
    | {"partial": bool}
)
WORTH_EXPLAINING = 0.5
"""A shift that chance gives more often than this cannot become a finding."""
RESTATED = ("novelty", "gini")
"""They are followed but not checked: popularity and coverage move with them."""


class Movement(NamedTuple):
    """A shift of one metric of one group, with what could explain it."""

    metric: str
    group: str
    shift: Shift
    is_main: bool
    """Whether it is its series' strongest. Any other is worth a check only as a finding."""
    at_equal_mix: float = np.nan
    """For everyone: the difference, had each group of users kept its part."""
    returning: Interval = Interval(np.nan)
    """The difference within the users who came both inside and outside."""
    sample: int = 0
    """The users of each period, if it is measured on samples of equal size."""
    shares: dict[str, tuple[float, float]] | None = None
    """For exposure: every group's share outside and inside."""


@dataclass(frozen=True)
class Trend:
    period: Period
    names: Sequence[str]
    """Each period's first day."""
    labels: Sequence[str]
    table: pd.DataFrame
    """With `COLUMNS`."""
    traffic: pd.DataFrame
    """period, requests, users, partial"""
    movements: Sequence[Movement] = field(default=(), repr=False)
    public: "Trend | None" = field(default=None, repr=False)
    """The same without the cells that rest on few users, if it has any."""
    withheld: bool = False
    """Whether this is such a one."""

    def finished(self) -> "Trend":
        """Without what only verdicts and the disclosure policy need."""
        return replace(self, names=(), labels=(), movements=(), public=None)


def trend_frame(trends: Mapping[str, Trend]) -> pd.DataFrame:
    """The columns of `trend.csv`."""
    types = {"system": str} | COLUMNS
    tables = [trend.table.assign(system=name) for name, trend in trends.items()]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(types))
    return table[list(types)].astype(types)


def period_of(study: Study) -> Period | None:
    """The one that all of an audit's logs are cut into; None if none has times."""
    logs = study.dataset.logs.values()
    if not (days := [distinct_days(log.day) for log in logs if log.day is not None]):
        return None
    return study.evaluation.period or suitable_period(np.unique(np.concatenate(days)))


def follow(grouped: Grouped, period: Period | None) -> Trend | None:
    """None unless the system's lists have times."""
    lists = grouped.output.lists
    if period is None or not lists or lists[0].day is None:
        return None
    if (calendar := Calendar.of(lists[0].day, period)) is None:
        return None
    timeline = Timeline(grouped, calendar)
    follower, traffic = _Follower(timeline, period), timeline.traffic()
    shown = public_cells(traffic.below)
    full, public, hides = [], [], _hides(traffic, shown)
    for describe, sums, cells in follower.metrics(shown.sum(axis=1)[:, None] > 0):
        full.append(describe(sums))
        public.append(describe(_only(sums, cells)) if _hides(sums, cells) else full[-1])
        hides |= public[-1] is not full[-1]
    thinned = (
        replace(follower.trend(public, _only(traffic, shown)), withheld=True) if hides else None
    )
    return replace(follower.trend(full, traffic), public=thinned)


def follow_rate(
    grouped: Grouped, calendar: Calendar, period: Period, metric: str
) -> tuple[Trend, tuple[int, ...]]:
    """The shifts of one rate, for everyone and the first of two groups; and its users.

    A period counts only if both groups have enough users, so that neither can be subtracted.
    """
    timeline = Timeline(grouped, calendar)
    rate = next(rate for rate in timeline.rates() if rate.metric == metric and rate.is_checked)
    sums = timeline.by_block(rate)
    enough = np.count_nonzero(sums.below[..., :2], axis=1).min(axis=1) >= MIN_USERS
    found = _Follower(timeline, period).of_rate(rate, _only(sums, enough[:, None]))
    movements = [m for m in found.movements if m.group != grouped.labels[1]]
    people = grouped.headcount(grouped.output.served)
    users = tuple(people.groups.values()) if grouped.level == "user" else (people.everyone,)
    return Trend(period, calendar.names, (), pd.DataFrame(), pd.DataFrame(), movements), users


def _hides(sums: Sums, cells: Flags) -> bool:
    return bool((sums.below.any(axis=1) & ~cells).any())


def _only(sums: Sums, cells: Flags) -> Sums:
    return Sums(*(part * cells[:, None] for part in sums))


class _Found(NamedTuple):
    tables: list[dict[str, np.ndarray]]
    """Each with `COLUMNS`."""
    movements: list[Movement]


class _Follower:
    """Whatever it says of everyone is summed from the cells that it is given.

    So a public period's total less its groups leaves nothing that is hidden.
    """

    def __init__(self, timeline: Timeline, period: Period) -> None:
        self.timeline, self.period, self.calendar = timeline, period, timeline.calendar
        self.has_intervals = timeline.grouped.output.resampler.count > 0

    def metrics(self, shown: Flags) -> Iterator[tuple[Callable[[Sums], _Found], Sums, Flags]]:
        """For each: what describes it, its sums, and its public cells. `shown` marks periods."""
        for rate in self.timeline.rates():
            sums = self.timeline.by_block(rate)
            # A share rests on everyone in its period, whatever its group.
            cells = public_cells(sums.below[..., :1] if rate.is_share else sums.below)
            yield partial(self.of_rate, rate), sums, cells
        checked = [metric for metric in SET_METRICS if metric not in RESTATED]
        for describe, each in (
            (self._of_all_lists, self.timeline.of_all_lists(SET_METRICS)),
            (self._of_samples, self.timeline.of_equal_samples(checked)),
        ):
            for metric, sums in each.items():
                enough = np.count_nonzero(sums.below, axis=1) >= MIN_USERS
                yield partial(describe, metric), sums, enough & shown

    def trend(self, found: list[_Found], traffic: Sums) -> Trend:
        names = self.calendar.names
        requests, users = (part.sum(axis=(1, 2)).astype(np.int64) for part in traffic)
        counts = pd.DataFrame({"period": names, "requests": requests, "users": users})
        counts = counts.assign(partial=self.calendar.partial)[users > 0].reset_index(drop=True)
        tables = [table for each in found for table in each.tables]
        table = pd.DataFrame({name: np.concatenate([t[name] for t in tables]) for name in COLUMNS})
        movements = [movement for each in found for movement in each.movements]
        return Trend(self.period, names, self.timeline.labels, table, counts, movements)

    def of_rate(self, rate: Rate, sums: Sums) -> _Found:
        each = {} if rate.is_share else {EVERYONE: _of_everyone(sums)}
        for g, label in enumerate(self.timeline.labels):
            each[label] = Series.of(sums.above[..., g], sums.below[..., g])
        found, returning = _Found([], []), lru_cache(1)(partial(self._returning, rate))
        for group, series in each.items():
            if rate.is_shown:
                found.tables.append(self._table(rate.metric, group, series))
            if not rate.is_checked or group in self.timeline.grouped.grouping.small:
                continue
            for movement in self._movements(rate.metric, group, series):
                if movement.shift.chance < WORTH_EXPLAINING:
                    movement = self._with_explanations(movement, rate, sums, returning)
                found.movements.append(movement)
        return found

    def _of_all_lists(self, metric: str, sums: Sums) -> _Found:
        """All of a period's lists give its value, but only equal samples can tell a shift."""
        return _Found([self._table(metric, EVERYONE, _of_everyone(sums))], [])

    def _of_samples(self, metric: str, sums: Sums) -> _Found:
        movements = self._movements(metric, EVERYONE, _of_everyone(sums))
        return _Found([], [m._replace(sample=self.timeline.sample_size) for m in movements])

    def _table(self, metric: str, group: str, series: Series) -> dict[str, np.ndarray]:
        freedom = np.where((series.people > 1) & self.has_intervals, series.freedom.clip(1), np.nan)
        variance = np.square(series.errors).sum(axis=1)
        if metric == "click_rate":
            variance += UNSEEN_CLICKS / np.square(series.totals.clip(1))
        half = scipy.special.stdtrit(freedom, TAILS[1]) * np.sqrt(variance)
        low, high = np.clip([series.values - half, series.values + half], *METRICS[metric].bounds)
        names, cut = self.calendar.names, self.calendar.partial
        columns = np.broadcast_arrays(names, metric, group, series.values, low, high, cut)
        return {name: x[series.people > 0] for name, x in zip(COLUMNS, columns, strict=True)}

    def _movements(self, metric: str, group: str, series: Series) -> Iterator[Movement]:
        if self.has_intervals and metric not in RESTATED:
            for place, shift in enumerate(shifts(series, self.calendar.partial)):
                yield Movement(metric, group, shift, is_main=not place)

    def _with_explanations(
        self, movement: Movement, rate: Rate, sums: Sums, returning: Callable[..., Sums]
    ) -> Movement:
        shift, labels = movement.shift, self.timeline.labels
        side = np.full(self.timeline.periods, -1)
        side[shift.outside], side[shift.inside] = 0, 1
        above, below = (np.array([x[side == s].sum(axis=(0, 1)) for s in (0, 1)]) for x in sums)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = above / below
        if rate.is_share:
            shares = dict(zip(labels, map(tuple, means.T.tolist()), strict=False))
            movement = movement._replace(shares=shares)
        both = (below > 0).all(axis=0)
        if movement.group == EVERYONE and self.timeline.grouped.level == "user" and both.sum() > 1:
            change = np.average((means[1] - means[0])[both], weights=below.sum(axis=0)[both])
            movement = movement._replace(at_equal_mix=float(change))
        own = [labels.index(movement.group)] if movement.group != EVERYONE else slice(None)
        per_user = (part[..., own].sum(axis=2) for part in returning(tuple(side)))
        return movement._replace(returning=_within_users(*per_user))

    def _returning(self, rate: Rate, side: tuple[int, ...]) -> Sums:
        return self.timeline.among_returning(rate, np.array(side))


def _of_everyone(sums: Sums) -> Series:
    return Series.of(sums.above.sum(axis=2), sums.below.sum(axis=2))


def _within_users(above: Floats, below: Floats) -> Interval:
    """From 2 × users: the mean of each user's own difference. Who comes cannot move it."""
    both = (below > 0).all(axis=0)
    if both.sum() < MIN_USERS:
        return Interval(np.nan)
    above, below = above[:, both], below[:, both]
    weights = below.prod(axis=0) / below.sum(axis=0)
    series = Series.of((weights * np.diff(above / below, axis=0)), weights[None])
    value, error = float(series.values[0]), float(np.linalg.norm(series.errors))
    half = scipy.special.stdtrit(max(series.freedom[0], 1), TAILS[1]) * error
    return Interval(value, value - half, value + half)
