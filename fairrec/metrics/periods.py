"""A log's days, weeks or months. Each is named by its first day in UTC; weeks start on Monday."""

from typing import Literal, NamedTuple, Self

import numpy as np

from fairrec.base import Flags, InputError, Ints
from fairrec.metrics.input import NO_DAY

Period = Literal["day", "week", "month"]

MOST_PERIODS = 1100
"""Three years of days."""
MOST_BY_DEFAULT: dict[Period, int] = {"day": 20, "week": 105}

_FIRST_MONDAY = 4


def first_days(days: Ints, period: Period) -> Ints:
    """The first day of each day's period. Days count from 1970-01-01.

    >>> first_days(np.array(["2026-03-01"], "M8[D]").astype(int), "week").astype("M8[D]")
    array(['2026-02-23'], dtype='datetime64[D]')
    """
    if period == "month":
        return days.astype("M8[D]").astype("M8[M]").astype("M8[D]").astype(np.int64)
    return days - (days - _FIRST_MONDAY) % 7 if period == "week" else days


def distinct_days(day: Ints) -> Ints:
    """The days that have a request, in order."""
    if not len(day):
        return np.empty(0, np.int64)
    days = np.flatnonzero(np.bincount(day - (first := int(day.min())))) + first
    return days[days != NO_DAY]


def suitable_period(days: Ints) -> Period:
    """Days for under three weeks, weeks for up to two years, and else months.

    Only periods with a request count, so a stray date does not decide it.
    """
    for period, most in MOST_BY_DEFAULT.items():
        found = np.unique(first_days(days, period))
        # A log that is written once a week has few days, too.
        if len(found) <= most and (period != "day" or not _a_week_apart(found)):
            return period
    return "month"


def _a_week_apart(days: Ints) -> bool:
    return len(days) > 1 and np.median(np.diff(days)) >= 6


class Calendar(NamedTuple):
    """The periods in which a log has requests."""

    names: list[str]
    partial: Flags
    """Whether the log begins after the period does, or ends before it."""
    of_request: Ints
    """An index into `names`, or -1."""

    @classmethod
    def of(cls, day: Ints, period: Period) -> Self | None:
        if not len(days := distinct_days(day)):
            return None
        starts, of_day = np.unique(first_days(days, period), return_inverse=True)
        if len(starts) > MOST_PERIODS:
            raise InputError(
                f"The log has {len(starts):,} {period}s, and at most {MOST_PERIODS:,} periods can "
                "be followed. Choose a longer period."
            )
        first = int(day.min())
        lookup = np.full(int(day.max()) - first + 1, -1, np.int32)
        lookup[days - first] = of_day
        of_request = lookup[day - first]
        partial = _cut_short(days, period) if period != "day" else _thin_ends(of_request)
        return cls(starts.astype("M8[D]").astype(str).tolist(), partial, of_request)


def _cut_short(days: Ints, period: Period) -> Flags:
    """A missing day counts only if the log has that day of the week elsewhere."""
    starts = np.unique(first_days(days, period))
    missing = np.r_[np.arange(starts[0], days[0]), days[-1] + np.arange(1, 31)]
    if len(starts) > 1:
        missing = missing[np.isin(missing % 7, days % 7)]
    return np.isin(starts, first_days(missing, period))


def _thin_ends(of_request: Ints) -> Flags:
    """Hours are not kept, so a first or last day is partial if it has half the usual requests."""
    requests = np.bincount(of_request + 1)[1:]
    partial = requests < np.median(requests) / 2
    partial[1:-1] = False
    return partial
