"""A chart is a title, a sentence, a Plotly figure and the numbers behind it.

Figures are built as plain dictionaries, which spares the report importing Plotly's classes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.metrics import METRICS

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Trace = dict[str, Any]

# From the colour-blind-safe sets of Okabe and Ito and of Tol: those that show on white and black.
GROUP_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933")
SYSTEM_COLOURS = ("#4477AA", "#EE6677", "#228833", "#AA3377", "#CCBB44", "#33BBEE", "#EE7733")
DASHES = ("solid", "dash", "dot", "dashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")
NEUTRAL = "#8A8F98"


@dataclass(frozen=True)
class Chart:
    name: str
    """For files and keys."""
    title: str
    sentence: str
    plot: dict[str, Any]
    table: pd.DataFrame

    @cached_property
    def figure(self) -> "Figure":
        from plotly.graph_objects import Figure

        return Figure(self.plot, _validate=False)


@dataclass(frozen=True)
class Palette:
    """Gives a name one colour everywhere. When the colours run out, dashes tell lines apart."""

    names: Sequence[str]
    colours: Sequence[str]

    def colour(self, name: str) -> str:
        return self.colours[self.names.index(name) % len(self.colours)]

    def line(self, name: str, x: Iterable[Any], y: Iterable[Any], **more: Any) -> Trace:
        dash = DASHES[self.names.index(name) // len(self.colours) % len(DASHES)]
        return line(name, x, y, self.colour(name), dash, **more)


def of_groups(result: Result) -> Palette:
    return Palette(list(result.groups["group"]), GROUP_COLOURS)


def of_systems(result: Result) -> Palette:
    return Palette(list(result.summaries), SYSTEM_COLOURS)


def values(numbers: Iterable[Any]) -> list[float | None]:
    """Short JSON: six digits, and null for NaN."""
    return [float(f"{n:.6g}") if np.isfinite(n) else None for n in numbers]


def line(
    name: str, x: Iterable[Any], y: Iterable[Any], colour: str, dash: str = "solid", **more: Any
) -> Trace:
    style = {"color": colour, "dash": dash, "width": 2}
    points = {"x": values(x), "y": values(y)}
    mode = "lines" if len(points["x"]) > 1 else "markers"  # a line through one point is invisible
    trace = {"type": "scatter", "mode": mode, "name": text.plotly(name), "line": style}
    return trace | points | more


def reference(name: str, x: Iterable[Any], y: Iterable[Any], **more: Any) -> Trace:
    return line(name, x, y, NEUTRAL, "dot", **more)


def dots(name: str, table: pd.DataFrame, rows: Sequence[str], colour: str, **more: Any) -> Trace:
    """Estimates with their intervals, one to a row. `table` has value, low and high."""
    reach = {"array": table["high"] - table["value"], "arrayminus": table["value"] - table["low"]}
    return {
        "type": "scatter",
        "mode": "markers",
        "name": text.plotly(name),
        "x": values(table["value"]),
        "y": [text.plotly(row) for row in rows],
        "marker": {"color": colour, "size": 9},
        "error_x": {"color": colour, "width": 3} | {k: values(v) for k, v in reach.items()},
        "orientation": "h",
        "offsetgroup": text.plotly(name),
    } | more


def axis(title: str, **more: Any) -> dict[str, Any]:
    return {"title": {"text": text.plotly(title)}, "automargin": True, "zeroline": False} | more


def metric_axis(name: str, **more: Any) -> dict[str, Any]:
    metric = METRICS[name]
    return axis(metric.label + (f" ({metric.better} is better)" if metric.better else ""), **more)


def rows_axis(title: str) -> dict[str, Any]:
    return axis(title, type="category", autorange="reversed", dtick=1)


def plot(traces: list[Trace], x: dict[str, Any], y: dict[str, Any], **more: Any) -> dict[str, Any]:
    crowded = len({trace.get("name") for trace in traces}) > 9
    layout = {
        "xaxis": x,
        "yaxis": y,
        "height": 360,
        # Margins that are large enough from the start spare Plotly a second layout pass.
        "margin": {"l": 70, "r": 15, "t": 55, "b": 55},
        "showlegend": True,
        "legend": {} if crowded else {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "hoverlabel": {"namelength": -1},
    }
    return {"data": traces, "layout": layout | more}


def by_rows(traces: list[Trace], x: dict[str, Any], title: str, rows: int) -> dict[str, Any]:
    """A plot with a labelled row for each group, in which the traces stand side by side."""
    height = 150 + rows * max(28, 13 * len(traces))
    return plot(traces, x, rows_axis(title), height=height, scattermode="group", scattergap=0.4)


def extremes(numbers: pd.Series, form: str, what: str) -> str:
    """A sentence that names the least and the greatest of some systems' or groups' numbers."""
    numbers = numbers.dropna().sort_values(kind="stable")
    if numbers.empty:
        return f"{what} is not defined here."
    first, last = (f"{numbers.iloc[n]:{form}} for “{numbers.index[n]}”" for n in (0, -1))
    return f"{what} is {first}." if len(numbers) == 1 else f"{what} runs from {first} to {last}."
