"""Thousands of overlapping subgroups, arranged so that summing over all of them is cheap.

    users or items → profiles → cells → subgroups

Users who meet the same conditions share a *profile*. Each attribute, and each pair of attributes,
is a *table* in one of whose *cells* a profile falls. A subgroup is some cells of one table, and the
rest of that table is its reference. Whoever lacks one of the table's values is in neither.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
import scipy

from fairrec.base import Flags, Floats, Ints, tally
from fairrec.checks.rotations import permuted_sums
from fairrec.compute import kernel, vectorised
from fairrec.data.spec import AttributeSpec, Side
from fairrec.metrics.input import Memo
from fairrec.metrics.intervals import Resampler, sum_rows
from fairrec.models.lanes import LANES, aligned_zeros, everywhere, load, store
from fairrec.progress import checkpoint
from fairrec.scan.conditions import MIN_MEMBERS, Column, Subgroup, distinct_rows
from fairrec.sparse import Rows

MAX_SUBGROUPS = 50_000
MAX_PROFILE_CELLS = 30_000_000
"""Profiles × tables. With more of either than this, a scan goes without pairs."""
NEARLY_ALL = 0.95
"""A condition that more than this share meet narrows nothing down, and so joins no pair."""
FAMILIES = 4
"""Single groups or pairs, and small or large."""
SMALL_SHARE = 0.05
PAIR_PENALTY = 2
"""Where the data can hardly tell, the plainer description wins."""
ROWS_PER_ATTRIBUTE = 30
"""Of an attribute with more groups, the smaller ones get a row only if they stand out."""
BLOCK_BYTES = 16_000_000
"""For the sums of the permutations that are taken together."""


class SubgroupSums(NamedTuple):
    """Subgroups × columns, perhaps after an axis of permutations."""

    own: Floats
    known: Floats
    """Over the subgroup and its reference together."""

    @property
    def rest(self) -> Floats:
        return self.known - self.own


class _Table(NamedTuple):
    cell: Ints
    """For each profile, or -1."""
    subgroups: list[Subgroup]
    holds: "scipy.sparse.csr_array"
    """Subgroups × cells."""


@dataclass(frozen=True, eq=False)
class Subgroups(Memo):
    side: Side
    all: list[Subgroup]
    profile: Ints
    """For each user or item."""
    cells: Ints
    """Tables × profiles. Cells are numbered across tables; the last is for missing values."""
    rows: Rows
    """The cells of each subgroup, and then those of each table."""
    table: Ints
    """For each subgroup."""
    lacks_pairs: bool
    """Whether pairs were asked for, and were too many."""

    @classmethod
    def of(cls, side: Side, columns: Sequence[Column], depth: int) -> Self:
        profile, first = distinct_rows([column.bins for column in columns])
        columns = [column._replace(bins=column.bins[first]) for column in columns]
        tables = [_single(column) for column in columns]
        pairs = _pairs(columns, np.bincount(profile), MIN_MEMBERS[side]) if depth > 1 else []
        tables += pairs or []
        widths = [table.holds.shape[1] for table in tables]
        offsets = np.cumsum([0, *widths])
        cells = [
            np.where(table.cell < 0, offsets[-1], table.cell + offset).astype(np.int32)
            for table, offset in zip(tables, offsets, strict=False)
        ]
        holds = scipy.sparse.block_diag([table.holds for table in tables], format="csr")
        rows = Rows(
            np.r_[holds.indptr, holds.nnz + offsets[1:]].astype(np.int64),
            np.r_[holds.indices, np.arange(offsets[-1])].astype(np.int32),
        )
        counts = [len(table.subgroups) for table in tables]
        subgroups = [subgroup for table in tables for subgroup in table.subgroups]
        owner = np.repeat(np.arange(len(tables), dtype=np.int32), counts)
        return cls(side, subgroups, profile, np.array(cells), rows, owner, pairs is None)

    def __len__(self) -> int:
        return len(self.all)

    @property
    def least(self) -> int:
        """The members that a subgroup, and its reference, must have."""
        return MIN_MEMBERS[self.side]

    @cached_property
    def profiles(self) -> int:
        return self.cells.shape[1]

    @cached_property
    def is_pair(self) -> Flags:
        return np.array([len(subgroup.conditions) > 1 for subgroup in self.all])

    @cached_property
    def sizes(self) -> SubgroupSums:
        return self.sums(np.ones(len(self.profile)))

    @cached_property
    def family(self) -> Ints:
        """Which of the `FAMILIES` each is in. Each family gets an equal part of the budget.

        Otherwise the many small intersections would set a bar that hides a plain difference.
        """
        smaller = np.minimum(self.sizes.own, self.sizes.rest) / self.sizes.known
        return (2 * self.is_pair + (smaller < SMALL_SHARE)).astype(np.int32)

    @cached_property
    def penalty(self) -> Floats:
        """Twice the log of the choices that lead to each. Among many, one fits well by luck."""
        singles = self._single_tables
        tables = np.where(self.is_pair, len(self.cells) - singles, singles)
        return (
            2 * np.log(tables * np.bincount(self.table)[self.table]) + PAIR_PENALTY * self.is_pair
        )

    def parents(self, subgroup: int) -> list[int]:
        """The single groups that it is the intersection of, or else itself."""
        return [self._places[c.spec.column, c.label] for c in self.all[subgroup].conditions]

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        return {(s.attribute, s.label): n for n, s in enumerate(self.all) if not self.is_pair[n]}

    @cached_property
    def mirror(self) -> Ints:
        """The subgroup that is just each one's reference, or else itself."""
        place = self._places
        return np.array(
            [place.get((s.attribute, s.opposite or ""), n) for n, s in enumerate(self.all)]
        )

    @cached_property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(s.conditions[0].spec.column for s in self.all))

    @cached_property
    def _single_tables(self) -> int:
        return int(self.table[~self.is_pair].max()) + 1

    @cached_property
    def largest_singles(self) -> list[int]:
        """The groups that get a row whatever they show."""
        tables = (np.flatnonzero(self.table == n) for n in range(self._single_tables))
        by_size = (rows[np.argsort(-self.sizes.own[rows], kind="stable")] for rows in tables)
        return [int(row) for rows in by_size for row in rows[:ROWS_PER_ATTRIBUTE]]

    def find(self, specs: Sequence[AttributeSpec]) -> int | None:
        """The subgroup that an audit's attributes single out, if they do."""
        if not specs or specs[0].only is None:
            return None
        return next((n for n, s in enumerate(self.all) if s.specs == tuple(specs)), None)

    def sides(self, subgroup: int) -> Ints:
        """For each profile: 0 in the subgroup, 1 in its reference, and -1 in neither."""
        start, cells = self.rows
        side = np.ones(self._cell_count + 1, np.int8)
        side[cells[start[subgroup] : start[subgroup + 1]]], side[-1] = 0, -1
        return side[self.cells[self.table[subgroup]]]

    def codes(self, subgroup: int) -> Ints:
        """The same, for each user or item."""
        return self.sides(subgroup)[self.profile]

    def by_profile(self, columns: np.ndarray) -> Floats:
        return sum_rows(self.profile, self.profiles, np.ascontiguousarray(columns, np.float64))

    def sums(self, columns: np.ndarray) -> SubgroupSums:
        """From a value, or a row of them, for each user or item."""
        own, known = self.sums_of_profiles(self.by_profile(columns.reshape(len(columns), -1)))
        return (
            SubgroupSums(own, known) if columns.ndim > 1 else SubgroupSums(own[:, 0], known[:, 0])
        )

    def sums_of_profiles(self, columns: Floats) -> SubgroupSums:
        by_cell = np.zeros((self._cell_count + 1, columns.shape[1]))
        totals = np.zeros((len(self.rows.start) - 1, columns.shape[1]))
        _add_up(np.ascontiguousarray(columns, np.float64), self.cells, *self.rows, by_cell, totals)
        return self.own_and_known(totals)

    def own_and_known(self, totals: Floats) -> SubgroupSums:
        """From totals whose last axes are (subgroups, then tables) × columns."""
        return SubgroupSums(
            totals[..., : len(self), :], totals.take(len(self) + self.table, axis=-2)
        )

    def permuted(self, columns: np.ndarray, resampler: Resampler) -> Iterator[Floats]:
        """Sums with the attributes permuted among users or items, some permutations at a time.

        Each block is permutations × (subgroups, then tables) × columns.
        """
        each = 4 * columns.shape[1] * max(self.profiles, len(self.rows.start))
        at_once = max(BLOCK_BYTES // each, 1)
        return permuted_sums(
            self.profile, self.profiles, columns, resampler, at_once=at_once, regroup=self._regroup
        )

    @cached_property
    def _cell_count(self) -> int:
        return int(self.rows.members[-1]) + 1

    def _regroup(self, by_profile: Floats) -> Floats:
        shuffles, _, width = by_profile.shape
        totals = np.empty((shuffles, len(self.rows.start) - 1, width), np.float32)
        by_cell = aligned_zeros(self._cell_count + 1, LANES)
        for sums, out in zip(by_profile, totals, strict=True):
            _add_up_in_lanes(sums, self.cells, *self.rows, by_cell, out)
        return totals


@vectorised()
def _add_up(
    by_profile: Floats, cells: Ints, start: Ints, members: Ints, by_cell: Floats, totals: Floats
) -> None:
    """From profiles to cells, and from those to the rows of `totals`."""
    width = np.uint64(by_cell.shape[1])
    for table in range(len(cells)):
        for profile in range(np.uint64(cells.shape[1])):
            cell = np.uint32(cells[table, profile])
            for column in range(width):
                by_cell[cell, column] += by_profile[profile, column]
    for row in range(len(totals)):
        for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            for column in range(width):
                totals[row, column] += by_cell[np.uint32(members[at]), column]


@kernel()
def _add_up_in_lanes(
    by_profile: Floats, cells: Ints, start: Ints, members: Ints, by_cell: Floats, totals: Floats
) -> None:
    """The same for float32, `LANES` columns at a time, so that `by_cell` stays in the cache."""
    bands = by_profile.shape[1] // LANES
    for band in range(bands):
        by_cell[:] = 0
        for profile in range(len(by_profile)):
            sums = load(by_profile, profile * bands + band)
            for table in range(np.uint64(len(cells))):
                cell = cells[table, np.uint64(profile)]
                store(by_cell, cell, load(by_cell, cell) + sums)
        for row in range(len(totals)):
            total = everywhere(0)
            for at in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                total += load(by_cell, members[at])
            store(totals, row * bands + band, total)


def _single(column: Column) -> _Table:
    subgroups = [Subgroup((condition,)) for condition in column.conditions]
    return _Table(column.bins, subgroups, scipy.sparse.csr_array(column.holds))


def _pairs(columns: Sequence[Column], sizes: Ints, least: int) -> list[_Table] | None:
    """None if they are too many. A pair with the same members as an earlier group is left out."""
    both = [
        (a, b) for a, b in combinations_with_replacement(columns, 2) if a is not b or a.overlapping
    ]
    if len(both) * len(sizes) > MAX_PROFILE_CELLS:
        return None
    # Two sets of profiles are equal if their sums of random tags are.
    tags = np.random.default_rng(0).integers(2**32, size=len(sizes)).astype(float)
    seen = {tag for c in columns for tag in (c.holds @ tally(c.bins, 0, tags)).tolist()}
    narrow = {id(c): _narrowing(c, sizes) for c in columns}
    tables = []
    for a, b in both:
        checkpoint()
        cell, first = distinct_rows([a.bins, b.bins])
        if not (known := (a.bins[first] >= 0) & (b.bins[first] >= 0)).any():
            continue
        cell, first = np.where(known, known.cumsum() - 1, -1)[cell], first[known]
        in_a, in_b = (narrow[id(c)][:, c.bins[first]].tocsr() for c in (a, b))
        members = tally(cell, 0, sizes)
        counts = (in_a.multiply(members) @ in_b.T).tocoo()
        fit = (counts.data >= least) & (members.sum() - counts.data >= least)
        i, j = (index[fit & ((a is not b) | (counts.row < counts.col))] for index in counts.coords)
        holds = in_a[i].multiply(in_b[j]).tocsr()
        new = []
        for n, tag in enumerate((holds @ tally(cell, 0, tags)).tolist()):
            if tag not in seen:
                seen.add(tag)
                new.append(n)
        if len(seen) > MAX_SUBGROUPS:
            return None
        if new:
            subgroups = [Subgroup((a.conditions[i[n]], b.conditions[j[n]])) for n in new]
            tables.append(_Table(cell, subgroups, holds[new]))
    return tables


def _narrowing(column: Column, sizes: Ints) -> "scipy.sparse.csc_array":
    """Conditions × bins, with an empty row for a condition that nearly all meet."""
    members = tally(column.bins, 0, sizes)
    kept = column.holds @ members <= NEARLY_ALL * members.sum()
    return scipy.sparse.csc_array(column.holds & kept[:, None])
