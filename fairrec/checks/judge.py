"""The one judge: six verdicts, under one margin and one budget for false alarms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fairrec.checks.check import Check, Doubt, Verdict
from fairrec.checks.comparison import Adjustment, Allowance, Budget, Comparison, Family, Overlap
from fairrec.stats.intervals import Z
from fairrec.stats.multiplicity import common_level
from fairrec.stats.sizes import Interval

FALSE_ALARMS = 0.05
"""At most this share of the audits in which nothing differs may have a finding."""

EXPLAINING_SHARE = 0.5
"""Something explains a difference only if it accounts for at least this share of it."""

ECHO = Allowance("apart from the finding about {held}", "that only echoes the finding about {held}")

_CAUSES_TRIED = 25
"""To name what an echo repeats, this many of the earlier findings are tried one by one."""
_MILDEST_FIRST: tuple[Verdict, ...] = ("explained", "small", "unclear", "finding")


@dataclass(frozen=True)
class Judge:
    margin: float
    levels: Mapping[Budget, float]
    """For each budget, the level on the common scale that a comparison has to pass."""

    @classmethod
    def of(cls, families: Iterable[Family], margin: float) -> Self:
        """Share the budget for false alarms among all families of one audit.

        What the user named gets half of it, whatever else is searched. A search over time gets a
        quarter, and the scan gets what is left. So adding a scan changes no other verdict.
        """
        families = list(families)
        over_time = 0.25 * any(family.budget == "time" and family.nulls for family in families)
        shares: dict[Budget, float] = {"named": 0.5, "time": 0.25, "scan": 0.5 - over_time}
        levels = {
            budget: common_level(
                (null for family in families if family.budget == budget for null in family.nulls),
                FALSE_ALARMS * share,
            )
            for budget, share in shares.items()
        }
        return cls(margin, levels)

    def rule(self, system: str, family: Family, known: Sequence[Check] = ()) -> list[Check]:
        """Give each comparison of a family its verdict.

        One group that is far off moves the reference of every other, and drags along each group
        that it overlaps. So a finding stands only if enough of it is left once the earlier ones are
        allowed for. The findings among the `known` checks count as earlier.
        """
        causes = [c.comparison for c in known if c.verdict == "finding" and not c.is_mirror]
        checks: list[Check] = []
        for comparison in family.comparisons:
            check = self.rule_alone(comparison, family.budget)
            others = [cause for cause in causes if not cause.is_mirror_of(comparison)]
            if check.verdict == "finding" and others and family.overlap:
                check = self._unless_echo(check, others, family.overlap, family.budget)
            if check.verdict == "finding" and len(others) == len(causes):
                causes.append(check.comparison)
            if check.verdict == "finding" or not comparison.only_if_found:
                checks.append(check)
        checks += (
            Check(
                comparison=Comparison(group=group, metric=metric, baseline=family.baseline),
                verdict="untested",
                margin=self.margin,
                obstacle=obstacle,
            )
            for group, obstacle, metric in family.untested
        )
        origin = partial(replace, system=system, topic=family.topic, budget=family.budget)
        return [origin(check) for check in _with_mirrors(checks)]

    def rule_alone(self, comparison: Comparison, budget: Budget) -> Check:
        """Judge one comparison, ignoring its overlap with other groups."""
        check = self._rule_unadjusted(comparison, budget)
        if check.verdict != "finding" and comparison.at_equal_controls:
            hidden = self._rule_unadjusted(comparison.at_equal_controls, budget)
            if hidden.verdict == "finding":
                return replace(hidden, unadjusted=comparison)
        return check

    def _critical_value(self, comparison: Comparison, budget: Budget) -> float:
        return comparison.null.critical_value(self.levels[budget]) if comparison.null else np.inf

    def _rule_unadjusted(self, comparison: Comparison, budget: Budget) -> Check:
        size, sign = comparison.widest_size, comparison.harmful_sign
        critical = self._critical_value(comparison, budget)
        is_clear = comparison.z > critical and size.excludes_zero
        is_harm = is_clear and sign * size.value >= 0
        check = Check(
            comparison=comparison,
            verdict="finding",
            margin=self.margin,
            size=size,
            is_clear=is_clear,
        )
        if is_harm and abs(size.value) >= self.margin:
            rulings = [
                self._rule_adjusted(check, each, critical) for each in comparison.adjustments
            ]
            return min(rulings or [check], key=lambda c: _MILDEST_FIRST.index(c.verdict))

        if (gross := comparison.gross) and gross.z > critical and abs(gross.size) >= self.margin:
            accounted = 1 - size.value / gross.size
            if accounted >= EXPLAINING_SHARE or gross.entangled:
                left = Adjustment(gross.by, size.absolute, size.z, accounted, (), gross.entangled)
                return replace(check, verdict="explained", adjustment=left, is_clear=True)
        if is_harm:
            return replace(check, verdict="small")

        # That these very items get their due is a fact, whichever items might have been chosen.
        plain = comparison.size
        upper_bound = plain.times(sign).high if sign else plain.upper_bound
        if max(upper_bound, comparison.undetectable) < self.margin:
            return replace(check, verdict="none", size=plain)
        if not plain.excludes_zero:
            return replace(check, verdict="unclear", size=plain, doubt="users")
        items_decide = plain.z > critical or not size.excludes_zero
        doubt: Doubt = "items" if comparison.size_across_items and items_decide else "many"
        size = _simultaneous(size, comparison.z, critical)
        return replace(check, verdict="unclear", size=size, doubt=doubt)

    def _rule_adjusted(self, finding: Check, adjustment: Adjustment, critical: float) -> Check:
        """Judge a finding again on what an adjustment leaves of it."""
        check = replace(finding, adjustment=adjustment)
        matters = adjustment.left.value >= self.margin
        if matters and adjustment.z > critical:
            return check
        left = adjustment.left.times(np.sign(finding.size.value))
        is_gone = not left.excludes_zero and left.upper_bound < self.margin
        if adjustment.accounted >= EXPLAINING_SHARE or adjustment.entangled or is_gone:
            return replace(check, verdict="explained")
        if left.excludes_zero and not matters:
            return replace(check, verdict="small", size=left)
        doubt: Doubt = "many" if left.excludes_zero else "users"
        size = _simultaneous(left, adjustment.z, critical)
        return replace(check, verdict="unclear", size=size, doubt=doubt)

    def _unless_echo(
        self, finding: Check, causes: list[Comparison], overlap: Overlap, budget: Budget
    ) -> Check:
        """Allow for the earlier findings, by the same rule as for any other explanation."""
        comparison, size = finding.comparison, finding.size.absolute
        share, information = overlap.remainder(comparison, causes)
        if share >= 1:
            return finding
        root = np.sqrt(max(information, 1e-12))
        left = Interval(*(share * size.value + (end - size.value) / root for end in size))
        z = share * root * comparison.z if share > 0 else 0.0
        echo = Adjustment(ECHO, left.clip(-1, 1), z, 1 - share)
        check = self._rule_adjusted(finding, echo, self._critical_value(comparison, budget))
        if check.verdict == "finding":
            return finding
        shares = [overlap.remainder(comparison, [cause]).share for cause in causes[:_CAUSES_TRIED]]
        order = np.argsort(shares, kind="stable")[
            : 1 if min(shares) <= max(share, EXPLAINING_SHARE) else 2
        ]
        return replace(check, adjustment=echo._replace(echo_of=tuple(causes[n] for n in order)))


def _simultaneous(size: Interval, z: float, critical: float) -> Interval:
    """Widen a 95% interval that excludes 0 to one that allows for all the comparisons.

    Its z falls short of the critical value, so the wider interval holds 0.
    """
    if not size.excludes_zero:
        return size
    value, low, _ = size.absolute
    half_width = value * float(np.clip(critical / max(z, Z), 1, 10))
    wide = size.stretched(half_width / (value - low)) if value > low else size
    return wide.covering(Interval(0, 0, 0)).clip(min(size.low, -1), max(size.high, 1))


def _with_mirrors(checks: list[Check]) -> list[Check]:
    """Of two checks that mirror each other, a finding speaks for both, or else the first does."""
    paired = [n for n, check in enumerate(checks) if check.group.other is not None]
    leaders: dict[tuple[str, str], list[Comparison]] = {}
    marked = list(checks)
    for n in sorted(paired, key=lambda n: checks[n].verdict != "finding"):
        comparison, group = checks[n].comparison, checks[n].group
        if any(map(comparison.is_mirror_of, leaders.get((group.attribute, str(group.other)), ()))):
            marked[n] = replace(checks[n], is_mirror=True)
        else:
            leaders.setdefault((group.attribute, group.label), []).append(comparison)
    return marked
