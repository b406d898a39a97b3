"""An audit of providers has hundreds of checks to a system. People are shown the gravest."""

from collections import Counter
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from fairrec.audit.findings import Finding
from fairrec.audit.result import Result
from fairrec.checks.check import Check

MOST_CHECKS = 25
MOST_IN_A_PICTURE = 5
MOST_FINDINGS = 8

T = TypeVar("T", Check, Finding)


class Brief(NamedTuple, Generic[T]):
    shown: list[T]
    note: str
    """A sentence on what was left out; empty if nothing was."""


def checks(result: Result, ranked: Iterable[Check], most: int = MOST_CHECKS) -> Brief[Check]:
    return _brief(result, [check for check in ranked if not check.mirrors], most, "checks")


def findings(result: Result) -> Brief[Finding]:
    return _brief(result, result.findings, MOST_FINDINGS, "findings")


def _brief(result: Result, ranked: list[T], most: int, noun: str) -> Brief[T]:
    seen: Counter[str] = Counter()
    shown = []
    for each in ranked:
        crowded = each.topic == "exposure" and getattr(each, "verdict", "") != "untested"
        seen[each.system] += crowded and "providers" in result.groups
        if not crowded or seen[each.system] <= most:
            shown.append(each)
    note = (
        f"Of each system's {noun} on providers, these are the {most} gravest. The table of checks "
        f"has the other {len(ranked) - len(shown):,}."
    )
    return Brief(shown, note if len(shown) < len(ranked) else "")
