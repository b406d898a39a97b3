"""Results as tables for people: labelled, rounded, with intervals and the better direction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from fairrec.audit.result import Result
from fairrec.audit.summary import Summary
from fairrec.charts import brief, providers
from fairrec.charts.chart import TOO_SMALL
from fairrec.checks.check import VERDICTS, Verdict
from fairrec.metrics.metric import EVERYONE, Metric
from fairrec.registry import LIST_METRICS, METRICS
from fairrec.words.checks import describe

NEEDS_HELDOUT = "needs held-out data"
ABSENT = "–"
ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}
LEGEND = "↑ higher is better, ↓ lower is better. Brackets hold 95% intervals over users."
BADGES = "A badge is the gravest verdict that any group has on that topic."
HEADLINE = [name for name, metric in METRICS.items() if metric.headline]
DIVERSITY = [name for name, metric in METRICS.items() if metric.diversity]

_IF_UNSERVED = ("ndcg_listed", "no_list", "served")


def heading(metric: Metric) -> str:
    return metric.label + ARROWS[metric.better]


def cell(summary: Summary, metric: Metric, group: str = EVERYONE, interval: bool = True) -> str:
    if (estimate := summary.get(metric.name, group)) is None:
        return NEEDS_HELDOUT if metric.needs_heldout and not summary.heldout else ABSENT
    value, low, high = (
        f"{n:z,.{metric.digits}f}" for n in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})" if interval and np.isfinite(estimate.low) else value


def worth_showing(names: Iterable[str], summaries: Iterable[Summary]) -> list[str]:
    """Put NDCG among users with a list, and the number without one, beside NDCG.

    Where all have one, those would only repeat it.
    """
    unserved = any(
        summary.value("served") < 1 or summary.value("no_list") > 0 for summary in summaries
    )
    shown = []
    for name in names:
        shown += [name, "ndcg_listed", "no_list"] if name == "ndcg" else [name]
    return [name for name in dict.fromkeys(shown) if unserved or name not in _IF_UNSERVED]


def of_systems(
    summaries: Mapping[str, Summary], metrics: Iterable[str] = HEADLINE, intervals: bool = True
) -> pd.DataFrame:
    """Make a row for each system, and a column for each metric that any of them defines."""
    columns = {}
    for metric in map(METRICS.__getitem__, worth_showing(metrics, summaries.values())):
        cells = [cell(summary, metric, interval=intervals) for summary in summaries.values()]
        if set(cells) - ({ABSENT, NEEDS_HELDOUT} if metric.topic else {ABSENT}):
            columns[heading(metric)] = cells
    return pd.DataFrame({"System": list(summaries)} | columns)


def overview(result: Result, intervals: bool = True) -> pd.DataFrame:
    """Tabulate the headline metrics of all systems."""
    spread = providers.SPREAD if providers.applies(result) else ()
    return of_systems(result.summaries, [*HEADLINE, *spread], intervals)


def overview_verdicts(result: Result) -> pd.DataFrame:
    """For each cell of `overview` that compares groups, give the gravest verdict on its topic.

    The cell's number is about the attribute. So a graver verdict of the scan stands beside the
    attribute's and says where it comes from, as in “none, finding in the scan”.
    """
    named: dict[tuple[str, str], Verdict] = {}
    for check in result.named_checks:  # in both lists, the gravest come first
        named.setdefault((check.system, check.topic), check.verdict)
    gravest: dict[tuple[str, str], Verdict] = {}
    for topic, system, verdict in result.assessment.verdicts:
        gravest.setdefault((system, topic), verdict)

    def badges(system: str, topic: str) -> str:
        own, worst = named.get((system, topic)), gravest.get((system, topic))
        return ", ".join(filter(None, [own, f"{worst} in the scan" if worst != own else None]))

    table = overview(result, intervals=False)
    topics = {heading(metric): metric.topic for metric in METRICS.values() if metric.topic}
    cells = {c: [badges(system, topics.get(c, "")) for system in table["System"]] for c in table}
    return pd.DataFrame(cells).where(table != ABSENT, "")


def checks(result: Result) -> pd.DataFrame:
    """Put every check of the attribute and of changes into words."""
    rows = [
        (check.verdict, check.system, check.topic, check.group.label, " ".join(describe(check)))
        for check in brief.checks(result, result.named_checks).shown
    ]
    return pd.DataFrame(rows, columns=["Verdict", "System", "Topic", "Group", "In words"])


def verdict_grid(result: Result) -> pd.DataFrame:
    """Give the gravest verdict for each system and topic, and how many checks got it."""
    found: dict[str, dict[str, list[Verdict]]] = defaultdict(lambda: defaultdict(list))
    for topic, system, verdict in result.assessment.verdicts:
        found[topic][system].append(verdict)

    def counted(verdicts: list[Verdict]) -> str:
        if not verdicts:  # the baseline has no change
            return ABSENT
        gravest = min(verdicts, key=VERDICTS.index)
        count = verdicts.count(gravest)
        return gravest if count == len(verdicts) == 1 else f"{gravest} ({count} of {len(verdicts)})"

    columns = {
        t.capitalize(): [counted(found[t][s]) for s in result.summaries] for t in sorted(found)
    }
    return pd.DataFrame({"System": list(result.summaries)} | columns)


def by_group(result: Result, metrics: Iterable[str]) -> pd.DataFrame:
    """Tabulate these metrics, with a row for each system and group."""
    chosen = [METRICS[name] for name in worth_showing(metrics, result.summaries.values())]

    def title(metric: Metric) -> str:
        """One group's gap or ratio has no better direction: it is best near 0 or 1."""
        return metric.label if metric.form else heading(metric)

    rows = [
        {"System": name, "Group": group + TOO_SMALL if small else group}
        | {title(metric): cell(summary, metric, group) for metric in chosen}
        for name, summary in result.summaries.items()
        for group, small in zip(result.groups["group"], result.groups["small"], strict=True)
        if any(summary.get(metric.name, group) for metric in chosen)
    ]
    table = pd.DataFrame(rows)
    return table.loc[:, ~table.isin([ABSENT, NEEDS_HELDOUT]).all()]


def group_metrics(result: Result) -> list[str]:
    """List the per-group metrics that suit this kind of attribute."""
    if result.level == "user":
        return ["users", *(m.name for m in LIST_METRICS if m.charted), "mil_within", "mean_score"]
    shares = ["exposure_share", "catalogue_share", "demand_share"]
    return ["ratings", "mean_score", *shares, "amplification"]
