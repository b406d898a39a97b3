"""The gravest checks and findings of an audit of providers, which has hundreds to a system."""

from collections import Counter
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from fairrec.audit.findings import Finding
from fairrec.audit.result import Result
from fairrec.checks.check import Check

MOST_CHECKS = 25
MOST_IN_A_PICTURE = 5
MOST_FINDINGS = 5

T = TypeVar("T", Check, Finding)


class Brief(NamedTuple, Generic[T]):
    shown: list[T]
    note: str
    """A sentence on what was left out; empty if nothing was."""


def checks(result: Result, ranked: Iterable[Check], most: int = MOST_CHECKS) -> Brief[Check]:
    return _brief(result, [check for check in ranked if not check.is_mirror], most, "checks")


def findings(result: Result) -> Brief[Finding]:
    return _brief(result, result.findings, MOST_FINDINGS, "findings")


def _brief(result: Result, ranked: list[T], most: int, noun: str) -> Brief[T]:
    if "providers" not in result.groups:
        return Brief(ranked, "")
    providers = set(result.table("providers").get("provider", ()))
    seen: Counter[tuple[str, str]] = Counter()
    shown = []
    for each in ranked:
        label = each.group.label if isinstance(each, Check) else each.group
        of_provider = label in providers
        seen[each.system, each.topic] += of_provider
        if not of_provider or seen[each.system, each.topic] <= most:
            shown.append(each)
    note = (
        f"Of the {noun} on single providers, only the {most} gravest of each system and topic are "
        f"shown. The table of checks has the other {len(ranked) - len(shown):,}."
    )
    return Brief(shown, note if len(shown) < len(ranked) else "")
