"""Compressed sparse rows: the little that we need of them, without building a matrix."""

from typing import NamedTuple

import numpy as np

from fairrec.base import Ints
from fairrec.compute import kernel


class Rows(NamedTuple):
    """Row r holds `members[start[r]:start[r + 1]]`."""

    start: Ints
    members: Ints

    @property
    def sizes(self) -> Ints:
        return np.diff(self.start)

    def find(self, row: Ints, member: Ints) -> Ints:
        """The position of each (row, member) in `members`, or -1. Each row must be sorted."""
        found = np.empty(len(row), dtype=np.int64)
        _find(self.start, self.members, row.astype(np.int32), member.astype(np.int32), found)
        return found


def bucket(keys: Ints, count: int) -> Rows:
    """Row k holds the positions where `keys` is k, in order: a counting sort."""
    start = np.zeros(count + 1, dtype=np.int64)
    np.cumsum(np.bincount(keys, minlength=count), out=start[1:])
    members = np.empty(len(keys), dtype=np.int32)
    _fill(keys.astype(np.int32, copy=False), start[:-1].copy(), members)
    return Rows(start, members)


@kernel()
def _fill(keys: Ints, cursor: Ints, members: Ints) -> None:
    for position in range(len(keys)):
        members[cursor[keys[position]]] = position
        cursor[keys[position]] += 1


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
