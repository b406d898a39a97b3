"""Read the cells of a log: times, ranks and clicks, as people save them."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Flags, Floats, Ints
from fairrec.data.coded import Coded, matches
from fairrec.data.impressions import NO_RANK, TOO_DEEP
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading import values
from fairrec.reading.cells import DATE, DOWN, NO_NUMBER, UP, coded, parse_numbers
from fairrec.reading.tables import Table

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ISO_TYPES = pa.timestamp("ns", "UTC"), pa.timestamp("ns")
"""With a zone, and with none."""
_DIGITS = 19_730_101, 22_000_101
"""Dates such as 20240131 lie between these."""


def read_times(table: Table, column: str, reading: Reading) -> Floats:
    """Seconds since 1970. Arrow reads ISO 8601 at once, and the general reader all else."""
    cells = table.cells[column]
    if not pa.types.is_timestamp(cells.type) and matches(_text(cells[:1]), DATE).all():
        for kind in _ISO_TYPES:
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                cells[:1].cast(kind)  # Failing on every cell takes long.
                cells = cells.cast(kind)
                break
    if pa.types.is_timestamp(cells.type):
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return ticks.to_numpy() / _PER_SECOND[cells.type.unit]
    times = values.read_times(table, column, reading)
    if _DIGITS[0] < np.fmin.reduce(times) <= np.fmax.reduce(times) < _DIGITS[1]:
        dates = pc.strptime(_text(cells), "%Y%m%d", "s", error_is_null=True)
        if dates.null_count == np.isnan(times).sum():
            return dates.cast(pa.int64()).cast(pa.float64()).to_numpy()
    return times


def read_ranks(table: Table, column: str, reading: Reading) -> Ints:
    """In a byte each. A negative rank is none."""
    cells = table.cells[column]
    if pa.types.is_integer(cells.type) and not cells.null_count:
        ranks = cells.to_numpy()
        if 0 <= ranks.min() <= ranks.max() < TOO_DEEP:
            return ranks.astype(np.uint8)
    ranks = values.read_numbers(table, column, reading)
    if (fractions := ranks % 1 > 0).any():
        problem = "is no position in a list. If the column holds scores, it is the score column."
        raise _wrong(table, column, int(fractions.argmax()), problem, "rank")
    return np.where(ranks >= 0, np.minimum(ranks, TOO_DEEP), NO_RANK).astype(np.uint8)


def read_clicks(table: Table, column: str, reading: Reading) -> Flags:
    """Any count above 0 is a click, as are yes, true and the time of one. A blank is none."""
    cells = table.cells[column]
    if pa.types.is_boolean(cells.type):
        return cells.fill_null(False).to_numpy()
    if pa.types.is_timestamp(cells.type):
        return cells.is_valid().to_numpy()
    if pa.types.is_integer(cells.type):
        counts = (cells.fill_null(0) if cells.null_count else cells).to_numpy()
        if counts.min() >= 0:
            return counts > 0
    clicks = coded(cells)
    text = clicks.distinct
    numbers = parse_numbers(text, reading.decimal)
    yes = matches(text, f"(?i)^({UP}|click(ed)?|x|wahr|ja)$|{DATE}")
    yes |= (numbers > 0) & (numbers % 1 == 0)
    no = matches(text, f"(?i)^({DOWN}|(no|not)[ _-]?click(ed)?|falsch|nein)$|{NO_NUMBER}")
    if (odd := clicks.spread(~(yes | no | (numbers == 0)), False)).any():
        problem = "does not say whether there was a click, as 1 and 0, or yes and no, would."
        raise _wrong(table, column, int(odd.argmax()), problem, "click")
    return clicks.spread(yes, False)


def _text(cells: pa.ChunkedArray) -> pa.Array:
    ids = Coded.of(cells)
    return ids.distinct.take(pa.array(ids.codes, mask=ids.codes < 0))


def _wrong(table: Table, column: str, row: int, problem: str, role: str) -> Question:
    value = str(table.cells[column][row].as_py())[:60]
    return Question(
        f"{table.where(row)}: {value!r} in column {column!r} {problem}",
        role,
        f'Correct the cell, or set {role} to another column ("" for none).',
    )
