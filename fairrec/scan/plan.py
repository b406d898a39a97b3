"""Which subgroups a scan covers, and their comparisons on every topic."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags
from fairrec.checks.comparison import Comparison, Family, Group, Untested
from fairrec.data.dataset import Dataset
from fairrec.data.groups import REST, Groups, ItemLabels
from fairrec.data.notes import Note, Public
from fairrec.data.spec import Side
from fairrec.data.wording import count
from fairrec.families.attribute import NEEDS_RESAMPLES, members_of, testable_groups
from fairrec.families.groups import Chance, GroupOverlap, Members, calibrate, may_be_found
from fairrec.metrics.grouping import UNGROUPED, Content, Grouped
from fairrec.metrics.input import MetricInput
from fairrec.progress import checkpoint
from fairrec.registry import TOPICS
from fairrec.scan.conditions import select
from fairrec.scan.search import Search
from fairrec.scan.subgroups import MAX_SUBGROUPS, Subgroups
from fairrec.stats.multiplicity import Null
from fairrec.stats.regression import Control
from fairrec.store.keys import fingerprint
from fairrec.topics.topic import Tested, Topic, Untestable

NEEDS_ATTRIBUTES = "It needs attributes that make groups: add a file of users or of items."


class Coverage(NamedTuple):
    """What a scan looked at."""

    columns: dict[Side, list[str]]
    singles: int
    pairs: int
    notes: tuple[Note, ...]

    @property
    def sentence(self) -> str:
        if not (attributes := sum(map(len, self.columns.values()))):
            return "There was no attribute to scan."
        pairs = f" and {count(self.pairs, 'intersection')}" if self.pairs else ""
        groups = count(self.singles, "group") + pairs
        return f"The scan checked {groups} of {count(attributes, 'attribute')}."


class Plan:
    """The subgroups of one dataset."""

    def __init__(
        self,
        dataset: Dataset,
        columns: Sequence[str] | None,
        depth: int,
        controls: Sequence[Control],
        absent: Flags | None = None,
    ) -> None:
        """`absent` marks any users whose rows have been taken out of the dataset."""
        self._selection = select(dataset, columns, [control.name for control in controls], absent)
        self._depth, self._controls = depth, controls

    @cached_property
    def key(self) -> str:
        columns = (column for side in self._selection.columns.values() for column in side)
        return fingerprint(
            self._depth, self._selection.notes, *(part for column in columns for part in column)
        )

    @cached_property
    def sides(self) -> dict[Side, Subgroups]:
        return {
            side: Subgroups.of(side, columns, self._depth, self._controls)
            for side, columns in self._selection.columns.items()
            if columns
        }

    def columns(self, side: Side) -> list[str]:
        return list(dict.fromkeys(column.name for column in self._selection.columns[side]))

    @property
    def coverage(self) -> Coverage:
        sides = self.sides.values()
        notes = [
            Note(
                "The scan left out pairs of {}s' attributes: they make over {:,} groups, or would "
                "take too long. Scan fewer columns to include them.",
                Public(s.side),
                Public(MAX_SUBGROUPS),
            )
            for s in sides
            if s.lacks_pairs
        ]
        pairs = sum(int(subgroups.family.is_intersection.sum()) for subgroups in sides)
        return Coverage(
            {side: self.columns(side) for side in self.sides},
            sum(map(len, sides)) - pairs,
            pairs,
            (*notes, *self._selection.notes),
        )

    def scan(self, grouped: Grouped, named: Sequence[Family]) -> list[Family]:
        """Compare one system's subgroups on every topic.

        `grouped` has the attribute that the user named, and `named` its comparisons. A subgroup
        that is one of those groups is not compared again, so that it has just one verdict.
        """
        output = grouped.output
        if not self.sides or not output.resampler.count:
            reason = NEEDS_RESAMPLES if self.sides else NEEDS_ATTRIBUTES
            topics = (t for t in TOPICS.values() if t.applies(Grouped(output, UNGROUPED)))
            return [_untested(topic, "user", reason) for topic in topics]
        families = []
        for side, subgroups in self.sides.items():
            everyone, chances = Grouped(output, subgroups.grouping()), {}
            for topic in TOPICS.values():
                with_items = topic.has_item_side and side == "user" and "item" in self.sides
                if not (with_items or topic.applies(everyone)):
                    continue
                try:
                    topic.require(everyone)
                except Untestable as obstacle:
                    families.append(_untested(topic, side, str(obstacle)))
                    continue
                known = _Named.of(topic, grouped, side, named)
                if topic.is_slow:
                    families.append(self._screened(topic, everyone, known.repeated_in(subgroups)))
                elif (values := topic.unit_values(everyone)) is not None:
                    chances[topic] = Chance(subgroups.family, values, output.resampler), known
            calibrate((chance for chance, _ in chances.values()), output.resampler)
            families += (_searched(t, output, subgroups, *rest) for t, rest in chances.items())
        return families

    def compare(self, output: MetricInput, topic: Topic, group: Group) -> Comparison | None:
        """Compare one group that the scan of another system found. It gets no z."""
        rows = {side: subgroups.find(group.specs) for side, subgroups in self.sides.items()}
        side: Side = "item" if group.level == "item" else "user"
        if (row := rows[side]) is None:
            return None
        with suppress(Untestable):
            topic.require(Grouped(output, self.sides[side].grouping()))
            if topic.is_slow:
                return self._compare_pick(output, topic, row, rows.get("item"))
            return dict(_compare(topic, output, self.sides[side], [row])).get(row)
        return None

    def _screened(self, topic: Topic, everyone: Grouped, repeated: Collection[int]) -> Family:
        """Compare the one group that a slow topic's screen picks. No check means that none did."""
        users, items = self.sides["user"], self.sides.get("item")
        pick = topic.screen(everyone, users.screened, items.screened if items else None)
        if pick is None or (row := users.largest_singles[pick.users]) in repeated:
            return Family(topic.name, "scan")
        of_items = items.largest_singles[pick.items] if items and pick.items is not None else None
        if (comparison := self._compare_pick(everyone.output, topic, row, of_items)) is None:
            return Family(topic.name, "scan")
        null = Null.of_normals(pick.among)
        return Family(topic.name, "scan", [replace(comparison, null=null)], [null])

    def _compare_pick(
        self, output: MetricInput, topic: Topic, row: int, of_items: int | None
    ) -> Comparison | None:
        grouping, group = self.sides["user"].grouping([row]), self.sides["user"].group(row)
        if of_items is not None:
            items = self.sides["item"]
            shown, codes = items.all[of_items], items.family.codes(of_items)
            labels = ItemLabels.of(Groups("", "item", (shown.title, f"not {shown.title}"), codes))
            of_item = [labels.of_item] * len(output.lists)
            content = Content(grouping.labels, grouping.codes, labels.labels, of_item)
            grouping = replace(grouping, content=content)
            attribute = f"{group.attribute} × {shown.attribute}"
            group = replace(group, attribute=attribute, specs=(*group.specs, *shown.specs))
        with suppress(Untestable):
            topic.tested(grouped := Grouped(output, grouping))
            return topic.compare(grouped, group)
        return None


class _Named(NamedTuple):
    """The groups that the user named, as far as they were tested on one topic and side."""

    tested: Tested
    comparisons: Sequence[Comparison]

    @classmethod
    def of(cls, topic: Topic, grouped: Grouped, side: Side, named: Sequence[Family]) -> "_Named":
        own = (family for family in named if family.topic == topic.name)
        comparisons = [c for family in own for c in family.comparisons if c.group.level == side]
        return cls(testable_groups(topic, grouped) if comparisons else Tested((), {}), comparisons)

    def repeated_in(self, subgroups: Subgroups) -> set[int]:
        return subgroups.repeating([(len(names), codes) for names, codes in self.tested.divisions])

    @property
    def members(self) -> list[Members]:
        """Those that may be findings, of which a subgroup's difference can be the echo."""
        causes = [*filter(may_be_found, self.comparisons)]
        return [members_of(self.tested, causes)] if causes else []


def _untested(topic: Topic, side: Side, reason: str) -> Family:
    return Family(topic.name, "scan", untested=[Untested(Group(f"{side}s"), reason)])


def _searched(
    topic: Topic, output: MetricInput, subgroups: Subgroups, chance: Chance, named: _Named
) -> Family:
    """Compare the causes that a search finds, and the single groups.

    A pair that is no cause only repeats one, or shows nothing, so it gets no check.
    """
    family, testable = subgroups.family, chance.contrast.testable
    if not testable.any():
        reason = f"It needs a group of at least {family.least} {subgroups.side}s that count for it."
        return _untested(topic, subgroups.side, reason)
    worse_sign = topic.metric.worse_sign if topic.shortfall else -1
    search = Search(subgroups, chance.contrast, worse_sign)
    singles = np.flatnonzero(search.standing_out & ~family.is_intersection).tolist()
    rows = {*search.causes, *subgroups.largest_singles, *singles} - named.repeated_in(subgroups)
    compared = _compare(topic, output, subgroups, sorted(row for row in rows if testable[row]))
    found = {row: chance.applied(comparison, row) for row, comparison in compared}

    others = sorted(
        found.keys() - search.causes.keys(),
        key=lambda row: (-search.strength[row], *topic.precedence(found[row]), row),
    )
    comparisons = [found[row] for row in (*search.causes, *others) if row in found]
    rows_of = {c.group: search.stands_for(n) for n, c in found.items() if may_be_found(c)}
    overlap = GroupOverlap.of(chance.values, [Members(family, rows_of), *named.members])
    return Family(topic.name, "scan", comparisons, chance.nulls, overlap)


def _compare(
    topic: Topic, output: MetricInput, subgroups: Subgroups, rows: Sequence[int]
) -> Iterator[tuple[int, Comparison]]:
    """Compare each subgroup just as the audit of its attribute would.

    One that rests on too few users is passed over.
    """
    divisions = defaultdict(list)
    for row in rows:  # the categories of one column, or the two sides of one cut, go together
        first, *second = subgroups.all[row].specs
        whole = subgroups.family.table[row], repr(first.model_copy(update={"only": None}))
        divisions[row if second else whole].append(row)
    for own in divisions.values():
        checkpoint()
        grouped = Grouped(output, subgroups.grouping(own))
        try:
            topic.require(grouped)
            tested = topic.tested(grouped).labels
        except Untestable:
            continue
        for row in (row for row in own if subgroups.all[row].label in tested):
            group = subgroups.group(row)
            others = [label for label in tested if label != group.label]
            if len(others) == 1 and others[0] not in REST.values():
                group = replace(group, other=others[0])
            yield row, topic.compare(grouped, group)
