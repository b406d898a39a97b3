"""How a difference is put into words, with its interval and the people behind it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairrec.audit.summary import Summary
from fairrec.data.groups import Groups
from fairrec.metrics import METRICS
from fairrec.metrics.chance import Topic
from fairrec.metrics.evidence import Kind
from fairrec.metrics.intervals import Estimate


class Subject(NamedTuple):
    """A system under audit, and the people behind its groups."""

    name: str
    summary: Summary
    groups: Groups

    def quote(self, group: str) -> str:
        """A group's name; after its attribute's, if it would say nothing alone."""
        bare = re.fullmatch(
            r"(?i)[\d.+-]+( to \d+| or less| or more)?|true|false|yes|no|none", group
        )
        return f"“{self.groups.name}: {group}”" if bare else f"“{group}”"

    def rest(self, group: str) -> str:
        others = [label for label in self.groups.labels if label != group]
        return self.quote(others[0]) if len(others) == 1 else "everyone else"

    def people(self, group: str, kind: Kind) -> str:
        """How many users stand on each side of a comparison."""
        users = self.summary.people[kind]
        others = sum(users[label] for label in self.groups.labels if label != group)
        return f"{users[group]:,} and {others:,} users"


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
    users = summary.people["scored"]
    people = (
        f"{users[lower]:,} and {users[higher]:,}"
        if min(users[lower], users[higher]) < 0.9 * users[""]
        else f"{users['']:,}"
    )
    return Wording(
        ks.value,
        f"“{subject.name}” scores {subject.quote(lower)} and {subject.quote(higher)} "
        f"differently: at some threshold, the shares that pass are {100 * ks.value:.1f} points "
        f"apart {span(_times(ks, 100), '.1f')}.",
        f"That is KS {ks.value:.3f}. Mean scores are {summary.value('mean_score', lower):#.3g} and "
        f"{summary.value('mean_score', higher):#.3g}, from {people} users.",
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
            f"from {subject.people(group, 'judged' if metric == 'ndcg' else 'listed')}."
        )
        if equal := summary.get(f"{metric}_equal_activity_ratio", group):
            left, left_way = _change(equal)
            detail += f" At equal activity it is {left.value:.0%} {left_way} {span(left, '.0%')}."
        claim = phrase.format(change=f"{change.value:.0%} {way}")
        sentence = (
            f"Lists from “{subject.name}” for {subject.quote(group)} {claim} than those for "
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
    detail = f"From the lists of {summary.people['listed']['']:,} users."
    if summary.censored:
        detail += " Shares are among the groups that are large enough to judge."
    if history := summary.get("history_share", group):
        detail += f" The group is {history.value:.1%} of what a user has rated, on average."
    return Wording(
        _size(share.value / due) if due else 1,
        f"“{subject.name}” gives items in {subject.quote(group)} {share.value:.1%} of exposure "
        f"{span(share, '.1%')}, though they are {due:.1%} of the catalogue.",
        detail,
        "exposure_gap",
        group,
    )


WORDINGS: dict[Topic, Callable[[Subject, list[str]], Wording | None]] = {
    "scores": _scores,
    "accuracy": _per_user("ndcg", "are {change} accurate"),
    "popularity": _per_user("popularity", "hold items that are {change} popular"),
    "exposure": _exposure,
}


def concentration(name: str, summary: Summary) -> Wording | None:
    if (mil := summary.get("mil")) is None:
        return None
    shared = Estimate(1 - mil.value, 1 - mil.high, 1 - mil.low)
    sentence = (
        f"Two users' lists from “{name}” share {shared.value:.1%} of their items "
        f"{span(shared, '.1%')}."
    )
    detail = f"That is MIL {mil.value:.3f}, from {summary.people['listed']['']:,} users."
    if coverage := summary.get("coverage"):
        detail += (
            f" All lists together hold {coverage.value:.1%} of the catalogue "
            f"{span(coverage, '.1%')}."
        )
    return Wording(shared.value, sentence, detail, "mil")


def cost(before: Summary, after: Summary, metric: str) -> str:
    """The end of a sentence about a remedy: what it does to accuracy."""
    old, new = before.get(metric), after.get(metric)
    if old is None or new is None or not old.value:
        why = (
            "cannot be measured on this held-out data" if before.heldout else "needs held-out data"
        )
        return f"; its cost in accuracy {why}"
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
