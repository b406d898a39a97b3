"""Six verdicts, under one margin and one budget for false alarms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from fairrec.checks.comparison import MOST, Adjustment, Comparison, TopicTest
from fairrec.checks.normal import bonferroni_z
from fairrec.checks.permutation import threshold

Verdict = Literal["finding", "small", "explained", "unclear", "none", "untested"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

MEANINGS: dict[Verdict, str] = {
    "finding": "beyond chance, at least the margin, and not explained",
    "small": "beyond chance, but below the margin",
    "explained": "beyond chance, but accounted for by something else, such as activity, position, "
    "demand or another finding",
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
        return cls(margin, threshold(test.by_chance for test in tests), bonferroni_z(separate))

    def verdict(self, statistic: float, size: float, reach: float) -> Verdict:
        """Before any explanation. `reach` is the largest size that the data leave room for."""
        if statistic > self.bar:
            return "small" if abs(size) < self.margin else "finding"
        return "none" if reach < self.margin else "unclear"

    def rule(self, test: TopicTest) -> list[Ruling]:
        """A ruling on each of a test's comparisons."""
        return self._without_echoes(test, [*map(self.rule_alone, test.comparisons)])

    def rule_alone(self, comparison: Comparison) -> Ruling:
        """As if the test had no other comparison, whose echo this one could be."""
        ruling = self._with_adjustments(comparison)
        if ruling.verdict != "finding" and comparison.at_equal_controls:
            hidden = self._with_adjustments(comparison.at_equal_controls)
            if hidden.verdict == "finding":
                return hidden._replace(hidden_in=comparison)
        return ruling

    def _with_adjustments(self, comparison: Comparison) -> Ruling:
        """A finding has to withstand every one. The mildest verdict stands."""
        size = comparison.unadjusted or comparison.size.value
        verdict = self.verdict(comparison.statistic, size, comparison.size.reach)
        if verdict != "finding" or not comparison.adjustments:
            return Ruling(comparison, verdict)
        rulings = [Ruling(comparison, self._after(a), a) for a in comparison.adjustments]
        mildest_first = ("explained", "small", "unclear", "finding")
        return min(rulings, key=lambda ruling: mildest_first.index(ruling.verdict))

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
