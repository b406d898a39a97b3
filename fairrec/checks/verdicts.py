"""Six verdicts, under one margin and one budget for false alarms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

from scipy.special import ndtri

from fairrec.checks.comparison import Adjustment, Comparison, TopicTest
from fairrec.checks.permutation import threshold
from fairrec.metrics.intervals import LEVEL

Verdict = Literal["finding", "small", "explained", "unclear", "none", "untested"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

MEANINGS: dict[Verdict, str] = {
    "finding": "beyond chance, at least the margin, and not explained",
    "small": "beyond chance, but below the margin",
    "explained": "beyond chance, but it follows activity, a control, demand or the catalogue, or "
    "random lists would show it too",
    "unclear": "too little data to say",
    "none": "evidence of no difference as large as the margin",
    "untested": "the input cannot answer it",
}

MOST = 0.5
"""Something explains a difference only if it accounts for at least this share of it."""


class Ruling(NamedTuple):
    verdict: Verdict
    adjustment: Adjustment | None = None
    """The one that decided it, or that a finding withstood."""


@dataclass(frozen=True)
class Judge:
    """The bars that all comparisons of one audit have to clear."""

    margin: float
    bar: float
    """For a comparison's statistic."""
    adjusted_bar: float
    """For the z of what is left at equal activity and controls."""

    @classmethod
    def of(cls, tests: Iterable[TopicTest], margin: float) -> Self:
        tests = list(tests)
        # If activity drives every difference, all clear the first bar. The second keeps the budget.
        separate = sum(1 if len(t.comparisons) == 2 else len(t.comparisons) for t in tests)
        adjusted_bar = float(-ndtri((1 - LEVEL) / max(separate, 1)))
        return cls(margin, threshold(test.by_chance for test in tests), adjusted_bar)

    def rule(self, comparison: Comparison) -> Ruling:
        if not comparison.statistic > self.bar:
            return Ruling("none" if comparison.size.reach < self.margin else "unclear")
        if (comparison.unadjusted or abs(comparison.size.value)) < self.margin:
            return Ruling("small")
        rulings = [Ruling(self._after(a), a) for a in comparison.adjustments]
        mildest = ("explained", "small", "unclear", "finding")
        return min(rulings, key=lambda r: mildest.index(r.verdict), default=Ruling("finding"))

    def _after(self, adjustment: Adjustment) -> Verdict:
        bar = self.bar if adjustment.kind == "yardsticks" else self.adjusted_bar
        matters = adjustment.left.value >= self.margin
        if matters and adjustment.statistic > bar:
            return "finding"
        if adjustment.accounted >= MOST:
            return "explained"
        return "unclear" if matters else "small"
