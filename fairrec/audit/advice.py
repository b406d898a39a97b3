"""For each finding, the remedy that was measured for it, or why there is none."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fairrec.audit.judged import Judged
from fairrec.audit.remedies import Remedy
from fairrec.audit.spec import MAX_STEPS, System
from fairrec.base import InputError, PublicError
from fairrec.checks.check import CHANGE, Check
from fairrec.checks.comparison import Comparison
from fairrec.models.scorer import Model
from fairrec.registry import TOPICS
from fairrec.topics.topic import RemedyContext

ENOUGH = 1 / 3
"""A remedy that was not made for a finding is named if it leaves at most this share of it."""


class Advice(NamedTuple):
    check: Check
    """The finding."""
    outcome: Literal["none", "needs attribute", "helps", "fails", "untried", "refused", "caused"]
    """With "caused", the system is itself a remedy, and brought the finding in."""
    remedy: str | None = None
    """The key of the measured `Remedy` that this is about."""
    after: Comparison | None = None
    """The finding's comparison under a remedy that helps."""
    proposal: System | str | None = None
    """The remedy that was proposed: its name if it is in the audit, and else the system."""
    refusal: InputError | None = None


class Adviser:
    """Finds the remedies among an audit's systems, and tries those that it lacks."""

    def __init__(self, judged: Mapping[str, Judged], margin: float) -> None:
        self.judged, self.margin = judged, margin
        self.remedies: dict[str, Remedy] = {}
        """Those among the audit's systems, and those that some advice names."""
        self._tried: dict[tuple[str, str], Judged | InputError] = {}
        self._keys: dict[tuple[Judged, Judged], str] = {}
        for remedy in judged.values():
            if base := self._base_of(remedy):
                self.remedy(base, remedy)

    def advise(self, findings: Sequence[Check]) -> list[Advice]:
        """A remedy that was tried for one finding may remove another, so it looks twice."""
        first = [self._advise(check) for check in findings]
        return [
            self._from_any_remedy(advice.check) or advice
            if advice.outcome not in ("helps", "caused") and advice.check.topic != CHANGE
            else advice
            for advice in first
        ]

    def declared(self, base: Judged) -> list[Judged]:
        """The audit's own systems that are this one with something added."""
        return [other for other in self.judged.values() if other.system.remedies(base.system)]

    def remedy(self, base: Judged, other: Judged) -> str:
        """Work out a remedy's cost and side effects, and return its key."""
        if (base, other) not in self._keys:
            remedy = Remedy.of(base, other, self.margin)
            self._keys[base, other] = self.remedies.setdefault(remedy.key, remedy).key
        return self._keys[base, other]

    def _advise(self, check: Check) -> Advice:
        if check.topic == CHANGE:
            return Advice(check, "none")
        base, topic = self.judged[check.system], TOPICS[check.topic]
        if advice := self._best(check, self.declared(base)):
            return advice
        has_ratings = bool(base.inspector.spec.data.ratings)
        context = RemedyContext(base.system.model, has_ratings, "content" in base.summary.people)
        change = topic.remedy(check.comparison, context)
        origin = self._base_of(base)
        if origin and not isinstance(change, Model) and _is_rid_of(check, origin):
            return Advice(check, "caused", self.remedy(origin, base), proposal=origin.name)
        if isinstance(change, Model):
            return self._try(
                check, base.system.model_copy(update={"model": change}), "shared parameters"
            )
        if change is None:
            return Advice(check, "none")
        if len(base.system.steps) >= MAX_STEPS:
            refusal = PublicError(f"A system can have at most {MAX_STEPS} steps.")
            return Advice(check, "refused", refusal=refusal)
        if check.is_scanned:  # a step works on the attribute's groups
            return Advice(check, "needs attribute")
        return self._try(check, base.system.then(change), change.kind)

    def _try(self, check: Check, system: System, added: str) -> Advice:
        """Measure the remedy that is made for a finding, unless the audit has it already."""
        base = self.judged[check.system]
        remedy: Judged | InputError | None
        remedy = next((other for other in self.judged.values() if other.system == system), None)
        if remedy is None and not base.inspector.spec.evaluation.try_remedies:
            return Advice(check, "untried", proposal=system)
        if remedy is None:
            if (key := (base.name, system.model_dump_json())) not in self._tried:
                self._tried[key] = _measured(base, f"{base.name} + {added}", system)
            remedy = self._tried[key]
        if isinstance(remedy, InputError):
            return Advice(check, "refused", refusal=remedy)
        if _size_under(check, remedy) < abs(check.comparison.size.value):
            return self._helps(check, remedy)
        return Advice(check, "fails", proposal=remedy.name if remedy.in_audit else system)

    def _from_any_remedy(self, check: Check) -> Advice | None:
        tried = (remedy for (name, _), remedy in self._tried.items() if name == check.system)
        return self._best(check, [remedy for remedy in tried if isinstance(remedy, Judged)])

    def _best(self, check: Check, remedies: Sequence[Judged]) -> Advice | None:
        enough = [remedy for remedy in remedies if _is_rid_of(check, remedy)]
        best = min(enough, key=lambda remedy: _size_under(check, remedy), default=None)
        return self._helps(check, best) if best else None

    def _helps(self, check: Check, remedy: Judged) -> Advice:
        key, proposal = self.remedy(self.judged[check.system], remedy), remedy.system
        after = remedy.comparison_like(check)
        return Advice(check, "helps", key, after, remedy.name if remedy.in_audit else proposal)

    def _base_of(self, remedy: Judged) -> Judged | None:
        """Find the nearest system of the audit that this one is a remedy for."""
        bases = (base for base in self.judged.values() if remedy.system.remedies(base.system))
        return max(
            bases,
            key=lambda base: (base.system.model == remedy.system.model, len(base.system.steps)),
            default=None,
        )


def _measured(base: Judged, name: str, system: System) -> Judged | InputError:
    try:
        [summary] = base.inspector.summaries({base.name: system}).values()
    except InputError as error:
        return error
    return Judged(name, system, summary, summary.families, base.inspector, base.judge, False)


def _size_under(check: Check, other: Judged) -> float:
    comparison = other.comparison_like(check)
    return abs(comparison.size.value) if comparison else np.inf


def _is_rid_of(check: Check, other: Judged) -> bool:
    """True if another system has little of a finding's difference, or less than the margin."""
    size = _size_under(check, other)
    same = other.check_like(check)
    is_below_margin = same and same.verdict in ("none", "small") and size < check.margin
    return bool(is_below_margin or size <= ENOUGH * abs(check.comparison.size.value))
