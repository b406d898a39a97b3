"""One log over time: its metrics by period and group, and where each of them shifts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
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
from fairrec.metrics.series import Rate, Series, Sums, Timeline, public_cells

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
    full, public = _Builder(timeline, period), _Builder(timeline, period)
    traffic = timeline.traffic()
    shown = public_cells(traffic.below)
    hides = _hides(traffic, shown)
    for rate in timeline.rates():
        sums = timeline.by_block(rate)
        cells = _public_cells_of(rate, sums)
        found = full.series(rate, sums)
        full.add(found)
        public.add(public.series(rate, _only(sums, cells)) if _hides(sums, cells) else found)
        hides |= _hides(sums, cells)
    for of_sets, is_sample in (
        (timeline.of_all_lists(), False),
        (timeline.of_equal_samples(), True),
    ):
        for metric, own in of_sets.items():
            cells = (np.count_nonzero(own.below, axis=1) >= MIN_USERS) & shown.any(
                axis=1, keepdims=True
            )
            full.add(full.set_series(metric, own, is_sample))
            public.add(public.set_series(metric, _only(own, cells), is_sample))
            hides |= _hides(own, cells)
    return replace(
        full.trend(traffic), public=public.trend(_only(traffic, shown)) if hides else None
    )


def _public_cells_of(rate: Rate, sums: Sums) -> Flags:
    """A share rests on everyone in its period, whatever its group."""
    cells = public_cells(sums.below[..., :1] if rate.is_share else sums.below)
    return np.broadcast_to(cells, (len(cells), sums.below.shape[2]))


def _hides(sums: Sums, cells: Flags) -> bool:
    return bool((sums.below.any(axis=1) & ~cells).any())


def _only(sums: Sums, cells: Flags) -> Sums:
    return Sums(*(part * cells[:, None] for part in sums))


class _Found(NamedTuple):
    tables: list[pd.DataFrame]
    movements: list[Movement]


class _Builder:
    """Gathers one trend. Whatever it says of everyone is summed from the cells that it is given."""

    def __init__(self, timeline: Timeline, period: Period) -> None:
        self.timeline, self.period, self.calendar = timeline, period, timeline.calendar
        self.has_intervals = timeline.grouped.output.resampler.count > 0
        self.found = _Found([], [])

    def add(self, found: _Found) -> None:
        self.found.tables.extend(found.tables)
        self.found.movements.extend(found.movements)

    def trend(self, traffic: Sums) -> Trend:
        names, partial = self.calendar.names, self.calendar.partial
        requests, users = (part.sum(axis=(1, 2)).astype(np.int64) for part in traffic)
        counts = pd.DataFrame({"period": names, "requests": requests, "users": users})
        counts = counts.assign(partial=partial)[users > 0].reset_index(drop=True)
        tables = [table for table in self.found.tables if len(table)]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*COLUMNS])
        return Trend(self.period, names, self.timeline.labels, table, counts, self.found.movements)

    def series(self, rate: Rate, sums: Sums) -> _Found:
        labels, found = self.timeline.labels, _Found([], [])
        groups = {
            x: Series.of(sums.above[..., g], sums.below[..., g]) for g, x in enumerate(labels)
        }
        everyone = {} if rate.is_share else {EVERYONE: Series.of(*(x.sum(axis=2) for x in sums))}
        returning = cache(partial(self._returning, rate))
        for group, series in (everyone | groups).items():
            found.tables.append(self._table(rate.metric, group, series))
            if group in self.timeline.grouped.grouping.small:
                continue
            for movement in self._movements(rate.metric, group, series):
                if movement.shift.chance < WORTH_EXPLAINING:
                    movement = self._with_explanations(movement, rate, sums, returning)
                found.movements.append(movement)
        return found

    def set_series(self, metric: str, sums: Sums, is_sample: bool) -> _Found:
        """All of a period's lists give its value. Only equal samples can tell a shift."""
        series = Series.of(sums.above[..., 0], sums.below[..., 0])
        if not is_sample:
            return _Found([self._table(metric, EVERYONE, series)], [])
        sample = int(sums.below.sum(axis=1).max())
        return _Found(
            [], [m._replace(sample=sample) for m in self._movements(metric, EVERYONE, series)]
        )

    def _table(self, metric: str, group: str, series: Series) -> pd.DataFrame:
        freedom = np.where((series.people > 1) & self.has_intervals, series.freedom.clip(1), np.nan)
        variance = np.square(series.errors).sum(axis=1)
        if metric == "click_rate":
            variance += UNSEEN_CLICKS / np.square(series.totals.clip(1))
        half = scipy.special.stdtrit(freedom, TAILS[1]) * np.sqrt(variance)
        low, high = np.clip([series.values - half, series.values + half], *METRICS[metric].bounds)
        columns = (
            self.calendar.names,
            metric,
            group,
            series.values,
            low,
            high,
            self.calendar.partial,
        )
        return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))[series.people > 0]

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
