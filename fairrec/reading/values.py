"""Read a column as ids or numbers, and stop at a cell that is neither."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Flags, Floats
from fairrec.data.coded import Coded, as_text, matches
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading.cells import (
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


def read_ids(table: Table, column: str) -> Coded:
    """Read ids as text, so that `007` is not `7`.

    What a spreadsheet does to ids is undone: `7.0` is `7`, and `1,007` is `1007`.
    """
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
            cell = first_cell(table, column, ids, lost)
            raise Question(f"{cell} is an id that has lost digits. Export the ids as text.")
        whole = pc.if_else(exponent, text, None).cast(pa.float64()).cast(pa.int64(), safe=False)
        text = pc.coalesce(whole.cast(pa.string()), text)
    return ids.renamed(text)


def refuse_packed(table: Table, column: str) -> None:
    """Raise if a cell holds a list of ids where one id should be."""
    cells = Coded.of(as_text(table.cells[column][:1000]))
    if (lists := matches(cells.distinct, r"^\[.*,.*\]$")).any():
        cell = first_cell(table, column, cells, lists)
        raise Question(f"{cell} holds several items. Give each user–item pair a row of its own.")


def guess_decimal(table: Table) -> str | None:
    """Return the decimal mark if some column of numbers can be read in only one way."""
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
    """Mark the numbers whose mark could be a decimal one or separate thousands.

    That is `1,234`, and also `1.234` in a file whose semicolons suggest decimal commas.
    """
    marks = ".," if table.reading.separator == ";" else ","
    return matches(text, rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+$") & (decimal is None)


def read_numbers(table: Table, column: str, reading: Reading, thumbs: bool = False) -> Floats:
    """Read each row's number, with NaN for a missing one. Any other text is an error.

    With `thumbs`, a column of words such as "like" and "dislike" is read as 1 and 0.
    """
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
        cell = first_cell(table, column, cells, doubtful)
        raise Question(f"{cell} can be read in two ways.", "decimal", 'Set decimal to "." or ",".')
    numbers = parse_numbers(text, reading.decimal)
    if (bad := np.isnan(numbers) & ~absent).any():
        cell = first_cell(table, column, cells, bad)
        advice = 'Or set decimal, or the column ("" for none).'
        raise Question(f"{cell} is not a number. Correct the cell.", "number", advice)
    return cells.spread(numbers, np.nan)


def first_cell(table: Table, column: str, cells: Coded, marked: Flags) -> str:
    """Describe, for a message, the first cell whose distinct value is `marked`."""
    row = int(cells.spread(marked, False).argmax())
    value = cells.distinct[cells.codes[row]].as_py()[:60]
    return f"{table.where(row)}: {value!r} in column {column!r}"
