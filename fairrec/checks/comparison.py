"""What a test measures, before any margin or budget turns it into a verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import truediv
from typing import Literal, NamedTuple, Self

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.grouping import Content, Grouping
from fairrec.metrics.intervals import Estimate
from fairrec.metrics.metric import EVERYONE

TOO_SMALL = (
    f"It needs at least {MIN_USERS} users in the group: merge it with another, or add users."
)
TOO_FEW_GROUPS = f"It needs two groups with at least {MIN_USERS} users each."
NEEDS_GROUPS = "It needs groups to compare: choose an attribute, or scan them all."
NEEDS_RESAMPLES = "It needs at least 100 resamples, and resamples is 0."
NEEDS_LISTS = "It needs lists: upload each user's top items, or scores for all items."

POSITION = ("position",)
"""The `held` of an adjustment for position alone."""

MOST = 0.5
"""Something explains a difference only if it accounts for at least this share of it."""


class Interval(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        return cls(float(estimate.value), float(estimate.low), float(estimate.high))

    def times(self, factor: float) -> Self:
        low, high = sorted([self.low * factor, self.high * factor])
        return type(self)(self.value * factor, low, high)

    def clip(self, least: float, most: float) -> Self:
        return type(self)(*np.clip(self, least, most).tolist())

    @property
    def absolute(self) -> Self:
        """Turned so that its value is not negative."""
        return self.times(np.sign(self.value) or 1)

    @property
    def reach(self) -> float:
        """How far from 0 it goes."""
        return max(abs(self.low), abs(self.high))

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


ANY_SIZE = Interval(0.0, -1.0, 1.0)
"""Where nothing can be said, as of two click rates with no click at all."""


def relative_size(value: float, reference: float) -> float:
    """One less the smaller over the larger, and negative if `value` is the smaller.

    >>> relative_size(0.3, 0.4), relative_size(0.4, 0.1)
    (-0.25, 0.75)
    """
    larger = max(value, reference)
    return round(float((value - reference) / larger), 12) if larger else 0.0


def size_of_ratio(ratio: Estimate) -> Interval:
    """The `relative_size` of two values, from the first over the second."""
    ends = (ratio.value, ratio.low, ratio.high)
    return Interval(
        *(relative_size(max(end, 0), 1) if np.isfinite(end) else np.nan for end in ends)
    )


def size_between(
    own: Estimate, rest: Estimate, over: Callable[[Estimate, Estimate], Estimate] = truediv
) -> Interval:
    """From the smaller `over` the larger, so that two groups mirror each other exactly."""
    if not own.value and not rest.value:
        return ANY_SIZE
    if own.value <= rest.value:
        return size_of_ratio(over(own, rest))
    return size_of_ratio(over(rest, own)).times(-1)


def size_among(means: Floats, weights: Floats, group: int, others: Flags) -> float:
    """The `relative_size` of one group's mean against that of the marked groups together."""
    return relative_size(means[group], np.average(means[others], weights=weights[others]))


class Adjustment(NamedTuple):
    """What is left of a difference once something that may explain it is allowed for."""

    kind: Literal["controls", "random", "yardsticks"]
    left: Interval
    """As a size; positive in the direction of the difference."""
    statistic: float
    """How far `left` is beyond chance: a z, or for yardsticks on the scale that all tests share."""
    accounted: float
    """The share of the difference that it accounts for."""
    held: tuple[str, ...] = ()
    """For controls: what was held equal."""
    entangled: bool = False
    """Whether the group follows them so closely that their effects cannot be told apart."""


class OwnAndRest(NamedTuple):
    """A group's figure, and that of the others."""

    own: float = np.nan
    rest: float = np.nan


class ContentFigures(NamedTuple):
    """What the sentence on content quotes."""

    item_group: str
    """The one in which lists set the groups furthest apart."""
    in_lists: OwnAndRest
    """Its share."""
    in_histories: OwnAndRest
    history_gap: float
    """How far apart histories are, by the measure of the comparison's value."""
    is_overall: bool
    """Whether that measure is over all item groups, and not just this one."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One group against a reference, on one topic."""

    group: str
    metric: str
    value: Interval
    reference: float
    size: Interval
    """From −1 to 1: a KS, or a `relative_size`."""
    statistic: float
    """How far beyond chance it is, on the scale that all of an audit's tests share."""
    users: tuple[int, ...]
    """Behind the group's value and behind the reference; one number if they are much the same."""
    other: str | None = None
    """With two groups, the other one. Its comparison mirrors this one."""
    adjustments: Sequence[Adjustment] = ()
    unadjusted: float | None = None
    """If `size` is what remains after an adjustment: the size that decides whether it is small."""
    luck: float = 0.0
    """The size that a random set of items can reach, beyond the interval from resampling users."""
    at_equal_controls: "Comparison | None" = None
    """The same at equal activity and controls, which can hide a difference as well as cause one."""
    plain: OwnAndRest = OwnAndRest()  # noqa: RUF009 (it is immutable)
    """For scores, the mean scores; for clicks, the rates as logged."""
    due: Mapping[str, float] = field(default_factory=dict)
    """For exposure: the group's share of each yardstick."""
    content: ContentFigures | None = None

    @property
    def precedence(self) -> tuple[float, float]:
        """Of two groups, speak of the one that is further off, and else of the one with less."""
        size = self.size.value
        return -round(abs(size), 6), self.plain.own if self.metric == "ks" else np.sign(size)


@dataclass(frozen=True)
class TopicTest:
    """One system's comparisons on one topic."""

    topic: str
    comparisons: Sequence[Comparison]
    by_chance: Floats
    """For each permutation, the largest statistic of any of the comparisons."""
    untested: Mapping[str, str]
    """What it would take, by group. Under `EVERYONE` if the whole topic is untested."""
    size_among: Callable[[int, Flags], float] | None = None
    """From a comparison's index: its size, were only the marked groups its reference."""

    @classmethod
    def impossible(cls, topic: str, reason: str) -> Self:
        return cls(topic, (), np.empty(0), {EVERYONE: reason})

    @classmethod
    def budget_only(cls, topic: str, by_chance: Floats) -> Self:
        """The part in the audit's budget of tests that give their verdicts themselves."""
        return cls(topic, (), by_chance, {})


def left_untested(grouping: Grouping | Content, tested: Sequence[str], who: str) -> dict[str, str]:
    """Why each other group is untested. `who` follows “users”, as in “who have a list”."""
    thin = f"It needs at least {MIN_USERS} users in the group {who}."
    others = (label for label in grouping.labels if label not in tested)
    return {label: TOO_SMALL if label in grouping.small else thin for label in others}


def too_few_groups(topic: str, who: str) -> TopicTest:
    reason = f"It needs two groups with at least {MIN_USERS} users {who}."
    return TopicTest.impossible(topic, reason)


def other_of(label: str, tested: Sequence[str]) -> str | None:
    """The other group, if there are just two."""
    return next(other for other in tested if other != label) if len(tested) == 2 else None
