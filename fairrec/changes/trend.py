"""One log over time: its metrics by period and group, and where each of them shifts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats
from fairrec.changes.list_sets import of_all_lists, of_equal_samples, sample_size
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.metric import EVERYONE, Metric
from fairrec.metrics.periods import Period
from fairrec.metrics.timeline import Columns, Rate, Sums, Timeline, timeline_of
from fairrec.registry import LIST_SET_METRICS, METRICS
from fairrec.stats.intervals import t_quantile
from fairrec.stats.ratios import Ratios
from fairrec.stats.shifts import Shift, shifts
from fairrec.stats.sizes import Interval

COLUMNS: dict[str, type] = (
    dict.fromkeys(["period", "metric", "group"], str)
    | dict.fromkeys(["value", "low", "high"], float)
    | {"partial": bool}
)
WORTH_EXPLAINING = 0.5
"""A shift with a higher p-value than this cannot become a finding, so it needs no explanation."""


class Movement(NamedTuple):
    """A shift of one metric of one group, with what could explain it."""

    metric: str
    group: str
    shift: Shift
    is_main: bool
    """Whether it is the strongest shift of its series."""
    is_share: bool = False
    weight: float = 0.0
    """For a group's mean: its part of the traffic."""
    at_equal_position: bool = False
    at_equal_mix: float = np.nan
    """For everyone: the difference if each group of users had kept its part of the traffic."""
    returning: Interval = Interval(np.nan)
    """The difference among the users who came both inside and outside the run."""
    sample: int = 0
    """The number of users in each period, if it is measured on samples of equal size."""


@dataclass(frozen=True)
class Trend:
    period: Period
    names: Sequence[str]
    """The first day of each period."""
    labels: Sequence[str]
    table: pd.DataFrame
    """It has the `COLUMNS`."""
    traffic: pd.DataFrame
    """It has the columns period, requests, users and partial."""
    movements: Sequence[Movement] = field(default=(), repr=False)
    public: "Trend | None" = field(default=None, repr=False)
    """The same trend without the cells that rest on few users, if it has any."""
    withheld: bool = False
    """True if small cells were suppressed."""

    def finished(self) -> "Trend":
        """Drop what only verdicts and the disclosure policy need."""
        return replace(self, names=(), labels=(), movements=(), public=None)


def trend_frame(trends: Mapping[str, Trend]) -> pd.DataFrame:
    """Make the table of `trend.csv`."""
    types = {"system": str} | COLUMNS
    tables = [trend.table.assign(system=name) for name, trend in trends.items()]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(types))
    return table[list(types)].astype(types)


def follow(grouped: Grouped, period: Period | None) -> Trend | None:
    """Follow every metric that allows it. The result is None unless the lists have times."""
    if (timeline := timeline_of(grouped.output, period)) is None:
        return None
    follower = _Follower(grouped, timeline)
    traffic = timeline.traffic(follower.columns)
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


def follow_first_group(
    grouped: Grouped, timeline: Timeline, metric: Metric, rate: Rate
) -> list[Movement]:
    """Find the shifts of one rate for the first of two groups.

    A period counts only if both groups have enough users, so that neither can be subtracted.
    """
    follower = _Follower(grouped, timeline)
    sums = timeline.by_block(rate, follower.columns)
    enough = np.count_nonzero(sums.below[..., :2], axis=1).min(axis=1) >= MIN_USERS
    found = follower.of_rate(metric, rate, _only(sums, enough[:, None]), grouped.labels[:1])
    return found.movements


def public_cells(below: Floats) -> Flags:
    """Mark the periods × columns that may be passed on, from periods × blocks × columns.

    A cell needs enough users. A group's total over all periods is public, so its hidden cells must
    together rest on enough users too. If they do not, its smallest other cell joins them.
    """
    present = below > 0
    people = present.sum(axis=1)
    shown = people >= MIN_USERS
    hidden_people = (present & ~shown[:, None]).any(axis=0).sum(axis=0)
    for column in np.flatnonzero((hidden_people > 0) & (hidden_people < MIN_USERS)):
        shown[np.where(shown[:, column], people[:, column], np.inf).argmin(), column] = False
    return shown


def _hides(sums: Sums, cells: Flags) -> bool:
    return bool((sums.below.any(axis=1) & ~cells).any())


def _only(sums: Sums, cells: Flags) -> Sums:
    return Sums(*(part * cells[:, None] for part in sums))


class _Found(NamedTuple):
    tables: list[dict[str, np.ndarray]]
    """Each has the `COLUMNS`."""
    movements: list[Movement]


class _Follower:
    """Turns sums into rows and shifts.

    Whatever it says of everyone is summed from the cells that it is given. So a public period's
    total less its groups leaves nothing that is hidden.
    """

    def __init__(self, grouped: Grouped, timeline: Timeline) -> None:
        self.grouped, self.timeline, self.calendar = grouped, timeline, timeline.calendar
        self.columns = Columns.of(grouped)
        self.labels = grouped.labels if self.columns.level else ()
        self.has_intervals = grouped.output.resampler.count > 0

    def metrics(self, shown: Flags) -> Iterator[tuple[Callable[[Sums], _Found], Sums, Flags]]:
        """Yield each metric's sums, the function that describes them, and their public cells.

        `shown` marks the periods that may be passed on at all.
        """
        timeline, blocks = self.timeline, self.timeline.blocks(self.columns)
        for metric in (metric for metric in METRICS.values() if metric.change.followed):
            for rate in metric.rates(timeline, self.columns.level):
                sums = timeline.by_block(rate, self.columns)
                # A share rests on everyone in its period, whatever its group.
                cells = public_cells(sums.below[..., :1] if rate.is_share else sums.below)
                groups = self.labels if rate.is_share else (EVERYONE, *self.labels)
                yield partial(self.of_rate, metric, rate, groups=groups), sums, cells
        followed = [metric for metric in LIST_SET_METRICS if metric.change.followed]
        checked = [metric for metric in followed if metric.change.over_time]
        for describe, each in (
            (self._of_all_lists, of_all_lists(timeline, followed, blocks)),
            (self._of_samples, of_equal_samples(timeline, checked, blocks)),
        ):
            for of_lists, sums in each.items():
                enough = np.count_nonzero(sums.below, axis=1) >= MIN_USERS
                yield partial(describe, of_lists), sums, enough & shown

    def trend(self, found: list[_Found], traffic: Sums) -> Trend:
        names = self.calendar.names
        requests, users = (part.sum(axis=(1, 2)).astype(np.int64) for part in traffic)
        counts = pd.DataFrame({"period": names, "requests": requests, "users": users})
        counts = counts.assign(partial=self.calendar.partial)[users > 0].reset_index(drop=True)
        tables = [table for each in found for table in each.tables]
        table = pd.DataFrame({name: np.concatenate([t[name] for t in tables]) for name in COLUMNS})
        movements = [movement for each in found for movement in each.movements]
        return Trend(self.timeline.unit, names, self.labels, table, counts, movements)

    def of_rate(self, metric: Metric, rate: Rate, sums: Sums, groups: Sequence[str]) -> _Found:
        found = _Found([], [])

        @lru_cache(1)
        def returning(side: tuple[int, ...]) -> Sums:
            return self.timeline.among_returning(rate, self.columns, np.array(side))

        for group in groups:
            series = Ratios.of(*(part[..., self._columns_of(group)].sum(axis=2) for part in sums))
            if rate.is_shown:
                found.tables.append(self._table(metric, group, series, rate.extra_variance))
            if not rate.is_checked or group in self.grouped.grouping.small:
                continue
            for plain in self._movements(metric, group, series):
                movement = plain._replace(
                    is_share=rate.is_share,
                    weight=0.0 if group == EVERYONE else series.totals.sum() / sums.below.sum(),
                    at_equal_position=rate.at_equal_position,
                )
                if movement.shift.p_value < WORTH_EXPLAINING:
                    movement = self._with_explanations(movement, sums, returning)
                found.movements.append(movement)
        return found

    def _columns_of(self, group: str) -> slice:
        if group == EVERYONE:
            return slice(None)
        return slice(place := self.labels.index(group), place + 1)

    def _of_all_lists(self, metric: Metric, sums: Sums) -> _Found:
        """All of a period's lists give its value, but only equal samples can tell a shift."""
        series = Ratios.of(*(part[..., 0] for part in sums))
        return _Found([self._table(metric, EVERYONE, series)], [])

    def _of_samples(self, metric: Metric, sums: Sums) -> _Found:
        movements = self._movements(metric, EVERYONE, Ratios.of(*(part[..., 0] for part in sums)))
        return _Found([], [m._replace(sample=sample_size(self.timeline)) for m in movements])

    def _table(
        self, metric: Metric, group: str, series: Ratios, extra_variance: float = 0
    ) -> dict[str, np.ndarray]:
        dof = np.where((series.n > 1) & self.has_intervals, series.dof.clip(1), np.nan)
        variance = series.variances + extra_variance / np.square(series.totals.clip(1))
        half = t_quantile(dof) * np.sqrt(variance)
        low, high = np.clip([series.values - half, series.values + half], *metric.bounds)
        names, is_cut = self.calendar.names, self.calendar.partial
        columns = np.broadcast_arrays(names, metric.name, group, series.values, low, high, is_cut)
        return {name: x[series.n > 0] for name, x in zip(COLUMNS, columns, strict=True)}

    def _movements(self, metric: Metric, group: str, series: Ratios) -> Iterator[Movement]:
        if self.has_intervals and metric.change.over_time:
            for place, shift in enumerate(shifts(series, self.calendar.partial, MIN_USERS)):
                yield Movement(metric.name, group, shift, is_main=not place)

    def _with_explanations(
        self, movement: Movement, sums: Sums, returning: Callable[[tuple[int, ...]], Sums]
    ) -> Movement:
        side = np.full(self.timeline.periods, -1)
        side[movement.shift.outside], side[movement.shift.inside] = 0, 1
        above, below = (np.array([x[side == s].sum(axis=(0, 1)) for s in (0, 1)]) for x in sums)
        both = (below > 0).all(axis=0)
        if movement.group == EVERYONE and self.columns.level == "user" and both.sum() > 1:
            before, after = above[:, both] / below[:, both]
            change = np.average(after - before, weights=below.sum(axis=0)[both])
            movement = movement._replace(at_equal_mix=float(change))
        own = self._columns_of(movement.group)
        per_user = (part[..., own].sum(axis=2) for part in returning(tuple(side.tolist())))
        return movement._replace(returning=_within_users(*per_user))


def _within_users(above: Floats, below: Floats) -> Interval:
    """Average each user's own difference, from sums as 2 × users. Who comes cannot move that."""
    both = (below > 0).all(axis=0)
    if both.sum() < MIN_USERS:
        return Interval(np.nan)
    above, below = above[:, both], below[:, both]
    weights = below.prod(axis=0) / below.sum(axis=0)
    mean = Ratios.of(weights * np.diff(above / below, axis=0), weights[None])
    value, half = mean.values[0], t_quantile(max(mean.dof[0], 1)) * np.sqrt(mean.variances[0])
    return Interval(float(value), float(value - half), float(value + half))
