"""From summaries to verdicts and advice. It holds data alone, and `findings` puts it into words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fairrec.audit.advice import Advice, Adviser
from fairrec.audit.inspector import Inspector
from fairrec.audit.judged import Judged
from fairrec.audit.remedies import Remedy
from fairrec.audit.spec import Spec, System
from fairrec.audit.summary import Summary
from fairrec.changes.answers import Version, answers
from fairrec.changes.over_time import NEEDS_TIMES, compare_periods
from fairrec.changes.versions import Measured, Pair
from fairrec.checks.check import CHANGE, Check, Verdict, ranked
from fairrec.checks.comparison import Family, Group, Untested
from fairrec.checks.judge import Judge
from fairrec.families.attribute import NEEDS_RESAMPLES
from fairrec.models import Popular
from fairrec.scan.plan import Coverage
from fairrec.stats.sizes import size_of_ratio


class Assessment(NamedTuple):
    checks: list[Check]
    """All checks, by verdict and then by size. A public result keeps only a scan's findings."""
    verdicts: list[tuple[str, str, Verdict]]
    """The topic, system and verdict of every check but mirrors, whether it is kept or not."""
    advice: list[Advice]
    """There is one for each finding. The uploaded systems' come first, and then the largest."""
    remedies: dict[str, Remedy]
    """Those among the audit's systems, and those that some advice names."""
    spreaders: dict[str, str | None]
    """For each system that is no remedy: the key of the remedy that raises its MIL most, if any."""
    below_popular: list[str]
    """The most-popular system and then those that are clearly less accurate, if there are any."""
    versions: dict[str, Version]
    """With a baseline: each other system against it."""
    scan: Coverage | None


def subjects(systems: Mapping[str, System]) -> list[str]:
    """List the systems that are not a remedy for another one of the audit."""
    return [n for n, s in systems.items() if not any(s.remedies(base) for base in systems.values())]


def assess(inspector: Inspector, summaries: Mapping[str, Summary]) -> Assessment:
    """Judge the systems that have these summaries. All their comparisons share one budget."""
    spec, attribute = inspector.spec, inspector.auditor.study.groups.name
    systems, settings = {name: spec.systems[name] for name in summaries}, spec.evaluation
    # With a scan and no attribute, it would be wrong to say that groups are lacking.
    families = {
        n: [*s.families] if attribute or not spec.scan else [] for n, s in summaries.items()
    }
    pairs, differences = dict(_pairs(summaries, settings.baseline, settings.margin)), {}
    for name, pair in pairs.items():
        differences[name], family = pair.differences(attribute)
        families[name].append(_unless_no_resamples(family, spec, attribute))
    for name, family in _over_time(summaries, spec, attribute):
        families[name].append(_unless_no_resamples(family, spec, attribute))

    every = (*families.values(), *inspector.scans(systems).values())
    judge = Judge.of((family for own in every for family in own), settings.margin)
    judged = {
        name: Judged(name, system, summaries[name], families[name], inspector, judge)
        for name, system in systems.items()
    }
    checks = ranked(check for each in judged.values() for check in each.checks)
    findings = [check for check in checks if check.verdict == "finding" and not check.is_mirror]
    adviser = Adviser(judged, settings.margin)
    advice = adviser.advise(sorted(findings, key=lambda check: not systems[check.system].is_own))

    def version(name: str) -> Version:
        made = [check for check in judged[name].named_checks if check.comparison.baseline]
        new, old = summaries[name].trend, summaries[pairs[name].baseline].trend
        at_other_times = bool(new and old and set(new.names).isdisjoint(old.names))
        return Version(pairs[name].pairing, at_other_times, answers(differences[name], made, judge))

    return Assessment(
        checks=checks,
        verdicts=[(c.topic, c.system, c.verdict) for c in checks if not c.is_mirror],
        advice=advice,
        spreaders={name: _spreader(judged[name], adviser) for name in subjects(systems)},
        remedies=adviser.remedies,
        below_popular=_below_popular(systems, summaries),
        versions={name: version(name) for name in pairs},
        scan=inspector.plan.coverage if inspector.plan else None,
    )


def _pairs(
    summaries: Mapping[str, Summary], baseline: str | None, margin: float
) -> Iterator[tuple[str, Pair]]:
    def measured(summary: Summary) -> Measured:
        assert summary.audience
        return Measured(summary.estimates, summary.audience, summary.people)

    for name, summary in summaries.items():
        if baseline is not None and baseline in summaries and name != baseline:
            yield name, Pair(measured(summary), measured(summaries[baseline]), baseline, margin)


def _over_time(
    summaries: Mapping[str, Summary], spec: Spec, attribute: str
) -> Iterator[tuple[str, Family]]:
    is_asked_for = spec.evaluation.period is not None
    has_no_times = not any(summary.trend for summary in summaries.values())
    for name, summary in summaries.items():
        if summary.trend and (len(summary.trend.names) > 1 or is_asked_for):
            yield name, compare_periods(summary.trend, attribute)
        elif is_asked_for and has_no_times:
            yield name, Family(CHANGE, "time", untested=[Untested(Group(attribute), NEEDS_TIMES)])


def _unless_no_resamples(family: Family, spec: Spec, attribute: str) -> Family:
    if spec.evaluation.resamples:
        return family
    untested = [Untested(Group(attribute), NEEDS_RESAMPLES)]
    return Family(CHANGE, family.budget, untested=untested, baseline=family.baseline)


def _spreader(base: Judged, adviser: Adviser) -> str | None:
    options: Sequence[Judged] = [
        other
        for other in adviser.declared(base)
        if not other.system.uses_groups and other.summary.value("mil") > base.summary.value("mil")
    ]
    best = max(options, key=lambda other: other.summary.value("mil"), default=None)
    return adviser.remedy(base, best) if best else None


def _below_popular(systems: Mapping[str, System], summaries: Mapping[str, Summary]) -> list[str]:
    plain = (name for name, s in systems.items() if isinstance(s.model, Popular) and not s.steps)
    if (first := next(plain, None)) is None or not (popular := summaries[first].get("ndcg_listed")):
        return []
    worse = []
    for name, system in systems.items():
        if (own := summaries[name].get("ndcg_listed")) and not isinstance(system.model, Popular):
            size = size_of_ratio(own / popular)
            if size.value < 0 and not size.high >= 0:  # with no interval, the value decides
                worse.append(name)
    return [first, *worse] if worse else []
