"""The few operations on compressed sparse rows that fairrec needs, without a SciPy matrix."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairrec.base import Ints
from fairrec.compute import kernel

_COPIED_AT_MOST = 5_000_000
"""Up to this many int16 keys, copying them to int32 costs less than compiling a second kernel."""


class Rows(NamedTuple):
    """Rows of integers with varying lengths. Row r holds `members[start[r]:start[r + 1]]`."""

    start: Ints
    members: Ints

    @property
    def sizes(self) -> Ints:
        """The number of members in each row."""
        return np.diff(self.start)

    @property
    def owners(self) -> Ints:
        """The row of each member."""
        return np.arange(len(self.start) - 1, dtype=np.int32).repeat(self.sizes)

    def run(self, rows: slice) -> "Rows":
        """Return consecutive rows. They share `members`, so their `start` need not begin at 0."""
        return Rows(self.start[rows.start : rows.stop + 1], self.members)

    def find(self, row: Ints, member: Ints) -> Ints:
        """Return the position in `members` of each (row, member) pair, or -1 if it is absent.

        `row` and `member` have one entry for each pair. The members of each row must be sorted.
        """
        found = np.empty(len(row), dtype=np.int64)
        row, member = row.astype(np.int32, copy=False), member.astype(np.int32, copy=False)
        _find(self.start, self.members, row, member, found)
        return found


def bucket(keys: Ints, count: int, values: Ints | None = None) -> Rows:
    """Group values by their keys, with a stable counting sort.

    Args:
        keys: One key for each value, from 0 to `count` - 1.
        count: The number of rows in the result. Row k holds the values whose key is k.
        values: Integers that fit int32. By default, the positions of the keys.
    """
    start, members = np.zeros(count + 2, dtype=np.int64), np.empty(len(keys), dtype=np.int32)
    given = np.empty(0, np.int32) if values is None else values.astype(np.int32, copy=False)
    is_narrow = keys.dtype == np.int16 and len(keys) > _COPIED_AT_MOST
    _fill(keys if is_narrow else keys.astype(np.int32, copy=False), given, start, members)
    return Rows(start[:-1], members)


def count_each(keys: Ints, count: int) -> Ints:
    """Count each key from 0 to `count` - 1, without the int64 copy that `np.bincount` makes."""
    counts = np.zeros(count, np.int64)
    _count(keys.astype(np.int32, copy=False), counts)
    return counts


def stable_order(keys: Ints) -> Ints:
    """Return the stable `argsort` of a non-empty array of integers.

    Where it fits, each key is packed with its position into one integer, which sorts far faster.
    """
    bits, lowest = len(keys).bit_length(), int(keys.min())
    if (int(keys.max()) - lowest) << bits >= 2**63:
        return np.argsort(keys, kind="stable")
    packed = (keys.astype(np.int64, copy=False) - lowest) << bits | np.arange(len(keys))
    packed.sort()
    return packed & (1 << bits) - 1


def runs_of_rows(start: Ints, members: int) -> list[slice]:
    """Split rows into consecutive slices that hold about `members` members each, and never none.

    `start` is the `Rows.start` of the rows.
    """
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
