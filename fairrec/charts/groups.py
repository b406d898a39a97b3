"""Group by group: sizes, and what users' own lists hold or achieve."""

from typing import Any, NamedTuple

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


def shortened(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:23]}…"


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
    if "providers" in table:
        sentence = (
            f"{attribute} has {table['providers'].sum():,} providers. The Exposure page judges the "
            "large ones one by one. Scores and models compare these bands."
        )
        bars["text"] = [f"{count:,} providers" for count in table["providers"]]
    if small := table["small"].sum():
        sentence += f" Groups too small to judge (under {MIN_USERS} users): {small}."
    figure = by_rows([bars], axis(unit.capitalize()), attribute, len(table))
    figure["layout"] |= {"showlegend": False, "height": 80 + 34 * len(table)}
    figure["layout"]["margin"]["t"] = 10
    return Chart("group_sizes", "Group sizes", sentence, figure, table)


def _by_group(result: Result, *metrics: str) -> pd.DataFrame:
    table = result.metrics
    return table[table["metric"].isin(metrics) & table["group"].isin(result.groups["group"])]


def _systems(result: Result, table: pd.DataFrame, metric: str) -> list[Trace]:
    systems = table[table["metric"] == metric].groupby("system", sort=False)
    colour = of_systems(result).colour
    return [dots(str(n), t, _rows(result.groups, t["group"]), colour(str(n))) for n, t in systems]


class _Yardstick(NamedTuple):
    metric: str
    phrase: str
    """Follows a share, as in “12% of the catalogue”."""
    symbol: str = "line-ns"
    size: int = 34


def _marks(result: Result, table: pd.DataFrame, yardstick: _Yardstick) -> list[Trace]:
    """A grey mark in each group's row."""
    rows = table[table["metric"] == yardstick.metric].drop_duplicates("group")
    line = {"color": NEUTRAL, "width": 3}
    marker = {"symbol": yardstick.symbol, "size": yardstick.size, "color": NEUTRAL, "line": line}
    style = {"marker": marker, "offsetgroup": "<yardsticks>", "legendrank": 1}
    names = _rows(result.groups, rows["group"])
    marks = dots(f"Share {yardstick.phrase}", rows, names, NEUTRAL, **style)
    return [marks] if len(rows) else []


def _against(
    result: Result, metric: str, yardsticks: list[_Yardstick], x: str
) -> tuple[str, dict[str, Any], pd.DataFrame] | None:
    """The sentence, figure and table of a share beside what it is measured against."""
    table = _by_group(result, metric, *(yardstick.metric for yardstick in yardsticks))
    if table.empty:
        return None
    wide = table.pivot(index=["system", "group"], columns="metric", values="value")
    sentence = "There is no catalogue to compare with."
    if known := [yardstick for yardstick in yardsticks if yardstick.metric in wide]:
        due = wide[[yardstick.metric for yardstick in known]]
        outside = wide[metric] - wide[metric].clip(due.min(axis=1), due.max(axis=1))
        system, group = outside.round(9).sort_values().abs().idxmax()
        row = wide.loc[(system, group)]
        against = " and ".join(f"{row[y.metric]:.1%} {y.phrase}" for y in known)
        sentence = (
            f"The widest gap: “{system}” gives “{group}” {row[metric]:.1%}, against {against}."
        )
        if len(known) > 1 and not outside.any():
            sentence = (
                "Every group's exposure lies between its share of the catalogue and of demand."
            )
    traces = _systems(result, table, metric)
    marks = [trace for yardstick in known for trace in _marks(result, table, yardstick)]
    traces[len(traces) // 2 : len(traces) // 2] = marks  # in the middle of each row
    figure = by_rows(traces, axis(x, tickformat=".3~%"), result.attribute, len(result.groups))
    return sentence, figure, table


def exposure(result: Result) -> Chart | None:
    yardsticks = [
        _Yardstick("catalogue_share", "of the catalogue"),
        _Yardstick("demand_share", "of demand", "x-thin", 13),
    ]
    x = "Share of exposure (higher ranks count more)"
    parts = _against(result, "exposure_share", yardsticks, x)
    return Chart("exposure", "Exposure in users' own lists", *parts) if parts else None


def amplification(result: Result) -> Chart | None:
    yardsticks = [_Yardstick("history_share", "of their ratings")]
    parts = _against(result, "list_share", yardsticks, "Mean share of a user's list")
    return Chart("amplification", "Lists beside histories", *parts) if parts else None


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
    unserved = {
        n: s.value("no_list") for n, s in result.summaries.items() if s.value("no_list") > 0
    }
    if metric == "ndcg" and unserved:
        counts = ", ".join(f"{n:,.0f} under “{name}”" for name, n in unserved.items())
        sentence += f" Users with no list score 0: {counts}."
    figure = by_rows(
        _systems(result, table, metric), metric_axis(metric), result.attribute, len(result.groups)
    )
    return Chart(f"{metric}_by_group", f"{label}, by group", sentence, figure, table)


def leakage(result: Result) -> Chart | None:
    """How well each system's lists give a user's group away, beside her own ratings."""
    table = result.metrics.query("metric in ('leakage', 'leakage_history') and group == ''")
    lists, histories = (table[table["metric"] == m] for m in ("leakage", "leakage_history"))
    if lists.empty:
        return None
    traces = [dots("From her list", lists, list(lists["system"]), GROUP_COLOURS[1])]
    sentence = extremes(lists.set_index("system")["value"], ".3f", "From a list, the AUC")
    if len(histories):
        traces.append(dots("From her ratings", histories, list(histories["system"]), NEUTRAL))
        sentence += f" From a user's own ratings it is {histories['value'].iloc[0]:.3f}."
    x = axis("AUC of reading a user's group (0.5 is not at all)")
    figure = by_rows(traces, x, "System", len(lists))
    return Chart("leakage", "What lists give away", sentence, figure, table)
