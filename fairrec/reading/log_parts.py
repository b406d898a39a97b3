"""One job: boil a part of a log down to small arrays. It needs no other part, and no file."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats, InputError, Ints
from fairrec.compute import kernel
from fairrec.data import limits, names
from fairrec.data.coded import Coded, as_text, matches
from fairrec.data.impressions import Part
from fairrec.data.outputs import MAX_SYSTEMS, picked
from fairrec.data.spec import OutputSpec, Reading, Side
from fairrec.data.vocabulary import Hashed, Hashes, Vocabulary, hashed
from fairrec.data.wording import some
from fairrec.reading import formats, log_cells, parts, values
from fairrec.reading.cells import MISSING
from fairrec.reading.columns import COLUMNS
from fairrec.reading.grids import NoRows
from fairrec.reading.layouts import long_table
from fairrec.reading.parsed import Parsed
from fairrec.reading.tables import Table, read_files

ROWS = 1_000_000
"""A table that is in memory is cut into parts of this many rows."""


class Stored(NamedTuple):
    """One file of a log, as it is on disk."""

    log: str
    path: str
    content: bytes
    reading: Reading

    def table(self) -> Table | None:
        """None if it has no rows."""
        try:
            table = read_files(
                {self.path: self.content.__bytes__}, f"{self.log} ({self.path})", self.reading
            )
            return replace(table, cells=parts.dated(self.path, table.cells))
        except NoRows:
            return None

    def columns(self, plan: "Plan") -> Table | None:
        """Just the columns that count, if this is Parquet and has them under the plan's names.

        Ids stay in the file's own dictionaries. Whatever is odd is left to the general reader.
        """
        import pyarrow.parquet as pq

        if self.reading.layout != "rows" or not self.content.startswith(b"PAR1"):
            return None
        name, ids = f"{self.log} ({self.path})", (plan.reading.user, plan.reading.item)
        with suppress(pa.ArrowException, OSError):
            about = pq.read_metadata(pa.BufferReader(self.content))
            limits.check_shape(name, about.num_rows, about.num_columns)
            self.refuse_late_clicks(about.schema.names, plan)
            fields = {c.path: c for c in about.schema if c.path == c.name and c.path in plan.needed}
            folded = [n for n, c in fields.items() if n in ids and c.physical_type == "BYTE_ARRAY"]
            file = pq.ParquetFile(
                pa.BufferReader(self.content),
                metadata=about,
                read_dictionary=folded,
                page_checksum_verification=True,
                pre_buffer=False,
            )
            read = file.read(list(fields), use_threads=False)
            # On a day with no click.
            blank = [
                n for n in fields if n == plan.reading.click and read[n].null_count == len(read)
            ]
            cells = formats.flatten(read.drop_columns([*folded, *blank])).cells
            for column in blank:
                cells = cells.append_column(column, pa.nulls(len(read), pa.bool_()))
            for column in folded:
                cells = cells.append_column(column, read[column])
            cells = parts.dated(self.path, parts.stack(name, {self.path: Parsed(cells)}).cells)
            if len(cells) and plan.needed <= set(cells.column_names):
                return Table(name, cells, (), hashlib.sha256(self.content).hexdigest())
        return None

    def refuse_late_clicks(self, columns: list[str], plan: "Plan") -> None:
        """The first file decides the columns, and clicks must not go missing unnoticed."""
        late = [name for name in names.named("click", columns) if name not in plan.header]
        if late and self.reading.click is None and not plan.reading.click:
            raise InputError(
                f"{self.log}: {self.path} has a column {late[0]!r} that is missing or empty in the "
                "first file. Write 0 for no click there, or leave out the files with no clicks."
            )


def slices(table: Table) -> Iterator[Table]:
    for first in range(0, len(table.cells), ROWS):
        name, line = table.name, table.first_line
        if first and line is None:
            name = f"{name} (counting from its row {first + 1:,})"
        cells = table.cells.slice(first, ROWS)
        if len(table.cells) > ROWS:  # A mere slice would be pickled with the whole table's buffers.
            columns = [pa.concat_arrays(column.chunks) for column in cells.columns]
            cells = pa.table(columns, names=cells.column_names)
        yield replace(table, name=name, cells=cells, first_line=line and line + first, notes=())


@dataclass(frozen=True)
class Plan:
    """What the first part has shown, by which every part is read."""

    reading: Reading
    header: Sequence[str]
    outputs: Sequence[OutputSpec]
    described: Mapping[Side, Sequence[str]]
    """The columns that seem to be attributes."""
    arms: Sequence[str]
    """Those whose names suggest that they tell systems apart."""

    @property
    def needed(self) -> set[str]:
        """The columns that are read."""
        unused = ["score"] if self.reading.rank else []
        roles = (getattr(self.reading, role) for role in COLUMNS["lists"] if role not in unused)
        picking = (
            names.find(name, self.header) or name for o in self.outputs for name, _ in o.where
        )
        return set(filter(None, chain(roles, picking, self.arms, *self.described.values())))


class Digest(NamedTuple):
    """One system's rows in one part."""

    part: Part
    keys: Hashes
    described: dict[Side, tuple[Ints, pa.Table]]
    """The rows that tell an attribute, with the run (for users) or the row that each is about."""
    arms: dict[str, list[str]]


class Digested(NamedTuple):
    digests: dict[OutputSpec, Digest]
    rows: int
    sha256: str
    notes: list[str]
    offered: dict[str, list[str]]
    """Some values of each column that `where` names."""


def digest(source: Stored | Table, plan: Plan) -> Digested:
    if isinstance(source, Table):
        table = source
    elif found := source.columns(plan):
        table = found
    elif found := source.table():
        source.refuse_late_clicks(found.cells.column_names, plan)
        table = _with_names(long_table(found, "lists", source.reading), plan)
    else:
        return Digested({}, 0, hashlib.sha256(source.content).hexdigest(), [], {})
    digests, offered = {}, {}
    for output in plan.outputs:
        own = table
        for wanted, value in output.where:
            column = Coded.of(own.cells[_find(own, wanted)])
            offered[wanted] = column.distinct[:MAX_SYSTEMS].to_pylist()
            own = replace(own, cells=own.cells.filter(picked(column, value)))
        try:
            if len(own.cells):
                digests[output] = _digest(own, plan)
        except InputError:
            if own is not table:
                _digest(table, plan)  # This fails too, and names the line as the file counts it.
            raise
    notes = [note.removeprefix(table.name) for note in table.notes]
    return Digested(digests, len(table.cells), table.sha256, notes, offered)


def _with_names(table: Table, plan: Plan) -> Table:
    """With its columns spelled as in the first part, which may be the only one with a header."""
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


def _digest(table: Table, plan: Plan) -> Digest:
    cells, reading = table.cells, plan.reading
    assert reading.item
    keyed = [column for column in (reading.user, reading.request, reading.time) if column]
    starts: Ints = np.arange(len(cells) + 1, dtype=np.int32)
    if reading.user or reading.request:
        starts = _runs([cells[column] for column in keyed])
    heads = cells.select(keyed)
    if len(starts) <= len(cells):
        heads = heads.take(starts[:-1])
    by_score = reading.score and not reading.rank
    part = Part(
        starts,
        Hashed.of(heads[reading.user]) if reading.user else None,
        hashed(heads[reading.request]) if reading.request else None,
        _times(table, heads, reading),
        Hashed.of(cells[reading.item]),
        log_cells.read_ranks(table, reading.rank, reading) if reading.rank else None,
        values.read_numbers(table, reading.score or "", reading) if by_score else None,
        log_cells.read_clicks(table, reading.click, reading) if reading.click else None,
    )
    keys = part.keys()
    arms = {
        name: Coded.of(cells[name]).used()[: MAX_SYSTEMS + 1].to_pylist()
        for name in plan.arms
        if name in cells.column_names
    }
    return Digest(part, keys, _described(cells, plan, part, keys), arms)


def _runs(columns: Sequence[pa.ChunkedArray]) -> Ints:
    """The rows at which any column changes, with the first row and the end."""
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
        return log_cells.read_times(replace(table, cells=heads), reading.time, reading)
    except InputError:
        log_cells.read_times(table, reading.time, reading)  # To name the right line.
        raise


def _described(
    cells: pa.Table, plan: Plan, part: Part, keys: Hashes
) -> dict[Side, tuple[Ints, pa.Table]]:
    """Only the rows in which a user's or an item's values are first seen, or change."""
    found: dict[Side, tuple[Ints, pa.Table]] = {}
    for side, wanted in plan.described.items():
        if not (columns := [name for name in wanted if name in cells.column_names]):
            continue
        run: Ints = np.repeat(np.arange(len(keys), dtype=np.int32), np.diff(part.starts))
        if side == "item":
            about, owner = np.arange(len(cells)), Vocabulary().add(part.item.each())[0]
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
    """A code for each run's user. A run with none stands for itself."""
    codes = Vocabulary().add(user.each())[0]
    blank = user.spread(matches(as_text(user.values), MISSING), True)
    return np.where(blank, np.arange(len(codes), 2 * len(codes), dtype=np.int32), codes)


@kernel()
def _mark_changes(owner: Ints, codes: Ints, latest: Ints, marks: np.ndarray) -> None:
    for row in range(len(owner)):
        if latest[owner[row]] != codes[row]:
            latest[owner[row]], marks[row] = codes[row], True
