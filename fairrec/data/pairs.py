"""Files with a row for each user–item pair: ratings, held-out rows, lists and scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data.columns import COLUMNS, Role, is_unnamed, settle
from fairrec.data.spec import Reading, Repeats
from fairrec.data.tables import Table
from fairrec.data.values import Coded, read_ids, read_numbers, read_times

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
        notes.append(f"{self.name}: left out {drop.sum():,} rows with {reason}.")
        keep = ~drop
        return replace(
            self,
            rows=self.rows[keep],
            user=replace(self.user, codes=self.user.codes[keep]),
            item=replace(self.item, codes=self.item.codes[keep]),
            numbers={part: values[keep] for part, values in self.numbers.items()},
        )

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
    row: Ints
    """The last of each pair's rows, as a place in the PairFile."""
    others: tuple[Ints, Ints]
    """The rows that were merged away, and the pair that each went into."""


def merge(key: Ints, rating: Floats, time: Floats | None, rule: Repeats) -> Merged:
    """Merge the rows that share a key. The order in which they came changes nothing."""
    none = np.empty(0, dtype=np.int32)
    if (key[1:] > key[:-1]).all():
        return Merged(key, rating, time, np.arange(len(key), dtype=np.int32), (none, none))
    order = np.argsort(key).astype(np.int32)
    key = key[order]
    last = np.append(key[1:] != key[:-1], True)
    shared = np.flatnonzero(~last | np.append(False, ~last[:-1]))
    rows = order[shared]
    by_time = [] if time is None or rule == "max" else [np.nan_to_num(time[rows], nan=-np.inf)]
    order[shared] = rows[np.lexsort([rating[rows], *by_time, key[shared]])]

    row, extra = order[last], np.flatnonzero(~last)
    others, into = order[extra], extra - np.arange(len(extra))
    merged = rating[row]
    if rule in ("sum", "mean"):
        np.add.at(merged, into, rating[others])
    if rule == "mean":
        pairs, counts = np.unique(into, return_counts=True)
        merged[pairs] = (merged[pairs] / (counts + 1)).round(12)
    return Merged(key[last], merged, None if time is None else time[row], row, (others, into))
