"""Excel and OpenDocument workbooks."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.notes import Note, Public
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading import archives, grids
from fairrec.reading.archives import Claim
from fairrec.reading.parsed import Parsed

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_WITH_VALUE = rb"[^>/]*>\s*(?:<(?:\w+:)?f\b[^>]*>[^<]*(?:</(?:\w+:)?f>)?)?<(?:\w+:)?(?:v|is)>"
"""What follows a cell's place in a sheet's XML, unless the cell only has a style."""


def visible_sheets(name: str, content: bytes, claim: Claim) -> list[str]:
    _check_extent(name, content, claim)
    with _opened(name, content) as book:
        return _visible(book)


def read_workbook(name: str, content: bytes, reading: Reading, claim: Claim) -> Parsed:
    """The sheet that `reading` names, or else the visible one with the most rows of values."""
    _check_extent(name, content, claim)
    with _opened(name, content) as book:
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            sheets = ", ".join(book.sheet_names)
            raise Question(f"{name} has no sheet {reading.sheet!r}. It has: {sheets}.", "sheet")
        wanted = _visible(book) if reading.sheet is None else [reading.sheet]
        title, rows = max(
            ((title, _rows(name, book, title)) for title in wanted),
            key=lambda sheet: sum(map(any, sheet[1])),
        )

    start, header = grids.locate(rows[: grids.HEAD_ROWS + (reading.skip_rows or 0)], reading)
    columns = [pa.array(column) for column in zip(*rows[start + header :], strict=True)]
    if not columns:
        raise grids.NoRows(name)
    notes = [Note("read the longest of {} sheets", Public(len(wanted)))] * (len(wanted) > 1)
    notes += grids.note_on_titles(rows[:start])
    if not header:
        columns = [column for column in columns if pc.any(pc.not_equal(column, "")).as_py()]
    cells = pa.table(columns, names=rows[start] if header else grids.numbered(len(columns)))
    found = {"sheet": title, "header": header, "skip_rows": start}
    return Parsed(cells, found, notes, start + header + 1)


@contextmanager
def _opened(name: str, content: bytes) -> Iterator["CalamineWorkbook"]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        yield CalamineWorkbook.from_filelike(io.BytesIO(content))
    except BaseException as error:
        # A panic in Rust arrives as a BaseException, of a class that cannot be imported.
        if isinstance(error, CalamineError) or type(error).__name__ == "PanicException":
            raise InputError(
                f"{name} is a damaged or password-protected workbook. Save it again, or as CSV."
            ) from error
        raise


def _visible(book: "CalamineWorkbook") -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return shown or book.sheet_names


def _rows(name: str, book: "CalamineWorkbook", title: str) -> list[list[str]]:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    limits.check_shape(name, sheet.height, sheet.width)
    return [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]


def _check_extent(name: str, content: bytes, claim: Claim) -> None:
    """A sheet is read as a full rectangle, so one stray cell far away can exhaust the memory."""
    if not content.startswith(archives.ZIP_SIGNATURE):
        return
    with archives.open_zip(name, io.BytesIO(content)) as archive:
        claim(sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            xml = archive.read(member) if member.startswith("xl/worksheets/") else b""
            if far := set(re.findall(rb' r="([A-Z]{2,3})\d+"' + _WITH_VALUE, xml)):
                width = max(map(_column_number, far))
                height = max(map(int, re.findall(rb' r="[A-Z]+(\d{1,9})"' + _WITH_VALUE, xml)))
                limits.check_shape(name, height, width)
                claim(4 * height * width)


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        # A spreadsheet keeps 15 digits. The exponent shows that a longer id has lost some.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.14e}"
    return str(value)
