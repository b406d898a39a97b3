"""What every format's reader returns, and the tidying that they all share."""

import re
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data import names
from fairrec.data.coded import as_text
from fairrec.data.notes import Count, Note

_RECBOLE = re.compile(r"(.+):(token|float)(_seq)?")
_INDEX = r"|unnamed\d*|index|level0"


@dataclass
class Parsed:
    cells: pa.Table
    found: dict[str, Any] = field(default_factory=dict)
    """The guesses that were made, as keys of a `Reading`."""
    notes: list[Note] = field(default_factory=list)
    first_line: int | None = None
    """The line of the first row, where each row is known to follow on the next line."""
    splits_by_line: bool = False
    """Whether it is delimited text with regular quotes, so that more lines can be parsed apart."""

    def tidy(self) -> None:
        self._drop_rows([""] * self.cells.num_columns, "blank row")
        self._drop_rows(self.cells.column_names, "repeated header")
        columns: dict[str, pa.ChunkedArray] = {}
        for number, column in enumerate(self.cells.columns):
            name = " ".join(self.cells.column_names[number].split())
            if typed := _RECBOLE.fullmatch(name):
                name = typed[1]
                if typed[3] and column.type == pa.string() and not names.named("title", [name]):
                    column = pc.replace_substring(column, " ", "|")
            if not name and pc.all(_is(column, "")).as_py():
                continue
            if not columns and self._is_index(name, column):
                self.notes.append(Note("ignored a leftover index column"))
                continue
            name = name or f"column {number + 1}"
            while name in columns:
                name += f" (column {number + 1})"
            columns[name] = column
        self.cells = pa.table(columns)

    def _is_index(self, name: str, column: pa.ChunkedArray) -> bool:
        """Row labels under no real name, unless they may be the only ids that the file has."""
        if not names.matching(_INDEX, [name]):
            return False
        rest = [other.partition(":")[0] for other in self.cells.column_names[1:]]
        if len(names.matching(r"\d+", rest)) == len(rest):  # pandas' labels for an array's columns.
            return False
        if len(rest) < 2 or not pc.all(pc.utf8_is_digit(as_text(column))).as_py():
            return False
        has_ids = names.named("user", rest) or names.matching(".*id|item|isbn|asin|sku", rest)
        return bool(has_ids) or len(self.cells[1].unique()) == len(column)

    def _drop_rows(self, like: list[str], what: str) -> None:
        if not like or not pc.any(_is(self.cells[0], like[0])).as_py():
            return
        same = reduce(pc.and_, map(_is, self.cells.columns, like))
        if rows := pc.sum(same).as_py():
            self.cells, self.first_line = self.cells.filter(pc.invert(same)), None
            self.notes.append(Note("skipped {}", Count(rows, what)))


def _is(column: pa.ChunkedArray, text: str) -> pa.ChunkedArray:
    """Whether each cell is this text. In a typed column, null stands for an empty cell."""
    if column.type == pa.string():
        return pc.equal(column, text)
    return pc.and_(column.is_null(), not text)
