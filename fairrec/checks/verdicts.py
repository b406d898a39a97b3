"""Six verdicts, under one margin and one budget for false alarms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
import scipy

from fairrec.checks.comparison import MOST, Adjustment, Comparison, TopicTest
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


class Ruling(NamedTuple):
    comparison: Comparison
    verdict: Verdict
    adjustment: Adjustment | None = None
    """The one that decided it, or that a finding withstood."""
    hidden_in: Comparison | None = None
    """For a finding that shows only at equal controls: the comparison as it stands."""
    echo_of: tuple[str, ...] = ()
    """The groups that explain it, by being part of its reference."""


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
        adjusted_bar = float(-scipy.special.ndtri((1 - LEVEL) / 2 / max(separate, 1)))
        return cls(margin, threshold(test.by_chance for test in tests), adjusted_bar)

    def rule(self, test: TopicTest) -> list[Ruling]:
        """A ruling on each of a test's comparisons."""
        rulings = []
        for comparison in test.comparisons:
            ruling = self._alone(comparison)
            if ruling.verdict != "finding" and comparison.at_equal_controls:
                hidden = self._alone(comparison.at_equal_controls)
                ruling = (
                    hidden._replace(hidden_in=comparison) if hidden.verdict == "finding" else ruling
                )
            rulings.append(ruling)
        return self._without_echoes(test, rulings)

    def _alone(self, comparison: Comparison) -> Ruling:
        if not comparison.statistic > self.bar:
            return Ruling(comparison, "none" if comparison.size.reach < self.margin else "unclear")
        if (comparison.unadjusted or abs(comparison.size.value)) < self.margin:
            return Ruling(comparison, "small")
        rulings = [Ruling(comparison, self._after(a), a) for a in comparison.adjustments]
        mildest = ("explained", "small", "unclear", "finding")
        unadjusted = Ruling(comparison, "finding")
        return min(rulings, key=lambda ruling: mildest.index(ruling.verdict), default=unadjusted)

    def _without_echoes(self, test: TopicTest, rulings: list[Ruling]) -> list[Ruling]:
        """One group that is far off moves everyone else's reference. That is one finding."""
        found = [g for g, r in enumerate(rulings) if r.verdict == "finding" and not r.hidden_in]
        sizes = [ruling.comparison.size for ruling in rulings]
        causes: list[int] = []
        for g in sorted(found, key=lambda g: (-round(abs(sizes[g].value), 6), sizes[g].value)):
            others = np.ones(len(rulings), dtype=bool)
            others[[g, *causes]] = False
            if causes and others.any() and test.size_among:
                size, left = sizes[g], test.size_among(g, others) * np.sign(sizes[g].value)
                noise = size.high - size.low + rulings[g].comparison.luck
                if left < max(self.margin, min(noise, (1 - MOST) * abs(size.value))):
                    echo_of = tuple(rulings[cause].comparison.group for cause in causes)
                    rulings[g] = Ruling(rulings[g].comparison, "explained", echo_of=echo_of)
                    continue
            causes.append(g)
        return rulings

    def _after(self, adjustment: Adjustment) -> Verdict:
        bar = self.bar if adjustment.kind == "yardsticks" else self.adjusted_bar
        matters = adjustment.left.value >= self.margin
        if matters and adjustment.statistic > bar:
            return "finding"
        if adjustment.accounted >= MOST or adjustment.entangled:
            return "explained"
        return "unclear" if matters else "small"
