"""Delimited text: find the dialect in the first lines, then let Arrow parse every cell as text."""

import csv
import io
import re
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairrec.base import InputError
from fairrec.data import limits, names
from fairrec.data.notes import Count, Note
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.data.wording import count
from fairrec.reading import grids, ragged
from fairrec.reading.parsed import Parsed

SEPARATORS = ("::", "\t", ";", ",", "|", " ")
_STAND_IN = "\x1f"
"""Arrow splits on one byte, so this replaces a longer separator."""
_BAD_SHARE = 0.1
"""If more of the first lines than this do not fit, the cause is the layout."""
_QUOTED_SEPARATORS = ",; "
"""These occur in text, so files that use them need their quotes. Others may have none."""

_Quotes = Literal["none", "doubled", "backslashed", "stray", "literal"]
_QUOTE_OPTIONS: dict[_Quotes, dict[str, Any]] = {
    "none": {"quote_char": False},
    "doubled": {"newlines_in_values": True},
    "backslashed": {"newlines_in_values": True, "escape_char": "\\"},
    "stray": {"newlines_in_values": False},
    "literal": {"quote_char": False},
}


class _Body(NamedTuple):
    """The lines below the header, and how they are written."""

    text: pa.Buffer
    lines_above: int
    delimiter: str
    quotes: _Quotes


class _Misfit(Exception):
    """A line with too few or too many cells."""

    def __init__(self, line: int, cells: int) -> None:
        self.line, self.cells = line, cells


def read_delimited(name: str, text: bytes, reading: Reading) -> Parsed:
    """Parse UTF-8 text. A line that does not fit the table is an error, never a silent gap."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    ends_of_lines = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    lines = int(ends_of_lines) + (not text.endswith(b"\n"))
    limits.check_shape(name, lines - 1, 1)
    if by_blocks := ragged.blocks(name, text):
        return by_blocks
    separator = reading.separator or _separator(_head(text, reading), reading.skip_rows or 0)
    text, delimiter = _one_byte(text, separator)

    rows, ends = _rows(_head(text, reading), delimiter, grids.HEAD_ROWS + (reading.skip_rows or 0))
    start, header = grids.locate(rows, reading)
    if not any(map(grids.filled, rows[start + header :])):
        raise grids.NoRows(name)
    named = header and bool(names.known(rows[start]))
    top = start + 1 if named else reading.skip_rows or 0
    even = all(len(row) == len(rows[start]) for row in rows[start:] if row)
    if not (named and (even or len(rows[start]) > 2)) and ragged.is_adjacency(rows[top:], reading):
        parsed = ragged.adjacency(name, text[_offset(text, ends[top]) :], delimiter, rows[top:])
        parsed.found |= {"separator": separator, "layout": "per_user"}
        return parsed
    columns = (
        _header(rows[start], rows[start + 1 :]) if header else grids.numbered(len(rows[start]))
    )
    limits.check_shape(name, lines - 1, len(columns))
    above = ends[start + header]
    body = pa.py_buffer(text)[_offset(text, above) :]
    quotes = _quoting(body, delimiter)
    try:
        cells, bad = _parse(name, _Body(body, above, delimiter, quotes), len(columns), reading)
    except _Misfit as misfit:
        raise _misfit_error(name, misfit, rows[start:], len(columns)) from None

    notes = [Note("left out {} with too few or too many cells", Count(bad, "line"))] * bool(bad)
    notes += grids.note_on_titles(rows[:start])
    found = {"separator": separator, "header": header, "skip_rows": start}
    first_line = above + 1 if above + cells.num_rows == lines else None
    return Parsed(
        cells.rename_columns(columns), found, notes, first_line, quotes in ("none", "doubled")
    )


def _offset(text: bytes, lines: int) -> int:
    return sum(map(len, islice(io.BytesIO(text), lines)))


def _misfit_error(name: str, misfit: _Misfit, rows: list[list[str]], width: int) -> Question:
    """Where many lines do not fit, leaving them out would lose data and not mend the cause."""
    cells = count(misfit.cells, "cell")
    found = f"{name}, line {misfit.line}: found {cells} where the table has {width}."
    odd = [row for row in rows if grids.filled(row) and len(row) != width]
    many = len(odd) > max(2, _BAD_SHARE * len(rows))
    if many or (not names.known(rows[0]) and ragged.holds_lists(rows)):
        return Question(
            f"{found} Its lines differ in length, so it is no table with this separator.",
            "layout",
            'Set separator; or layout = "per_user" if each line is a user and then her items.',
        )
    return Question(
        f"{found} The file may be truncated, or a cell may need quotes. Correct the line.",
        "skip_bad_rows",
        "Or set separator, or set skip_bad_rows = true to leave such lines out.",
    )


def _head(text: bytes, reading: Reading) -> str:
    lines = islice(io.BytesIO(text), 5 * grids.HEAD_ROWS + (reading.skip_rows or 0))
    return b"".join(line[:100_000] for line in lines).decode(errors="replace")


def _separator(head: str, skip: int) -> str:
    """The separator that splits nearly every line alike. Ties go to a header, then to the first."""

    def fit(separator: str) -> tuple[float, bool]:
        text, delimiter = _one_byte(head.encode(), separator)
        rows = _rows(text.decode(), delimiter, grids.HEAD_ROWS + skip)[0][skip:]
        start, header = grids.locate(rows, Reading())
        width, share = grids.usual_width(rows[start:])
        evenness = min(share, 0.5 if separator == " " else 0.9) if width > 1 else 0
        return evenness, header and bool(names.known(rows[start]))

    found = [separator for separator in SEPARATORS if separator in head] or [","]
    return max(found, key=fit) if len(found) > 1 else found[0]


def _one_byte(text: bytes, separator: str) -> tuple[bytes, str]:
    if separator == " ":
        if any(padding in text for padding in (b"  ", b" \n", b"\n ")) or text[:1] == b" ":
            text = re.sub(rb"(?m)^ +| +$| +(?= )", b"", text)
    elif len(separator.encode()) > 1 or separator in '"\r\n\0':
        return text.replace(separator.encode(), _STAND_IN.encode()), _STAND_IN
    return text, separator


def _rows(head: str, delimiter: str, most: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and how many lines lie above each."""
    rows, ends = [], [0]
    quoted = delimiter in _QUOTED_SEPARATORS or _is_well_quoted(
        pa.py_buffer(head.encode()), delimiter
    )
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, quoting=quoting)
    try:
        for row in islice(reader, most):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # A runaway quote, which the full parse reports with its line.
        pass
    return rows, ends


def _header(header: list[str], below: list[list[str]]) -> list[str]:
    """The header, allowing for a separator at the end of each line, or R's unnamed row labels."""
    data = [row for row in below if grids.filled(row)]
    if all(len(row) == len(header) + 1 for row in data):
        if not any(row[-1].strip() for row in data):
            return [*header, ""]
        if [row[0] for row in data] == [str(n + 1) for n in range(len(data))]:
            return ["", *header]
    if not header[-1].strip() and all(len(row) == len(header) - 1 for row in data):
        return header[:-1]
    return header


def _is_well_quoted(text: pa.Buffer, delimiter: str, inner: str = '[^"]|""') -> bool:
    """Whether every cell that opens with a quote ends with the one that closes it."""
    mark = f"\\x{ord(delimiter):02x}"
    cell = f'("({inner})*" *|[^"{mark}\\n][^{mark}\\n]*)?'
    offsets = pa.array([0, text.size], pa.int64()).buffers()[1]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, text])
    return bool(pc.match_substring_regex(whole, f"^{cell}([{mark}\\n]{cell})*$")[0].as_py())


def _parse(name: str, body: _Body, width: int, reading: Reading) -> tuple[pa.Table, int]:
    """The cells, and how many bad lines were left out."""
    bad: list[pyarrow.csv.InvalidRow] = []

    def on_bad_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(body.delimiter + " \t\x1a"):
            return "skip"
        bad.append(row)
        return "skip" if reading.skip_bad_rows and "\n" not in row.text else "error"

    columns, quotes = grids.numbered(width), _QUOTE_OPTIONS[body.quotes]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(body.text),
            pyarrow.csv.ReadOptions(column_names=columns, block_size=1 << 22),
            pyarrow.csv.ParseOptions(
                delimiter=body.delimiter, invalid_row_handler=on_bad_row, **quotes
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not bad:
            raise InputError(
                f"{name} has a line of several megabytes, or a quote that is never closed."
            ) from error
        row = bad[-1]
        raise _Misfit(
            body.lines_above + _line_of(body.text, row.text), row.actual_columns
        ) from error
    if body.quotes == "stray" and (line := _open_quote(body.text, cells)):
        raise InputError(
            f"{name}, line {body.lines_above + line}: a quote is never closed. The file may be "
            "truncated; otherwise correct the line."
        )
    return cells, len(bad)


def _open_quote(body: pa.Buffer, cells: pa.Table) -> int | None:
    """The line of a quote that swallowed the lines after it, or that the file's end cut off."""
    for column in cells.columns:
        for runaway in column.filter(pc.match_substring(column, "\n"))[:1].to_pylist():
            return _line_of(body, '"' + runaway.partition("\n")[0], whole=False)
    text = body.to_pybytes()
    return text.count(b"\n") + 1 if text[text.rfind(b"\n") + 1 :].count(b'"') % 2 else None


def _quoting(body: pa.Buffer, delimiter: str) -> _Quotes:
    if ord('"') not in np.frombuffer(body, np.uint8):
        return "none"
    if _is_well_quoted(body, delimiter):
        return "doubled"
    if _is_well_quoted(body, delimiter, r'[^"\\]|\\(?s:.)'):
        return "backslashed"
    return "stray" if delimiter in _QUOTED_SEPARATORS else "literal"


def _line_of(body: pa.Buffer, line: str, whole: bool = True) -> int:
    text, wanted = b"\n" + body.to_pybytes() + b"\n", line.rstrip("\n").encode()
    at = text.find(b"\n" + wanted + b"\n" if whole else wanted)
    return text.count(b"\n", 0, at + 1 if at >= 0 else -1)
