"""Group by group: sizes, and what users' own lists hold or achieve."""

import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts.chart import (
    GROUP_COLOURS,
    NEUTRAL,
    Chart,
    Palette,
    Trace,
    axis,
    by_rows,
    dots,
    extremes,
    metric_axis,
    of_systems,
)
from fairrec.data.groups import MIN_USERS, small_groups
from fairrec.metrics import METRICS


def _rows(sizes: pd.DataFrame, groups: pd.Series) -> list[str]:
    small = small_groups(sizes)
    return [f"{group} (too small to judge)" if group in small else group for group in groups]


def sizes(table: pd.DataFrame, attribute: str, level: str) -> Chart:
    unit, palette = f"{level}s", Palette(list(table["group"]), GROUP_COLOURS)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": table[unit].tolist(),
        "y": [text.plotly(row) for row in _rows(table, table["group"])],
        "text": [f"{count:,}" for count in table[unit]],
        "marker": {"color": [palette.colour(group) for group in table["group"]]},
    }
    sentence = extremes(table.set_index("group")[unit], ",", f"The number of {unit}")
    if small := table["small"].sum():
        sentence += f" Groups too small to judge (under {MIN_USERS} users): {small}."
    figure = by_rows([bars], axis(unit.capitalize()), attribute, len(table))
    figure["layout"] |= {"showlegend": False, "height": 80 + 34 * len(table)}
    figure["layout"]["margin"]["t"] = 10
    return Chart("group_sizes", "Group sizes", sentence, figure, table)


def _by_group(result: Result, *metrics: str) -> pd.DataFrame:
    table = result.metrics
    return table[table["metric"].isin(metrics) & (table["group"] != "")]


def _systems(result: Result, table: pd.DataFrame, metric: str) -> list[Trace]:
    systems = table[table["metric"] == metric].groupby("system", sort=False)
    colour = of_systems(result).colour
    return [dots(str(n), t, _rows(result.groups, t["group"]), colour(str(n))) for n, t in systems]


def _benchmark(result: Result, table: pd.DataFrame, metric: str, name: str) -> list[Trace]:
    """A tall grey tick in each group's row."""
    rows = table[table["metric"] == metric].drop_duplicates("group")
    tick = {"symbol": "line-ns", "size": 34, "line": {"color": NEUTRAL, "width": 3}}
    marks = dots(
        name, rows, _rows(result.groups, rows["group"]), NEUTRAL, marker=tick, legendrank=1
    )
    return [marks] if len(rows) else []


def _against(
    result: Result, name: str, title: str, metric: str, benchmark: str, legend: str, x: str
) -> Chart | None:
    table = _by_group(result, metric, benchmark)
    if table.empty:
        return None
    wide = table.pivot(index=["system", "group"], columns="metric", values="value")
    sentence = "There is no catalogue to compare with."
    if benchmark in wide:
        worst = (wide[metric] - wide[benchmark]).round(9)
        system, group = worst.sort_values().abs().idxmax()
        own, due = wide.loc[(system, group), [metric, benchmark]]
        sentence = (
            f"The widest gap: “{system}” gives “{group}” {own:.1%}, against {due:.1%} {legend}."
        )
    marks = _benchmark(result, table, benchmark, f"Share {legend}")
    traces = _systems(result, table, metric)
    traces[len(traces) // 2 : len(traces) // 2] = marks  # in the middle of each row
    figure = by_rows(traces, axis(x, tickformat=".3~%"), result.attribute, len(result.groups))
    return Chart(name, title, sentence, figure, table)


def exposure(result: Result) -> Chart | None:
    x = "Share of exposure (higher ranks count more)"
    title = "Exposure in users' own lists"
    return _against(
        result, "exposure", title, "exposure_share", "catalogue_share", "of the catalogue", x
    )


def amplification(result: Result) -> Chart | None:
    x = "Mean share of a user's list"
    title = "Lists beside histories"
    return _against(
        result, "amplification", title, "list_share", "history_share", "of their ratings", x
    )


def quality(result: Result, metric: str) -> Chart | None:
    """A per-user metric in each group of users."""
    table, label = _by_group(result, metric), METRICS[metric].label
    if table.empty:
        return None
    large = ~table["group"].isin(small_groups(result.groups))
    by_system = (table[large] if table.loc[large, "group"].nunique() > 1 else table).groupby(
        "system"
    )["value"]
    sentence = extremes(
        by_system.min() / by_system.max(), ".0%", "The lowest group, as a share of the highest,"
    )
    figure = by_rows(
        _systems(result, table, metric), metric_axis(metric), result.attribute, len(result.groups)
    )
    return Chart(f"{metric}_by_group", f"{label}, by group", sentence, figure, table)
