"""Verdicts for a scan's subgroups, under the bar that all of the audit's tests share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from fairrec.base import Floats
from fairrec.checks.check import Check, check_of, checks_of, gravity
from fairrec.checks.comparison import MOST, Comparison, TopicTest
from fairrec.checks.sentences import Subject
from fairrec.checks.verdicts import Judge, Ruling, Verdict
from fairrec.data.spec import Side
from fairrec.data.wording import count
from fairrec.scan.conditions import Subgroup
from fairrec.scan.topic import ScanTest, SubgroupTest


class Coverage(NamedTuple):
    """What a scan looked at."""

    columns: dict[Side, list[str]]
    singles: int
    pairs: int
    notes: tuple[str, ...]

    @property
    def sentence(self) -> str:
        if not (attributes := sum(map(len, self.columns.values()))):
            return "There was no attribute to scan."
        pairs = f" and {count(self.pairs, 'intersection')}" if self.pairs else ""
        groups = count(self.singles, "group") + pairs
        return f"The scan checked {groups} of {count(attributes, 'attribute')}."


class Screen(Protocol):
    """A part of a scan that gives its own verdicts, such as that for changes."""

    @property
    def by_chance(self) -> Floats: ...

    def rows(self, judge: Judge, made: Sequence[Check]) -> Iterator["Row"]: ...


class Scans(NamedTuple):
    """A scan of every system, before any verdict."""

    coverage: Coverage
    tests: Mapping[str, Sequence[ScanTest]]
    screens: Sequence[Screen] = ()


class Row(NamedTuple):
    subgroup: Subgroup | None
    """None if a whole topic is untested."""
    side: Side
    check: Check
    users: tuple[int, ...] = ()
    """Behind the group's value, and behind its reference if they are others."""
    is_new: bool = True
    """False if the audit's attribute has made the same check."""


@dataclass(frozen=True)
class Ranking:
    """A finished scan."""

    coverage: Coverage
    rows: list[Row]
    """By verdict, and then by size. A public result keeps only findings."""
    verdicts: list[tuple[str, str, Verdict]]
    """The topic, system and verdict of each new row but mirrors, whether it is kept or not."""

    @property
    def checks(self) -> list[Check]:
        return [row.check for row in self.rows if row.is_new]

    @property
    def findings(self) -> list[Row]:
        found = (row for row in self.rows if row.check.verdict == "finding")
        return [row for row in found if row.is_new and not row.check.mirrors]


def rank(scans: Scans, judge: Judge, made: Sequence[Check]) -> Ranking:
    """`made` holds the checks of the audit's own attribute."""
    what = attrgetter("system", "attribute", "group", "topic")
    known = set(map(what, made))
    rows = [
        row._replace(is_new=what(row.check) not in known)
        for system, tests in scans.tests.items()
        for test in tests
        for row in _rows(system, test, judge)
    ]
    rows += [row for screen in scans.screens for row in screen.rows(judge, made)]
    rows.sort(key=lambda row: gravity(row.check))
    counted = (row.check for row in rows if row.is_new and not row.check.mirrors)
    return Ranking(scans.coverage, rows, [(c.topic, c.system, c.verdict) for c in counted])


def as_scanned(test: TopicTest, scanned: Sequence[ScanTest]) -> TopicTest:
    """The test of a group that was picked from a scan, held to the scan's standard.

    The worst of a thousand groups always looks bad when it is then tested alone.
    """
    same = (s for s in scanned if s.test.topic == test.topic and s.picked is not None)
    if (statistic := next((s.picked for s in same), None)) is None:
        return test

    def held(comparison: Comparison) -> Comparison:
        hidden = comparison.at_equal_controls
        return replace(
            comparison,
            statistic=statistic if np.isfinite(comparison.statistic) else -np.inf,
            at_equal_controls=hidden and held(hidden),
        )

    return replace(test, comparisons=[held(comparison) for comparison in test.comparisons])


def _rows(system: str, test: ScanTest, judge: Judge) -> Iterator[Row]:
    for check in checks_of(system, f"{test.side}s", [test.test], judge):
        yield Row(None, test.side, check)
    for tested in test.subgroups:
        subgroup, ruling = tested.subgroup, _ruling(tested, judge)
        titles = {subgroup.label: subgroup.title}
        if subgroup.opposite:
            titles[subgroup.opposite] = f"{subgroup.specs[0].column}: {subgroup.opposite}"
        check = check_of(
            Subject(system, subgroup.attribute, titles), test.test.topic, ruling, judge
        )
        if check.verdict == "unclear" and check.size.excludes_zero:
            detail = f"{check.detail} Among so many groups, some are that far off by chance."
            check = replace(check, detail=detail, luck=max(check.luck, abs(check.size.value)))
        yield Row(
            subgroup, test.side, replace(check, mirrors=tested.mirrors), tested.comparison.users
        )


def _ruling(tested: SubgroupTest, judge: Judge) -> Ruling:
    """A finding stands only if the difference is the subgroup's own, and no echo of another's."""
    # The permutations were of the adjusted values, so they decide whether anything is left.
    comparison, attribution = tested.comparison, tested.attribution
    left = np.inf if attribution.alone > judge.bar else -np.inf
    adjustments = [adjustment._replace(statistic=left) for adjustment in comparison.adjustments]
    ruling = judge.rule_alone(replace(comparison, adjustments=adjustments))
    if ruling.verdict != "finding":
        return ruling
    own_size = attribution.own_share * abs(ruling.comparison.size.value)
    is_own = attribution.own_share > 1 - MOST
    if attribution.given_causes > judge.bar and (is_own or own_size >= judge.margin):
        return ruling
    if attribution.echo_of and not is_own:
        return Ruling(comparison, "explained", echo_of=(attribution.echo_of.title,))
    return judge.rule_alone(replace(comparison, statistic=-np.inf, at_equal_controls=None))
