"""The single groups that the scanned attributes make, and the intersections of any two."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy import sparse

from fairrec.base import Floats, Ints, tally
from fairrec.checks.comparison import Group
from fairrec.data.groups import REST
from fairrec.data.spec import AttributeSpec, Side
from fairrec.metrics.grouping import Grouping
from fairrec.progress import checkpoint
from fairrec.scan.conditions import MIN_MEMBERS, Column, Subgroup
from fairrec.stats.groups import GroupFamily, Table, distinct_rows
from fairrec.stats.regression import Control
from fairrec.topics.screening import SingleGroups

MAX_SUBGROUPS = 50_000
MAX_PROFILE_CELLS = 30_000_000
"""A scan leaves out pairs if it would have more subgroups, or profiles × tables, than this."""
NEARLY_ALL = 0.95
"""A condition that more than this share meet narrows nothing down, and so joins no pair."""
PAIR_PENALTY = 2
"""Where the data can hardly tell two descriptions apart, the plainer one wins."""
ROWS_PER_ATTRIBUTE = 30
"""If an attribute has more groups than this, a smaller one gets a check only if it stands out."""

_Part = tuple[Table, list[Subgroup]]


@dataclass(frozen=True, eq=False)
class Subgroups:
    """All subgroups of users, or all of items. Each is known by its row in `all` and `family`."""

    side: Side
    all: list[Subgroup]
    family: GroupFamily
    lacks_pairs: bool
    """True if pairs were asked for, and were too many."""
    controls: Sequence[Control] = ()

    @classmethod
    def of(
        cls, side: Side, columns: Sequence[Column], depth: int, controls: Sequence[Control] = ()
    ) -> Self:
        profile, first = distinct_rows([column.bins for column in columns])
        columns = [column._replace(bins=column.bins[first]) for column in columns]
        pairs = _pairs(columns, np.bincount(profile), MIN_MEMBERS[side]) if depth > 1 else []
        parts = [*map(_single, columns), *(pairs or ())]
        family = GroupFamily.of(profile, [table for table, _ in parts], MIN_MEMBERS[side])
        subgroups = [subgroup for _, own in parts for subgroup in own]
        return cls(side, subgroups, family, pairs is None, controls)

    def __len__(self) -> int:
        return len(self.all)

    @cached_property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(s.conditions[0].spec.column for s in self.all))

    @cached_property
    def single_tables(self) -> int:
        """The number of tables of single groups. They come before those of pairs."""
        return int(self.family.table[~self.family.is_intersection].max()) + 1

    @cached_property
    def penalty(self) -> Floats:
        """Twice the log of the choices that lead to each. Among many, one fits well by chance."""
        table, is_pair = self.family.table, self.family.is_intersection
        tables = np.where(is_pair, len(self.family.cells) - self.single_tables, self.single_tables)
        return 2 * np.log(tables * np.bincount(table)[table]) + PAIR_PENALTY * is_pair

    @cached_property
    def mirror(self) -> Ints:
        """The subgroup that is just each one's reference, or else that subgroup itself."""
        place = self._places
        return np.array(
            [place.get((s.attribute, s.opposite or ""), n) for n, s in enumerate(self.all)]
        )

    @cached_property
    def largest_singles(self) -> list[int]:
        """The groups that get a check whatever they show."""
        tables = (np.flatnonzero(self.family.table == n) for n in range(self.single_tables))
        by_size = (rows[np.argsort(-self.family.sizes.own[rows], kind="stable")] for rows in tables)
        return [int(row) for rows in by_size for row in rows[:ROWS_PER_ATTRIBUTE]]

    @cached_property
    def screened(self) -> SingleGroups:
        """The `largest_singles`, arranged for a quick screen."""
        sides = [self.family.sides(row) for row in self.largest_singles]
        return SingleGroups(self.family.profile, np.column_stack(sides))

    def parents(self, row: int) -> list[int]:
        """Find the single groups that a subgroup is the intersection of, or else itself."""
        return [self._places[c.spec.column, c.label] for c in self.all[row].conditions]

    def find(self, specs: Sequence[AttributeSpec]) -> int | None:
        """Find the subgroup that those of the specs single out which are of this side."""
        own = tuple(spec for spec in specs if spec.column in self.attributes)
        return next((row for row, s in enumerate(self.all) if s.specs == own), None)

    def repeating(self, divisions: Sequence[tuple[int, Ints]]) -> set[int]:
        """Find the subgroups that have just the same members as a group of these divisions.

        Each division is its number of groups, and a code for each user or item.
        """
        tags = _tags(len(self.family.profile))
        taken = [tally(codes, count, tags)[:count] for count, codes in divisions]
        return {
            *np.flatnonzero(np.isin(self.family.sums(tags).own, np.hstack([[], *taken]))).tolist()
        }

    def group(self, row: int) -> Group:
        subgroup = self.all[row]
        return Group(
            subgroup.attribute,
            subgroup.label,
            subgroup.opposite,
            self.side,
            subgroup.title,
            subgroup.specs,
        )

    def grouping(self, rows: Sequence[int] = ()) -> Grouping:
        """Make an attribute of some disjoint subgroups of one table, and of the rest of it.

        With no rows, all users or items are in one group.
        """
        by_profile = np.zeros(self.family.profiles, np.int16)
        if rows:
            by_profile[:] = np.where(self.family.sides(rows[0]) < 0, -1, len(rows))
        for code, row in enumerate(rows):
            by_profile[self.family.sides(row) == 0] = code
        rest = [REST[self.side]] * bool((by_profile == len(rows)).any())
        return Grouping(
            "",
            self.side,
            (*(self.all[row].label for row in rows), *rest),
            by_profile[self.family.profile],
            rests_on_activity="activity" in self.attributes,
            controls=self.controls,
        )

    @cached_property
    def _places(self) -> dict[tuple[str, str], int]:
        singles = np.flatnonzero(~self.family.is_intersection).tolist()
        return {(self.all[row].attribute, self.all[row].label): row for row in singles}


def _tags(count: int) -> Floats:
    """Two sets are equal if their sums of these random whole numbers are."""
    return np.random.default_rng(0).integers(2**53 // count, size=count).astype(float)


def _single(column: Column) -> _Part:
    subgroups = [Subgroup((condition,)) for condition in column.conditions]
    return Table(column.bins, sparse.csr_array(column.holds)), subgroups


def _pairs(columns: Sequence[Column], sizes: Ints, least: int) -> list[_Part] | None:
    """Make the pairs, or None if they are too many. `sizes` counts each profile's members.

    A pair with the same members as an earlier group is left out.
    """
    both = [
        (a, b) for a, b in combinations_with_replacement(columns, 2) if a is not b or a.overlapping
    ]
    if len(both) * len(sizes) > MAX_PROFILE_CELLS:
        return None
    tags = _tags(len(sizes))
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
            tables.append((Table(cell, holds[new], of_intersections=True), subgroups))
    return tables


def _narrowing(column: Column, sizes: Ints) -> sparse.csc_array:
    """Mark which bins each condition holds, but none for a condition that nearly all meet."""
    members = tally(column.bins, 0, sizes)
    kept = column.holds @ members <= NEARLY_ALL * members.sum()
    return sparse.csc_array(column.holds & kept[:, None])
