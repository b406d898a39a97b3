"""A family of groups, arranged so that summing over all of them is cheap however they overlap.

    units → profiles → cells → groups

Units that are in the same groups share a *profile*. The family is made of *tables*, and each table
sorts the profiles into its *cells*. A group is some cells of one table, and the rest of that table
is the group's reference. A profile that a table has no cell for is in neither.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import vectorised
from fairrec.stats.intervals import Resampler, sum_rows
from fairrec.stats.permutation import permuted_sums

TIERS = 4
"""A group is single or an intersection, and it is small or large."""
SMALL_SHARE = 0.05
BLOCK_BYTES = 16_000_000
"""The memory for the sums of the permutations that are taken together."""


class Table(NamedTuple):
    cell: Ints
    """The cell of each profile, or -1."""
    holds: sparse.csr_array
    """Which cells each of the table's groups holds, as groups × cells."""
    of_intersections: bool = False


class GroupSums(NamedTuple):
    """Sums as groups × columns, perhaps after an axis of permutations."""

    own: Floats
    known: Floats
    """The sums over each group and its reference together."""

    @property
    def rest(self) -> Floats:
        return self.known - self.own


@dataclass(frozen=True, eq=False)
class GroupFamily:
    profile: Ints
    """The profile of each unit."""
    cells: Ints
    """The cell of each profile, as tables × profiles. Cells are numbered across all tables, and
    the number after the last stands for none."""
    holds: sparse.csr_array
    """The cells of each group, and after those the cells of each table."""
    table: Ints
    """The table of each group."""
    is_intersection: Flags
    least: int
    """The number of units that a group, and its reference, must have to be tested."""

    @classmethod
    def of(cls, profile: Ints, tables: Sequence[Table], least: int = 1) -> Self:
        """Make a family from each unit's `profile` and some `tables` of those profiles.

        A group and its reference each need `least` units to be tested.
        """
        starts = np.cumsum([0, *(table.holds.shape[1] for table in tables)])
        cells = [
            np.where(table.cell < 0, starts[-1], table.cell + start).astype(np.int32)
            for table, start in zip(tables, starts, strict=False)
        ]
        groups = sparse.block_diag([table.holds for table in tables], format="csr")
        wholes = sparse.csr_array((np.ones(starts[-1], bool), np.arange(starts[-1]), starts))
        counts = [table.holds.shape[0] for table in tables]
        return cls(
            profile=profile,
            cells=np.array(cells),
            holds=sparse.vstack([groups, wholes], format="csr"),
            table=np.repeat(np.arange(len(tables), dtype=np.int32), counts),
            is_intersection=np.repeat([table.of_intersections for table in tables], counts),
            least=least,
        )

    @classmethod
    def of_divisions(cls, divisions: Sequence[tuple[int, Ints]]) -> Self:
        """Make a family from divisions into disjoint groups.

        Each division is its number of groups and a code for each unit. Codes from that number on
        only serve as reference, and -1 is not even that.
        """
        profile, first = distinct_rows([codes for _, codes in divisions])
        tables = [
            Table(codes[first].clip(max=count), sparse.eye_array(count, count + 1, format="csr"))
            for count, codes in divisions
        ]
        return cls.of(profile, tables)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def profiles(self) -> int:
        return self.cells.shape[1]

    @cached_property
    def sizes(self) -> GroupSums:
        return self.sums(np.ones(len(self.profile)))

    @cached_property
    def tier(self) -> Ints:
        """Which of the `TIERS` each group is in. Each tier gets an equal part of the budget.

        Otherwise the many small intersections would set a critical value that hides a plain
        difference between two large groups.
        """
        smaller = np.minimum(self.sizes.own, self.sizes.rest) / self.sizes.known
        return (2 * self.is_intersection + (smaller < SMALL_SHARE)).astype(np.int32)

    def sides(self, group: int) -> Ints:
        """Code each profile as 0 in the group, 1 in its reference, and -1 in neither."""
        start, cells = self._rows
        side = np.ones(self.holds.shape[1] + 1, np.int8)
        side[cells[start[group] : start[group + 1]]], side[-1] = 0, -1
        return side[self.cells[self.table[group]]]

    def codes(self, group: int) -> Ints:
        """Code each unit as 0 in the group, 1 in its reference, and -1 in neither."""
        return self.sides(group)[self.profile]

    def by_profile(self, columns: np.ndarray) -> Floats:
        """Sum a table of units × columns by profile."""
        return sum_rows(self.profile, self.profiles, np.ascontiguousarray(columns, np.float64))

    def sums(self, columns: np.ndarray) -> GroupSums:
        """Sum a value, or a row of values, for each unit over every group."""
        own, known = self.sums_of_profiles(self.by_profile(columns.reshape(len(columns), -1)))
        return GroupSums(own, known) if columns.ndim > 1 else GroupSums(own[:, 0], known[:, 0])

    def sums_of_profiles(self, columns: Floats) -> GroupSums:
        """Sum a table of profiles × columns over every group."""
        return self.own_and_known(self._totals(np.asarray(columns, np.float64)[None])[0])

    def sums_of_cells(self, columns: Floats) -> GroupSums:
        """Sum a table of cells × columns over every group. It may lack the last cells."""
        return self.own_and_known(self.holds[:, : len(columns)] @ columns)

    def own_and_known(self, totals: Floats) -> GroupSums:
        """Split totals whose last two axes are (groups, and then tables) × columns."""
        return GroupSums(totals[..., : len(self), :], totals.take(len(self) + self.table, axis=-2))

    def permuted(self, columns: np.ndarray, among: Flags, resampler: Resampler) -> Iterator[Floats]:
        """Yield the sums of units × columns with the profiles permuted `among` some units.

        Each block is permutations × (groups, and then tables) × columns.
        """
        among = among & (self.cells < self.holds.shape[1]).any(axis=0)[self.profile]
        each = 4 * columns.shape[1] * max(self.profiles, self.holds.shape[0])
        return permuted_sums(
            self.profile[among],
            self.profiles,
            columns[among],
            resampler,
            at_once=max(BLOCK_BYTES // each, 1),
            regroup=self._totals,
        )

    @cached_property
    def _rows(self) -> tuple[Ints, Ints]:
        return self.holds.indptr.astype(np.int64), self.holds.indices.astype(np.int32)

    def _totals(self, by_profile: Floats) -> Floats:
        """Add tables of profiles × columns up into tables of (groups, then tables) × columns."""
        count, _, width = by_profile.shape
        totals = np.zeros((count, self.holds.shape[0], width), by_profile.dtype)
        for sums, out in zip(np.ascontiguousarray(by_profile), totals, strict=True):
            by_cell = np.zeros((self.holds.shape[1] + 1, width), by_profile.dtype)
            _add_up(sums, self.cells, *self._rows, by_cell, out)
        return totals


def distinct_rows(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Number the distinct rows of some columns of codes, and find each number's first row.

    >>> distinct_rows([np.array([4, -1, 4]), np.array([0, 0, 0])])
    (array([0, 1, 0], dtype=int32), array([0, 1]))
    """
    number = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        number, distinct = pd.factorize(number * (int(codes.max()) + 2) + codes + 1)
    first = np.empty(len(distinct), np.int64)
    first[number[::-1]] = np.arange(len(number))[::-1]
    return number.astype(np.int32), first


@vectorised()
def _add_up(
    by_profile: Floats, cells: Ints, start: Ints, members: Ints, by_cell: Floats, totals: Floats
) -> None:
    width = np.uint64(by_cell.shape[1])
    for profile in range(len(by_profile)):
        sums = by_profile[profile]
        for table in range(len(cells)):
            into = by_cell[np.uint32(cells[table, profile])]
            for column in range(width):
                into[column] += sums[column]
    for row in range(len(totals)):
        into = totals[row]
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            sums = by_cell[np.uint32(members[at])]
            for column in range(width):
                into[column] += sums[column]
