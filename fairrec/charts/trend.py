"""A log's metrics by period, with partial periods and changes marked."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts.chart import (
    LEGEND_ABOVE,
    NEUTRAL,
    Chart,
    Plot,
    Properties,
    axis,
    error_bars,
    metric_axis,
    of_groups,
    of_systems,
    plot,
    values,
)
from fairrec.checks.check import CHANGE, Check
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import METRICS, TOPICS
from fairrec.words.changes import form_of
from fairrec.words.checks import describe

MOST_LINES, MOST_TICKS, MOST_MARKERS = 6, 13, 60
ALWAYS_REPORTED = [topic.metric.name for topic in TOPICS.values() if topic.shortfall]
WITHHELD = (
    f"A group's period with fewer than {MIN_USERS} users is left out, also from everyone's value, "
    "and so is any that would give it away."
)
_DAYS_IN_HALF = {"day": 0.5, "week": 3.5, "month": 15}
_CHANGED = "#D55E00"


class _Line(NamedTuple):
    name: str
    colour: str
    rows: pd.DataFrame


def checks_over_time(result: Result, system: str, metric: str | None = None) -> list[Check]:
    """List the checks for a change from period to period, the gravest first."""
    own = (c for c in result.named_checks if (c.topic, c.system) == (CHANGE, system))
    return [c for c in own if not c.comparison.baseline and metric in (None, c.metric)]


def metrics_of(result: Result, system: str) -> list[str]:
    """List the metrics that are followed over time, those with a finding first."""
    found = [c.metric for c in checks_over_time(result, system) if c.verdict == "finding"]
    return list(dict.fromkeys([*found, *result.trends[system].table["metric"]]))


def reported(result: Result) -> Iterator[Chart]:
    """Draw each log's exposure, clicks and the like, and whatever else has a finding."""
    for system in result.trends:
        found = {c.metric for c in checks_over_time(result, system) if c.verdict == "finding"}
        for metric in metrics_of(result, system):
            if metric in found or metric in ALWAYS_REPORTED:
                yield over_time(result, system, metric)


def over_time(result: Result, system: str, metric: str) -> Chart:
    """Draw a line for everyone and for each group. Of many, draw the largest and the changed."""
    table = result.trend[(result.trend["system"] == system) & (result.trend["metric"] == metric)]
    period, checks = result.trends[system].period, checks_over_time(result, system, metric)
    found = [check for check in checks if check.verdict == "finding"]
    present = dict(list(table.groupby("group", sort=False)))
    by_size = result.groups.sort_values(f"{result.level or 'user'}s", ascending=False)
    usual = table.groupby("group")["value"].mean().sort_values(ascending=False).index
    wanted = [
        EVERYONE,
        *(c.group.label for c in found),
        *(usual if metric == "exposure_share" else by_size["group"]),
    ]
    drawn = [group for group in dict.fromkeys(wanted) if group in present][:MOST_LINES]
    palette = of_groups(result)
    lines = [
        _Line(group or "everyone", palette.colour(group) if group else NEUTRAL, rows)
        for group, rows in present.items()
        if group in drawn
    ]
    form = form_of(METRICS[metric], *table["value"])
    y = metric_axis(metric, tickformat=".1~%" if form.endswith("%") else "")
    figure = _figure(lines, period, y)
    runs = dict.fromkeys((check.period, check.comparison.periods[-1]) for check in found)
    figure["layout"]["shapes"] = [_run(*run, period) for run in runs]
    if runs:
        marker = {"color": _CHANGED, "opacity": 0.25, "symbol": "square", "size": 12}
        figure["data"].append(_legend_entry("changed", marker))

    sentences = [_sentence(system, metric, checks, table)]
    if METRICS[metric].change.needs == "same traffic":
        sentences.append(
            f"It depends on traffic, so {period}s are judged on equal samples of users."
        )
    if result.trends[system].withheld:
        sentences.append(WITHHELD)
    if hidden := len(present) - len(drawn):
        sentences.append(f"{hidden} more groups are in the CSV.")
    title = f"{METRICS[metric].label} by {period}"
    return Chart(f"{metric}_over_time", title, " ".join(sentences), figure, table)


def traffic(result: Result) -> Chart:
    """Draw each log's number of users by period."""
    palette, trends = of_systems(result), result.trends
    table = pd.concat([trend.traffic.assign(system=name) for name, trend in trends.items()])
    table = table[["system", "period", "users", "requests", "partial"]]
    period = next(iter(trends.values())).period
    lines = [
        _Line(name, palette.colour(name), trend.traffic.rename(columns={"users": "value"}))
        for name, trend in trends.items()
    ]
    users = _whole_periods(table)["users"]
    sentence = f"A log has from {users.min():,} to {users.max():,} users in a {period}."
    figure = _figure(lines, period, axis("Users", rangemode="tozero"))
    return Chart("traffic", f"Users by {period}", sentence, figure, table)


def _whole_periods(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of whole periods, or all rows if no period is whole."""
    return table if table["partial"].all() else table[~table["partial"]]


def _sentence(system: str, metric: str, checks: list[Check], table: pd.DataFrame) -> str:
    """Give the gravest check's sentence, or one summary if many groups were all steady."""
    if not (checks := [check for check in checks if not check.is_mirror]):
        whole = _whole_periods(table)["value"]
        form = form_of(METRICS[metric], whole.max())
        return (
            f"Under “{system}”, {METRICS[metric].in_a_sentence} runs from {whole.min():{form}} to "
            f"{whole.max():{form}}. It is not checked for changes."
        )
    if checks[0].period:
        more = sum(check.verdict == "finding" for check in checks[1:])
        return " ".join(describe(checks[0])) + (f" {more} more below." if more else "")
    first = next((check for check in checks if check.group.label == EVERYONE), checks[0])
    return describe(first).sentence + (
        " No group's change stands out either." if len(checks) > 1 else ""
    )


def _figure(lines: list[_Line], period: str, y: Properties) -> Plot:
    traces = [_band(line) for line in lines if "low" in line.rows]
    traces += [_line(line) for line in lines]
    if any(line.rows["partial"].any() for line in lines):
        traces += [_partial(line) for line in lines]
        marker = {"color": NEUTRAL, "symbol": "circle-open", "size": 8}
        traces.append(_legend_entry(f"partial {period}", marker))
    title = "Day (UTC)" if period == "day" else f"First day of the {period} (UTC)"
    days = sorted({day for line in lines for day in line.rows["period"]})
    ticks = {"tickvals": days[:: len(days) // MOST_TICKS + 1], "tickformat": "%Y-%m-%d"}
    return plot(traces, axis(title, type="date") | ticks, y, height=400, legend=LEGEND_ABOVE)


def _legend_entry(name: str, marker: Properties) -> Properties:
    nowhere = {"type": "scatter", "mode": "markers", "x": [None], "y": [None]}
    return nowhere | {"name": name, "marker": marker}


def _line(line: _Line) -> Properties:
    """Draw a line through the whole periods. Partial ones are separate points."""
    rows = line.rows
    return {
        "type": "scatter",
        "mode": "lines+markers" if len(rows) <= MOST_MARKERS else "lines",
        "name": text.plotly(line.name),
        "legendgroup": text.plotly(line.name),
        "x": rows["period"].tolist(),
        "y": values(rows["value"].where(~rows["partial"])),
        "line": {"color": line.colour, "width": 2},
    }


def _partial(line: _Line) -> Properties:
    rows = line.rows[line.rows["partial"]]
    trace = _line(line._replace(rows=rows.assign(partial=False))) | {
        "mode": "markers",
        "showlegend": False,
        "marker": {"color": line.colour, "symbol": "circle-open", "size": 8},
    }
    if "low" in rows:
        trace["error_y"] = {"color": line.colour, "width": 0, "thickness": 1} | error_bars(rows)
    return trace


def _band(line: _Line) -> Properties:
    rows = line.rows[~line.rows["partial"]].dropna()
    return {
        "type": "scatter",
        "mode": "none",
        "legendgroup": text.plotly(line.name),
        "x": [*rows["period"], *rows["period"][::-1]],
        "y": values([*rows["high"], *rows["low"][::-1]]),
        "fill": "toself",
        "fillcolor": line.colour,
        "opacity": 0.18,
        "showlegend": False,
        "hoverinfo": "skip",
    }


def _run(first: str, last: str, period: str) -> Properties:
    half = pd.Timedelta(days=_DAYS_IN_HALF[period])
    ends = {"x0": str(pd.Timestamp(first) - half), "x1": str(pd.Timestamp(last) + half)}
    style = {"fillcolor": _CHANGED, "opacity": 0.08, "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", "yref": "paper", "y0": 0, "y1": 1} | ends | style
