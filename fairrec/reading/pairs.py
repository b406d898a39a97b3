"""Files with a row for each user–item pair: ratings, held-out rows, lists and scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data import names
from fairrec.data.spec import Reading, Repeats
from fairrec.data.wording import count
from fairrec.reading.columns import COLUMNS, Role, is_unnamed, settle
from fairrec.reading.tables import Table
from fairrec.reading.values import Coded, matches, read_ids, read_numbers, read_times

RULES: dict[Repeats, str] = {
    "latest": "keeping the latest",
    "mean": "taking their mean",
    "max": "keeping the highest",
    "sum": "adding them up",
}


@dataclass(frozen=True)
class PairFile:
    """The usable rows of one file, in its order."""

    name: str
    table: Table
    reading: Reading
    rows: Ints
    """Each row's place in the table."""
    user: Coded
    item: Coded
    numbers: dict[str, Floats]
    """Whichever of rating, time, rank and score the file has."""

    @classmethod
    def read(cls, name: str, table: Table, role: Role, given: Reading, notes: list[str]) -> Self:
        reading = settle(table, role, given)
        chosen = {part: column for part in COLUMNS[role] if (column := getattr(reading, part))}
        roles = ", ".join(f"{part} = {column!r}" for part, column in chosen.items())
        if is_unnamed(table) and not (given.user and given.item):
            notes.append(f"{name}: with no header, the usual order was assumed: {roles}.")
        user, item = (read_ids(table, chosen.pop(part)) for part in ("user", "item"))
        if len(user.distinct) == len(user.codes):
            packed = matches(item.distinct, r"^\[.*\]$|\|.*\|")
            advice = "holds several items. Give each user–item pair a row of its own."
            item.refuse(packed, table, reading.item or "", advice)
        numbers = {
            part: read_numbers(table, column, reading, thumbs=part == "rating")
            for part, column in chosen.items()
            if part != "time"
        }
        if reading.time:
            times = read_times(table, reading.time, reading)
            if np.fmin.reduce(times) < np.fmax.reduce(times):
                numbers["time"] = times
            else:
                notes.append(f"{name}: column {reading.time!r} never varies, so it gives no times.")
        rows = np.arange(table.cells.num_rows, dtype=np.int32)
        file = cls(name, table, reading, rows, user, item, numbers)
        return file.without((user.codes < 0) | (item.codes < 0), "no user or no item", notes)

    def without(self, drop: Flags, reason: str, notes: list[str]) -> Self:
        if not drop.any():
            return self
        if drop.all():
            raise InputError(f"{self.name}: every row has {reason}. Check the choice of columns.")
        notes.append(f"{self.name}: left out {count(drop.sum(), 'row')} with {reason}.")
        keep = ~drop
        return replace(
            self,
            rows=self.rows[keep],
            user=replace(self.user, codes=self.user.codes[keep]),
            item=replace(self.item, codes=self.item.codes[keep]),
            numbers={part: values[keep] for part, values in self.numbers.items()},
        )

    @property
    def other_columns(self) -> list[str]:
        taken = {getattr(self.reading, part) for part in COLUMNS["ratings"]}
        return [name for name in self.table.cells.column_names if name not in taken]

    def text(self, column: str) -> pa.ChunkedArray:
        """A column of the whole table; empty cells if this file lacks it."""
        cells = self.table.cells
        own = names.find(column, cells.column_names)
        return cells[own] if own else pa.chunked_array([pa.repeat("", cells.num_rows)])

    @property
    def ratings(self) -> Floats:
        """With no rating column, each row counts as 1."""
        return self.numbers["rating"] if "rating" in self.numbers else np.ones(len(self.rows))


@dataclass(frozen=True)
class Merged:
    """One row for each pair, sorted by key."""

    key: Ints
    rating: Floats
    time: Floats | None
    order: Ints
    """The rows that came in, sorted by key and with each pair's deciding row last."""
    last: Flags

    def sources(self, latest: bool) -> tuple[Ints, Ints]:
        """The rows that speak for a pair, and the pair of each."""
        pair = np.cumsum(self.last, dtype=np.int32) - self.last
        return (self.order[self.last], pair[self.last]) if latest else (self.order, pair)


def merge(key: Ints, rating: Floats, time: Floats | None, rule: Repeats) -> Merged:
    """Merge the rows that share a key. The order in which they came changes nothing."""
    if (key[1:] > key[:-1]).all():
        order = np.arange(len(key), dtype=np.int32)
        return Merged(key, rating, time, order, np.ones(len(key), dtype=bool))
    order = np.argsort(key).astype(np.int32)
    key = key[order]
    last = np.append(key[1:] != key[:-1], True)
    shared = np.flatnonzero(~last | np.append(False, ~last[:-1]))
    rows = order[shared]
    when = np.zeros(len(rows)) if time is None else np.nan_to_num(time[rows], nan=-np.inf)
    ties = [when, rating[rows]] if rule == "max" else [rating[rows], when]
    order[shared] = rows[np.lexsort([*ties, key[shared]])]

    key, kept, extra = key[last], order[last], np.flatnonzero(~last)
    merged, into = rating[kept], extra - np.arange(len(extra))
    if rule in ("sum", "mean"):
        np.add.at(merged, into, rating[order[extra]])
    if rule == "mean":
        pairs, counts = np.unique(into, return_counts=True)
        merged[pairs] = (merged[pairs] / (counts + 1)).round(12)
    return Merged(key, merged, None if time is None else time[kept], order, last)
