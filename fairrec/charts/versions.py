"""One system against the baseline: a picture, a table and a few sentences."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairrec import text
from fairrec.audit.change_words import form_of, moved, topic_of
from fairrec.audit.changes import GATED_BY_GROUP, TOPIC
from fairrec.audit.findings import Finding
from fairrec.audit.result import Result
from fairrec.audit.versions import Answer, Change, changes_frame, family_of
from fairrec.charts.chart import NEUTRAL, Chart, Trace, axis, plot, values
from fairrec.charts.checks import margin_band
from fairrec.checks.sentences import Subject
from fairrec.checks.verdicts import VERDICTS, Verdict
from fairrec.metrics import METRICS
from fairrec.metrics.metric import EVERYONE

NAME = "changes"
MOST_GROUPS = 4
"""Of one metric, in the picture."""
CLEARLY = 1.5
"""A change of this many half-intervals is about three standard errors."""
RESTATED = ("ndcg", "hamming", "herfindahl", "no_list")
ALSO_SHOWN = ("popularity", "leakage", "intra_list_diversity")

STYLES: dict[Answer, tuple[str, str]] = {
    "worse": ("#D55E00", "circle"),
    "better": ("#009E73", "triangle-up"),
    "higher": ("#0072B2", "square"),
    "lower": ("#0072B2", "diamond"),
    "unclear": (NEUTRAL, "circle-open"),
    "no change that matters": (NEUTRAL, "circle"),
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
    """Though it is not checked. A gap or ratio is left to the checked one of its kind."""
    is_clear = change.answer in ("worse", "better") and family_of(change.metric) == change.metric
    is_new = is_clear and change.metric not in RESTATED
    return change.group == EVERYONE and (is_new or change.metric in ALSO_SHOWN)


def main_changes(result: Result, name: str) -> list[Change]:
    """Those that are checked, or clearly better or worse. Of many groups, the gravest few."""
    checked, by_metric = verdicts(result, name), defaultdict(list)
    for key, change in result.assessment.versions[name].changes.items():
        if key in checked or _is_worth_showing(change):
            by_metric[change.metric].append(change)

    def gravity(change: Change) -> tuple[bool, int, int, float]:
        verdict = VERDICTS.index(checked.get((change.metric, change.group), "none"))
        said = list(STYLES).index(change.answer)
        return change.group != EVERYONE, min(verdict, 1), said, -abs(change.size.value)

    def gravest(changes: list[Change]) -> list[Change]:
        kept = sorted(changes, key=gravity)[: MOST_GROUPS + (changes[0].group == EVERYONE)]
        return [change for change in changes if change in kept]

    order = [metric for metric in METRICS if metric in by_metric]
    return [change for metric in order for change in gravest(by_metric[metric])]


def summary(result: Result, name: str) -> str:
    """What got worse, what got better and what is unclear."""
    subject, checked = Subject(name, result.attribute), verdicts(result, name)
    changes = result.assessment.versions[name].changes
    found: dict[str, list[Change]] = defaultdict(list)
    for key, change in changes.items():
        if key in checked and not change.obstacle:
            found[_claim(change, checked[key])].append(change)
        elif _is_worth_showing(change) and change.answer in ("worse", "better"):
            found[_claim(change, None)].append(change)
    leads = ("is worse on", "may be worse on", "is better on", "may be better on")
    parts = [f"{lead} {_listed(subject, found[lead])}" for lead in leads if found[lead]]
    against = f"Against “{result.spec.evaluation.baseline}”, “{name}”"
    scanned = [f.sentence for f in scan_findings(result, name) if not f.period]
    return " ".join(
        [
            _of_checked(subject, against, parts, found["unclear"], bool(checked)),
            *(f"The scan adds: {x}" for x in scanned),
        ]
    )


def scan_findings(result: Result, name: str) -> list[Finding]:
    """The changes that a scan found in groups of other attributes."""
    return [f for f in result.findings if f.attribute and (f.topic, f.system) == (TOPIC, name)]


def _of_checked(
    subject: Subject, against: str, parts: list[str], unclear: list[Change], is_judged: bool
) -> str:
    if not is_judged:
        return f"{against} has nothing that can be judged."
    doubt = f" The data leave open {_listed(subject, unclear)}." if unclear else ""
    if parts:
        return f"{against} {'. It '.join(parts)}.{doubt}"
    if doubt:
        return f"{against} is not clearly better or worse on anything that is checked.{doubt}"
    return f"{against} is neither better nor worse by as much as the margin on anything checked."


def _claim(change: Change, verdict: Verdict | None) -> str:
    """It is hedged where chance could have made one of many intervals miss 0."""
    if change.answer not in ("worse", "better"):
        return change.answer
    value, low, high = change.size
    is_sure = verdict not in ("unclear", "none")
    if change.answer == "better" or verdict is None:
        is_sure = (bool(verdict) and change.group == EVERYONE) or abs(value) > CLEARLY * (
            high - low
        ) / 2
    return f"{'is' if is_sure else 'may be'} {change.answer} on"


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
        return topic_of(subject, metric, own[0].group) + " overall" * bool(has_groups)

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
                "not comparable"
                if change.obstacle
                else change.answer + ", at equal position" * bool(change.remark),
                checked.get((change.metric, change.group), ""),
            )
        )
    columns = ["Metric", "Group", "Baseline", "This system", "Change", "Answer", "Got worse?"]
    return pd.DataFrame(rows, columns=columns)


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
    placed: dict[Answer, list[tuple[int, Change]]] = defaultdict(list)
    for place, change in enumerate(shown):
        placed[change.answer].append((place, change))
    furthest = max(np.nan_to_num([c.size.reach, abs(c.size.value)]).max() for c in shown)
    reach = min(max(furthest, 2 * margin), 1) * 1.1
    rows = [label(c) + (f" · {c.group[:24]}" if c.group else "") for c in shown]
    x = axis("Change, as a share of the larger value")
    y = {"tickvals": list(range(len(rows))), "ticktext": [*map(text.plotly, rows)]}
    figure = plot(
        [_points(answer, placed[answer]) for answer in STYLES if placed[answer]],
        x | {"range": [-reach, reach], "tickformat": ".0%", "showgrid": False},
        axis("Metric", range=[len(rows) - 0.5, -0.5]) | y,
        height=130 + 26 * len(rows),
        shapes=[margin_band(margin)],
    )
    every = changes_frame([result.assessment.versions[name]])
    return Chart(NAME, "Against the baseline", summary(result, name), figure, every)


def _points(answer: Answer, placed: list[tuple[int, Change]]) -> Trace:
    (colour, symbol), sizes = STYLES[answer], [change.size for _, change in placed]
    return {
        "type": "scatter",
        "mode": "markers",
        "name": answer,
        "x": values(size.value for size in sizes),
        "y": [place for place, _ in placed],
        "marker": {"color": colour, "symbol": symbol, "size": 10},
        "error_x": {
            "color": colour,
            "width": 0,
            "array": values(size.high - size.value for size in sizes),
            "arrayminus": values(size.value - size.low for size in sizes),
        },
        "hoverinfo": "text",
        "hovertext": [moved(c.metric, c.difference, c.before, c.after) for _, c in placed],
    }
