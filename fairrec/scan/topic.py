"""What a scan keeps of one system and topic: the few subgroups that are worth a row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from fairrec.base import Flags, Ints
from fairrec.checks.comparison import Comparison, TopicTest
from fairrec.checks.regression import held_equal
from fairrec.data.groups import REST
from fairrec.data.spec import Side
from fairrec.metrics.grouping import Control, Grouped, Grouping
from fairrec.metrics.input import MetricInput
from fairrec.scan.conditions import Subgroup
from fairrec.scan.search import Attribution, Differences, Search
from fairrec.scan.subgroups import Subgroups


@dataclass(frozen=True, eq=False)
class ScanInput:
    """One system's output, and the subgroups of one side that it is scanned over."""

    output: MetricInput
    subgroups: Subgroups
    controls: Sequence[Control] = ()
    calibrated: bool = True

    @property
    def side(self) -> Side:
        return self.subgroups.side

    @property
    def held_equal(self) -> list[Control]:
        return held_equal(self.among())

    def grouped(self, labels: tuple[str, ...], codes: Ints) -> Grouped:
        """For the tests of an ordinary audit."""
        on_activity = "activity" in self.subgroups.attributes
        grouping = Grouping(
            "", self.side, labels, codes, rests_on_activity=on_activity, controls=self.controls
        )
        return Grouped(self.output, grouping)

    def among(self, known: Flags | None = None) -> Grouped:
        """With these users or items, or else all, in one group."""
        known = np.ones(len(self.subgroups.profile), bool) if known is None else known
        return self.grouped(("",), known.astype(np.int16) - 1)

    def divided(self, subgroup: int) -> Grouped:
        """With a subgroup and its reference as the two groups."""
        labels = self.subgroups.all[subgroup].label, REST[self.side]
        return self.grouped(labels, self.subgroups.codes(subgroup).astype(np.int16))


class SubgroupTest(NamedTuple):
    """A subgroup that gets a verdict, and a row of its own."""

    subgroup: Subgroup
    comparison: Comparison
    attribution: Attribution
    mirrors: bool = False
    """Whether it is the reference of another one, which speaks for both."""


@dataclass(frozen=True)
class ScanTest:
    """One system's subgroups of users, or of items, on one topic."""

    side: Side
    test: TopicTest
    """Its part in the audit's budget, or why it is untested. It has no comparisons."""
    subgroups: Sequence[SubgroupTest] = ()
    picked: float | None = None
    """The statistic of the audit's own attribute, if that is one of the subgroups."""

    @classmethod
    def of(cls, scan: ScanInput, topic: "Topic", picked: int | None) -> Self:
        subgroups, search = scan.subgroups, Search(scan.subgroups, topic.differences)
        if not topic.testable.any():
            reason = f"It needs a group of at least {subgroups.least} {scan.side}s {topic.who}."
            return cls(scan.side, TopicTest.impossible(topic.name, reason))
        rows = _worth_a_row(subgroups, search, topic.testable)
        found = dict(topic.compare(rows, search))
        tested = []
        for row, comparison in found.items():
            mirror = int(subgroups.mirror[row])
            twins = [n for n in (row, mirror) if n in found]
            leading = min(twins, key=lambda n: (n not in search.causes, *found[n].precedence))
            comparison = replace(comparison, other=subgroups.all[row].opposite)
            tested.append(
                SubgroupTest(
                    subgroups.all[row], comparison, search.attribution(row), row != leading
                )
            )
        test = TopicTest.budget_only(topic.name, topic.differences.by_chance)
        if picked is None:
            return cls(scan.side, test, tested)
        plain = found[picked].statistic if picked in found else -np.inf
        return cls(scan.side, test, tested, float(max(plain, search.alone.statistic[picked])))


class Topic(Protocol):
    """One topic's values, arranged for a search."""

    @property
    def name(self) -> str: ...

    @property
    def who(self) -> str:
        """Follows “users” or “items”, as in “who have a list”."""

    @property
    def differences(self) -> Differences: ...

    @property
    def testable(self) -> Flags:
        """For each subgroup, whether it and its reference have enough members that count."""

    def compare(self, rows: Sequence[int], search: Search) -> Iterable[tuple[int, Comparison]]:
        """These subgroups' figures. One that rests on too few users may be passed over."""


def _worth_a_row(subgroups: Subgroups, search: Search, testable: Flags) -> list[int]:
    """The causes, and single groups. A pair that is no cause only repeats one, or shows nothing."""
    standing_out = np.flatnonzero((search.alone.statistic > search.floor) & ~subgroups.is_pair)
    rows = {*search.causes, *subgroups.largest_singles, *standing_out.tolist()}
    return sorted(row for row in rows if testable[row])
