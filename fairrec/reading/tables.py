"""Any accepted file as a Table: named columns, before any column has a role."""

import hashlib
import io
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import limits, names
from fairrec.data.coded import as_text
from fairrec.data.notes import Note
from fairrec.data.spec import Reading
from fairrec.reading import archives, blocks, formats, grids, movielens, parse, parts, sources
from fairrec.reading.archives import Claim, Files, unlimited
from fairrec.reading.parsed import Parsed

_KEY = b"fairrec.table.v1"


@dataclass(frozen=True)
class Table:
    """A column of `cells` is text as the file spelled it, with "" for an empty cell.

    Integers, floats and timestamps from a DataFrame or from Parquet keep their types.
    """

    name: str
    cells: pa.Table
    notes: tuple[Note, ...]
    """What was done to read it, as clauses. `file_notes` makes sentences of them."""
    sha256: str
    reading: Reading = Reading()  # noqa: RUF009
    """How the text was read: encoding, separator, header, skip_rows, sheet."""
    first_line: int | None = None

    @property
    def is_unnamed(self) -> bool:
        """Whether the file had no header, or one that only numbers its columns."""
        columns = self.cells.column_names
        return len(names.matching(r"(column|unnamed|c|f)?\d+", columns)) == len(columns)

    @property
    def file_notes(self) -> list[Note]:
        """The notes as sentences that name the file."""
        return [Note("{}.", note).about(self.name) for note in self.notes]

    def where(self, row: int) -> str:
        """A row's place, for a message."""
        if self.first_line is None:
            return f"{self.name}, row {row + 1} of the data"
        return f"{self.name}, line {self.first_line + row}"

    def renamed(self, name: str) -> Self:
        return replace(self, name=name)

    def encoded(self, column: str) -> Self:
        """With each distinct value of this column held once. It is then only fit to be typed."""
        place = self.cells.column_names.index(column)
        codes = self.cells[column].dictionary_encode().combine_chunks()
        return replace(self, cells=self.cells.set_column(place, column, codes))

    def starting_at(self, row: int) -> Self:
        """As a part of a table that has so many rows before it, so that `where` stays right."""
        if not row or self.first_line is not None:
            return self
        return self.renamed(f"{self.name} (counting from its row {row + 1:,})")

    def text(self) -> pa.Table:
        """The cells, all as text."""
        columns = [as_text(column).fill_null("") for column in self.cells.columns]
        return pa.table(columns, names=self.cells.column_names)

    def has_cells_of(self, other: Self) -> bool:
        """Whether the two read alike as text."""
        if self.cells.shape != other.cells.shape or self.cells.schema == other.cells.schema:
            return self.cells == other.cells
        return self.text() == other.text()

    def to_parquet(self) -> bytes:
        """One Parquet file, with all but the cells as JSON in its metadata."""
        import pyarrow.parquet as pq

        about = {key: value for key, value in vars(self).items() if key != "cells"}
        about["notes"] = [str(note) for note in self.file_notes]
        about["reading"] = self.reading.model_dump(exclude_none=True)
        cells = self.cells.replace_schema_metadata({_KEY: json.dumps(about)})
        file = io.BytesIO()
        pq.write_table(cells, file, compression="zstd", write_page_checksum=True)
        return file.getvalue()

    @classmethod
    def from_parquet(cls, content: bytes) -> Self:
        """Open the table that `to_parquet` saved. Its notes are bare text, so they stay private."""
        label = "The saved table"
        limits.check_size(label, len(content))
        try:
            cells = formats.open_parquet(label, content)
            about = json.loads(cells.schema.metadata[_KEY])
            cells = pa.table(list(map(_as_saved, cells.columns)), names=cells.column_names)
            cells.validate(full=True)
            if not cells.num_rows:
                raise ValueError("a table has rows")
            name, line = str(about["name"]), about["first_line"]
            clauses = (str(n).removeprefix(f"{name}: ").removesuffix(".") for n in about["notes"])
            return cls(
                name=name,
                cells=cells,
                notes=tuple(Note("{}", clause) for clause in clauses),
                sha256=str(about["sha256"]),
                reading=Reading.model_validate(about["reading"]),
                first_line=None if line is None else int(line),
            )
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{label} is damaged, or was not saved by fairrec.") from error


def _as_saved(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """With one of the types that a table's column may have."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or kind == pa.float64():
        return column
    if column.null_count:
        raise ValueError("text has no nulls")
    return column.cast(pa.string())


def read_table(
    source: Path | bytes | pd.DataFrame, name: str, reading: Reading | None = None
) -> Table:
    """Read a file of any accepted format, which is told from its content and not from its name.

    A path may name a folder of part files, or go on inside a zip or a workbook.

    >>> read_table(b"Exported today\\nuser;item\\nann;007\\n", "clicks.csv").cells.to_pydict()
    {'user': ['ann'], 'item': ['007']}
    """
    reading = reading or Reading()
    if isinstance(source, pd.DataFrame):
        limits.check_shape(name, *source.shape)
        parsed = _tidied(name, formats.read_frame(source))
        return _table(name, parsed, _digest(parsed.cells), reading)
    if isinstance(source, Path):
        with suppress(blocks.ReadWhole):
            parsed = _tidied(name, blocks.stacked(name, source, reading))
            return _table(name, parsed, archives.sha256_of(source), reading)
    with sources.locate(source, name) as (files, sheet):
        reading = reading.model_copy(update={"sheet": sheet or reading.sheet})
        return read_files(files, name, reading)


def read_files(files: Files, name: str, reading: Reading, claim: Claim = unlimited) -> Table:
    """One table from its file, or from its part files, of which some may be empty."""
    digest, parsed, size, rows = hashlib.sha256(), {}, 0, 0
    for path, read in files.items():
        label = name if len(files) == 1 else f"{name} ({path})"
        raw = read()
        content = archives.inflate(label, raw, claim)
        limits.check_size(name, size := size + len(content))
        with ThreadPoolExecutor(1) as beside, suppress(grids.NoRows):
            beside.submit(digest.update, raw)
            parsed[path] = part = _tidied(label, parse.parse(label, content, reading, claim))
            limits.check_shape(name, rows := rows + len(part.cells), part.cells.num_columns)
    return _table(name, parts.stack(name, parsed), digest.hexdigest(), reading)


def read_blocks(path: Path, name: str, reading: Reading) -> Iterator[Table]:
    """One large file as tables with the same columns, and no hash. It may raise `ReadWhole`."""
    first, rows = None, 0
    for parsed in blocks.of_any(name, path, reading):
        size = len(parsed.cells)
        parsed.tidy()
        first = first or _table(name, parsed, "", reading)
        if not len(parsed.cells) or parsed.cells.schema != first.cells.schema:
            raise blocks.ReadWhole
        notes = tuple(parsed.notes)
        table = replace(first, cells=parsed.cells, notes=notes, first_line=parsed.first_line)
        yield table.starting_at(rows)
        rows += size


def _tidied(name: str, parsed: Parsed) -> Parsed:
    limits.check_shape(name, *parsed.cells.shape)
    parsed.tidy()
    if not parsed.cells.num_rows:
        raise grids.NoRows(name)
    return parsed


def _table(name: str, parsed: Parsed, digest: str, reading: Reading) -> Table:
    if parsed.found.get("header") is False:
        movielens.name_columns(name, parsed)
    notes = tuple(parsed.notes)
    found = Reading(**reading.model_dump(include={"skip_bad_rows", "layout"}) | parsed.found)
    return Table(name, parsed.cells, notes, digest, found, parsed.first_line)


def _digest(cells: pa.Table) -> str:
    """A hash of the names, the types and the cells, whatever their layout in memory."""
    import pyarrow.csv

    digest = hashlib.sha256(str(cells.schema).encode())
    for column in cells.columns:
        if column.type == pa.string() or column.null_count:
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(pa.table({"": column}), text)
            digest.update(text.getvalue())
        else:
            digest.update(column.to_numpy().tobytes())
    return digest.hexdigest()
