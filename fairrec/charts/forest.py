"""Forest plots: a row for each comparison, with its point and interval against the margin."""

from collections.abc import Iterable, Sequence
from textwrap import wrap
from typing import NamedTuple

import numpy as np

from fairrec import text
from fairrec.charts.chart import NEUTRAL, Plot, Properties, axis, labelled_ticks, plot, values
from fairrec.checks.check import Check, Verdict
from fairrec.stats.sizes import Interval
from fairrec.words.checks import describe


class Style(NamedTuple):
    """A colour and, for readers who cannot tell colours apart, a symbol."""

    colour: str
    symbol: str


class Point(NamedTuple):
    row: float
    """Counted from the top. Points that share a row stand a little above and below its middle."""
    size: Interval
    tooltip: str


Placed = list[tuple[float, Check]]
"""Checks, each with its row."""

STYLE_OF_VERDICT: dict[Verdict, Style] = {
    "finding": Style("#D55E00", "circle"),
    "small": Style("#E69F00", "diamond"),
    "explained": Style("#0072B2", "square"),
    "unclear": Style(NEUTRAL, "circle-open"),
    "none": Style("#009E73", "triangle-up"),
    "untested": Style(NEUTRAL, "square-open"),
}
DIFFERENCE = "← the group gets less  ·  size of the difference  ·  more, or further apart →"
_TOOLTIP_WIDTH = 60


def points(name: str, style: Style, own: Sequence[Point], faint: bool = False) -> Properties:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": values(point.size.value for point in own),
        "y": values(point.row for point in own),
        "marker": {"color": style.colour, "symbol": style.symbol, "size": 6 if faint else 10},
        "error_x": {
            "color": style.colour,
            "width": 0,
            "thickness": 0.7 if faint else 2,
            "array": values(point.size.high - point.size.value for point in own),
            "arrayminus": values(point.size.value - point.size.low for point in own),
        },
        "hoverinfo": "text",
        "hovertext": ["<br>".join(map(text.plotly, wrap(p.tooltip, _TOOLTIP_WIDTH))) for p in own],
    }


def checks(verdict: Verdict, placed: Placed, faint: bool = False) -> Properties:
    own = [Point(row, check.harm, describe(check).sentence) for row, check in placed]
    return points(verdict, STYLE_OF_VERDICT[verdict], own, faint)


def extent(sizes: Iterable[Interval], margin: float) -> float:
    """Find how far from 0 the axis must go to hold these sizes, and twice the margin."""
    ends = np.nan_to_num(np.abs(list(sizes)))
    return float(min(max(ends.max(), 2 * margin), 1))


def size_axis(title: str, end: float) -> Properties:
    return axis(title, range=[-end, end], tickformat=".0%", showgrid=False)


def row_axis(title: str, labels: Sequence[str]) -> Properties:
    return axis(title, range=[len(labels) - 0.5, -0.5]) | labelled_ticks(labels)


def figure(
    traces: list[Properties], x: Properties, y: Properties, margin: float, height: int
) -> Plot:
    band: Properties = {"type": "rect", "fillcolor": "rgba(138,143,152,0.18)", "line": {"width": 0}}
    band |= {"x0": -margin, "x1": margin, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    return plot(traces, x, y, height=height, shapes=[band], margin={"t": 45})
