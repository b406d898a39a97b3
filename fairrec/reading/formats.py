"""Readers for the formats whose columns have types: Parquet and DataFrames.

Numbers and timestamps keep their types. Nested records become columns with dotted names, a list
becomes `a|b|c`, and anything else becomes its text.
"""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import InputError
from fairrec.data import limits, names
from fairrec.data.coded import as_arrow, as_text
from fairrec.data.notes import Note
from fairrec.data.wording import some
from fairrec.reading import grids
from fairrec.reading.archives import Claim, unlimited
from fairrec.reading.parsed import Parsed

_MAX_FIELDS = 50
"""A record with more fields is a mapping of some kind, whose keys are data."""

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_frame(frame: pd.DataFrame) -> Parsed:
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [as_arrow(column) for _, column in frame.items()]
    header = not isinstance(frame.columns, pd.RangeIndex)
    labels = list(map(str, frame.columns)) if header else grids.numbered(len(columns))
    return flatten(pa.table(columns, names=labels))


def read_parquet(name: str, content: bytes, claim: Claim) -> Parsed:
    try:
        return flatten_parquet(open_parquet(name, content, claim))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name} is a truncated or damaged Parquet file.") from error


def flatten_parquet(table: pa.Table) -> Parsed:
    """Without the column in which pandas saves a nameless index."""
    return flatten(table.drop_columns(names.matching(r"indexlevel\d+", table.column_names)))


def open_parquet(name: str, content: bytes, claim: Claim = unlimited) -> pa.Table:
    """The file's table, with repeated text left folded until its full size has been checked."""
    import pyarrow.parquet as pq

    about = pq.read_metadata(pa.BufferReader(content))
    limits.check_shape(name, about.num_rows, about.num_columns)
    groups = [about.row_group(n) for n in range(about.num_row_groups)]
    size = sum(group.total_byte_size for group in groups)
    limits.check_size(name, size)
    cells = sum(group.column(n).num_values for group in groups for n in range(about.num_columns))
    claim(max(size, 4 * cells))
    texts = [c.path for c in about.schema if c.physical_type == "BYTE_ARRAY" and "." not in c.path]
    table = pq.ParquetFile(
        pa.BufferReader(content), read_dictionary=texts, page_checksum_verification=True
    ).read()
    folded = [
        chunk
        for column in table.columns
        if pa.types.is_dictionary(column.type)
        for chunk in column.chunks
    ]
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in folded)
    unfolded = sum(pc.sum(length).as_py() or 0 for length in lengths)
    limits.check_size(name, unfolded)
    claim(unfolded)
    return table


def flatten(table: pa.Table) -> Parsed:
    """A table of plain columns, with a note that names any column that gives none."""
    kept, ignored = [], []
    for title, whole in zip(table.column_names, table.columns, strict=True):
        for name, column in _leaves(title, whole):
            plain = _plain(column)
            if plain is None or plain.null_count == len(plain):
                ignored.append(name)
            else:
                kept.append((name, plain.fill_null("") if plain.type == pa.string() else plain))
    cells = pa.table([column for _, column in kept], names=[name for name, _ in kept])
    note = Note("ignored as empty or too deeply nested: {}", some(ignored, 10))  # Keys can be ids.
    return Parsed(cells, notes=[note] if ignored else [])


def _leaves(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """The fields of a record as columns, and those of a list of records as parallel lists."""
    if pa.types.is_map(column.type):
        entry = pa.struct({"id": column.type.key_type, "value": column.type.item_type})
        yield from _leaves(name, column.cast(pa.list_(entry)))
    elif _is_record(column.type):
        for field, part in zip(column.type, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", part)
    elif isinstance(column.type, _LISTS) and _is_record(column.type.value_type):
        lists = _as_lists(column)
        for field, part in zip(lists.values.type, lists.values.flatten(), strict=True):
            yield f"{name}.{field.name}", pa.chunked_array([_refilled(lists, part)])
    else:
        yield name, column


def _is_record(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and 0 < kind.num_fields <= _MAX_FIELDS


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Integers, floats, timestamps or text. None for what cannot be one cell."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        decoded = [chunk.dictionary_decode() for chunk in column.chunks]
        return _plain(pa.chunked_array(decoded, kind.value_type))
    if pa.types.is_integer(kind) or pa.types.is_timestamp(kind):
        return column
    if kind == pa.float64():
        missing = pc.is_nan(column)
        return pc.if_else(missing, None, column) if pc.any(missing).as_py() else column
    if kind == pa.float32():
        # Going through the shortest decimal keeps 3.7 from becoming 3.70000005.
        chunks = [chunk.cast(pa.large_string()).cast(pa.float64()) for chunk in column.chunks]
        return _plain(pa.chunked_array(chunks, pa.float64()))
    try:
        return pa.chunked_array([_text(column)]) if isinstance(kind, _LISTS) else _text(column)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return None


def _text(column: pa.ChunkedArray, separators: str = "|:") -> pa.Array | pa.ChunkedArray:
    """A list becomes `a|b|c`, and a list of pairs `a:0.9|b:0.8`."""
    if isinstance(column.type, _LISTS) and separators:
        lists = _as_lists(column)
        members = _text(pa.chunked_array([lists.values]), separators[1:]).fill_null("")
        joined = pc.binary_join(_refilled(lists, members), separators[0])
        return pc.if_else(lists.is_valid(), joined, None)
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_duration(column.type):
        return as_arrow(column.to_pandas().map(str, na_action="ignore")).cast(pa.string())
    return as_text(column)


def _as_lists(column: pa.ChunkedArray) -> pa.ListArray:
    return column.cast(pa.list_(column.type.value_type)).combine_chunks()


def _refilled(lists: pa.ListArray, members: pa.Array | pa.ChunkedArray) -> pa.ListArray:
    """Lists of the same lengths, with other members."""
    if isinstance(members, pa.ChunkedArray):
        members = members.combine_chunks()
    return pa.ListArray.from_arrays(lists.offsets, members)
