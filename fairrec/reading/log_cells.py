"""Read a log's ranks and clicks, as people save them."""

import pyarrow as pa

from fairrec.base import Flags
from fairrec.data.coded import matches
from fairrec.data.lists import Ranks
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading import values
from fairrec.reading.cells import DATE, DOWN, NO_NUMBER, UP, coded, parse_numbers
from fairrec.reading.tables import Table


def read_ranks(table: Table, column: str, reading: Reading) -> Ranks:
    """Read a log's ranks. A fraction is an error, since it suggests a column of scores."""
    cells = table.cells[column]
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return Ranks.of(cells.to_numpy())
    ranks = values.read_numbers(table, column, reading)
    if (fractions := ranks % 1 > 0).any():
        problem = "is no position in a list. If the column holds scores, it is the score column."
        raise _wrong(table, column, int(fractions.argmax()), problem, "rank")
    return Ranks.of(ranks)


def read_clicks(table: Table, column: str, reading: Reading) -> Flags:
    """Mark the rows with a count above 0, yes, true or a click's time. A blank is no click."""
    cells = table.cells[column]
    if pa.types.is_boolean(cells.type):
        return cells.fill_null(False).to_numpy()
    if pa.types.is_timestamp(cells.type):
        return cells.is_valid().to_numpy()
    if pa.types.is_integer(cells.type):
        counts = (cells.fill_null(0) if cells.null_count else cells).to_numpy()
        if counts.min() >= 0:
            return counts > 0
    clicks = coded(cells)
    text = clicks.distinct
    numbers = parse_numbers(text, reading.decimal)
    yes = matches(text, f"(?i)^({UP}|click(ed)?|x|wahr|ja)$|{DATE}")
    yes |= (numbers > 0) & (numbers % 1 == 0)
    no = matches(text, f"(?i)^({DOWN}|(no|not)[ _-]?click(ed)?|falsch|nein)$|{NO_NUMBER}")
    if (odd := clicks.spread(~(yes | no | (numbers == 0)), False)).any():
        problem = "does not say whether there was a click, as 1 and 0, or yes and no, would."
        raise _wrong(table, column, int(odd.argmax()), problem, "click")
    return clicks.spread(yes, False)


def _wrong(table: Table, column: str, row: int, problem: str, role: str) -> Question:
    value = str(table.cells[column][row].as_py())[:60]
    return Question(
        f"{table.where(row)}: {value!r} in column {column!r} {problem}",
        role,
        f'Correct the cell, or set {role} to another column ("" for none).',
    )
