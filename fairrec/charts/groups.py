"""Group by group: sizes, and what users' own lists hold or achieve."""

from typing import NamedTuple

import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts.chart import (
    GROUP_COLOURS,
    NEUTRAL,
    Chart,
    Palette,
    Plot,
    Properties,
    axis,
    by_rows,
    dots,
    dots_by_system,
    extremes,
    group_labels,
    metric_axis,
)
from fairrec.data.groups import MIN_USERS, small_groups
from fairrec.data.wording import count
from fairrec.registry import METRICS


def sizes(table: pd.DataFrame, attribute: str, level: str) -> Chart:
    unit, palette = f"{level}s", Palette(list(table["group"]), GROUP_COLOURS)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": table[unit].tolist(),
        "y": [text.plotly(row) for row in group_labels(table["group"], small_groups(table))],
        "text": [f"{count:,}" for count in table[unit]],
        "marker": {"color": [palette.colour(group) for group in table["group"]]},
    }
    sentence = extremes(table.set_index("group")[unit], ",", f"The number of {unit}")
    if "providers" in table:
        sentence = (
            f"{attribute} has {table['providers'].sum():,} providers. The Exposure page judges the "
            "large ones one by one. Scores and models compare these bands."
        )
        bars["text"] = [count(number, "provider") for number in table["providers"]]
    if small := table["small"].sum():
        sentence += f" Groups too small to judge (under {MIN_USERS} users): {small}."
    layout = {"showlegend": False, "height": 85 + 34 * len(table), "margin": {"t": 10}}
    figure = by_rows([bars], axis(unit.capitalize()), attribute, len(table), **layout)
    return Chart("group_sizes", "Group sizes", sentence, figure, table)


def _by_group(result: Result, *metrics: str) -> pd.DataFrame:
    table = result.metrics
    return table[table["metric"].isin(metrics) & table["group"].isin(result.groups["group"])]


def _systems(result: Result, table: pd.DataFrame, metric: str) -> list[Properties]:
    return dots_by_system(result, table[table["metric"] == metric], small_groups(result.groups))


class _Reference(NamedTuple):
    metric: str
    phrase: str
    """Follows a share, as in “12% of the catalogue”."""
    symbol: str = "line-ns"
    size: int = 34


def _marks(result: Result, table: pd.DataFrame, reference: _Reference) -> list[Properties]:
    """Draw a grey mark for the reference in each group's row."""
    rows = table[table["metric"] == reference.metric].drop_duplicates("group")
    line = {"color": NEUTRAL, "width": 3}
    marker = {"symbol": reference.symbol, "size": reference.size, "color": NEUTRAL, "line": line}
    style = {"marker": marker, "offsetgroup": "<references>", "legendrank": 1}
    names = group_labels(rows["group"], small_groups(result.groups))
    marks = dots(f"Share {reference.phrase}", rows, names, NEUTRAL, **style)
    return [marks] if len(rows) else []


def _against(
    result: Result, metric: str, references: list[_Reference], x: str
) -> tuple[str, Plot, pd.DataFrame] | None:
    """Make the sentence, figure and table that set a share beside its references."""
    table = _by_group(result, metric, *(reference.metric for reference in references))
    if table.empty:
        return None
    wide = table.pivot(index=["system", "group"], columns="metric", values="value")
    sentence = "There is no catalogue to compare with."
    if known := [reference for reference in references if reference.metric in wide]:
        due = wide[[reference.metric for reference in known]]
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
    marks = [trace for reference in known for trace in _marks(result, table, reference)]
    traces[len(traces) // 2 : len(traces) // 2] = marks  # in the middle of each row
    figure = by_rows(traces, axis(x, tickformat=".3~%"), result.attribute, len(result.groups))
    return sentence, figure, table


def exposure(result: Result) -> Chart | None:
    references = [
        _Reference("catalogue_share", "of the catalogue"),
        _Reference("demand_share", "of demand", "x-thin", 13),
    ]
    x = "Share of exposure (higher ranks count more)"
    parts = _against(result, "exposure_share", references, x)
    return Chart("exposure", "Exposure in users' own lists", *parts) if parts else None


def amplification(result: Result) -> Chart | None:
    references = [_Reference("history_share", "of their ratings")]
    parts = _against(result, "list_share", references, "Mean share of a user's list")
    return Chart("amplification", "Lists beside histories", *parts) if parts else None


def quality(result: Result, metric: str) -> Chart | None:
    """Draw a per-user metric for each group of users."""
    table, label = _by_group(result, metric), METRICS[metric].label
    if table.empty:
        return None
    large = ~table["group"].isin(small_groups(result.groups))
    judged = table[large] if table.loc[large, "group"].nunique() > 1 else table
    by_system = judged.groupby("system")["value"]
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
    """Draw how well each system's lists reveal a user's group, beside how well her ratings do."""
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
