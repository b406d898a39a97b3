"""Figure 1 of Kamishima and Akaho: each group's scores, system beside system."""

from collections.abc import Callable, Mapping

import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.audit.summary import Summary
from fairrec.charts.chart import GROUP_COLOURS, Chart, Plot, Properties, axis, of_groups, plot

MERGED_BINS = 4


def histograms(result: Result, panels: Mapping[str, Summary]) -> Chart:
    palette = of_groups(result)

    def draw(group: str, bins: pd.DataFrame) -> Properties:
        share = bins["share"].to_numpy().reshape(-1, MERGED_BINS).sum(axis=1)
        middle = (bins["from"] + bins["to"]).to_numpy().reshape(-1, MERGED_BINS).mean(axis=1) / 2
        trace = palette.line(group, middle, share)
        if len(palette.names) <= 2:
            red, green, blue = bytes.fromhex(palette.colour(group)[1:])
            trace |= {"fill": "tozeroy", "fillcolor": f"rgba({red},{green},{blue},0.25)"}
            trace["line"]["shape"] = "hvh"
        return trace

    def gap(summary: Summary) -> str:
        return f"{summary.value('mean_score_gap'):.2g} apart"

    sentence = (
        f"Groups' mean scores lie {_each(panels, gap)}. KS, the most by which two "
        f"groups differ in the share that passes a threshold, is {_ks(result, panels)}."
    )
    y = axis("Share of the group's ratings", tickformat=".0%")
    figure, left_out = _side_by_side(panels, draw, y)
    return Chart("score_histograms", "Scores by group", sentence + left_out, figure, _table(panels))


def cdfs(result: Result, panels: Mapping[str, Summary]) -> Chart:
    palette = of_groups(result)

    def draw(group: str, bins: pd.DataFrame) -> Properties:
        return palette.line(group, bins["to"], bins["cdf"])

    sentence = f"KS, the widest gap between two curves, is {_ks(result, panels)}. Lower is better."
    y = axis("Share at or below the score", tickformat=".0%")
    figure, left_out = _side_by_side(panels, draw, y)
    return Chart("score_cdfs", "Cumulative scores", sentence + left_out, figure, _table(panels))


def _ks(result: Result, panels: Mapping[str, Summary]) -> str:
    def worst(summary: Summary) -> str:
        pair = summary.curves["pairs"].iloc[0]
        named = f" (“{pair['group']}” against “{pair['other']}”)" if len(result.groups) > 2 else ""
        return f"{pair['ks']:.3f}{named}"

    return _each(panels, worst)


def _each(panels: Mapping[str, Summary], say: Callable[[Summary], str]) -> str:
    return ", ".join(f"{say(summary)} for “{name}”" for name, summary in panels.items())


def _table(panels: Mapping[str, Summary]) -> pd.DataFrame:
    tables = {system: summary.curves["histogram"] for system, summary in panels.items()}
    return pd.concat(tables, names=["system"]).reset_index(level=0)


def _side_by_side(
    panels: Mapping[str, Summary], draw: Callable[[str, pd.DataFrame], Properties], y: Properties
) -> tuple[Plot, str]:
    """Draw a panel for each system, and name any groups that are left out.

    All panels share the y axis, and the x axis where their ranges agree.
    """
    tables = {system: summary.curves["histogram"] for system, summary in panels.items()}
    ranges = {(bins["from"].min(), bins["to"].max()) for bins in tables.values()}
    # Of more groups than there are colours, draw those in the pairs that differ most.
    pairs = next(iter(panels.values())).curves["pairs"][["group", "other"]]
    everyone = list(dict.fromkeys(pairs.to_numpy().ravel()))
    shown = everyone[: len(GROUP_COLOURS)]
    left_out = f" Drawn are the {len(shown)} of {len(everyone)} groups that differ most."
    traces, layout, notes = [], {}, []
    for n, (system, table) in enumerate(tables.items()):
        x = f"x{n + 1}" if n else "x"
        shared = {"matches": "x"} if n and len(ranges) == 1 else {}
        layout[x.replace("x", "xaxis")] = axis("Score", **shared)
        place = {"xref": f"{x} domain", "yref": "paper", "x": 0.5, "y": 1, "yanchor": "bottom"}
        notes.append({"text": f"<b>{text.plotly(system)}</b>", "showarrow": False} | place)
        for group, bins in table[table["group"].isin(shown)].groupby("group", sort=False):
            legend = {"legendgroup": text.plotly(group), "showlegend": n == 0}
            traces.append(draw(str(group), bins) | {"xaxis": x} | legend)
    grid = {"rows": 1, "columns": len(panels), "xgap": 0.08}
    figure = plot(traces, layout.pop("xaxis"), y, grid=grid, annotations=notes, **layout)
    figure["layout"]["margin"]["t"] = 70
    if figure["layout"]["legend"]:
        figure["layout"]["legend"]["y"] = 1.1  # above the panels' titles
    return figure, left_out if len(shown) < len(everyone) else ""
