"""Tell a log from plain lists, and find its parts without reading them all."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import outputs
from fairrec.data.impressions import days
from fairrec.data.log import NO_DAY
from fairrec.data.notes import Note
from fairrec.data.question import SeveralSystems
from fairrec.data.spec import OutputSpec, Reading
from fairrec.reading import frames, times
from fairrec.reading.archives import Files
from fairrec.reading.blocks import ReadWhole
from fairrec.reading.cells import sample
from fairrec.reading.columns import without_log_roles
from fairrec.reading.doubts import settle
from fairrec.reading.grids import NoRows
from fairrec.reading.layouts import long_table
from fairrec.reading.log_parts import Stored
from fairrec.reading.logs import LogFile
from fairrec.reading.tables import Table, read_blocks

READ_AS_PLAIN = Note(
    "each user has one list, so its times are not used. To follow it over time, say that it is "
    "a log."
)

_SAMPLED_TIMES = 200
_USUAL_SIZE = 10


def stored(name: str, files: Files, reading: Reading) -> Iterator[Stored]:
    """Yield a log's files, reading each only when its turn comes."""
    return (Stored(name, path, read(), reading) for path, read in files.items())


def first_table(name: str, files: Files, reading: Reading) -> Table:
    tables = (part.table() for part in stored(name, files, reading))
    if (table := next(filter(None, tables), None)) is None:
        raise NoRows(name)
    return table


def in_blocks(path: Path, name: str, given: Reading, systems: Sequence[OutputSpec]) -> LogFile:
    """Prepare to stream one large file, if its first block shows a log with clear columns.

    Otherwise it raises `ReadWhole`, as its parts still may.
    """
    tables = read_blocks(path, name, given)
    head = next(tables)
    # The blocks below could fill a blank column, such as that of the clicks.
    has_blank = any(not len(sample(column)) for column in head.cells.columns)
    try:
        if head.is_unnamed or has_blank or long_table(head, "lists", given) is not head:
            raise ReadWhole
        reading = settle(head, "lists", given)
    except InputError:
        raise ReadWhole from None
    if not may_be_log(reading) or not (
        is_surely_log(reading) or has_several_lists(head, reading, systems)
    ):
        raise ReadWhole
    return LogFile(name, head, reading, chain([head], tables))


def may_be_log(reading: Reading) -> bool:
    """True if the file is declared a log, or has a column that only a log needs, or no users."""
    has_signs = reading.request or reading.time or reading.click or not reading.user
    return bool(has_signs) if reading.log is None else reading.log


def is_surely_log(reading: Reading) -> bool:
    return bool(reading.log or reading.click or not reading.user)


def spans_days(tables: Sequence[Table], reading: Reading) -> bool:
    """True if the times cover more than the one night in which a batch of lists is made."""
    found = []
    for table in tables:
        if reading.time and reading.time in table.cells.column_names:
            rows = np.linspace(0, len(table.cells) - 1, _SAMPLED_TIMES).astype(int)
            sample = Table(table.name, table.cells.select([reading.time]).take(rows), (), "")
            with suppress(InputError):
                found += days(times.read_times(sample, reading.time, reading)).tolist()
    dated = [day for day in found if day != NO_DAY]
    return bool(dated) and max(dated) - min(dated) > 1


def holds_candidates(table: Table, reading: Reading) -> bool:
    """True if users have more rows, on average, than a usual list holds."""
    return len(table.cells) > _USUAL_SIZE * len(table.cells[reading.user].unique())


def together(first: Table, last: Table) -> Table:
    """Concatenate two parts, or return the first if their columns differ."""
    if first.cells.schema != last.cells.schema:
        return first
    return replace(first, cells=pa.concat_tables([first.cells, last.cells]))


def has_several_lists(table: Table, reading: Reading, systems: Sequence[OutputSpec]) -> bool:
    """True if some system gives a user more than one list."""
    frame = frames.output_frame(table, "lists", without_log_roles(reading), [])
    for output in systems:
        with suppress(outputs.NoSuchRows):
            own = outputs.select(frame, output, []).identified([])
            try:
                outputs.check_one_list_each(own, "lists")
            except SeveralSystems as several:
                # Otherwise the reader of plain lists asks which system is meant.
                return several.column in (reading.time, reading.request)
            except InputError:
                return True
    return False
