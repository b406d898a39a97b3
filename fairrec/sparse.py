"""Compressed sparse rows: the little that we need of them, without building a matrix."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairrec.base import Ints
from fairrec.compute import kernel

_COPIED_AT_MOST = 5_000_000
"""Up to here, a wider copy of the keys costs less than compiling a kernel for narrow ones."""


class Rows(NamedTuple):
    """Row r holds `members[start[r]:start[r + 1]]`."""

    start: Ints
    members: Ints

    @property
    def sizes(self) -> Ints:
        return np.diff(self.start)

    @property
    def owners(self) -> Ints:
        """The row of each member."""
        return np.arange(len(self.start) - 1, dtype=np.int32).repeat(self.sizes)

    def run(self, rows: slice) -> "Rows":
        """Some rows that follow each other, with `members` shared."""
        return Rows(self.start[rows.start : rows.stop + 1], self.members)

    def find(self, row: Ints, member: Ints) -> Ints:
        """The position of each (row, member) in `members`, or -1. Each row must be sorted."""
        found = np.empty(len(row), dtype=np.int64)
        row, member = row.astype(np.int32, copy=False), member.astype(np.int32, copy=False)
        _find(self.start, self.members, row, member, found)
        return found


def bucket(keys: Ints, count: int, values: Ints | None = None) -> Rows:
    """A stable counting sort: row k holds the `values` (or else the positions) whose key is k."""
    start, members = np.zeros(count + 2, dtype=np.int64), np.empty(len(keys), dtype=np.int32)
    given = np.empty(0, np.int32) if values is None else values.astype(np.int32, copy=False)
    is_narrow = keys.dtype == np.int16 and len(keys) > _COPIED_AT_MOST
    _fill(keys if is_narrow else keys.astype(np.int32, copy=False), given, start, members)
    return Rows(start[:-1], members)


def count_each(keys: Ints, count: int) -> Ints:
    """`bincount` for keys from 0 to below `count`, without its copy of them as int64."""
    counts = np.zeros(count, np.int64)
    _count(keys.astype(np.int32, copy=False), counts)
    return counts


def stable_order(keys: Ints) -> Ints:
    """A stable `argsort`. Keys that pack with their positions into one integer sort far faster."""
    bits, lowest = len(keys).bit_length(), int(keys.min())
    if (int(keys.max()) - lowest) << bits >= 2**63:
        return np.argsort(keys, kind="stable")
    packed = (keys.astype(np.int64, copy=False) - lowest) << bits | np.arange(len(keys))
    packed.sort()
    return packed & (1 << bits) - 1


def runs_of_rows(start: Ints, members: int) -> list[slice]:
    """Runs of whole rows that hold about so many members each, and none that is empty."""
    marks = np.searchsorted(start, np.arange(0, start[-1], members), "right") - 1
    cuts = [*np.unique(marks).tolist(), len(start) - 1]
    return [slice(*ends) for ends in pairwise(cuts)]


@kernel()
def _count(keys: Ints, counts: Ints) -> None:
    for key in keys:
        counts[key] += 1


@kernel()
def _fill(keys: Ints, values: Ints, start: Ints, members: Ints) -> None:
    for key in keys:
        start[np.uint32(key + 2)] += 1
    for n in range(2, len(start)):
        start[n] += start[n - 1]
    for n in range(len(keys)):  # each row's cursor ends up as the next row's start
        row = np.uint32(keys[n] + 1)
        members[np.uint64(start[row])] = values[n] if len(values) else n
        start[row] += 1


@kernel()
def _find(start: Ints, members: Ints, row: Ints, member: Ints, found: Ints) -> None:
    for n in range(len(row)):
        found[n] = -1
        if row[n] >= len(start) - 1 or start[row[n]] == start[row[n] + 1]:
            continue
        low = start[row[n]]
        size = start[row[n] + 1] - low
        while size > 1:
            half = size // 2
            low += half * (members[low + half] <= member[n])
            size -= half
        if members[low] == member[n]:
            found[n] = low
