"""A log's click rates, group by group."""

from fairrec.audit.result import Result
from fairrec.charts.chart import Chart, axis, by_rows, dots_by_system
from fairrec.data.groups import small_groups
from fairrec.registry import METRICS

RATES = ("click_rate", "click_rate_equal_position")


def have_clicks(result: Result) -> bool:
    return any(summary.get("click_rate") for summary in result.summaries.values())


def rates(result: Result, metric: str) -> Chart | None:
    """Draw one of `RATES` for each system and group."""
    table, label = result.metrics.query("metric == @metric and group != ''"), METRICS[metric].label
    if table.empty:
        return None
    small = small_groups(result.groups)
    large = table[~table["group"].isin(small)]  # The others' intervals would flatten the chart.
    drawn = large if large["group"].nunique() > 1 else table
    traces = dots_by_system(result, drawn, small)
    x = axis(label, tickformat=".3~%", rangemode="tozero")
    figure = by_rows(traces, x, result.attribute, drawn["group"].nunique())
    return Chart(
        f"{metric}_by_group", f"{label}, by group", _clearest(result, metric), figure, table
    )


def _clearest(result: Result, metric: str) -> str:
    """Describe the group whose interval lies furthest from everyone else's rate."""
    gaps = result.metrics[result.metrics["metric"] == f"{metric}_gap"]
    gaps = gaps[~gaps["group"].isin(["", *small_groups(result.groups)])]
    if gaps["low"].isna().all():
        return "There are no intervals to compare the groups by."
    clear = gaps["low"].clip(lower=0) - gaps["high"].clip(upper=0)
    if not clear.max() > 0:
        return "No group's rate differs from everyone else's by more than its interval."
    # Of two groups, which mirror each other, name the one with the lower rate.
    clearest = gaps.loc[gaps.assign(clear=clear.round(9)).sort_values("value")["clear"].idxmax()]
    system, group, gap = clearest[["system", "group", "value"]]
    own = result.summaries[system].value(metric, group)
    return (
        f"The clearest gap: under “{system}”, “{group}” has {own:.2%} and everyone else "
        f"{own - gap:.2%}. The Overview says whether that is beyond chance."
    )
