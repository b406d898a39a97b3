"""Which subgroups a scan covers, and how each topic goes through them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from fairrec.base import Flags
from fairrec.checks.comparison import Comparison, Family, Group
from fairrec.data.dataset import Dataset
from fairrec.data.groups import Groups, ItemLabels
from fairrec.data.notes import Note, Public
from fairrec.data.spec import Side
from fairrec.data.wording import count
from fairrec.families.attribute import NEEDS_RESAMPLES
from fairrec.families.groups import permutation_tests
from fairrec.metrics.grouping import UNGROUPED, Content, Grouped
from fairrec.metrics.input import MetricInput
from fairrec.registry import TOPICS
from fairrec.scan.compare import Named, compare_subgroups, search_family, untested_family
from fairrec.scan.conditions import select
from fairrec.scan.subgroups import MAX_SUBGROUPS, Subgroups
from fairrec.stats.multiplicity import Null
from fairrec.stats.regression import Control
from fairrec.store.keys import fingerprint
from fairrec.topics.topic import Topic, Untestable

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
            return [untested_family(topic, "user", reason) for topic in topics]
        families = []
        for side, subgroups in self.sides.items():
            everyone, searched = Grouped(output, subgroups.grouping()), []
            for topic in TOPICS.values():
                with_items = topic.has_item_side and side == "user" and "item" in self.sides
                if not (with_items or topic.applies(everyone)):
                    continue
                try:
                    topic.require(everyone)
                except Untestable as obstacle:
                    families.append(untested_family(topic, side, str(obstacle)))
                    continue
                known = Named.of(topic, grouped, side, named)
                if topic.is_slow:
                    families.append(self._screened(topic, everyone, known.repeated_in(subgroups)))
                elif (values := topic.unit_values(everyone)) is not None:
                    searched.append((topic, known, values))
            tests = permutation_tests(subgroups.family, [s[2] for s in searched], output.resampler)
            for (topic, known, _), test in zip(searched, tests, strict=True):
                families.append(search_family(topic, output, subgroups, test, known))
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
            return dict(compare_subgroups(topic, output, self.sides[side], [row])).get(row)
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
            topic.eligible(grouped := Grouped(output, grouping))
            return topic.compare(grouped, group)
        return None
