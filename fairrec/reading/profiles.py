"""Files with a row for each user, or for each item."""

from dataclasses import dataclass
from typing import Literal, Self

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Ints, Level
from fairrec.data import ids
from fairrec.data.attributes import Column, Offer, gather, read_column
from fairrec.data.dataset import Attribute
from fairrec.data.spec import Reading
from fairrec.data.wording import count
from fairrec.reading.columns import settle
from fairrec.reading.tables import Table
from fairrec.reading.values import Coded, read_ids

Side = Literal["user", "item"]


@dataclass(frozen=True)
class ProfileFile:
    name: str
    table: Table
    reading: Reading
    side: Side
    key: Coded
    """The id of each row."""

    @classmethod
    def read(cls, name: str, table: Table, side: Side, given: Reading, notes: list[str]) -> Self:
        reading = settle(table, "users" if side == "user" else "items", given)
        key = read_ids(table, getattr(reading, side))
        if blank := (key.codes < 0).sum():
            notes.append(f"{name}: left out {count(blank, 'row')} with no {side}.")
        if repeats := len(key.codes) - blank - len(key.distinct):
            notes.append(f"{name}: merged {count(repeats, 'row')} of repeated ids.")
        return cls(name, table, reading, side, key)

    def offers(self, index: pa.Array, notes: list[str]) -> list[Offer]:
        """Every column but the key, with a value for each id of `index`."""
        owner, offers = ids.indices(self.key, index), []
        for name in self.table.cells.column_names:
            if name != getattr(self.reading, self.side):
                column = read_column(self.table, name, self.table.cells[name], self.reading, notes)
                attribute = _joined(self.name, name, column, self.side, owner, len(index), notes)
                offers.append(Offer(self.name, name, attribute))
        return offers


def _joined(
    file: str, name: str, column: Column, level: Level, owner: Ints, size: int, notes: list[str]
) -> Attribute:
    """Where many ids have several values, these are labels. Where few do, they are conflicts."""
    codes, torn = gather(owner, column.codes, size)
    if len(torn) >= max(3, 0.05 * (codes >= 0).sum()) and column.kind in ("category", "labels"):
        notes.append(f"{file}: {len(torn):,} {level}s have several values of {name!r}, as labels.")
        known = (owner >= 0) & (column.codes >= 0)
        rows = pa.table({"owner": owner[known], "text": column.meanings[column.codes[known]]})
        sets = rows.group_by(["owner", "text"]).aggregate([]).sort_by("text")
        cells = sets.group_by("owner", use_threads=False).aggregate([("text", "list")])
        text = Coded.of(pc.binary_join(cells["text_list"], "|"))
        codes[cells["owner"].to_numpy()] = text.codes
        column = Column("labels", codes, text.distinct.to_numpy(zero_copy_only=False))
    elif len(torn):
        notes.append(f"{file}: {name!r} is missing for {len(torn):,} {level}s whose rows disagree.")
    return column.attribute(name, level, codes)
