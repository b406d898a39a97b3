"""Find where the table starts among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.notes import Count, Note
from fairrec.data.spec import Reading

Row = Sequence[str]

HEAD_ROWS = 200
_TITLE_ROWS = 30


class NoRows(InputError):
    """A file or a sheet with no data. Among part files and sheets, that is no fault."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty: it has no rows of data. Check the export.")


def filled(row: Row) -> int:
    """How many of its cells are not blank."""
    return sum(map(bool, map(str.strip, row)))


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The most common number of cells, and the share of the rows that have it."""
    widths = Counter(len(row) for row in reversed(rows) if "".join(row).strip())
    width = max(widths, key=lambda width: (width > 1, widths[width]), default=0)
    return width, widths[width] / max(widths.total(), 1)


def locate(rows: Sequence[Row], reading: Reading) -> tuple[int, bool]:
    """How many rows lie above the table, and whether the table's first row is a header."""
    start = _start(rows) if reading.skip_rows is None else reading.skip_rows
    while start < len(rows) and not filled(rows[start]):
        start += 1
    if reading.header is not None or start >= len(rows):
        return start, bool(reading.header)
    return start, _is_header(rows[start], rows[start + 1 :])


def note_on_titles(above: Sequence[Row]) -> list[Note]:
    """A note on the rows above the table, unless they are all blank."""
    titles = sum(filled(row) > 0 for row in above)
    return [Note("skipped {} above the table", Count(titles, "row"))] if titles else []


def numbered(width: int) -> list[str]:
    return [f"column {number + 1}" for number in range(width)]


def _start(rows: Sequence[Row]) -> int:
    width, _ = usual_width(rows)
    top = rows[:_TITLE_ROWS]
    for number, row in enumerate(top):
        numbers, full = any(map(_is_number, row)), filled(row) == width
        if numbers and len(row) == width and 2 * filled(row) > width > 2:
            break
        titled = filled(row) > 1 and len(names.known(map(_untyped, row))) >= (1 if full else 2)
        if titled and not row[0].strip().endswith(":") and _is_header(row, rows[number + 1 :]):
            return number
    for number, row in enumerate(top):
        fits = len(row) == width and filled(row) >= min(2, width)
        if fits or sum(map(_is_number, row)) == filled(row) > 1:  # Bare numbers are no title.
            return number
    return 0


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    """A header holds no numbers, and nothing that its own column repeats but for digits."""
    if not row[0].strip() and list(row[1:]) == [str(n) for n in range(len(row) - 1)]:
        return True
    if any(map(_is_number, row)):
        return bool(names.named("user", [row[0]]) or names.named("item", [row[0]]))
    if (known := len(names.known(map(_untyped, row)))) == len(row) or known > 2:
        return True
    data = (_shapes(other) for other in below if other != row)
    return all(map(_shapes(row).isdisjoint, data))


def _shapes(row: Row) -> set[tuple[int, str]]:
    return {(n, re.sub(r"\d+", "0", cell)) for n, cell in enumerate(row) if cell.strip()}


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?[.,]?\d[\d.,:/ T-]*([eE][-+]?\d+)?Z?\s*", cell))


def _untyped(cell: str) -> str:
    """`user_id`, for RecBole's `user_id:token`."""
    return cell.partition(":")[0]
