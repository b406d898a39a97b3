"""One system against the baseline: a picture, a table and a few sentences."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from fairrec.audit.findings import Finding
from fairrec.audit.result import Result
from fairrec.changes.answers import Answer, Change
from fairrec.charts import forest
from fairrec.charts.chart import NEUTRAL, Chart, shortened
from fairrec.charts.forest import Point, Style
from fairrec.checks.check import CHANGE
from fairrec.checks.comparison import Group
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import METRICS, TOPICS
from fairrec.words.changes import ONE_OF_MANY, changes_frame, form_of, moved, subject_of

MOST_GROUPS = 4
"""The picture has at most this many groups for one metric."""

STYLES: dict[Answer, Style] = {
    "worse": Style("#D55E00", "circle"),
    "better": Style("#009E73", "triangle-up"),
    "higher": Style("#0072B2", "square"),
    "lower": Style("#0072B2", "diamond"),
    "unclear": Style(NEUTRAL, "circle-open"),
    "not worse": Style(NEUTRAL, "triangle-up-open"),
    "no change that matters": Style(NEUTRAL, "circle"),
}

LEGEND = (
    "Brackets hold a 95% interval for one change. An answer allows for all of the audit's checks, "
    "as its verdict does."
)
_NOT_WORSE = "A loss as large as the margin is ruled out. Any gain could still be chance."
_AGAINST_DUE = (
    "A share is worse if it moved further from what the group is due, up or down. "
    "The picture shows that part of the change."
)


def main_changes(result: Result, name: str) -> list[Change]:
    """List the changes that are checked, and those of each topic's metric for everyone.

    Of many groups, only the gravest few are listed.
    """
    of_topics, by_metric = {topic.metric.name for topic in TOPICS.values()}, defaultdict(list)
    for change in result.assessment.versions[name].changes.values():
        is_undirected = METRICS[change.metric].better is None and change.group == EVERYONE
        if change.verdict or (change.metric in of_topics and is_undirected):
            by_metric[change.metric].append(change)

    def severity_key(change: Change) -> tuple[bool, bool, int, float]:
        """Everyone comes first, then findings, and then the rest by answer and by size."""
        answer = list(STYLES).index(change.answer)
        return (
            change.group != EVERYONE,
            change.verdict != "finding",
            answer,
            -abs(change.size.value),
        )

    def gravest(changes: list[Change]) -> list[Change]:
        kept = sorted(changes, key=severity_key)[: MOST_GROUPS + (changes[0].group == EVERYONE)]
        return [change for change in changes if change in kept]

    order = [metric for metric in METRICS if metric in by_metric]
    return [change for metric in order for change in gravest(by_metric[metric])]


def summary(result: Result, name: str) -> str:
    """Say what got worse, what got better and what is unclear, and then what the scan adds."""
    scanned = [f"The scan adds: {f.sentence}" for f in scan_findings(result, name) if not f.period]
    return " ".join([_comparison(result, name), *scanned])


def scan_findings(result: Result, name: str) -> list[Finding]:
    """List the changes that a scan found in groups of other attributes."""
    return [f for f in result.findings if f.attribute and (f.topic, f.system) == (CHANGE, name)]


def _comparison(result: Result, name: str) -> str:
    against = f"Against “{result.spec.evaluation.baseline}”, “{name}”"
    by_answer: dict[Answer, list[Change]] = defaultdict(list)
    for change in result.assessment.versions[name].changes.values():
        if change.verdict and not change.obstacle:
            by_answer[change.answer].append(change)
    if not by_answer:
        return f"{against} has nothing that can be judged."
    clear: tuple[Answer, ...] = ("worse", "better")
    parts = [f"is {x} on {_listed(result.attribute, by_answer[x])}" for x in clear if by_answer[x]]
    if parts and (spared := [c for c in by_answer["not worse"] if c.group == EVERYONE]):
        parts.append(f"is not worse on {_listed(result.attribute, spared)}")
    unclear = by_answer["unclear"]
    doubt = f" The data leave open {_listed(result.attribute, unclear)}." if unclear else ""
    if parts:
        return f"{against} {'. It '.join(parts)}.{doubt}"
    if doubt:
        return f"{against} is not clearly better or worse on anything that is checked.{doubt}"
    if any(by_answer[x] for x in by_answer if x != "no change that matters"):
        return f"{against} is not worse by as much as the margin on anything that is checked."
    return f"{against} is neither better nor worse by as much as the margin on anything checked."


def _listed(attribute: str, changes: list[Change]) -> str:
    """Name the metrics. A group is named only if its metric is not named for everyone."""
    overall = {change.metric for change in changes if change.group == EVERYONE}
    groups: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.group == EVERYONE or change.metric not in overall:
            groups[change.metric].append(change)

    def named(name: str, own: list[Change]) -> str:
        metric = METRICS[name]
        if len(own) > 1:
            return f"{subject_of(metric, Group())} for {len(own)} groups"
        has_groups = attribute and metric.change.by_group and metric.variants and name in overall
        return subject_of(metric, Group(attribute, own[0].group)) + (
            " overall" if has_groups else ""
        )

    names = [named(metric, own) for metric, own in groups.items()]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def label(change: Change) -> str:
    """Without a group, a gap or ratio is that between the two groups that are furthest apart."""
    name = METRICS[change.metric].label
    if change.group != EVERYONE:
        return name
    return name.replace(", ratio", ", lowest group over highest").replace(", gap", ", widest gap")


def table(changes: Iterable[Change]) -> pd.DataFrame:
    rows = []
    for change in changes:
        metric, levels = METRICS[change.metric], change.details.plain
        form = form_of(metric, levels.before, levels.after)
        values = f"{levels.before:z{form}}", f"{levels.after:z{form}}", moved(metric, levels)
        rows.append((label(change), change.group, *values, _answer(change), change.verdict or ""))
    columns = ["Metric", "Group", "Baseline", "This system", "Change", "Answer", "Verdict"]
    return pd.DataFrame(rows, columns=columns)


def _answer(change: Change) -> str:
    if change.obstacle:
        return "not comparable"
    return change.answer + ", at equal position" * bool(change.details.at_equal_position)


def remarks(changes: Iterable[Change]) -> list[str]:
    """Explain each answer that does not follow from the numbers beside it."""
    labels: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for change in changes:
        if change.obstacle:
            labels["Not comparable", change.obstacle][METRICS[change.metric].label] = None
        elif change.doubt == "many":
            why = f"The interval excludes 0, but {ONE_OF_MANY}."
            labels["Unclear", why][METRICS[change.metric].label] = None
        elif change.answer == "not worse":
            labels["Not worse", _NOT_WORSE][METRICS[change.metric].label] = None
        if change.verdict and METRICS[change.metric].change.yardsticks:
            labels["Judged against its due", _AGAINST_DUE][METRICS[change.metric].label] = None
    return [f"{lead}: {'; '.join(names)}. {why}" for (lead, why), names in labels.items()]


def picture(result: Result, name: str) -> Chart | None:
    """Draw each of the main changes, with the interval that its answer rests on."""
    shown = [change for change in main_changes(result, name) if not change.obstacle]
    if not shown:
        return None
    margin = result.spec.evaluation.margin
    points: dict[Answer, list[Point]] = {answer: [] for answer in STYLES}
    for row, change in enumerate(shown):
        tooltip = moved(METRICS[change.metric], change.details.plain)
        points[change.answer].append(Point(row, change.size, tooltip))
    traces = [forest.points(answer, STYLES[answer], own) for answer, own in points.items() if own]
    end = 1.1 * forest.extent((change.size for change in shown), margin)
    rows = [f"{label(c)} · {shortened(c.group)}" if c.group else label(c) for c in shown]
    x = forest.size_axis("Change, as a share of the larger value (KS and ratios: in points)", end)
    y = forest.row_axis("Metric", rows)
    figure = forest.figure(traces, x, y, margin, height=120 + 26 * len(rows))
    every = changes_frame({name: result.assessment.versions[name]})
    return Chart("changes", "Against the baseline", summary(result, name), figure, every)
