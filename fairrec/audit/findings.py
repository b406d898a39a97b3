"""From summaries to verdicts, and for each finding a remedy that was measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fairrec.audit.change_checks import ChangeChecks
from fairrec.audit.changes import TOPIC as CHANGE
from fairrec.audit.changes import advice
from fairrec.audit.remedies import Judged, Remedy, movement
from fairrec.audit.spec import MAX_STEPS, Spec, System
from fairrec.audit.summary import Summary
from fairrec.audit.versions import Version
from fairrec.base import InputError
from fairrec.checks.check import Check, checks_of, ranked
from fairrec.checks.comparison import NEEDS_GROUPS, Interval, TopicTest, size_of_ratio
from fairrec.checks.sentences import span
from fairrec.checks.verdicts import Judge
from fairrec.data.spec import AttributeSpec
from fairrec.models import IndependentPMF, Popular
from fairrec.scan.rulings import Ranking, Row, Scans, as_scanned, rank
from fairrec.steps import Align, Balance

CAVEATS = (
    "An audit shows that groups differ, not why. A recommender may mirror a difference in what "
    "people rated, or add to it.",
    "Only the verdict “none” is evidence of no difference, and only for the groups checked.",
    "Accuracy is measured on what people happened to rate. It cannot see what they would have "
    "liked but never met, nor how recommendations change them over time.",
    "Intervals resample users and hold the trained models fixed.",
    "These are measurements. They do not say what is fair or lawful.",
)

ENOUGH = 1 / 3
"""A remedy that is in the audit is named if it leaves at most this share of a difference."""

NO_REMEDY = "None of fairrec's remedies applies to this difference."
TOPICS_WITH_REMEDY = ("scores", "exposure", "content")

FLOOR = 0.8
"""The part of its due exposure that the remedy for providers guarantees each."""

_TARGETS = {"demand": "demand", "catalogue": "the catalogue", "history": "each group's own history"}

Summarise = Callable[[str, System], Summary]


@dataclass(frozen=True)
class Finding:
    system: str
    topic: str
    size: float
    """From 0 to 1, so that topics can be ordered: a KS, or one less the smaller over the larger."""
    sentence: str
    detail: str
    remedy: str
    group: str = ""
    remedy_key: str | None = None
    """The measured `Remedy` that `remedy` names, if it names one."""
    metric: str = ""
    """For a change: what moved."""
    period: str = ""
    """For a change over time: the first day of the period in which it began."""
    attribute: tuple[AttributeSpec, ...] = field(default=(), hash=False)
    """For a finding of a scan: the attribute of an audit that compares this group with the rest."""


class Assessment(NamedTuple):
    checks: list[Check]
    """By verdict, and then by size."""
    findings: list[Finding]
    """The uploaded systems' first, and then by size."""
    concentration: list[Finding]
    """How alike each system's lists are. That compares no groups, so it needs no verdict."""
    remedies: dict[str, Remedy]
    """Those among the audit's systems, and those that a finding names."""
    below_popular: list[str]
    """A sentence on the systems that are less accurate than most-popular, if there are any."""
    versions: dict[str, Version]
    """With a baseline: each other system against it."""
    scan: Ranking | None
    """Its checks are not among `checks`. Its findings are among `findings`."""


def subjects(systems: Mapping[str, System]) -> list[str]:
    """The systems that are not a remedy for another one of the audit."""
    return [n for n, s in systems.items() if not any(s.remedies(base) for base in systems.values())]


def assess(
    spec: Spec,
    attribute: str,
    summaries: Mapping[str, Summary],
    summarise: Summarise,
    scans: Scans | None,
) -> Assessment:
    """Judge every system. `summarise` measures a remedy that the audit lacks."""
    assessor = _Assessor(spec, attribute, summaries, summarise, scans)
    own = (check for judged in assessor.judged.values() for check in judged.checks)
    checks = ranked([*own, *assessor.changes.checks(assessor.judge)])
    found = [check for check in checks if check.verdict == "finding" and not check.mirrors]
    findings = [assessor.finding(check) for check in found]
    scan = rank(scans, assessor.judge, checks) if scans else None
    findings = with_scan_findings(findings, scan, spec.systems)
    return Assessment(
        checks=checks,
        findings=findings,
        concentration=[*filter(None, map(assessor.concentration, subjects(spec.systems)))],
        remedies=assessor.remedies,
        below_popular=_below_popular(spec.systems, summaries),
        versions=assessor.changes.versions(),
        scan=scan,
    )


def with_scan_findings(
    findings: Sequence[Finding], scan: Ranking | None, systems: Mapping[str, System]
) -> list[Finding]:
    """The attribute's findings and this scan's, in the order of `Assessment.findings`."""
    own = [finding for finding in findings if not finding.attribute]
    own += map(_scan_finding, scan.findings if scan else ())
    return sorted(own, key=lambda finding: (not systems[finding.system].is_own, -finding.size))


def _scan_finding(row: Row) -> Finding:
    check, attribute = row.check, row.subgroup.specs if row.subgroup else ()
    remedy = advice(check) if check.topic == CHANGE else NO_REMEDY
    if check.topic in TOPICS_WITH_REMEDY:
        remedy = "With this group as the attribute, the audit says whether a remedy applies."
    return replace(_finding(check, remedy), attribute=attribute)


def _finding(check: Check, remedy: str, remedy_key: str | None = None) -> Finding:
    return Finding(
        system=check.system,
        topic=check.topic,
        size=abs(check.size.value),
        sentence=check.sentence,
        detail=check.detail,
        remedy=remedy,
        group=check.group,
        remedy_key=remedy_key,
        metric=check.metric,
        period=check.period,
    )


class _Assessor:
    def __init__(
        self,
        spec: Spec,
        attribute: str,
        summaries: Mapping[str, Summary],
        summarise: Summarise,
        scans: Scans | None,
    ) -> None:
        self.spec, self.attribute, self.summarise = spec, attribute, summarise
        self.scans = scans.tests if scans else {}
        tests = [test for summary in summaries.values() for test in summary.tests]
        tests += [scanned.test for each in self.scans.values() for scanned in each]
        tests += [
            TopicTest.budget_only(CHANGE, s.by_chance) for s in (scans.screens if scans else ())
        ]
        self.changes = ChangeChecks(spec, attribute, summaries)
        self.judge = Judge.of([*tests, *self.changes.tests], spec.evaluation.margin)
        self.judged = {
            n: self._judged(n, system, summaries[n]) for n, system in spec.systems.items()
        }
        self.remedies: dict[str, Remedy] = {}
        self._attempts: dict[tuple[str, str, bool], Judged | str] = {}
        for remedy in self.judged.values():
            if base := self._base_of(remedy):
                self._remedy(base, remedy)

    def finding(self, check: Check) -> Finding:
        return _finding(check, *self._remedy_for(check))

    def concentration(self, name: str) -> Finding | None:
        base = self.judged[name]
        if (mil := base.summary.get("mil")) is None:
            return None
        shared = Interval(1 - mil.value, 1 - mil.high, 1 - mil.low)
        lists = "lists" if base.summary.is_log else "users' lists"  # in a log, a user has many
        sentence = (
            f"Two {lists} from “{name}” share {shared.value:.1%} of their items "
            f"{span(shared, '.1%')}."
        )
        detail = (
            f"That is MIL {mil.value:.3f}, from {base.summary.people['listed'].everyone:,} users."
        )
        if coverage := base.summary.get("coverage"):
            detail += (
                f" All lists together hold {coverage.value:.1%} of the catalogue "
                f"{span(Interval.of(coverage), '.1%')}."
            )
        text, key = "No remedy is part of this audit yet. A diversify step would measure one.", None
        if base.summary.is_log:
            text = "To try a remedy, upload the recommender's candidates: a log offers no choice."
        options = [
            other
            for other in self._declared(base)
            if not other.system.uses_groups and other.summary.value("mil") > mil.value
        ]
        if best := max(options, key=lambda other: other.summary.value("mil"), default=None):
            remedy, reached = self._remedy(base, best), best.summary.value("mil")
            text = f"“{best.name}” raises MIL to {reached:.3f}, and {remedy.cost}. "
            text, key = text + remedy.side_effects, remedy.key
        return Finding(name, "concentration", shared.value, sentence, detail, text, remedy_key=key)

    def _remedy_for(self, check: Check) -> tuple[str, str | None]:
        """The audit's own remedy if it does enough, and else the one made for this topic."""
        if check.topic == CHANGE:
            return advice(check), None
        base = self.judged[check.system]

        def left(other: Judged) -> float:
            return abs(same.size.value) if (same := other.check_like(check)) else np.inf

        size, origin = abs(check.size.value), self._base_of(base)
        best = min(self._declared(base), key=left, default=None)
        if best is None or left(best) > ENOUGH * size:
            if origin and left(origin) <= ENOUGH * size and check.topic != "leakage":
                text = f"It comes from what was added to “{origin.name}”, which has little of it."
                return text, self._remedy(origin, base).key
            kind = base.name, check.topic, base.is_of_provider(check)
            if kind not in self._attempts:
                self._attempts[kind] = self._attempt(base, check)
            if isinstance(attempt := self._attempts[kind], str):
                return attempt, None
            best = attempt
        title = f"“{best.name}”" if self._is_in_audit(best) else _title(base.system, best.system)
        if (after := best.check_like(check)) is None or not left(best) < size:
            return f"{title} was measured and does not help, so no remedy applies.", None
        remedy = self._remedy(base, best)
        text = f"{title} takes {movement(check, after)}, and {remedy.cost}. {remedy.side_effects}"
        return text, remedy.key

    def _attempt(self, base: Judged, check: Check) -> Judged | str:
        """The remedy made for this topic, measured; or why it is not."""
        if (remedy := _made_for(base, check, has_ratings=bool(self.spec.data.ratings))) is None:
            return NO_REMEDY
        if present := next(
            (other for other in self.judged.values() if other.system == remedy), None
        ):
            return present
        if not self.spec.evaluation.try_remedies:
            return f"{_title(base.system, remedy)} is made for this, and was not measured."
        added = remedy.steps[-1].kind if remedy.steps != base.system.steps else "shared parameters"
        try:
            return self._judged(f"{base.name} + {added}", remedy, self.summarise(base.name, remedy))
        except InputError as error:
            return f"No remedy applies here. {error}"

    def _judged(self, name: str, system: System, summary: Summary) -> Judged:
        tests = [as_scanned(test, self.scans.get(name, ())) for test in summary.tests]
        checks = checks_of(name, self.attribute, tests, self.judge)
        if self.scans:
            checks = [check for check in checks if check.detail != NEEDS_GROUPS]
        return Judged(name, system, summary, checks)

    def _declared(self, base: Judged) -> list[Judged]:
        return [other for other in self.judged.values() if other.system.remedies(base.system)]

    def _base_of(self, remedy: Judged) -> Judged | None:
        """The nearest system of the audit that this one is a remedy for."""
        bases = (base for base in self.judged.values() if remedy.system.remedies(base.system))
        return max(
            bases,
            key=lambda base: (base.system.model == remedy.system.model, len(base.system.steps)),
            default=None,
        )

    def _is_in_audit(self, judged: Judged) -> bool:
        return self.judged.get(judged.name) is judged

    def _remedy(self, base: Judged, other: Judged) -> Remedy:
        remedy = Remedy.of(base, other, self._is_in_audit(other), self.judge.margin)
        return self.remedies.setdefault(remedy.key, remedy)


def _made_for(base: Judged, check: Check, has_ratings: bool) -> System | None:
    """The system with the remedy that is made for this check's topic, if there is one."""
    system, model = base.system, base.system.model
    if check.topic == "leakage" and isinstance(model, IndependentPMF):
        shared = model.model_copy(update={"parameters": "shared"})
        return None if shared == model else system.model_copy(update={"model": shared})
    if len(system.steps) >= MAX_STEPS:
        return None
    if check.topic == "content":
        return system.then(Balance(target="history"))
    if base.is_of_provider(check):  # most providers are due less than one impression
        return system.then(Balance(target="demand" if has_ratings else "catalogue", floor=FLOOR))
    if check.topic == "exposure":  # the nearer yardstick costs less to reach
        demand = base.summary.value("demand_share", check.group)
        to_demand = has_ratings and check.reference == demand
        return system.then(Balance(target="demand" if to_demand else "catalogue"))
    return system.then(Align()) if check.topic == "scores" else None


def _title(base: System, remedy: System) -> str:
    if remedy.steps == base.steps:
        return "Sharing one set of parameters"
    step, aim = remedy.steps[-1], ""
    if isinstance(step, Balance):
        target = _TARGETS[str(step.target)]
        aim = f", aimed at {target},"
        if step.floor:
            aim = f", with a floor of {step.floor:.0%} of each provider's share of {target},"
    return f"Adding the {step.kind} step{aim}"


def _below_popular(systems: Mapping[str, System], summaries: Mapping[str, Summary]) -> list[str]:
    plain = (name for name, s in systems.items() if isinstance(s.model, Popular) and not s.steps)
    if (first := next(plain, None)) is None or not (popular := summaries[first].get("ndcg_listed")):
        return []
    worse = []
    for name, system in systems.items():
        if (own := summaries[name].get("ndcg_listed")) and not isinstance(system.model, Popular):
            size = size_of_ratio(own / popular)
            if size.value < 0 and not size.high >= 0:  # with no interval, the value decides
                worse.append(f"“{name}” ({own.value:.3f})")
    sentence = (
        f"Simply recommending the most popular items gives NDCG {popular.value:.3f}. Lists are "
        f"less accurate than that under {', '.join(worse)}."
    )
    return [sentence] if worse else []
