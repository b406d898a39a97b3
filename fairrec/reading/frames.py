"""Turn a table and its settled reading into the typed frame that the data model takes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Flags, Floats, tally
from fairrec.data import names
from fairrec.data.attributes import find_years
from fairrec.data.coded import Coded, as_text, matches
from fairrec.data.frame import Frame
from fairrec.data.notes import Count, Note, Public
from fairrec.data.spec import Reading
from fairrec.reading import times, values
from fairrec.reading.cells import DATE, NO_NUMBER, coded, finite, is_numeric, parse_numbers
from fairrec.reading.columns import COLUMNS, PROFILES, Role
from fairrec.reading.padding import is_padding
from fairrec.reading.tables import Table

STRAY_SHARE = 0.05
"""Up to this share of a column of numbers, or two cells, may be stray text."""

_MANY_VALUES = 5
_EXACT_BELOW = 1e15
"""Larger numbers are codes, whose last digits a float would lose."""
_LABELS = ".*(genres?|tags|categories|labels|keywords|cuisines|topics)"
_RANGE = r"^[<>≤≥]\D{0,2}\d|\d ?\+$|\d ?(-|–|to) ?\d"
_YEAR = r"(?:^|[-/., ])(?P<year>[12]\d{3})\b"

Column: TypeAlias = np.ndarray | pd.api.extensions.ExtensionArray


def role_columns(table: Table, role: Role, reading: Reading) -> Frame:
    """Read the columns that have a role as ids, numbers and times."""
    roles = {field: column for field in COLUMNS[role] if (column := getattr(reading, field))}
    fields = [field for field in roles if field != "title"]

    def typed(field: str) -> Column:
        if field in ("user", "item"):
            return values.read_ids(table, roles[field]).for_pandas()
        if field == "time":
            return times.read_times(table, roles[field], reading)
        return values.read_numbers(table, roles[field], reading, thumbs=field == "rating")

    with ThreadPoolExecutor(pa.cpu_count()) as threads:  # Arrow releases the GIL.
        columns = dict(zip(map(roles.get, fields), threads.map(typed, fields), strict=True))
    if role not in PROFILES:
        values.refuse_packed(table, roles["item"])
    return Frame(table.name, pd.DataFrame(columns, copy=False), roles)


def output_frame(table: Table, role: Role, reading: Reading, notes: list[Note]) -> Frame:
    """Read lists or scores, less padding. Other columns stay as they are, to tell lists apart."""
    frame = role_columns(table, role, reading)
    others = _others(table, frame)
    frame = _with(frame, {n: pd.arrays.ArrowExtensionArray(table.cells[n]) for n in others})
    scores = table.cells[reading.score] if reading.score else None
    return frame.without(is_padding(frame, scores), "nothing but padding", notes)


def profile_frame(table: Table, role: Role, reading: Reading, notes: list[Note]) -> Frame:
    """Read a file of users or items, with their attributes."""
    frame = role_columns(table, role, reading)
    typed = {n: attribute(table, n, table.cells[n], reading, notes) for n in _others(table, frame)}
    return _with(frame, typed)


def rating_frames(files: Sequence[tuple[Table, Reading]], notes: list[Note]) -> list[Frame]:
    """Read the ratings and the held-out rows. The first one's attributes are typed over both."""
    frames = [role_columns(table, "ratings", reading) for table, reading in files]
    if not files:
        return frames
    (first, reading), tables = files[0], [table for table, _ in files]
    others = _others(first, frames[0])
    typed = {
        name: attribute(first, name, _stacked(name, tables), reading, notes) for name in others
    }
    titles = names.named("title", others) if reading.title is None else [reading.title]
    title = {"title": titles[0]} if titles and titles[0] in others else {}
    ends = np.cumsum([len(frame) for frame in frames])
    return [
        _with(frame, {n: column[end - len(frame) : end] for n, column in typed.items()}, title)
        for frame, end in zip(frames, ends, strict=True)
    ]


def attribute(
    table: Table, name: str, cells: pa.ChunkedArray, reading: Reading, notes: list[Note]
) -> Column:
    """Type a column as numbers, datetimes or text. Several labels in a cell are joined by `|`."""
    if pa.types.is_timestamp(cells.type):
        return cells.to_pandas().array
    if is_numeric(cells) and not (np.abs(typed := finite(cells)) >= _EXACT_BELOW).any():
        return typed
    column = coded(cells)
    text = column.distinct
    numbers = parse_numbers(text, reading.decimal)
    doubtful = values.is_doubtful(text, table, reading.decimal)
    if matches(text, r"^0\d+$|^0\d+[.,]\d+$|^\d{16}").any():  # Codes, in which 01 is not 1.
        numbers = np.full(len(text), np.nan)
    dated = matches(text, DATE)
    years = np.where(dated, find_years(text, _YEAR) if dated.any() else np.nan, np.nan)
    for what, found in (("numbers", np.where(doubtful, np.nan, numbers)), ("dates", years)):
        fits = np.isfinite(found)
        odd = ~fits & ~matches(text, NO_NUMBER)
        if odd.any() and reading.keep_stray_text:
            continue
        if fits.any() and (not odd.any() or _are_strays(column, name, fits, odd)):
            stray = Count(column.spread(~fits, False).sum(), "cell")
            has = Note("{!r} has {} of text among its {}", Public(name), stray, Public(what))
            if (odd & (doubtful | matches(text, _RANGE))).any():  # `65+` is no slip.
                notes.append(Note("{}, so it is read as categories.", has).about(table.name))
                break
            if not fits.all():
                notes.append(Note("{}, taken as missing.", has).about(table.name))
            spread = column.spread(found, np.nan)
            return spread if what == "numbers" else _as_dates(spread)
    return _labelled(name, column).for_pandas()


def _are_strays(column: Coded, name: str, fits: Flags, odd: Flags) -> bool:
    """True if the odd cells are few, among many values. An X beside codes 1 and 2 is a group."""
    rows = tally(column.codes, len(fits))
    few = rows[odd].sum() <= max(2, STRAY_SHARE * rows.sum())
    return bool(few and fits.sum() >= _MANY_VALUES and not names.matching(names.PERSONAL, [name]))


def _as_dates(years: Floats) -> Column:
    """Turn years into dates. Only the year counts, so the order of day and month is no matter."""
    return (years - 1970).astype("datetime64[Y]").astype("datetime64[s]")


def _labelled(name: str, column: Coded) -> Coded:
    """Rewrite `Action, Comedy` or `['Action', 'Comedy']` as `Action|Comedy`, if named as labels."""
    if not names.matching(_LABELS, [name]) or matches(column.distinct, r"\|").any():
        return column
    text = pc.replace_substring_regex(column.distinct, r"""^\[['"]?|['"]?\]$""", "")
    return column.renamed(pc.replace_substring_regex(text, r"""['"]?\s*[,;]\s*['"]?""", "|"))


def _others(table: Table, frame: Frame) -> list[str]:
    return [name for name in table.cells.column_names if name not in frame.rows]


def _stacked(name: str, tables: Sequence[Table]) -> pa.ChunkedArray:
    """Concatenate the tables' columns of this name, with blanks for a table that lacks it."""
    columns = []
    for cells in (table.cells for table in tables):
        own = names.find(name, cells.column_names)
        blank = pa.chunked_array([pa.nulls(cells.num_rows, tables[0].cells[name].type)])
        columns.append(cells[own] if own else blank)
    if len({column.type for column in columns}) > 1:
        columns = list(map(as_text, columns))
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks])


def _with(
    frame: Frame, columns: Mapping[str, Column], roles: Mapping[str, str] | None = None
) -> Frame:
    more = {name: column for name, column in columns.items() if name not in frame.rows}
    rows = pd.DataFrame(dict(frame.rows.items()) | more, copy=False)
    return Frame(frame.name, rows, {**frame.roles, **(roles or {})})
