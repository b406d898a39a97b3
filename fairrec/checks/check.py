"""A comparison with its verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from fairrec.checks.comparison import UNKNOWN, Adjustment, Budget, Comparison, Group
from fairrec.stats.sizes import Interval

Verdict = Literal["finding", "small", "explained", "unclear", "none", "untested"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

MEANINGS: dict[Verdict, str] = {
    "finding": "beyond chance, at least the margin, and not explained",
    "small": "beyond chance, but below the margin",
    "explained": "beyond chance, but accounted for by something else, such as activity, position, "
    "demand or another finding",
    "unclear": "it could be chance, and it could matter",
    "none": "evidence of no difference as large as the margin",
    "untested": "the input cannot answer it",
}

Doubt = Literal["users", "items", "many"]
"""Why a verdict is unclear: there are too few users; a random set of as many items could be as far
off; or one of so many comparisons could be."""

CHANGE = "change"
"""The topic of all comparisons between versions and over time."""


@dataclass(frozen=True, kw_only=True)
class Check:
    system: str = ""
    topic: str = ""
    comparison: Comparison
    verdict: Verdict
    margin: float
    budget: Budget = "named"
    size: Interval = UNKNOWN
    """The size, with the interval that the verdict rests on. Pictures and sentences show it."""
    is_clear: bool = False
    """Whether the comparison is beyond chance, in either direction."""
    adjustment: Adjustment | None = None
    """The adjustment that decided the verdict, or that a finding withstood."""
    unadjusted: Comparison | None = None
    """For a finding that shows only at equal controls: the comparison as it stands."""
    doubt: Doubt | None = None
    obstacle: str = ""
    """For an untested check: what it would take. This is never made from the data."""
    is_mirror: bool = False
    """True if it only repeats the check of the other of two groups."""
    is_blurred: bool = False
    """True if disclosure has cut its figures to two digits, and its users to tens."""

    @property
    def group(self) -> Group:
        return self.comparison.group

    @property
    def is_scanned(self) -> bool:
        """Whether it is part of the scan, and not about something that the user named."""
        return self.budget == "scan"

    @property
    def metric(self) -> str:
        """For a change: what moved."""
        return self.comparison.metric if self.topic == CHANGE else ""

    @property
    def period(self) -> str:
        """For a change over time that is beyond chance: the first day of its first period."""
        return self.comparison.periods[0] if self.comparison.periods and self.is_clear else ""

    @property
    def harm(self) -> Interval:
        """`size`, cut at 0 where only one direction counts."""
        sign = self.comparison.harmful_sign
        return self.size.clip(*sorted([0, sign])) if sign else self.size.clip(-1, 1)


def severity_key(check: Check) -> tuple[int, float, bool]:
    """This key sorts checks by verdict, and then by size."""
    size = 0.0 if math.isnan(check.size.value) else abs(check.harm.value)
    return VERDICTS.index(check.verdict), -size, check.is_mirror


def ranked(checks: Iterable[Check]) -> list[Check]:
    return sorted(checks, key=severity_key)
