"""Readers for the formats whose cells have types: Parquet, JSON lines, workbooks, DataFrames.

Every cell becomes text with all its digits, so that one set of rules gives all formats meaning.
"""

import io
import json
import re
import tempfile
from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import InputError
from fairrec.data import limits, names
from fairrec.data.spec import Reading
from fairrec.data.wording import count
from fairrec.reading import archives, grids
from fairrec.reading.parsed import Parsed

_JSON = """
    SELECT CASE json_type(COLUMNS(*))
        WHEN 'OBJECT' THEN NULL
        WHEN 'ARRAY' THEN CASE WHEN json_type(COLUMNS(*), '$[0]') NOT IN ('OBJECT', 'ARRAY')
            THEN array_to_string(json_extract_string(COLUMNS(*), '$[*]'), '|') END
        ELSE json_extract_string(COLUMNS(*), '$') END
    FROM read_json(?, records = true, maximum_depth = 1, sample_size = -1,
        field_appearance_threshold = 0, map_inference_threshold = -1)
"""


def read_frame(frame: pd.DataFrame) -> Parsed:
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_from_pandas(column) for _, column in frame.items()]
    header = not isinstance(frame.columns, pd.RangeIndex)
    labels = list(map(str, frame.columns)) if header else grids.numbered(len(columns))
    return _as_text(pa.table(columns, names=labels))


def read_parquet(name: str, content: bytes) -> Parsed:
    try:
        table = open_parquet(name, content)
        return _as_text(table.drop_columns(names.matching(r"indexlevel\d+", table.column_names)))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is a truncated or damaged Parquet file.") from error


def open_parquet(name: str, content: bytes) -> pa.Table:
    """The file's table, with repeated text left folded until its full size has been checked."""
    import pyarrow.parquet as pq

    about = pq.read_metadata(pa.BufferReader(content))
    limits.check_shape(name, about.num_rows, about.num_columns)
    size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
    limits.check_size(name, size)
    texts = [c.path for c in about.schema if c.physical_type == "BYTE_ARRAY"]
    table = pq.ParquetFile(
        pa.BufferReader(content), read_dictionary=texts, page_checksum_verification=True
    ).read()
    folded = [
        c for column in table.columns for c in column.chunks if pa.types.is_dictionary(c.type)
    ]
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in folded)
    limits.check_size(name, sum(pc.sum(length).as_py() or 0 for length in lengths))
    return table


def read_json(name: str, text: bytes) -> Parsed:
    import duckdb

    config: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.json")
        path.write_bytes(text)
        try:
            with duckdb.connect(config=config | {"temp_directory": folder}) as database:
                return _as_text(database.sql(_JSON, params=[str(path)]).to_arrow_table())
        except duckdb.Error as error:
            raise InputError(
                f"{name}{_bad_json_line(text)}: this is not JSON with one object for each row. "
                "The file may be truncated; keys and text need double quotes."
            ) from error


def read_workbook(name: str, content: bytes, reading: Reading) -> Parsed:
    from python_calamine import CalamineError, CalamineWorkbook

    _check_extent(name, content)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet {reading.sheet!r}. It has: {', '.join(book.sheet_names)}."
            )
        wanted = book.sheet_names if reading.sheet is None else [reading.sheet]
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in wanted)
        sheet = max(sheets, key=lambda sheet: sheet.height)
        limits.check_shape(name, sheet.height, sheet.width)
        rows = [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    except CalamineError as error:
        raise InputError(f"{name} is a damaged or password-protected workbook.") from error

    start, header = grids.locate(rows[: grids.HEAD_ROWS + (reading.skip_rows or 0)], reading)
    columns = [pa.array(column) for column in zip(*rows[start + header :], strict=True)]
    if not columns:
        raise InputError(f"{name} has no rows of data. Check sheet and skip_rows.")
    notes = [f"read the longest of {len(wanted)} sheets"] if len(wanted) > 1 else []
    if titles := sum(grids.filled(row) > 0 for row in rows[:start]):
        notes.append(f"skipped {count(titles, 'row')} above the table")
    if not header:
        columns = [column for column in columns if pc.any(pc.not_equal(column, "")).as_py()]
    cells = pa.table(columns, names=rows[start] if header else grids.numbered(len(columns)))
    found = {"sheet": sheet.name, "header": header, "skip_rows": start}
    return Parsed(cells, found, notes, start + header + 1)


def _check_extent(name: str, content: bytes) -> None:
    """A sheet is read as a full rectangle, so one stray cell far away can exhaust the memory."""
    if not content.startswith(b"PK"):
        return
    with archives.open_zip(name, io.BytesIO(content)) as archive:
        for member in archive.namelist():
            xml = archive.read(member) if member.startswith("xl/worksheets/") else b""
            if far := set(re.findall(rb' r="([A-Z]{2,3})\d', xml)):
                width = max(reduce(lambda n, c: 26 * n + c - 64, letters, 0) for letters in far)
                height = max(map(int, re.findall(rb' r="(\d{1,9})"', xml)), default=1)
                limits.check_shape(name, height, width)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        # A spreadsheet keeps 15 digits. The exponent shows that a longer id has lost some.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.14e}"
    return str(value)


def _bad_json_line(text: bytes) -> str:
    if re.match(rb"\s*\[", text):
        return ""
    for number, line in enumerate(io.BytesIO(text), 1):
        try:
            if line.strip() and not isinstance(json.loads(line), dict):
                return f", line {number}"
        except (ValueError, RecursionError):
            return f", line {number}"
    return ""


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed types, or integers beyond 64 bits.
        return pa.array(column.astype("string"), from_pandas=True)


def _as_text(table: pa.Table) -> Parsed:
    texts = [(name, _text(table[n])) for n, name in enumerate(table.column_names)]
    kept = [(n, text) for n, text in texts if text is not None and text.null_count < len(text)]
    cells = pa.table([text.fill_null("") for _, text in kept], names=[name for name, _ in kept])
    ignored = len(texts) - len(kept)
    return Parsed(
        cells, notes=[f"ignored {count(ignored, 'nested or empty column')}"] if ignored else []
    )


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None for what cannot be one cell of text. A list of plain values becomes `a|b|c`."""
    kind = column.type
    try:
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
        text = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return None
    if kind == pa.float64():  # Arrow would write 12345678901.0 with an exponent.
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        return pc.if_else(whole, column.cast(pa.int64(), safe=False).cast(pa.string()), text)
    return text
