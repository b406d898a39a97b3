"""One system against the baseline: a picture, a table and a few sentences."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from fairrec.audit.change_words import form_of, moved, topic_of
from fairrec.audit.changes import GATED_BY_GROUP, TOPIC
from fairrec.audit.findings import Finding
from fairrec.audit.result import Result
from fairrec.audit.versions import Answer, Change, changes_frame, family_of
from fairrec.charts import forest
from fairrec.charts.chart import NEUTRAL, Chart, shortened
from fairrec.charts.forest import Point, Style
from fairrec.checks.sentences import Subject
from fairrec.checks.verdicts import Verdict
from fairrec.metrics import METRICS
from fairrec.metrics.metric import EVERYONE

NAME = "changes"
MOST_GROUPS = 4
"""Of one metric, in the picture."""
CLEARLY = 1.5
"""A change of this many half-intervals is about three standard errors."""
RESTATED = ("ndcg", "hamming", "herfindahl", "no_list")
"""Metrics whose change the checked ones say already."""
ALSO_SHOWN = ("popularity", "leakage", "intra_list_diversity")
"""Metrics that are not checked, and are shown however they moved."""

STYLES: dict[Answer, Style] = {
    "worse": Style("#D55E00", "circle"),
    "better": Style("#009E73", "triangle-up"),
    "higher": Style("#0072B2", "square"),
    "lower": Style("#0072B2", "diamond"),
    "unclear": Style(NEUTRAL, "circle-open"),
    "no change that matters": Style(NEUTRAL, "circle"),
}

LEGEND = (
    "Each answer rests on its own 95% interval, so among many a few will be off by chance. The "
    "verdict under “Got worse?” allows for all of the audit's checks."
)


def verdicts(result: Result, name: str) -> dict[tuple[str, str], Verdict]:
    """By metric and group, for the changes that are checked."""
    checks = (c for c in result.assessment.checks if (c.topic, c.system) == (TOPIC, name))
    return {(c.metric, c.group): c.verdict for c in checks if c.baseline and c.metric}


def _is_worth_showing(change: Change) -> bool:
    """Whether to show a change that is not checked. A gap or ratio is left to the checked one."""
    is_clear = change.answer in ("worse", "better") and family_of(change.metric) == change.metric
    is_new = is_clear and change.metric not in RESTATED
    return change.group == EVERYONE and (is_new or change.metric in ALSO_SHOWN)


def main_changes(result: Result, name: str) -> list[Change]:
    """Those that are checked, or clearly better or worse. Of many groups, the gravest few."""
    checked, by_metric = verdicts(result, name), defaultdict(list)
    for key, change in result.assessment.versions[name].changes.items():
        if key in checked or _is_worth_showing(change):
            by_metric[change.metric].append(change)

    def gravity(change: Change) -> tuple[bool, bool, int, float]:
        """Everyone first, then findings, then by answer and by size."""
        is_finding = checked.get((change.metric, change.group)) == "finding"
        answer = list(STYLES).index(change.answer)
        return change.group != EVERYONE, not is_finding, answer, -abs(change.size.value)

    def gravest(changes: list[Change]) -> list[Change]:
        kept = sorted(changes, key=gravity)[: MOST_GROUPS + (changes[0].group == EVERYONE)]
        return [change for change in changes if change in kept]

    order = [metric for metric in METRICS if metric in by_metric]
    return [change for metric in order for change in gravest(by_metric[metric])]


def summary(result: Result, name: str) -> str:
    """What got worse, what got better and what is unclear, and then what the scan adds."""
    scanned = [f"The scan adds: {f.sentence}" for f in scan_findings(result, name) if not f.period]
    return " ".join([_comparison(result, name), *scanned])


def scan_findings(result: Result, name: str) -> list[Finding]:
    """The changes that a scan found in groups of other attributes."""
    return [f for f in result.findings if f.attribute and (f.topic, f.system) == (TOPIC, name)]


def _comparison(result: Result, name: str) -> str:
    against = f"Against “{result.spec.evaluation.baseline}”, “{name}”"
    if not (checked := verdicts(result, name)):
        return f"{against} has nothing that can be judged."
    claims: dict[tuple[str, str], list[Change]] = defaultdict(list)
    unclear = []
    for key, change in result.assessment.versions[name].changes.items():
        verdict = None if change.obstacle else checked.get(key)
        if change.answer in ("worse", "better") and (verdict or _is_worth_showing(change)):
            claims[change.answer, "is" if _is_sure(change, verdict) else "may be"].append(change)
        elif change.answer == "unclear" and verdict:
            unclear.append(change)

    subject = Subject(name, result.attribute)
    parts = [
        f"{verb} {answer} on {_listed(subject, claims[answer, verb])}"
        for answer in ("worse", "better")
        for verb in ("is", "may be")
        if claims[answer, verb]
    ]
    doubt = f" The data leave open {_listed(subject, unclear)}." if unclear else ""
    if parts:
        return f"{against} {'. It '.join(parts)}.{doubt}"
    if doubt:
        return f"{against} is not clearly better or worse on anything that is checked.{doubt}"
    return f"{against} is neither better nor worse by as much as the margin on anything checked."


def _is_sure(change: Change, verdict: Verdict | None) -> bool:
    """Whether a change is more than one of many intervals missing 0 by chance.

    A verdict says only whether something got worse, and a change that is not checked has none.
    """
    if verdict and change.answer == "worse":
        return verdict not in ("unclear", "none")
    if verdict and change.group == EVERYONE:  # these are few
        return True
    half_interval = (change.size.high - change.size.low) / 2
    return abs(change.size.value) > CLEARLY * half_interval


def _listed(subject: Subject, changes: list[Change]) -> str:
    """A group is named only if its metric is not, for everyone."""
    overall = {change.metric for change in changes if change.group == EVERYONE}
    groups: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.group == EVERYONE or change.metric not in overall:
            groups[change.metric].append(change)

    def named(metric: str, own: list[Change]) -> str:
        if len(own) > 1:
            return f"{topic_of(subject, metric, EVERYONE)} for {len(own)} groups"
        has_groups = subject.attribute and metric in GATED_BY_GROUP and metric in overall
        return topic_of(subject, metric, own[0].group) + (" overall" if has_groups else "")

    names = [named(metric, own) for metric, own in groups.items()]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def label(change: Change) -> str:
    """Without a group, a gap or ratio is that between the two groups that are furthest apart."""
    name = METRICS[change.metric].label
    if change.group != EVERYONE:
        return name
    return name.replace(", ratio", ", lowest group over highest").replace(", gap", ", widest gap")


def table(result: Result, name: str, changes: Iterable[Change]) -> pd.DataFrame:
    checked, rows = verdicts(result, name), []
    for change in changes:
        levels = change.before, change.after
        form = form_of(change.metric, *levels)
        rows.append(
            (
                label(change),
                change.group,
                *(f"{level:z{form}}" for level in levels),
                moved(change.metric, change.difference, *levels),
                _answer(change),
                checked.get((change.metric, change.group), ""),
            )
        )
    columns = ["Metric", "Group", "Baseline", "This system", "Change", "Answer", "Got worse?"]
    return pd.DataFrame(rows, columns=columns)


def _answer(change: Change) -> str:
    if change.obstacle:
        return "not comparable"
    return f"{change.answer}, at equal position" if change.remark else change.answer


def obstacles(changes: Iterable[Change]) -> list[str]:
    """Why some metrics do not compare, with each reason said once."""
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for change in changes:
        if change.obstacle:
            labels[change.obstacle][METRICS[change.metric].label] = None
    return [f"Not comparable: {', '.join(names)}. {why}" for why, names in labels.items()]


def picture(result: Result, name: str) -> Chart | None:
    """A row for each of the main changes, as a share of the larger value."""
    shown = [change for change in main_changes(result, name) if not change.obstacle]
    if not shown:
        return None
    margin = result.spec.evaluation.margin
    points: dict[Answer, list[Point]] = {answer: [] for answer in STYLES}
    for row, change in enumerate(shown):
        tooltip = moved(change.metric, change.difference, change.before, change.after)
        points[change.answer].append(Point(row, change.size, tooltip))
    traces = [forest.points(answer, STYLES[answer], own) for answer, own in points.items() if own]
    end = 1.1 * forest.extent((change.size for change in shown), margin)
    rows = [f"{label(c)} · {shortened(c.group)}" if c.group else label(c) for c in shown]
    x = forest.size_axis("Change, as a share of the larger value (KS and ratios: in points)", end)
    y = forest.row_axis("Metric", rows)
    figure = forest.figure(traces, x, y, margin, height=120 + 26 * len(rows))
    every = changes_frame([result.assessment.versions[name]])
    return Chart(NAME, "Against the baseline", summary(result, name), figure, every)
