"""One system with all of its checks, whichever path they came by."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fairrec.audit.inspector import Inspector
from fairrec.audit.spec import System
from fairrec.audit.summary import Summary
from fairrec.checks.check import Check, ranked
from fairrec.checks.comparison import Comparison, Family
from fairrec.checks.judge import Judge


@dataclass(frozen=True, eq=False)
class Judged:
    name: str
    system: System
    summary: Summary
    families: Sequence[Family]
    """Those of the attribute, and those of its changes."""
    inspector: Inspector
    judge: Judge
    in_audit: bool = True
    """False for a remedy that fairrec tried. It is held to the same critical values as the rest."""

    @cached_property
    def named_checks(self) -> list[Check]:
        return [check for family in self.families for check in self.judge.rule(self.name, family)]

    @cached_property
    def checks(self) -> list[Check]:
        """The named checks and the scan's, by verdict and then by size.

        What the scan finds may be the echo of a named finding, but never the other way round.
        """
        checks = list(self.named_checks)
        for family in self.inspector.scans({self.name: self.system})[self.name]:
            known = [
                check
                for check in self.named_checks
                if (check.topic, check.comparison.baseline) == (family.topic, family.baseline)
            ]
            checks += self.judge.rule(self.name, family, known)
        return ranked(checks)

    @property
    def groups(self) -> Sequence[str]:
        """The attribute's groups, which single providers are not among."""
        return [label for count in self.summary.people.values() for label in count.groups]

    def check_like(self, other: Check) -> Check | None:
        """Find this system's tested check on the same topic and group as another system's."""
        checks = self.checks if other.is_scanned else self.named_checks
        alike = (c for c in checks if (c.topic, c.group) == (other.topic, other.group))
        return next((check for check in alike if check.verdict != "untested"), None)

    def comparison_like(self, other: Check) -> Comparison | None:
        """Find the same comparison as in another system's check, or make it if a scan lacks it."""
        if check := self.check_like(other):
            plain: Comparison | None = check.unadjusted or check.comparison
        else:
            plain = (
                self.inspector.compare(self.name, self.system, other) if other.is_scanned else None
            )
        return plain and ((other.unadjusted and plain.at_equal_controls) or plain)

    def has_finding_like(self, other: Check) -> bool:
        """Whether this system has that finding too.

        Two scans may cut a number at slightly different places, or speak of the other of two
        groups, so a scan's finding on the same columns and the same categories counts.
        """
        if (check := self.check_like(other)) and check.verdict == "finding":
            return True
        found = (c for c in self.checks if (c.topic, c.verdict) == (other.topic, "finding"))
        return other.is_scanned and any(_outline(c) == _outline(other) for c in found)


def _outline(check: Check) -> list[tuple[str, str | None]]:
    """The columns that a group is made from, each with its value unless that is a range."""
    return [(s.column, None if s.cuts or s.merge else s.only) for s in check.group.specs]
