"""Reduce one part of a log to small arrays. The job needs no other part and no file."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats, InputError, Ints
from fairrec.compute import kernel
from fairrec.data import names
from fairrec.data.coded import Coded, as_text, matches
from fairrec.data.impressions import Part
from fairrec.data.notes import Note
from fairrec.data.outputs import MAX_SYSTEMS, picked
from fairrec.data.spec import OutputSpec, Reading, Side
from fairrec.data.vocabulary import Hashed, Hashes, Vocabulary, hashed
from fairrec.data.wording import some
from fairrec.reading import log_cells, padding, times, values
from fairrec.reading.cells import MISSING
from fairrec.reading.columns import COLUMNS
from fairrec.reading.layouts import long_table
from fairrec.reading.log_parts import Stored
from fairrec.reading.log_plan import Plan
from fairrec.reading.tables import Table


class SystemRows(NamedTuple):
    """One system's rows in one part."""

    part: Part
    keys: Hashes
    described: dict[Side, tuple[Ints, pa.Table]]
    """The rows that give attribute values, each with its run (for users) or row (for items)."""
    arms: dict[str, list[str]]


class Digest(NamedTuple):
    """All that is kept of one part of a log."""

    systems: dict[OutputSpec, SystemRows]
    rows: int
    sha256: str
    notes: tuple[Note, ...]
    offered: dict[str, list[str]]
    """Some values of each column that `where` names."""


def digest(source: Stored | Table, plan: Plan) -> Digest:
    """Read one part of a log, and reduce the rows of each system that the plan names."""
    if isinstance(source, Table):
        table = source
    elif found := source.columns(plan):
        table = found
    elif found := source.table():
        source.refuse_late_clicks(found.cells.column_names, plan)
        table = _with_names(long_table(found, "lists", source.reading), plan)
    else:
        return Digest({}, 0, hashlib.sha256(source.content).hexdigest(), (), {})
    systems, offered = {}, {}
    for output in plan.outputs:
        own = table
        for wanted, value in output.where:
            column = Coded.of(own.cells[_find(own, wanted)])
            offered[wanted] = column.distinct[:MAX_SYSTEMS].to_pylist()
            own = replace(own, cells=own.cells.filter(picked(column, value)))
        try:
            if len(own.cells):
                systems[output] = _system_rows(own, plan)
        except InputError:
            if own is not table:
                _system_rows(table, plan)  # This fails too, and names the file's own line.
            raise
    return Digest(systems, len(table.cells), table.sha256, table.notes, offered)


def _with_names(table: Table, plan: Plan) -> Table:
    """Rename the columns as the first part spells them. It may be the only part with a header."""
    own = table.cells.column_names
    if own == plan.header:
        return table
    if table.is_unnamed and len(own) == len(plan.header):
        own = list(plan.header)
    else:
        spelling = {names.find(name, own): name for name in plan.header}
        own = [spelling.get(name, name) for name in own]
    table = replace(table, cells=table.cells.rename_columns(own))
    for column in filter(None, (getattr(plan.reading, role) for role in COLUMNS["lists"])):
        _find(table, column)
    return table


def _find(table: Table, wanted: str) -> str:
    columns = table.cells.column_names
    if (column := wanted if wanted in columns else names.find(wanted, columns)) is None:
        raise InputError(f"{table.name} has no column {wanted!r}. It has: {some(columns)}.")
    return column


def _system_rows(table: Table, plan: Plan) -> SystemRows:
    cells, reading = table.cells, plan.reading
    assert reading.item
    keyed = [column for column in (reading.user, reading.request, reading.time) if column]
    starts: Ints = np.arange(len(cells) + 1, dtype=np.int32)
    if reading.user or reading.request:
        starts = _runs([cells[column] for column in keyed])
    heads = cells.select(keyed)
    if len(starts) <= len(cells):
        heads = heads.take(starts[:-1])
    item, score = cells[reading.item], None
    if reading.score and plan.reads_scores:
        score = values.read_numbers(table, reading.score, reading)
        if (is_padding := padding.is_padding_score(score, cells[reading.score])).any():
            item = pc.if_else(is_padding, None, as_text(item))
    part = Part(
        starts,
        Hashed.of(heads[reading.user]) if reading.user else None,
        hashed(heads[reading.request]) if reading.request else None,
        _times(table, heads, reading),
        Hashed.of(item),
        log_cells.read_ranks(table, reading.rank, reading) if reading.rank else None,
        None if reading.rank else score,
        log_cells.read_clicks(table, reading.click, reading) if reading.click else None,
    )
    keys = part.keys()
    arms = {
        name: Coded.of(cells[name]).used()[: MAX_SYSTEMS + 1].to_pylist()
        for name in plan.arms
        if name in cells.column_names
    }
    return SystemRows(part, keys, _described(cells, plan, part, keys), arms)


def _runs(columns: Sequence[pa.ChunkedArray]) -> Ints:
    """Return row 0, each row at which any column changes, and the number of rows."""
    changes = reduce(np.logical_or, map(_changes, columns))
    return np.flatnonzero(np.r_[True, changes, True]).astype(np.int32)


def _changes(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_dictionary(column.type) or column.null_count:
        codes = Coded.of(column).codes
        return codes[1:] != codes[:-1]
    if pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
        numbers = column.to_numpy().view(f"u{column.type.byte_width}")
        return numbers[1:] != numbers[:-1]
    return pc.not_equal(column[1:], column[:-1]).to_numpy()


def _times(table: Table, heads: pa.Table, reading: Reading) -> Floats | None:
    if not reading.time:
        return None
    try:
        return times.read_times(replace(table, cells=heads), reading.time, reading)
    except InputError:
        times.read_times(table, reading.time, reading)  # To name the right line.
        raise


def _described(
    cells: pa.Table, plan: Plan, part: Part, keys: Hashes
) -> dict[Side, tuple[Ints, pa.Table]]:
    """Keep the rows in which a user's or an item's attribute values first appear or change."""
    found: dict[Side, tuple[Ints, pa.Table]] = {}
    for side, wanted in plan.described.items():
        if not (columns := [name for name in wanted if name in cells.column_names]):
            continue
        run: Ints = np.repeat(np.arange(len(keys), dtype=np.int32), np.diff(part.starts))
        if side == "item":
            about: Ints = np.arange(len(cells))
            owner = Vocabulary().add(part.item.each())[0]
        elif part.is_row_by_row:
            found[side] = run, cells.select(columns)
            continue
        else:
            about, owner = run, run if part.user is None else _users_of_runs(part.user)[run]
        tells = np.zeros(len(cells), dtype=bool)
        for name in columns:
            latest = np.full(owner.max() + 2, -2, np.int32)
            _mark_changes(owner, Coded.of(cells[name]).codes, latest, tells)
        found[side] = about[tells], cells.select(columns).filter(tells)
    return found


def _users_of_runs(user: Hashed) -> Ints:
    """Return a code for each run's user. A run with no user gets a code of its own."""
    codes = Vocabulary().add(user.each())[0]
    blank = user.spread(matches(as_text(user.values), MISSING), True)
    return np.where(blank, np.arange(len(codes), 2 * len(codes), dtype=np.int32), codes)


@kernel()
def _mark_changes(owner: Ints, codes: Ints, latest: Ints, marks: np.ndarray) -> None:
    for row in range(len(owner)):
        if latest[owner[row]] != codes[row]:
            latest[owner[row]], marks[row] = codes[row], True
