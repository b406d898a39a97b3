"""How exposure is spread over providers, and which of them get the least for their demand."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts.chart import (
    NEUTRAL,
    Chart,
    Properties,
    axis,
    by_rows,
    dots,
    extremes,
    line,
    of_systems,
    plot,
    reference,
    shortened,
    values,
)
from fairrec.charts.forest import STYLE_OF_VERDICT
from fairrec.checks.phrases import share_format
from fairrec.metrics.providers import MANY_GROUPS

WORST_SHOWN = 15
SPREAD = ("provider_gini", "provider_coverage")


class _Reference(NamedTuple):
    """A yardstick for a provider's exposure, and its mark in the chart."""

    column: str
    name: str
    symbol: str
    size: int


_REFERENCES = (
    _Reference("demand_share", "demand", "x-thin", 9),
    _Reference("catalogue_share", "the catalogue", "line-ns", 18),
)
_MEANINGS = {
    "finding": "That is a finding.",
    "small": "That is beyond chance, but below the margin.",
    "explained": "That is explained, by its share of the catalogue or by another finding.",
    "unclear": "That cannot be told from chance: among so many providers, a random set of as many "
    "items could be as far off.",
    "none": "It gets its share of the catalogue or is within the margin, so that is no finding.",
    "untested": "That could not be tested.",
}


def applies(result: Result) -> bool:
    many = "providers" in result.groups or len(result.groups) >= MANY_GROUPS
    return many and not result.table("provider_lorenz").empty


def every_chart(result: Result) -> list[Chart | None]:
    if not applies(result):
        return []
    return [lorenz(result), *(worst_served(result, system) for system in result.summaries)]


def ranking(result: Result, system: str) -> pd.DataFrame:
    """List one system's large providers with their verdicts, the worst served first."""
    table = result.table("providers")
    table = table[table["system"] == system].reset_index(drop=True)
    if table.empty:
        return table
    checks = (c for c in result.named_checks if (c.system, c.topic) == (system, "exposure"))
    verdicts = table["provider"].map({check.group.label: check.verdict for check in checks})
    return table.assign(verdict=verdicts.astype(object).fillna("untested"))


def for_people(table: pd.DataFrame) -> pd.DataFrame:
    """Label the columns of a `ranking`, and put its shares in per cent."""
    names = {"provider": "Provider", "verdict": "Verdict", "exposure_share": "Exposure"}
    names |= {"low": "from", "high": "to", "demand_share": "Demand", "catalogue_share": "Catalogue"}
    names["ratio"] = f"Exposure for its {'demand' if 'demand_share' in table else 'size'}"
    shown = table[[name for name in names if name in table]].rename(columns=names)
    numbers = shown.select_dtypes("number")
    return shown.assign(**{str(name): 100 * column for name, column in numbers.items()})


def worst_served(result: Result, system: str) -> Chart | None:
    """Draw the providers whose share of exposure is furthest below their share of demand."""
    table = ranking(result, system)
    if not (known := [each for each in _REFERENCES if each.column in table]) or table.empty:
        return None
    due, against = known[0].column, known[0].name
    worst = table[table["exposure_share"] < table[due]].head(WORST_SHOWN)
    if worst.empty:
        worst, sentence = table.head(WORST_SHOWN), f"No large provider is below {against}."
    else:
        first = worst.iloc[0]
        form = share_format(first[due])
        sentence = (
            f"“{first['provider']}” is furthest below: {first['exposure_share']:{form}} of "
            f"exposure against {first[due]:{form}} of {against}. {_MEANINGS[first['verdict']]}"
        )
    if len(more := table[table["verdict"] == "finding"].drop(worst.index, errors="ignore")):
        sentence += f" After the first {len(worst)} come other providers with a finding."
        worst = pd.concat([worst, more.head(WORST_SHOWN)])
    # The rank keeps two names apart that begin alike.
    names = zip(worst.index + 1, worst["provider"], strict=True)
    worst = worst.assign(row=[f"{rank}. {shortened(name)}" for rank, name in names])
    traces = [_shortfalls(worst, due), *(_marks(worst, each) for each in known)]
    for verdict in worst["verdict"].unique():
        rows = worst[worst["verdict"] == verdict]
        colour, symbol = STYLE_OF_VERDICT[verdict]
        points = rows.rename(columns={"exposure_share": "value"})
        marker = {"color": colour, "symbol": symbol, "size": 10}
        traces.append(
            dots(f"Exposure (verdict: {verdict})", points, list(rows["row"]), colour, marker=marker)
        )
    x = axis("Share of exposure (higher ranks count more)", tickformat=".3~%", rangemode="tozero")
    layout = {"scattermode": "overlay", "height": 150 + 26 * len(worst)}
    figure = by_rows(traces, x, result.attribute, len(worst), **layout)
    title = f"Furthest below {against}, under “{system}”"
    return Chart("worst_served", title, sentence, figure, table)


def _shortfalls(rows: pd.DataFrame, column: str) -> Properties:
    ends = rows[["exposure_share", column]].assign(gap=np.nan)
    return {
        "type": "scatter",
        "mode": "lines",
        "x": values(ends.to_numpy().ravel()),
        "y": [text.plotly(row) for row in rows["row"].repeat(3)],
        "line": {"color": "rgba(138,143,152,0.35)", "width": 5},
        "showlegend": False,
        "hoverinfo": "skip",
    }


def _marks(rows: pd.DataFrame, against: _Reference) -> Properties:
    column, name, symbol, size = against
    return {
        "type": "scatter",
        "mode": "markers",
        "name": f"Share of {name}",
        "x": values(rows[column]),
        "y": [text.plotly(row) for row in rows["row"]],
        "marker": {"symbol": symbol, "size": size, "line": {"color": NEUTRAL, "width": 2}},
    }


def lorenz(result: Result) -> Chart | None:
    table = result.table("provider_lorenz")
    if table.empty:
        return None
    traces = of_systems(result).lines(table, "system", "providers", "exposure")
    top = 1 - table[table["providers"] == 0.9].set_index("system").drop(columns="providers")
    sentence = extremes(
        top["exposure"], ".0%", "The share of exposure of the top tenth of providers"
    )
    if "demand" in table:
        first = table[table["system"] == top["demand"].first_valid_index()]
        traces.append(line("Demand", first["providers"], first["demand"], NEUTRAL, "dash"))
        sentence += f" The most wanted tenth has {top['demand'].dropna().iloc[0]:.0%} of demand."
    traces.append(reference("All providers equally", [0, 1], [0, 1]))
    x = axis(f"Share of providers ({result.attribute}), those with least first", tickformat=".0%")
    y = axis("Share of exposure", tickformat=".0%")
    figure = plot(traces, x, y)
    return Chart("provider_lorenz", "How exposure is spread", sentence, figure, table)
