"""Read a column of times. Ratings, held-out rows, lists and logs all use this one reader."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats
from fairrec.data.coded import as_text, matches
from fairrec.data.frame import unix_seconds
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading.cells import DATE, NO_NUMBER, coded, sample, without
from fairrec.reading.tables import Table
from fairrec.reading.values import first_cell, read_numbers

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ISO_TYPES = pa.timestamp("ns", "UTC"), pa.timestamp("ns")
"""Arrow's types for ISO 8601 text with a zone, and for text with none."""
_FINER_UNITS = np.array([1e11, 1e14, 1e17])
"""Unix times above these are in milliseconds, microseconds and nanoseconds."""
_DATES_AS_DIGITS = 19_730_101, 22_000_101
"""Numbers between these may be dates such as 20240131."""
_YEAR_LAST = r"^(?P<a>\d\d?)[-/. ](?P<b>\d\d?)(?:[-/.]|, )(?P<year>\d{4})(?P<clock>\b.*)$"


def read_times(table: Table, column: str, reading: Reading) -> Floats:
    """Read each row's time as seconds since 1970 in UTC, with NaN for a missing one.

    A time with no zone is in UTC. Numbers that are too small for Unix times stay as they are, since
    they still order the rows.

    Args:
        table: The file's cells.
        column: The name of a column of timestamps, dates as text or digits, or Unix times.
        reading: Its `day_first` decides what 01/02/2024 means.

    Raises:
        Question: A cell is no time, or nothing tells the day from the month.
    """
    cells = _cast_if_iso(table.cells[column])
    if pa.types.is_timestamp(cells.type):
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return ticks.to_numpy() / _TICKS_PER_SECOND[cells.type.unit]
    if matches(sample(cells), DATE).any():
        return _from_text(table, column, reading)
    return _from_numbers(read_numbers(table, column, reading))


def is_day_first(text: pa.Array) -> bool | None:
    """Tell whether the dates that end in the year start with the day. None if no date shows it."""
    dates = text.filter(matches(text, _YEAR_LAST))
    if matches(dates, r"^(1[3-9]|[23]\d)[-/. ]|^\d\d?\.").any():
        return True
    return False if matches(dates, r"^\d\d?[-/ ](1[3-9]|[23]\d)\b").any() else None


def _cast_if_iso(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a column of strict ISO 8601 to timestamps, which Arrow does far faster than pandas."""
    if not pa.types.is_timestamp(cells.type) and matches(as_text(cells[:1]), DATE).all():
        for kind in _ISO_TYPES:
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                cells[:1].cast(kind)  # Failing on every cell would take long.
                return cells.cast(kind)
    return cells


def _from_numbers(numbers: Floats) -> Floats:
    """Read dates such as 20240131, or else Unix times, whose unit the largest one shows."""
    lowest, highest = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if _DATES_AS_DIGITS[0] < lowest <= highest < _DATES_AS_DIGITS[1]:
        codes, distinct = pd.factorize(numbers)
        digits = as_text(pa.array(distinct)).to_pandas()
        dates = pd.to_datetime(digits, format="%Y%m%d", errors="coerce")
        if dates.notna().all():
            return np.append(unix_seconds(dates), np.nan)[codes]
    thousands = np.count_nonzero(highest > _FINER_UNITS)
    return numbers / 1000.0**thousands if thousands else numbers


def _from_text(table: Table, column: str, reading: Reading) -> Floats:
    """Have pandas read each distinct date, once the order of day and month is settled."""
    cells = coded(table.cells[column])
    text = without(cells.distinct, NO_NUMBER)
    if (year_last := matches(text, _YEAR_LAST)).any():
        day_first = is_day_first(text) if reading.day_first is None else reading.day_first
        if day_first is None:
            cause = f"{first_cell(table, column, cells, year_last)} is ambiguous."
            raise Question(cause, "day_first", "Set day_first = true or false.")
        order = r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4"
        text = pc.replace_substring_regex(text, _YEAR_LAST, order)
    iso = matches(text, r"^\d{4}-[\d:. T+Z-]+$").sum() == len(text) - text.null_count
    form = "ISO8601" if iso else "mixed"
    dated = pc.if_else(matches(text, DATE), text, None).to_pandas()
    seconds = unix_seconds(pd.to_datetime(dated, format=form, utc=True, errors="coerce"))
    if (bad := np.isnan(seconds) & np.array(text.is_valid())).any():
        cell = first_cell(table, column, cells, bad)
        raise Question(f"{cell} is not a date. Correct the cell, or choose another column.")
    return cells.spread(seconds, np.nan)
