"""The differences that are more than chance, each with a remedy that was measured."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairrec.audit import sentences
from fairrec.audit.sentences import Subject, Wording
from fairrec.audit.spec import System
from fairrec.audit.summary import Summary
from fairrec.base import InputError
from fairrec.data.groups import Groups
from fairrec.metrics.chance import Topic, threshold
from fairrec.steps import Align, Balance
from fairrec.steps.step import Step

CAVEATS = (
    "An audit shows that groups differ, not why. A recommender may mirror a difference in what "
    "people rated, or add to it.",
    "No finding is not proof of no difference: small groups hide large ones, and only the chosen "
    "attribute was looked at.",
    "Accuracy is measured on what people happened to rate. It cannot see what they would have "
    "liked but never met, nor how recommendations change them over time.",
    "Intervals resample users and hold the trained models fixed.",
    "These are measurements, not a verdict on what is fair or lawful.",
)


@dataclass(frozen=True)
class Finding:
    system: str
    topic: Topic | Literal["concentration"]
    size: float
    """From 0 to 1, so that topics can be ordered: a KS, or one less the smaller over the larger."""
    sentence: str
    detail: str
    remedy: str


CURES: dict[Topic, Step] = {"scores": Align(), "exposure": Balance()}


def subjects(systems: Mapping[str, System]) -> list[str]:
    """The systems that are not a remedy for another one of the audit."""
    return [n for n, s in systems.items() if not any(s.remedies(base) for base in systems.values())]


def find(
    systems: Mapping[str, System],
    summaries: Mapping[str, Summary],
    groups: Groups,
    attempt: Callable[[str, System], Summary] | None,
) -> list[Finding]:
    """The findings, largest first. `attempt` measures a remedy that the audit lacks."""
    names = subjects(systems)
    bar = threshold(trial for name in names for trial in summaries[name].trials.values())
    findings = []
    for name in names:
        subject = Subject(name, summaries[name], groups)
        for topic, trial in subject.summary.trials.items():
            beyond = [groups.labels[g] for g in np.flatnonzero(trial.observed > bar)]
            if len(groups.labels) == 2 and beyond:
                beyond = list(groups.labels)
            if beyond and (words := sentences.WORDINGS[topic](subject, beyond)):
                remedy = _remedy(name, topic, words, systems, summaries, attempt)
                findings.append(Finding(name, topic, *words[:3], remedy))
    return sorted(findings, key=lambda finding: -finding.size)


def concentration(
    systems: Mapping[str, System], summaries: Mapping[str, Summary]
) -> Iterator[Finding]:
    """How alike each system's lists are. This compares no groups, so it needs no test."""
    for name in subjects(systems):
        if (words := sentences.concentration(name, summaries[name])) is None:
            continue
        remedy = "No remedy is part of this audit yet. A diversify step would measure one."
        best = summaries[name].value("mil")
        for other, summary in _declared(name, systems, summaries).items():
            if not systems[other].uses_groups and summary.value("mil") > best:
                best, cost = summary.value("mil"), sentences.cost(summaries[name], summary, "ndcg")
                remedy = f"“{other}” raises MIL to {best:.3f}{cost}."
        yield Finding(name, "concentration", *words[:3], remedy)


def _declared(
    name: str, systems: Mapping[str, System], summaries: Mapping[str, Summary]
) -> dict[str, Summary]:
    return {other: summaries[other] for other, s in systems.items() if s.remedies(systems[name])}


def _remedy(
    name: str,
    topic: Topic,
    words: Wording,
    systems: Mapping[str, System],
    summaries: Mapping[str, Summary],
    attempt: Callable[[str, System], Summary] | None,
) -> str:
    """The audit's own remedy if it leaves a third or less; else the step made for this topic."""
    base = summaries[name]

    def left(summary: Summary) -> float:
        return float(np.nan_to_num(abs(summary.value(words.metric, words.group)), nan=np.inf))

    declared = {f"“{other}”": s for other, s in _declared(name, systems, summaries).items()}
    options = {title: s for title, s in declared.items() if left(s) <= left(base) / 3}
    if not options:
        if (step := CURES.get(topic)) is None:
            return "None of fairrec's remedies applies to this difference."
        if attempt is None:
            return f"The {step.kind} step is made for this, and was not measured."
        try:
            options = {f"Adding the {step.kind} step": attempt(name, systems[name].then(step))}
        except InputError as error:
            return f"No remedy applies here. {error}"
    title, summary = min(options.items(), key=lambda option: left(option[1]))
    if not left(summary) < left(base):
        return f"{title} was measured and does not help, so no remedy applies."
    before, after = left(base), left(summary)
    effect = f"{'KS' if topic == 'scores' else 'the gap'} from {before:.3f} to {after:.3f}"
    if topic == "exposure":
        effect = f"the gap from {100 * before:.1f} to {100 * after:.1f} points"
    cost = sentences.cost(base, summary, "auc" if topic == "scores" else "ndcg")
    return f"{title} takes {effect}{cost}."
