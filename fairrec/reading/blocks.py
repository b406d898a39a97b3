"""Read one large file a block of rows at a time: delimited UTF-8, or Parquet."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.spec import Reading
from fairrec.reading import archives, formats
from fairrec.reading.parse import parse
from fairrec.reading.parsed import Parsed

BLOCK_BYTES = 32 << 20
BLOCK_ROWS = 1_000_000


class ReadWhole(Exception):
    """The file is small, of another format, or has a fault whose line only the whole file tells."""


def of_any(name: str, path: Path, reading: Reading) -> Iterator[Parsed]:
    """The blocks of either format. They may stop with `ReadWhole` at any point."""
    try:
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        yield from _of_parquet(name, path) if is_parquet else of_text(name, path, reading)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ReadWhole from error


def _of_parquet(name: str, path: Path) -> Iterator[Parsed]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
        if file.metadata.num_rows <= BLOCK_ROWS:
            raise ReadWhole
        limits.check_shape(name, BLOCK_ROWS, file.metadata.num_columns)
        for batch in file.iter_batches(BLOCK_ROWS):
            yield formats.flatten_parquet(pa.table(batch))


def of_text(name: str, path: Path, reading: Reading) -> Iterator[Parsed]:
    """Each block has the first one's columns, and knows its first line if the file has no gaps."""
    try:
        if path.stat().st_size <= BLOCK_BYTES:
            raise ReadWhole
        texts = _whole_lines(path)
        first = _regular(parse(name, next(texts), reading))
        columns, line = first.cells.column_names, _line_after(first)
        separator = first.found["separator"]
        below = Reading(
            encoding="utf_8", separator=separator, header=False, skip_rows=0, layout="rows"
        )
        rows = len(first.cells)
        yield first
        for text in texts:
            block = _regular(parse(f"{name} (counting from its row {rows + 1:,})", text, below))
            line = line if block.first_line == 1 else None
            block = replace(block, cells=block.cells.rename_columns(columns), first_line=line)
            line, rows = _line_after(block), rows + len(block.cells)
            yield block
    except InputError as error:
        if isinstance(error, limits.OverLimit) or path.stat().st_size > limits.MAX_BYTES:
            raise
        raise ReadWhole from error
    except (pa.ArrowInvalid, OSError, EOFError, StopIteration, zlib.error) as error:
        raise ReadWhole from error


def stacked(name: str, path: Path, reading: Reading) -> Parsed:
    """What `parse` gives for a large file of text, without holding all of that text."""
    blocks: list[Parsed] = []
    if path.is_file():
        limits.check_size(name, path.stat().st_size)
    for block in of_text(name, path, reading):
        blocks.append(block)
        limits.check_shape(name, sum(len(b.cells) for b in blocks), block.cells.num_columns)
        limits.check_size(name, (len(blocks) - 1) * BLOCK_BYTES)
    cells = pa.concat_tables(block.cells for block in blocks)
    gapless = blocks[-1].first_line is not None
    return replace(blocks[0], cells=cells, first_line=blocks[0].first_line if gapless else None)


def _whole_lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if archives.is_gzip(raw.peek()) else raw
        while text := file.read(BLOCK_BYTES):
            if len(rest := file.readline(BLOCK_BYTES)) == BLOCK_BYTES:
                raise ReadWhole
            yield text + rest


def _regular(block: Parsed) -> Parsed:
    if not (block.splits_by_line and block.found["encoding"] == "utf_8"):
        raise ReadWhole
    return block


def _line_after(block: Parsed) -> int | None:
    return block.first_line and block.first_line + len(block.cells)
