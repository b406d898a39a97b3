"""What was measured, before any margin or budget turns it into a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from fairrec.base import Level
from fairrec.data.spec import AttributeSpec
from fairrec.metrics.metric import EVERYONE
from fairrec.stats.multiplicity import Null
from fairrec.stats.sizes import Interval
from fairrec.stats.strata import Remainder

UNKNOWN = Interval(np.nan)

Budget = Literal["named", "time", "scan"]
"""Which part of the audit's budget for false alarms a comparison draws on: that for what the user
named (her attribute and her baseline), that for searching over time, or that for the scan."""


@dataclass(frozen=True)
class Group:
    """The users, items or ratings that a comparison is about. By default that is everyone."""

    attribute: str = ""
    label: str = EVERYONE
    other: str | None = field(default=None, compare=False)
    """The label of its reference, if the attribute makes just these two groups."""
    level: Level | None = field(default=None, compare=False)
    title: str = ""
    """For a group that a scan found: a name that needs no attribute beside it."""
    specs: tuple[AttributeSpec, ...] = field(default=(), compare=False)
    """For a group that a scan found: the attribute of an audit that singles it out."""


class Allowance(NamedTuple):
    """Something that may explain a difference, with the phrases that say so.

    In both phrases, `{held}` stands for the names of what was held equal.
    """

    condition: str
    """It leads a sentence on what is left, as “at equal activity” does."""
    explanation: str
    """It follows “but” in the sentence of a difference that is explained."""


class Adjustment(NamedTuple):
    """What is left of a difference once something that may explain it is allowed for."""

    by: Allowance
    left: Interval
    """The size that is left. It is positive in the direction of the difference."""
    z: float
    """How many standard errors `left` lies above 0."""
    accounted: float
    """The share of the difference that the allowance accounts for."""
    held: tuple[str, ...] = ()
    """The names of the columns that were held equal."""
    entangled: bool = False
    """True if the group follows them so closely that the two effects cannot be told apart."""
    echo_of: "tuple[Comparison, ...]" = ()
    """For an echo: the earlier findings that were allowed for, the most telling one first."""


class Gross(NamedTuple):
    """A difference as it was before the allowance that its topic always makes."""

    by: Allowance
    size: float
    z: float
    entangled: bool = False
    """True if the allowance cannot be made, so that the two effects cannot be told apart."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One group against a reference: other groups, a yardstick, the baseline or other periods."""

    group: Group
    metric: str = ""
    value: Interval = UNKNOWN
    reference: float = np.nan
    size: Interval = UNKNOWN
    """The difference from −1 to 1, with its 95% interval from resampling users. It is negative if
    the group gets less."""
    size_across_items: Interval | None = None
    """For a group of items: the same, with an interval that also allows for which items happen to
    be in the group. More users do not narrow it."""
    users: tuple[int, ...] = ()
    """The users behind the value and behind the reference, or one number if they are the same."""
    z: float = np.inf
    """How far it is beyond chance. A topic may leave this to the permutations of its family."""
    null: Null | None = field(default=None, repr=False)
    """The distribution that `z` is held against. With none, nothing is beyond chance."""
    harmful_sign: int = 0
    """1 or −1 if only a size of that sign can be a finding, and 0 if either can."""
    undetectable: float = 0.0
    """A size that could have gone unseen although the interval rules it out, as in one period of a
    long run."""
    adjustments: Sequence[Adjustment] = ()
    """A finding has to withstand each of these."""
    gross: Gross | None = None
    at_equal_controls: "Comparison | None" = None
    """The same comparison at equal activity and controls, which can also hide a difference."""
    only_if_found: bool = False
    """True if it is worth a check only as a finding."""
    baseline: str = ""
    """For a change between versions: the system that it is compared with."""
    periods: tuple[str, ...] = ()
    """For a change over time: the first day of each period in which it held."""
    weight: float = 0.0
    """For a change in a group's mean: the part of everyone's mean that the group makes up."""
    details: Any = None
    """A named tuple of whatever else its sentence quotes."""

    @property
    def widest_size(self) -> Interval:
        """The size with the interval that allows for every kind of noise."""
        return self.size_across_items or self.size

    def is_mirror_of(self, other: Self) -> bool:
        """True if the two are one difference, seen from either of two groups."""
        first, second = self.group, other.group
        return (
            (first.attribute, first.title == "") == (second.attribute, second.title == "")
            and (first.other, second.other) == (second.label, first.label)
            and (self.metric, self.periods) == (other.metric, other.periods)
        )


class Untested(NamedTuple):
    """Something that could not be compared."""

    group: Group
    """With the label `EVERYONE` and no metric, it is the whole topic."""
    obstacle: str
    """What it would take. This is never made from the data."""
    metric: str = ""


class Overlap(Protocol):
    """Tells how far the comparisons of one family repeat each other."""

    def remainder(self, comparison: Comparison, causes: Sequence[Comparison]) -> Remainder:
        """Find what is left of a comparison's difference once the `causes` are allowed for."""


@dataclass(frozen=True)
class Family:
    """One system's comparisons on one topic, which were tested together."""

    topic: str
    budget: Budget
    comparisons: Sequence[Comparison] = ()
    """They are in order of precedence: a later one may be the echo of an earlier one."""
    nulls: Sequence[Null] = ()
    """These describe all tests that were made, also those that `comparisons` leaves out."""
    overlap: Overlap | None = None
    untested: Sequence[Untested] = ()
    baseline: str = ""
    """For changes between versions: the system that this one is compared with."""
