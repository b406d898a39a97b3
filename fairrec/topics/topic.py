"""The contract of a topic: what it compares, how it says so, and what would help."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints, Level
from fairrec.checks.comparison import Comparison, Group
from fairrec.checks.phrases import Words, less_or_more, name_of, percent, span
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.grouping import Content, Grouped, Grouping, recoded
from fairrec.metrics.metric import Metric
from fairrec.models.scorer import Model
from fairrec.stats.sizes import Interval
from fairrec.steps.step import Step

if TYPE_CHECKING:
    from fairrec.topics.screening import Pick, SingleGroups

NEEDS_LISTS = "It needs lists: upload each user's top items, or scores for all items."
TOO_SMALL = (
    f"It needs at least {MIN_USERS} users in the group: merge it with another, or add users."
)
TOO_FEW_GROUPS = f"It needs two groups with at least {MIN_USERS} users each."


class Untestable(Exception):
    """The input cannot answer a topic. The message says what it would take, and quotes no data."""


class Division(NamedTuple):
    """Some disjoint groups that a topic can test."""

    labels: Sequence[str]
    codes: Ints
    """An index into `labels` for each user or item. A higher code only serves as reference, and -1
    is not even that."""


class Eligible(NamedTuple):
    """The groups that a topic can test under one attribute, and those that it cannot."""

    divisions: Sequence[Division]
    untested: Mapping[str, str]
    """What it would take to test each other group."""

    @property
    def labels(self) -> list[str]:
        return [label for division in self.divisions for label in division.labels]


class Means(NamedTuple):
    """Values for each user or item, in whose means a group differs if it differs on the topic."""

    plain: Floats
    """The values as units × columns."""
    adjusted: Floats
    """The same, less what activity, controls and the like account for."""
    counted: Flags


class Shares(NamedTuple):
    """An amount for each item, of which a group should have the share that a yardstick gives it."""

    columns: Floats
    """A row for each item: its amount, and then its weight under each yardstick."""


class Evidence(NamedTuple):
    """Where a finding can be seen."""

    chart: str
    """The name of the chart in the report."""
    page: str
    link: str
    """The text of the link to that page."""
    view: Mapping[str, str]
    """The page's choices, as they stand in its address."""


class RemedyContext(NamedTuple):
    """What a remedy can build on."""

    model: Model | None
    """The system's built-in model, if it has one."""
    has_ratings: bool
    has_item_labels: bool
    """True if the attribute also has a side of items, such as genres."""


class Topic:
    """One question about groups, such as whether their lists are equally accurate.

    A subclass sets `name`, `about`, `metric` and `levels`, and writes `eligible`, `compare`,
    `unit_values` and `statement`. All else is optional.

    The attribute and the scan both call `eligible` and `compare`, so every number that is shown
    comes from there. `unit_values` only serves to judge chance, to search, and to tell echoes.
    """

    name: str
    about: str
    """What the word means. It follows “Name:” among the report's terms."""
    metric: Metric
    """What is measured. Its `ChangeRule` says how versions and periods are compared on it."""
    levels: tuple[Level, ...]
    """What the groups may consist of."""
    in_points: bool = False
    """Whether its sizes are differences in percentage points, and not shares of a value."""
    has_own_chart: bool = False
    """True if `evidence` links to a chart that is made for it. Otherwise its metric is drawn by
    group, on the Top-k page and in the report."""
    without_remedy: str = "None of fairrec's remedies applies to this difference."
    """What a finding says if `remedy` proposes nothing, and no other remedy helps."""
    is_slow: bool = False
    """True if it is too slow to test for every group. `compare` then gives its own z, and a scan
    tests only the group that `screen` picks."""
    has_item_side: bool = False
    """True if it compares groups of users in what they get of some groups of items."""

    @property
    def shortfall(self) -> str | None:
        """A clause on a group that is worse off, such as “its click rate is {} below the others'”.

        `{}` stands for how much. It is None if a difference harms neither side more than the other.
        """
        way = "higher" if self.metric.worse_sign > 0 else "lower"
        clause = f"its {self.metric.in_a_sentence} is {{}} {way} than the others'"
        return self.metric.better and clause

    def applies(self, grouped: Grouped) -> bool:
        """Whether this system and attribute should have a check on the topic at all."""
        return grouped.level is None or grouped.level in self.levels

    def require(self, grouped: Grouped) -> None:
        """Raise `Untestable` if the system lacks what the topic needs, whatever the groups are."""

    def eligible(self, grouped: Grouped) -> Eligible:
        """Choose the groups that have enough data. Raise `Untestable` if too few have."""
        raise NotImplementedError

    def compare(self, grouped: Grouped, group: Group) -> Comparison:
        """Compare one of the `eligible` groups with its reference."""
        raise NotImplementedError

    def unit_values(self, grouped: Grouped) -> Means | Shares | None:
        """Give each user or item its values. With None, `compare` has to give its own z."""
        return None

    def screen(
        self, grouped: Grouped, users: "SingleGroups", items: "SingleGroups | None"
    ) -> "Pick | None":
        """For a slow topic: pick the one group of users that stands out, if any does."""
        return None

    def precedence(self, comparison: Comparison) -> tuple[float, float]:
        """Sort the group that is furthest off first, and among equals the one that is worse off."""
        size = comparison.size.value
        return -round(abs(float(np.nan_to_num(size))), 6), -self.metric.worse_sign * np.sign(size)

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        """State the difference, and quote the interval of `size`."""
        raise NotImplementedError

    def gross_statement(self, system: str, comparison: Comparison) -> str:
        """State a difference that the topic's own allowance explains."""
        return self.statement(system, comparison, comparison.widest_size).sentence

    def amount(self, size: Interval) -> str:
        """Quote a size with its interval. The phrase follows “At equal activity, it is”."""
        if self.in_points:
            return f"{100 * size.value:.1f} points {span(size.times(100), '.1f')}"
        return " ".join(less_or_more(size))

    def no_difference(self, system: str, comparison: Comparison, margin: str) -> str:
        """Say that there is no difference as large as `margin`, which is a phrase."""
        group = name_of(comparison.group)
        return f"Any difference in {self.name} for {group} under “{system}” is below {margin}."

    def movement(self, before: Comparison, after: Comparison) -> str:
        """Say what a remedy moves. The phrase follows “It takes”."""
        old, new = (percent(abs(side.size.value)) for side in (before, after))
        return f"the gap in {self.name} for {name_of(before.group)} from {old} to {new}"

    def remedy(self, comparison: Comparison, context: RemedyContext) -> Step | Model | None:
        """Propose a step to add, or a model to use instead, for a finding on this comparison."""
        return None

    def evidence(self, system: str, comparison: Comparison) -> Evidence:
        """Say where a finding on this comparison can be seen."""
        view = {"top": "In users' own lists", "metric": self.metric.name}
        return Evidence(f"{self.metric.name}_by_group", "top_k", f"See {self.name} by group", view)


def large_groups(groups: Grouping | Content, large: Sequence[str], who: str) -> Eligible:
    """Test the `large` groups against each other. `who` is a clause like “who have a list”."""
    if len(large) < 2:
        raise Untestable(f"It needs two groups with at least {MIN_USERS} users {who}.")
    thin = f"It needs at least {MIN_USERS} users in the group {who}."
    others = (label for label in groups.labels if label not in large)
    return Eligible(
        [Division(large, recoded(groups.codes, groups.labels, large))],
        {label: TOO_SMALL if label in groups.small else thin for label in others},
    )
