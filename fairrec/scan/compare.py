"""Compare the subgroups that a search finds on one topic, as the audit of each one would."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairrec.checks.comparison import Comparison, Family, Group, Untested
from fairrec.data.groups import REST
from fairrec.data.spec import Side
from fairrec.families.attribute import eligible_groups, members_of
from fairrec.families.groups import (
    GroupOverlap,
    Members,
    PermutationTest,
    may_be_found,
)
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import MetricInput
from fairrec.progress import checkpoint
from fairrec.scan.search import Search
from fairrec.scan.subgroups import Subgroups
from fairrec.topics.topic import Eligible, Topic, Untestable


class Named(NamedTuple):
    """The groups that the user named, as far as they were tested on one topic and side."""

    eligible: Eligible
    comparisons: Sequence[Comparison]

    @classmethod
    def of(cls, topic: Topic, grouped: Grouped, side: Side, named: Sequence[Family]) -> "Named":
        own = (family for family in named if family.topic == topic.name)
        comparisons = [c for family in own for c in family.comparisons if c.group.level == side]
        return cls(
            eligible_groups(topic, grouped) if comparisons else Eligible((), {}), comparisons
        )

    def repeated_in(self, subgroups: Subgroups) -> set[int]:
        return subgroups.repeating(
            [(len(names), codes) for names, codes in self.eligible.divisions]
        )

    @property
    def members(self) -> list[Members]:
        """Those that may be findings, of which a subgroup's difference can be the echo."""
        causes = [*filter(may_be_found, self.comparisons)]
        return [members_of(self.eligible, causes)] if causes else []


def untested_family(topic: Topic, side: Side, reason: str) -> Family:
    return Family(topic.name, "scan", untested=[Untested(Group(f"{side}s"), reason)])


def search_family(
    topic: Topic, output: MetricInput, subgroups: Subgroups, test: PermutationTest, named: Named
) -> Family:
    """Compare the causes that a search finds, and the single groups.

    A pair that is no cause only repeats one, or shows nothing, so it gets no check.
    """
    family, testable = subgroups.family, test.contrast.testable
    if not testable.any():
        reason = f"It needs a group of at least {family.least} {subgroups.side}s that count for it."
        return untested_family(topic, subgroups.side, reason)
    worse_sign = topic.metric.worse_sign if topic.shortfall else -1
    search = Search(subgroups, test.contrast, worse_sign)
    singles = np.flatnonzero(search.standing_out & ~family.is_intersection).tolist()
    rows = {*search.causes, *subgroups.largest_singles, *singles} - named.repeated_in(subgroups)
    compared = compare_subgroups(
        topic, output, subgroups, sorted(row for row in rows if testable[row])
    )
    found = {row: test.applied(comparison, row) for row, comparison in compared}

    others = sorted(
        found.keys() - search.causes.keys(),
        key=lambda row: (-search.strength[row], *topic.precedence(found[row]), row),
    )
    comparisons = [found[row] for row in (*search.causes, *others) if row in found]
    rows_of = {c.group: search.stands_for(n) for n, c in found.items() if may_be_found(c)}
    overlap = GroupOverlap.of(test.values, [Members(family, rows_of), *named.members])
    return Family(topic.name, "scan", comparisons, test.nulls, overlap)


def compare_subgroups(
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
            eligible = topic.eligible(grouped).labels
        except Untestable:
            continue
        for row in (row for row in own if subgroups.all[row].label in eligible):
            group = subgroups.group(row)
            others = [label for label in eligible if label != group.label]
            if len(others) == 1 and others[0] not in REST.values():
                group = replace(group, other=others[0])
            yield row, topic.compare(grouped, group)
