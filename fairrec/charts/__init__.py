"""Results as Plotly figures, shared by the pages, the report and Python."""

from fairrec.audit.explore import Sweep
from fairrec.audit.result import Result
from fairrec.audit.summary import Summary
from fairrec.charts import (
    checks,
    clicks,
    content,
    diversity,
    groups,
    providers,
    scan,
    scores,
    tables,
    topk,
    trend,
    versions,
)
from fairrec.charts import sweep as sweep_charts
from fairrec.charts.chart import Chart
from fairrec.registry import FURTHER_CHARTED, LIST_METRICS

PANELS = 3
"""Systems in one figure of scores."""


def scored(result: Result) -> dict[str, Summary]:
    """Pick the systems that have scores to compare between groups."""
    return {name: s for name, s in result.summaries.items() if "histogram" in s.curves}


def sections(result: Result, sweep: Sweep | None = None) -> dict[str, list[Chart]]:
    """Draw every chart that the result supports, under the names of the dashboard's pages."""
    found: dict[str, list[Chart | None]] = {"Overview": [checks.picture(result)]}
    found["Scan"] = [scan.ranking(result, system) for system in scan.systems(result)]
    compared = (versions.picture(result, system) for system in result.assessment.versions)
    found["Changes"] = [*compared, *trend.reported(result)]
    found |= {"Groups": [], "Scores": [], "Models": [], "Top-k": []}
    if result.level and len(result.groups):
        found["Groups"] = [groups.sizes(result.groups, result.attribute, result.level)]
    systems = list(scored(result).items())
    for first in range(0, len(systems), PANELS):
        panels = dict(systems[first : first + PANELS])
        found["Scores"] += [scores.histograms(result, panels), scores.cdfs(result, panels)]
    if not result.curves.empty:
        group = topk.default_group(result)
        found["Top-k"] = [
            draw(result, group) for draw in (topk.share, topk.mutual_information, topk.cvs)
        ]
    if sweep:
        found["Models"] = [draw() for draw in sweep_charts.drawings(result, sweep)]
    charted = [metric.name for metric in LIST_METRICS if metric.charted]
    per_user = [*charted, "served", "ndcg_equal_activity", "mil_within", *FURTHER_CHARTED]
    per_user = tables.worth_showing(per_user, result.summaries.values())
    found["Users' own lists"] = [groups.quality(result, metric) for metric in per_user]
    found["Exposure"] = [
        *providers.every_chart(result),
        groups.exposure(result),
        groups.amplification(result),
        *(content.heat_map(result, system) for system in content.systems(result)),
        content.miscalibration(result),
        groups.leakage(result),
    ]
    found["Clicks"] = [clicks.rates(result, metric) for metric in clicks.RATES]
    found["Diversity"] = [
        *(diversity.by_size(result, metric) for metric in ("mil", "coverage", "gini")),
        diversity.lorenz(result),
        diversity.identity(result),
    ]
    kept = {title: [chart for chart in charts if chart] for title, charts in found.items()}
    return {title: charts for title, charts in kept.items() if charts}
