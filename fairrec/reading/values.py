"""Read a column as ids, numbers or times, and stop at a cell that is none."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Flags, Floats
from fairrec.data.coded import Coded, as_text, matches
from fairrec.data.frame import unix_seconds
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading.cells import (
    DATE,
    DOWN,
    MISSING,
    NO_NUMBER,
    UP,
    coded,
    finite,
    is_numeric,
    parse_numbers,
    sample,
    trimmed,
    without,
)
from fairrec.reading.tables import Table

_ALL_DIGITS = "|".join([r"^\d[eE]\+0+$", *(rf"^\d\.\d{{{n},}}[eE]\+0*{n}$" for n in range(15))])
"""An exponent that is no larger than the number of decimals, so that no digit was rounded away."""
_MAY_NEED_MENDING = rf"[^!-~]|[.,+]|^-+$|{MISSING}"
"""Ids that some rule of `read_ids` could change. Most files have none."""
_FINER_UNITS = np.array([1e11, 1e14, 1e17])
"""Unix times above these are in milliseconds, microseconds and nanoseconds."""
_YEAR_LAST = r"^(?P<a>\d\d?)[-/. ](?P<b>\d\d?)(?:[-/.]|, )(?P<year>\d{4})(?P<clock>\b.*)$"


def read_ids(table: Table, column: str) -> Coded:
    """Ids are text: `007` is not `7`. Only a spreadsheet's `7.0` is, as `1,007` is `1007`."""
    kind = table.cells[column].type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    ids = Coded.of(table.cells[column])
    is_clean = kind == pa.string() and not matches(ids.distinct, _MAY_NEED_MENDING).any()
    if is_clean or pa.types.is_integer(kind):
        return ids
    ids = trimmed(ids)
    text = without(pc.utf8_normalize(ids.distinct, "NFC"), "^[-–—]+$")
    if (wide := matches(text, "^[０-９]+$")).any():
        text = pc.if_else(wide, pc.utf8_normalize(text, "NFKC"), text)
    text = pc.replace_substring_regex(text, r"^(-?\d+)[.,](00?|0{4,})$", r"\1")
    mark = "[., \u00a0\u202f]" if table.reading.separator == ";" else "[, \u00a0\u202f]"
    if matches(text.drop_null(), rf"^(0|[1-9]\d{{0,2}}({mark}\d{{3}})*)$").all():
        text = pc.replace_substring_regex(text, mark, "")
    if (exponent := matches(text, r"^\d([.,]\d+)?[eE]\+\d+$")).any():
        if (lost := exponent & ~matches(text, _ALL_DIGITS)).any():
            cell = _first_cell(table, column, ids, lost)
            raise Question(f"{cell} is an id that has lost digits. Export the ids as text.")
        whole = pc.if_else(exponent, text, None).cast(pa.float64()).cast(pa.int64(), safe=False)
        text = pc.coalesce(whole.cast(pa.string()), text)
    return ids.renamed(text)


def refuse_packed(table: Table, column: str) -> None:
    """Stop at a list where one id should be."""
    cells = Coded.of(as_text(table.cells[column][:1000]))
    if (lists := matches(cells.distinct, r"^\[.*,.*\]$")).any():
        cell = _first_cell(table, column, cells, lists)
        raise Question(f"{cell} holds several items. Give each user–item pair a row of its own.")


def guess_decimal(table: Table) -> str | None:
    """The decimal mark, where some column of numbers can be read in one way only."""
    columns = [sample(column) for column in table.cells.columns]
    for mark, other in (".,", ",."):
        for text in columns:
            if (
                matches(text, rf"\{mark}").any()
                and not np.isnan(parse_numbers(text, mark)).any()
                and np.isnan(parse_numbers(text, other)).any()
            ):
                return mark
    return None


def is_doubtful(text: pa.Array, table: Table, decimal: str | None) -> Flags:
    """`1,234` may be either; so may `1.234`, in a file whose semicolons suggest decimal commas."""
    marks = ".," if table.reading.separator == ";" else ","
    return matches(text, rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+$") & (decimal is None)


def read_numbers(table: Table, column: str, reading: Reading, thumbs: bool = False) -> Floats:
    """NaN where a cell is missing. Anything else that is not a number is an error."""
    cells = table.cells[column]
    dotted = reading.decimal == "." or (reading.decimal is None and table.reading.separator != ";")
    if dotted or is_numeric(cells):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return finite(cells)
    cells = coded(cells)
    text, absent = cells.distinct, matches(cells.distinct, NO_NUMBER)
    if thumbs:
        up, down = matches(text, f"(?i)^({UP})$"), matches(text, f"(?i)^({DOWN})$")
        if (up | down | absent).all():
            return cells.spread(np.where(absent, np.nan, up), np.nan)
    doubtful = is_doubtful(text, table, reading.decimal)
    if doubtful.any():
        cell = _first_cell(table, column, cells, doubtful)
        raise Question(f"{cell} can be read in two ways.", "decimal", 'Set decimal to "." or ",".')
    numbers = parse_numbers(text, reading.decimal)
    if (bad := np.isnan(numbers) & ~absent).any():
        cell = _first_cell(table, column, cells, bad)
        advice = 'Or set decimal, or the column ("" for none).'
        raise Question(f"{cell} is not a number. Correct the cell.", "number", advice)
    return cells.spread(numbers, np.nan)


def read_times(table: Table, column: str, reading: Reading) -> Floats:
    """Seconds since 1970 for dates and Unix times of any unit; other numbers as they are."""
    if pa.types.is_timestamp(table.cells[column].type):
        return unix_seconds(table.cells[column].to_pandas())
    if not matches(sample(table.cells[column]), DATE).any():
        times = read_numbers(table, column, reading)
        thousands = np.count_nonzero(np.fmax.reduce(times) > _FINER_UNITS)
        return times / 1000.0**thousands if thousands else times
    cells = coded(table.cells[column])
    text = without(cells.distinct, NO_NUMBER)
    if (year_last := matches(text, _YEAR_LAST)).any():
        day_first = is_day_first(text) if reading.day_first is None else reading.day_first
        if day_first is None:
            cause = f"{_first_cell(table, column, cells, year_last)} is ambiguous."
            raise Question(cause, "day_first", "Set day_first = true or false.")
        order = r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4"
        text = pc.replace_substring_regex(text, _YEAR_LAST, order)
    iso = matches(text, r"^\d{4}-[\d:. T+Z-]+$").sum() == len(text) - text.null_count
    form = "ISO8601" if iso else "mixed"
    dated = pc.if_else(matches(text, DATE), text, None).to_pandas()
    seconds = unix_seconds(pd.to_datetime(dated, format=form, utc=True, errors="coerce"))
    if (bad := np.isnan(seconds) & np.array(text.is_valid())).any():
        cell = _first_cell(table, column, cells, bad)
        raise Question(f"{cell} is not a date. Correct the cell, or choose another column.")
    return cells.spread(seconds, np.nan)


def is_day_first(text: pa.Array) -> bool | None:
    """Of dates that end in the year. None if none of them tells."""
    dates = text.filter(matches(text, _YEAR_LAST))
    if matches(dates, r"^(1[3-9]|[23]\d)[-/. ]|^\d\d?\.").any():
        return True
    return False if matches(dates, r"^\d\d?[-/ ](1[3-9]|[23]\d)\b").any() else None


def _first_cell(table: Table, column: str, cells: Coded, marked: Flags) -> str:
    """The place and text of the first cell whose distinct value is marked, for a message."""
    row = int(cells.spread(marked, False).argmax())
    value = cells.distinct[cells.codes[row]].as_py()[:60]
    return f"{table.where(row)}: {value!r} in column {column!r}"
