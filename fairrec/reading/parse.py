"""Tell a file's format from its content, and hand it to that format's reader."""

import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading import archives, formats, grids, records, workbooks
from fairrec.reading.archives import Claim, unlimited
from fairrec.reading.delimited import read_delimited
from fairrec.reading.parsed import Parsed

BLOCK_BYTES = 32 << 20


def parse(name: str, content: bytes, reading: Reading, claim: Claim = unlimited) -> Parsed:
    if content.startswith(b"PAR1"):
        return formats.read_parquet(name, content, claim)
    if archives.is_workbook(name, content):
        return workbooks.read_workbook(name, content, reading, claim)
    text, encoding = _as_utf8(name, content, reading.encoding)
    if not re.search(rb"\S", text):
        raise grids.NoRows(name)
    if reading.separator is None and records.is_json(text):
        parsed = records.read_json(name, text, claim)
    else:
        parsed = read_delimited(name, text, reading)
    parsed.found["encoding"] = encoding
    return parsed


def parse_in_blocks(name: str, path: Path, reading: Reading) -> Parsed | None:
    """What `parse` gives for a large file of delimited UTF-8, without holding all of its text.

    None for any other file, and for one with a fault: `parse` then says on which line it is.
    """
    parts: list[Parsed] = []
    try:
        if path.stat().st_size <= BLOCK_BYTES:
            return None
        for block in _blocks(name, path):
            part = _parse_below(name, block, parts[0]) if parts else parse(name, block, reading)
            if not (part.splits_by_line and part.found["encoding"] == "utf_8"):
                return None
            parts.append(part)
            limits.check_shape(name, sum(len(p.cells) for p in parts), part.cells.num_columns)
    except limits.OverLimit:
        raise
    except (InputError, pa.ArrowInvalid, OSError, EOFError, zlib.error):
        return None
    first, *rest = parts
    gapless = all(part.first_line == 1 for part in rest)
    cells = pa.concat_tables(part.cells for part in parts)
    return replace(first, cells=cells, first_line=first.first_line if gapless else None)


def _blocks(name: str, path: Path) -> Iterator[bytes]:
    """Runs of whole lines."""
    limits.check_size(name, path.stat().st_size)
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if archives.is_gzip(raw.peek()) else raw
        while block := file.read(BLOCK_BYTES) + file.readline(limits.MAX_BYTES):
            limits.check_size(name, file.tell())
            yield block


def _parse_below(name: str, block: bytes, first: Parsed) -> Parsed:
    """More rows of the table that `first` began."""
    separator = first.found["separator"]
    same = Reading(encoding="utf_8", separator=separator, header=False, skip_rows=0, layout="rows")
    part = parse(name, block, same)
    return replace(part, cells=part.cells.rename_columns(first.cells.column_names))


def _as_utf8(name: str, content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that it came in."""
    if encoding is None and content.isascii():
        encoding = "utf_8"
    elif encoding is None:
        import charset_normalizer

        among = ["utf_8", "utf_16", "cp1252"]
        fits = charset_normalizer.from_bytes(content, cp_isolation=among, threshold=1)
        # Its own ranking would read valid UTF-8 that has a few minus signs as cp1252.
        encoding = min((fit.encoding for fit in fits), key=among.index, default="utf_8")
    try:
        if encoding != "utf_8" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
        if b"\0" in content:
            raise UnicodeError("text holds no zero bytes")
    except (ValueError, LookupError) as error:
        raise Question(
            f"{name} is a binary file, or text in an encoding other than {encoding}. Save it as "
            "UTF-8 CSV, Parquet or Excel.",
            "encoding",
            'Or set its encoding, such as encoding = "latin-1".',
        ) from error
    return content, encoding
