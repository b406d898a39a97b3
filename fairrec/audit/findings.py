"""An assessment's findings in words, each with what a remedy achieves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fairrec.audit.advice import Advice
from fairrec.audit.assessment import Assessment
from fairrec.audit.remedies import Remedy
from fairrec.audit.spec import System
from fairrec.audit.summary import Summary
from fairrec.checks.check import CHANGE, Check
from fairrec.checks.phrases import span
from fairrec.data.spec import AttributeSpec
from fairrec.registry import TOPICS
from fairrec.stats.sizes import Interval
from fairrec.steps import Balance
from fairrec.topics.topic import Evidence
from fairrec.words import changes
from fairrec.words.checks import describe

CAVEATS = (
    "An audit shows that groups differ, not why. A recommender may mirror a difference in what "
    "people rated, or add to it.",
    "Only the verdict “none” is evidence of no difference, and only for the groups checked.",
    "Accuracy is measured on what people happened to rate. It cannot see what they would have "
    "liked but never met, nor how recommendations change them over time.",
    "Intervals resample users and hold the trained models fixed.",
    "These are measurements. They do not say what is fair or lawful.",
)

_TARGETS = {"demand": "demand", "catalogue": "the catalogue", "history": "each group's own history"}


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
    """The key of the measured `Remedy` that `remedy` names, if it names one."""
    metric: str = ""
    """For a change: what moved."""
    period: str = ""
    """For a change over time: the first day of the period in which it began."""
    attribute: tuple[AttributeSpec, ...] = field(default=(), hash=False)
    """For a finding of a scan: the attribute of an audit that compares this group with the rest."""
    evidence: Evidence | None = field(default=None, compare=False, repr=False)


def finding_of(advice: Advice, remedies: Mapping[str, Remedy], system: System) -> Finding:
    """Word a finding of this `system`."""
    check = advice.check
    return Finding(
        check.system,
        check.topic,
        abs(check.harm.value),
        *describe(check),
        remedy=_remedy(advice, remedies, system),
        group=check.group.label,
        remedy_key=advice.remedy,
        metric=check.metric,
        period=check.period,
        attribute=check.group.specs,
        evidence=_evidence(check),
    )


def concentration_of(name: str, summary: Summary, remedy: Remedy | None) -> Finding | None:
    """Say how alike a system's lists are. That compares no groups, so it needs no verdict."""
    if (mil := summary.get("mil")) is None:
        return None
    shared = Interval(1 - mil.value, 1 - mil.high, 1 - mil.low)
    lists = "lists" if summary.is_log else "users' lists"  # in a log, a user has many
    sentence = (
        f"Two {lists} from “{name}” share {shared.value:.1%} of their items {span(shared, '.1%')}."
    )
    detail = f"That is MIL {mil.value:.3f}, from {summary.people['listed'].everyone:,} users."
    if coverage := summary.get("coverage"):
        detail += (
            f" All lists together hold {coverage.value:.1%} of the catalogue "
            f"{span(Interval.of(coverage), '.1%')}."
        )
    text = "No remedy is part of this audit yet. A diversify step would measure one."
    view = {"rerank": name, "step": "diversify"}
    evidence = Evidence("mil_by_size", "rerank", "See what diversity costs", view)
    if summary.is_log:
        text = "To try a remedy, upload the recommender's candidates: a log offers no choice."
        evidence = Evidence("mil_by_size", "diversity", "See how concentrated it is", {})
    if remedy:
        reached = remedy.summary.value("mil")
        text = (
            f"“{remedy.name}” raises MIL to {reached:.3f}, and {remedy.cost}. {remedy.side_effects}"
        )
    key = remedy.key if remedy else None
    return Finding(
        name, "concentration", shared.value, sentence, detail, text, "", key, evidence=evidence
    )


def below_popular(assessment: Assessment, summaries: Mapping[str, Summary]) -> list[str]:
    """Give a sentence on the systems that are less accurate than most-popular, if there are any."""
    if not assessment.below_popular:
        return []
    (_, popular), *worse = (
        (n, summaries[n].value("ndcg_listed")) for n in assessment.below_popular
    )
    listed = ", ".join(f"“{name}” ({ndcg:.3f})" for name, ndcg in worse)
    return [
        f"Simply recommending the most popular items gives NDCG {popular:.3f}. Lists are less "
        f"accurate than that under {listed}."
    ]


def _evidence(check: Check) -> Evidence:
    system = check.system
    if check.is_scanned:
        return Evidence("scan", "scan", "See the scan", {"scanned": system})
    if check.period:
        view = {"changes": "Over time", "log": system, "followed": check.metric}
        return Evidence(f"{check.metric}_over_time", "changes", "See it over time", view)
    if check.topic == CHANGE:
        view = {"changes": "Between versions", "version": system}
        return Evidence("changes", "changes", "See it beside the baseline", view)
    return TOPICS[check.topic].evidence(system, check.comparison)


def _remedy(advice: Advice, remedies: Mapping[str, Remedy], system: System) -> str:
    check, outcome = advice.check, advice.outcome
    if check.topic == CHANGE:
        return changes.advice(check)
    if outcome == "none":
        return TOPICS[check.topic].without_remedy
    if outcome == "needs attribute":
        return "With this group as the attribute, the audit says whether a remedy applies."
    if outcome == "refused":
        return f"No remedy applies here. {advice.refusal}"
    if outcome == "caused":
        return f"It comes from what was added to “{advice.proposal}”, which has little of it."
    title = _title(system, advice.proposal)
    if outcome == "untried":
        return f"{title} is made for this, and was not measured."
    if outcome == "fails":
        return f"{title} was measured and does not help, so no remedy applies."
    assert advice.remedy and advice.after
    remedy, movement = (
        remedies[advice.remedy],
        TOPICS[check.topic].movement(check.comparison, advice.after),
    )
    return f"{title} takes {movement}, and {remedy.cost}. {remedy.side_effects}"


def _title(base: System, remedy: System | str | None) -> str:
    if not isinstance(remedy, System):
        return f"“{remedy}”"
    if len(remedy.steps) == len(base.steps):
        return "Sharing one set of parameters"
    step, aim = remedy.steps[-1], ""
    if isinstance(step, Balance):
        target = _TARGETS[str(step.target)]
        aim = f", aimed at {target},"
        if step.floor:
            aim = f", with a floor of {step.floor:.0%} of each provider's share of {target},"
    return f"Adding the {step.kind} step{aim}"
