"""Plain sentences about the differences that are more than chance, each with a measured remedy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fairrec.audit.spec import System
from fairrec.audit.summary import Summary
from fairrec.base import InputError
from fairrec.metrics import METRICS
from fairrec.metrics.chance import Topic, threshold
from fairrec.metrics.intervals import Estimate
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


class Subject(NamedTuple):
    """A system under audit, and the people behind its groups."""

    name: str
    summary: Summary
    sizes: pd.DataFrame

    def rest(self, group: str) -> str:
        others = [label for label in self.sizes.index if label != group]
        return f"“{others[0]}”" if len(others) == 1 else "everyone else"

    def people(self, group: str, judged: bool = False) -> str:
        """How many users stand on each side of a comparison."""
        users = self.sizes["users"]
        if judged:
            users = users.index.to_series().map(lambda g: self.summary.value("users", g))
        return f"{users[group]:,.0f} and {users.drop(group).sum():,.0f} users"


class Wording(NamedTuple):
    size: float
    sentence: str
    detail: str
    metric: str
    """What a remedy has to shrink, and in which group."""
    group: str = ""


def span(estimate: Estimate, form: str = ".3f") -> str:
    """The interval, in brackets."""
    if np.isnan(estimate.low):
        return "(too few users for an interval)"
    return f"({estimate.low:{form}} to {estimate.high:{form}})"


def _scores(subject: Subject, groups: list[str]) -> Wording | None:
    summary, ks = subject.summary, subject.summary.get("ks")
    if ks is None or not ks.low > 0:
        return None
    pair = summary.curves["pairs"].iloc[0][["group", "other"]]
    lower, higher = sorted(pair, key=lambda group: summary.value("mean_score", group))
    users = subject.sizes["users"]
    return Wording(
        ks.value,
        f"“{subject.name}” scores “{lower}” and “{higher}” differently: at some threshold, the "
        f"shares that pass are {100 * ks.value:.1f} points apart {span(_times(ks, 100), '.1f')}.",
        f"That is KS {ks.value:.3f}. Mean scores are {summary.value('mean_score', lower):.3g} and "
        f"{summary.value('mean_score', higher):.3g}, from {users[lower]:,} and {users[higher]:,} users.",
        "ks",
    )


def _per_user(metric: str, phrase: str) -> Callable[[Subject, list[str]], Wording | None]:
    def word(subject: Subject, groups: list[str]) -> Wording | None:
        summary = subject.summary
        clear = [g for g in groups if _excludes_zero(summary.get(f"{metric}_gap", g))]
        ratios = {g: r for g in clear if (r := summary.get(f"{metric}_ratio", g))}
        if not ratios:
            return None
        # Between two groups, speak of the one that gets less.
        group = max(ratios, key=lambda g: (round(_size(ratios[g].value), 9), -ratios[g].value))
        change, way = _change(ratios[group])
        detail = (
            f"{METRICS[metric].label} is {summary.value(metric, group):.3f} against "
            f"{summary.value(metric, group) - summary.value(f'{metric}_gap', group):.3f}, "
            f"from {subject.people(group, judged=metric == 'ndcg')}."
        )
        if equal := summary.get(f"{metric}_equal_activity_ratio", group):
            left, left_way = _change(equal)
            detail += f" At equal activity it is {left.value:.0%} {left_way} {span(left, '.0%')}."
        claim = phrase.format(change=f"{change.value:.0%} {way}")
        sentence = (
            f"Lists from “{subject.name}” for “{group}” {claim} than those for "
            f"{subject.rest(group)} {span(change, '.0%')}."
        )
        return Wording(_size(ratios[group].value), sentence, detail, f"{metric}_gap", group)

    return word


def _exposure(subject: Subject, groups: list[str]) -> Wording | None:
    summary = subject.summary
    clear = [group for group in groups if _excludes_zero(summary.get("exposure_gap", group))]
    if not clear:
        return None
    gaps = {group: summary.value("exposure_gap", group) for group in clear}
    group = max(gaps, key=lambda g: (round(abs(gaps[g]), 9), -gaps[g]))
    share, due = summary.estimates["exposure_share", group], summary.value("catalogue_share", group)
    detail = f"From the lists of {summary.users:,} users."
    if history := summary.get("history_share", group):
        detail += f" The group is {history.value:.1%} of what a user has rated, on average."
    return Wording(
        _size(share.value / due) if due else 1,
        f"“{subject.name}” gives items in “{group}” {share.value:.1%} of exposure "
        f"{span(share, '.1%')}, though they are {due:.1%} of the catalogue.",
        detail,
        "exposure_gap",
        group,
    )


WORDINGS: dict[Topic, Callable[[Subject, list[str]], Wording | None]] = {
    "scores": _scores,
    "accuracy": _per_user("ndcg", "are {change} accurate"),
    "popularity": _per_user("popularity", "hold {change} popular items"),
    "exposure": _exposure,
}
CURES: dict[Topic, Step] = {"scores": Align(), "exposure": Balance()}


def subjects(systems: Mapping[str, System]) -> list[str]:
    """The systems that are not a remedy for another one of the audit."""
    return [n for n, s in systems.items() if not any(s.remedies(base) for base in systems.values())]


def find(
    systems: Mapping[str, System],
    summaries: Mapping[str, Summary],
    sizes: pd.DataFrame,
    attempt: Callable[[str, System], Summary] | None,
) -> list[Finding]:
    """The findings, largest first. `attempt` measures a remedy that the audit lacks."""
    names, sizes = subjects(systems), sizes.set_index("group")
    bar = threshold(trial for name in names for trial in summaries[name].trials.values())
    findings = []
    for name in names:
        subject = Subject(name, summaries[name], sizes)
        for topic, trial in subject.summary.trials.items():
            beyond = list(sizes.index[trial.observed > bar])
            if len(sizes) == 2 and beyond:
                beyond = list(sizes.index)
            if beyond and (words := WORDINGS[topic](subject, beyond)):
                remedy = _remedy(name, topic, words, systems, summaries, attempt)
                findings.append(Finding(name, topic, *words[:3], remedy))
    return sorted(findings, key=lambda finding: -finding.size)


def concentration(
    systems: Mapping[str, System], summaries: Mapping[str, Summary]
) -> Iterator[Finding]:
    """How alike each system's lists are. That is no difference between groups, so it needs no test."""
    for name in subjects(systems):
        summary = summaries[name]
        if (mil := summary.get("mil")) is None:
            continue
        shared = Estimate(1 - mil.value, 1 - mil.high, 1 - mil.low)
        sentence = f"Two users' lists from “{name}” share {shared.value:.1%} of their items {span(shared, '.1%')}."
        detail = f"That is MIL {mil.value:.3f}, from {summary.users:,} users."
        if coverage := summary.get("coverage"):
            detail += f" All lists together hold {coverage.value:.1%} of the catalogue {span(coverage, '.1%')}."
        remedy = "The Rerank page measures what more diverse lists would cost."
        spreading = {
            n: s
            for n, s in _declared(name, systems, summaries).items()
            if not systems[n].uses_groups
        }
        if spreading and (best := max(spreading, key=lambda n: spreading[n].value("mil"))):
            if (reached := spreading[best].value("mil")) > mil.value:
                remedy = f"“{best}” raises MIL to {reached:.3f}{_cost(summary, spreading[best], 'ndcg')}."
        yield Finding(name, "concentration", shared.value, sentence, detail, remedy)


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
    """The audit's own remedy if one halves the difference; else the step made for this topic."""
    base = summaries[name]

    def left(summary: Summary) -> float:
        return float(np.nan_to_num(abs(summary.value(words.metric, words.group)), nan=np.inf))

    declared = {f"“{other}”": s for other, s in _declared(name, systems, summaries).items()}
    options = {title: s for title, s in declared.items() if left(s) <= left(base) / 2}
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
    form, what = (".3f", "KS") if topic == "scores" else (".3f", "the gap")
    scale, form, unit = (100, ".1f", " points") if topic == "exposure" else (1, form, "")
    effect = f"{what} from {scale * left(base):{form}} to {scale * left(summary):{form}}{unit}"
    return f"{title} takes {effect}{_cost(base, summary, 'auc' if topic == 'scores' else 'ndcg')}."


def _cost(before: Summary, after: Summary, metric: str) -> str:
    old, new = before.get(metric), after.get(metric)
    if old is None or new is None or not old.value:
        return "; its cost in accuracy needs held-out data"
    change, way = _change(new / old)
    verb = "costs" if way == "less" else "gains"
    return f", and {verb} {change.value:.1%} of {METRICS[metric].label} {span(change, '.1%')}"


def _change(ratio: Estimate) -> tuple[Estimate, str]:
    """A ratio as "so much less" or "so much more"."""
    if ratio.value < 1:
        return Estimate(1 - ratio.value, 1 - ratio.high, min(1 - ratio.low, 1)), "less"
    return Estimate(ratio.value - 1, ratio.low - 1, ratio.high - 1), "more"


def _size(ratio: float) -> float:
    return 1 - min(ratio, 1 / ratio) if ratio > 0 else 1


def _times(estimate: Estimate, factor: float) -> Estimate:
    return Estimate(estimate.value * factor, estimate.low * factor, estimate.high * factor)


def _excludes_zero(gap: Estimate | None) -> bool:
    return gap is not None and (gap.low > 0 or gap.high < 0)
