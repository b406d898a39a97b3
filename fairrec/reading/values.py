"""What the cells of a column mean: ids, numbers or times."""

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
from fairrec.reading.tables import Table

MISSING = r"^(|\?|NULL|null|Null|nan|NaN|NaT|N/A|n/a|#N/A|<NA>|\\N|\(no genres listed\))$"
NO_NUMBER = (
    r"(?i)^([nk]\.? ?a\.?|none|nil|unknown|missing|-+|–|—|\.|#[a-z/0]+[!?]|[-+]?inf(inity)?)$"
)
"""Missing among numbers and dates, but values anywhere else."""

UP = "true|yes|y|t|up|thumbs?[ _-]?up|liked?|positive|recommended|👍"
DOWN = "false|no|n|f|down|thumbs?[ _-]?down|disliked?|negative|not recommended|👎"

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_YEAR_LAST = r"^(?P<a>\d\d?)[-/. ](?P<b>\d\d?)(?:[-/.]|, )(?P<year>\d{4})(?P<clock>\b.*)$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"(?i)^\d{{4}}[-/.]\d\d?[-/.]\d\d?([ T].*)?$|^\d\d?[-/. ]\d\d?([-/.]|, )\d{{4}}\b"
    rf"|^(\w{{3,9}},? )?(\d\d?[- ]{_MONTH}[- ,]+|{_MONTH}\.? \d\d?,? ([\d:]+ \S+ )?)\d{{4}}\b"
)


def coded(column: pa.ChunkedArray) -> Coded:
    """The column as trimmed text, less the marks for a missing value."""
    raw = Coded.of(column)
    return raw.renamed(_without(pc.utf8_trim_whitespace(raw.distinct), MISSING))


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Whether the column came with the type of a number, and so needs no parsing."""
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def sample(column: pa.ChunkedArray, size: int = 500) -> pa.Array:
    """The distinct values in a few stretches of a column, less those that stand for no number."""
    step = max(size, len(column) // 8)
    stretches = (column.slice(start, size) for start in range(0, len(column), step))
    chunks = [chunk for stretch in stretches for chunk in stretch.chunks]
    text = pc.utf8_trim_whitespace(as_text(pa.concat_arrays(chunks).unique())).unique()
    return _without(text, f"{MISSING}|{NO_NUMBER}").drop_null()


def read_ids(table: Table, column: str) -> Coded:
    """Ids are text: `007` is not `7`. Only a spreadsheet's `7.0` is, as `1,007` is `1007`."""
    if pa.types.is_integer(table.cells[column].type):
        return Coded.of(table.cells[column])
    ids = coded(table.cells[column])
    text = pc.utf8_normalize(ids.distinct, "NFC")
    text = pc.replace_substring_regex(text, r"^(-?\d+)[.,](00?|0{4,})$", r"\1")
    mark = "[., \u00a0\u202f]" if table.reading.separator == ";" else "[, \u00a0\u202f]"
    if matches(text, rf"^(0|[1-9]\d{{0,2}}({mark}\d{{3}})*)$").all():
        text = pc.replace_substring_regex(text, mark, "")
    if (exponent := matches(text, r"^\d([.,]\d+)?[eE]\+\d+$")).any():
        lost = exponent & ~matches(text, r"^\d\.\d{16,}[eE]\+(0\d|1[0-4])$")
        _refuse(ids, lost, table, column, "is an id that has lost digits. Export the ids as text.")
        whole = pc.if_else(exponent, text, None).cast(pa.float64()).cast(pa.int64(), safe=False)
        text = pc.coalesce(whole.cast(pa.string()), text)
    return ids.renamed(text)


def refuse_packed(table: Table, column: str) -> None:
    """Stop at a list where one id should be."""
    cells = Coded.of(table.cells[column][:1000])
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


def parse_numbers(text: pa.Array, decimal: str | None) -> Floats:
    """NaN for whatever is not a number. With no decimal mark given, `1,234` is not one."""
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "^[−–]", "-")
    marks = {".": ",", ",": ".", None: ""}[decimal] + " '’"
    grouped = matches(text, rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+(\{decimal or '.'}\d+)?$")
    if grouped.any():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
    if decimal == ",":
        text = pc.replace_substring(_without(text, r"\."), ",", ".")
    return finite(pc.if_else(matches(text, _PLAIN), text, None))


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
    text = _without(cells.distinct, NO_NUMBER)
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


def finite(numbers: pa.Array | pa.ChunkedArray) -> Floats:
    """The cells as floats, with NaN for null and for infinity."""
    values = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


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


def _without(text: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(matches(text, pattern), None, text)
