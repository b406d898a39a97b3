"""The parts of a log: its files as they are on disk, or slices of one large table."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import limits, names
from fairrec.data.spec import Reading
from fairrec.reading import blocks, formats, parts
from fairrec.reading.grids import NoRows
from fairrec.reading.log_plan import Plan
from fairrec.reading.parsed import Parsed
from fairrec.reading.tables import Table, read_files


class Stored(NamedTuple):
    """One file of a log, as it is on disk."""

    log: str
    path: str
    content: bytes
    reading: Reading

    def table(self) -> Table | None:
        """Read the whole file, or return None if it has no rows."""
        try:
            table = read_files(
                {self.path: self.content.__bytes__}, f"{self.log} ({self.path})", self.reading
            )
            return replace(table, cells=parts.dated(self.path, table.cells))
        except NoRows:
            return None

    def columns(self, plan: Plan) -> Table | None:
        """Read only the plan's columns, if this is Parquet and has them under those names.

        Ids stay in the file's own dictionaries. Whatever is odd is left to the general reader.
        """
        import pyarrow.parquet as pq

        if self.reading.layout != "rows" or not self.content.startswith(b"PAR1"):
            return None
        name, ids = f"{self.log} ({self.path})", {plan.reading.user, plan.reading.item}
        with suppress(pa.ArrowException, OSError):
            about = pq.read_metadata(pa.BufferReader(self.content))
            limits.check_shape(name, about.num_rows, about.num_columns)
            self.refuse_late_clicks(about.schema.names, plan)
            fields = {c.path: c for c in about.schema if c.path == c.name and c.path in plan.needed}
            text_ids = [
                n for n, c in fields.items() if n in ids and c.physical_type == "BYTE_ARRAY"
            ]
            file = pq.ParquetFile(
                pa.BufferReader(self.content),
                metadata=about,
                read_dictionary=text_ids,
                page_checksum_verification=True,
                pre_buffer=False,
            )
            read = file.read(list(fields), use_threads=False)
            # On a day with no click.
            blank = [
                n for n in fields if n == plan.reading.click and read[n].null_count == len(read)
            ]
            cells = formats.flatten(read.drop_columns([*text_ids, *blank])).cells
            for column in blank:
                cells = cells.append_column(column, pa.nulls(len(read), pa.bool_()))
            for column in text_ids:
                cells = cells.append_column(column, read[column])
            cells = parts.dated(self.path, parts.stack(name, {self.path: Parsed(cells)}).cells)
            if len(cells) and plan.needed <= set(cells.column_names):
                return Table(name, cells, (), hashlib.sha256(self.content).hexdigest())
        return None

    def refuse_late_clicks(self, columns: list[str], plan: Plan) -> None:
        """Raise if this file has clicks that the first file, which decides the columns, lacks."""
        late = [name for name in names.named("click", columns) if name not in plan.header]
        if late and self.reading.click is None and not plan.reading.click:
            raise InputError(
                f"{self.log}: {self.path} has a column {late[0]!r} that is missing or empty in the "
                "first file. Write 0 for no click there, or leave out the files with no clicks."
            )


def slices(table: Table) -> Iterator[Table]:
    """Cut a table that is in memory into the blocks that a file would be read in."""
    size, line = blocks.BLOCK_ROWS, table.first_line
    for first in range(0, len(table.cells), size):
        cells = table.cells.slice(first, size)
        if len(table.cells) > size:  # A mere slice would be pickled with the whole table's buffers.
            columns = [pa.concat_arrays(column.chunks) for column in cells.columns]
            cells = pa.table(columns, names=cells.column_names)
        part = replace(table, cells=cells, first_line=line and line + first, notes=())
        yield part.starting_at(first)
