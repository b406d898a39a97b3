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
    NO_NUMBER,
    UP,
    coded,
    finite,
    is_numeric,
    parse_numbers,
    sample,
    without,
)
from fairrec.reading.tables import Table

_ALL_DIGITS = "|".join([r"^\d[eE]\+0+$", *(rf"^\d\.\d{{{n},}}[eE]\+0*{n}$" for n in range(15))])
"""An exponent that is no larger than the number of decimals, so that no digit was rounded away."""
_YEAR_LAST = r"^(?P<a>\d\d?)[-/. ](?P<b>\d\d?)(?:[-/.]|, )(?P<year>\d{4})(?P<clock>\b.*)$"


def read_ids(table: Table, column: str) -> Coded:
    """Ids are text: `007` is not `7`. Only a spreadsheet's `7.0` is, as `1,007` is `1007`."""
    kind = table.cells[column].type
    if pa.types.is_integer(kind.value_type if pa.types.is_dictionary(kind) else kind):
        return Coded.of(table.cells[column])
    ids = coded(table.cells[column])
    text = without(pc.utf8_normalize(ids.distinct, "NFC"), "^[-–—]+$")
    if (wide := matches(text, "^[０-９]+$")).any():
        text = pc.if_else(wide, pc.utf8_normalize(text, "NFKC"), text)
    text = pc.replace_substring_regex(text, r"^(-?\d+)[.,](00?|0{4,})$", r"\1")
    mark = "[., \u00a0\u202f]" if table.reading.separator == ";" else "[, \u00a0\u202f]"
    if matches(text.drop_null(), rf"^(0|[1-9]\d{{0,2}}({mark}\d{{3}})*)$").all():
        text = pc.replace_substring_regex(text, mark, "")
    if (exponent := matches(text, r"^\d([.,]\d+)?[eE]\+\d+$")).any():
        lost = exponent & ~matches(text, _ALL_DIGITS)
        _refuse(ids, lost, table, column, "is an id that has lost digits. Export the ids as text.")
        whole = pc.if_else(exponent, text, None).cast(pa.float64()).cast(pa.int64(), safe=False)
        text = pc.coalesce(whole.cast(pa.string()), text)
    return ids.renamed(text)


def refuse_packed(table: Table, column: str) -> None:
    """Stop at a list where one id should be."""
    cells = Coded.of(as_text(table.cells[column][:1000]))
    problem = "holds several items. Give each user–item pair a row of its own."
    _refuse(cells, matches(cells.distinct, r"^\[.*,.*\]$"), table, column, problem)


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
    advice = 'Set decimal to "." or ",".'
    _refuse(cells, doubtful, table, column, "can be read in two ways.", "decimal", advice)
    numbers = parse_numbers(text, reading.decimal)
    bad, advice = np.isnan(numbers) & ~absent, 'Or set decimal, or the column ("" for none).'
    _refuse(cells, bad, table, column, "is not a number. Correct the cell.", "number", advice)
    return cells.spread(numbers, np.nan)


def read_times(table: Table, column: str, reading: Reading) -> Floats:
    """Seconds since 1970 for dates and Unix times of any unit; other numbers as they are."""
    if pa.types.is_timestamp(table.cells[column].type):
        return unix_seconds(table.cells[column].to_pandas())
    if not matches(sample(table.cells[column]), DATE).any():
        times = read_numbers(table, column, reading)
        latest = np.fmax.reduce(times)
        return (
            times / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], latest)
            if latest > 1e11
            else times
        )
    cells = coded(table.cells[column])
    text = without(cells.distinct, NO_NUMBER)
    if (year_last := matches(text, _YEAR_LAST)).any():
        day_first = reading.day_first
        if day_first is None:
            day_first = bool(matches(text, r"^(1[3-9]|[23]\d)[-/. ]|^\d\d?\.").any())
            if not day_first and not matches(text, r"^\d\d?[-/ ](1[3-9]|[23]\d)\b").any():
                advice = "Set day_first = true or false."
                _refuse(cells, year_last, table, column, "is ambiguous.", "day_first", advice)
        order = r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4"
        text = pc.replace_substring_regex(text, _YEAR_LAST, order)
    iso = matches(text, r"^\d{4}-[\d:. T+Z-]+$").sum() == len(text) - text.null_count
    form = "ISO8601" if iso else "mixed"
    dated = pc.if_else(matches(text, DATE), text, None).to_pandas()
    seconds = unix_seconds(pd.to_datetime(dated, format=form, utc=True, errors="coerce"))
    bad = np.isnan(seconds) & np.array(text.is_valid())
    _refuse(cells, bad, table, column, "is not a date. Correct the cell, or choose another column.")
    return cells.spread(seconds, np.nan)


def _refuse(
    cells: Coded,
    bad: Flags,
    table: Table,
    column: str,
    problem: str,
    setting: str = "",
    advice: str = "",
) -> None:
    """Stop at the first row whose distinct value is marked."""
    if bad.any():
        row = int(cells.spread(bad, False).argmax())
        value = cells.distinct[cells.codes[row]].as_py()[:60]
        cause = f"{table.where(row)}: {value!r} in column {column!r} {problem}"
        raise Question(cause, setting, advice)
