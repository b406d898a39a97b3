"""A chart is a title, a sentence, a Plotly figure and the numbers behind it.

Figures are built as plain dictionaries, since Plotly's classes are slow to build and to serialise.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from fairrec import text
from fairrec.audit.result import Result
from fairrec.registry import METRICS

Properties = dict[str, Any]
"""Those of a Plotly trace, axis, shape or annotation."""

Plot = dict[str, Any]
"""A whole figure: its `data` and its `layout`."""

# From the colour-blind-safe sets of Okabe and Ito and of Tol: those that show on white and black.
GROUP_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933")
SYSTEM_COLOURS = ("#4477AA", "#EE6677", "#228833", "#AA3377", "#CCBB44", "#33BBEE", "#EE7733")
DASHES = ("solid", "dash", "dot", "dashdot")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x")
NEUTRAL = "#8A8F98"

LEGEND_ABOVE = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
MOST_IN_A_LEGEND_ABOVE = 9
LONGEST_LABEL = 24
TOO_SMALL = " (too small to judge)"


@dataclass(frozen=True)
class Chart:
    name: str
    """For files and keys."""
    title: str
    sentence: str
    plot: Plot
    table: pd.DataFrame

    @cached_property
    def figure(self) -> Figure:
        return Figure(self.plot, _validate=False)


@dataclass(frozen=True)
class Palette:
    """Gives a name one colour everywhere. When the colours run out, dashes tell lines apart."""

    names: Sequence[str]
    colours: Sequence[str]

    def colour(self, name: str) -> str:
        return self.colours[self.names.index(name) % len(self.colours)]

    def line(self, name: str, x: Iterable[float], y: Iterable[float], **more: Any) -> Properties:
        dash = DASHES[self.names.index(name) // len(self.colours) % len(DASHES)]
        return line(name, x, y, self.colour(name), dash, **more)

    def lines(self, table: pd.DataFrame, by: str, x: str, y: str, **more: Any) -> list[Properties]:
        """Draw a line through columns `x` and `y` for each name in column `by`."""
        parts = table.groupby(by, sort=False)
        return [self.line(str(name), rows[x], rows[y], **more) for name, rows in parts]


def of_groups(result: Result) -> Palette:
    return Palette(list(result.groups["group"]), GROUP_COLOURS)


def of_systems(result: Result) -> Palette:
    return Palette(list(result.summaries), SYSTEM_COLOURS)


def values(numbers: Iterable[float]) -> list[float | None]:
    """Shorten numbers for JSON: six digits, and null for NaN."""
    return [float(f"{n:.6g}") if np.isfinite(n) else None for n in numbers]


def line(
    name: str, x: Iterable[float], y: Iterable[float], colour: str, dash: str = "solid", **more: Any
) -> Properties:
    style = {"color": colour, "dash": dash, "width": 2}
    points = {"x": values(x), "y": values(y)}
    known = len(points["y"]) - points["y"].count(None)
    mode = "lines" if known > 1 else "markers"  # a line through one point is invisible
    trace = {"type": "scatter", "mode": mode, "name": text.plotly(name), "line": style}
    return trace | points | more


def reference(name: str, x: Iterable[float], y: Iterable[float], **more: Any) -> Properties:
    return line(name, x, y, NEUTRAL, "dot", **more)


def dots(
    name: str, table: pd.DataFrame, rows: Sequence[str], colour: str, **more: Any
) -> Properties:
    """Draw estimates with their intervals, one to a row. `table` has value, low and high."""
    return {
        "type": "scatter",
        "mode": "markers",
        "name": text.plotly(name),
        "x": values(table["value"]),
        "y": [text.plotly(row) for row in rows],
        "marker": {"color": colour, "size": 9},
        "error_x": {"color": colour, "width": 3} | error_bars(table),
        "orientation": "h",
        "offsetgroup": text.plotly(name),
    } | more


def error_bars(table: pd.DataFrame) -> Properties:
    above, below = table["high"] - table["value"], table["value"] - table["low"]
    return {"array": values(above), "arrayminus": values(below)}


def dots_by_system(result: Result, table: pd.DataFrame, small: Collection[str]) -> list[Properties]:
    """Draw rows of `result.metrics` as a trace for each system, with a row for each group."""
    palette = of_systems(result)
    return [
        dots(str(name), rows, group_labels(rows["group"], small), palette.colour(str(name)))
        for name, rows in table.groupby("system", sort=False)
    ]


def group_labels(groups: Iterable[str], small: Collection[str]) -> list[str]:
    return [group + TOO_SMALL if group in small else group for group in groups]


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"


def axis(title: str, **more: Any) -> Properties:
    heading = {"text": text.plotly(title), "standoff": 10}
    return {"title": heading, "automargin": True, "zeroline": False} | more


def metric_axis(name: str, **more: Any) -> Properties:
    metric = METRICS[name]
    return axis(metric.label + (f" ({metric.better} is better)" if metric.better else ""), **more)


def labelled_ticks(labels: Sequence[str]) -> Properties:
    """Put these labels, which may have several lines, on ticks at 0, 1, 2 and so on."""
    lines = [text.plotly(label).replace("\n", "<br>") for label in labels]
    return {"tickvals": list(range(len(labels))), "ticktext": lines}


def plot(traces: list[Properties], x: Properties, y: Properties, **more: Any) -> Plot:
    """Assemble a figure. `more` is further layout, whose `margin` replaces only the named sides."""
    crowded = len({trace.get("name") for trace in traces}) > MOST_IN_A_LEGEND_ABOVE
    layout = {
        "xaxis": x,
        "yaxis": y,
        "height": 360,
        "showlegend": True,
        "legend": {} if crowded else dict(LEGEND_ABOVE),
        "hoverlabel": {"namelength": -1},
    }
    # Plotly widens a margin that is too narrow, but only by drawing the whole figure again.
    margin = {"l": _left_margin(traces, y), "r": 20, "t": 62, "b": 60} | more.pop("margin", {})
    return {"data": traces, "layout": layout | {"margin": margin} | more}


def _left_margin(traces: list[Properties], y: Properties) -> int:
    """Estimate the pixels that the y axis's title and labels need."""
    labels = y.get("ticktext", ["−0.0000"])
    if y.get("type") == "category":
        labels = [label for trace in traces for label in trace["y"]]
    longest = max((len(line) for label in labels for line in label.split("<br>")), default=0)
    for_title, per_letter = 48, 5.2
    return round(for_title + per_letter * longest)


def by_rows(traces: list[Properties], x: Properties, title: str, rows: int, **more: Any) -> Plot:
    """Assemble a figure with a labelled row for each group, in which traces stand side by side."""
    y = axis(title, type="category", autorange="reversed", dtick=1)
    height = 150 + rows * max(28, 13 * len(traces))
    layout = {"height": height, "scattermode": "group", "scattergap": 0.4}
    return plot(traces, x, y, **layout | more)


def extremes(numbers: pd.Series, form: str, what: str) -> str:
    """Write a sentence that names the least and the greatest of these numbers.

    >>> extremes(pd.Series({"new": 0.3, "old": 0.1}), ".1f", "MIL")
    'MIL runs from 0.1 for “old” to 0.3 for “new”.'
    >>> extremes(pd.Series({"new": 1, "old": 1}), ".1f", "Coverage")
    'Coverage is 1.0 for each.'
    """
    numbers = numbers.dropna().sort_values(kind="stable")
    if numbers.empty:
        return f"{what} is not defined here."
    least, greatest = f"{numbers.iloc[0]:{form}}", f"{numbers.iloc[-1]:{form}}"
    first, last = numbers.index[0], numbers.index[-1]
    if len(numbers) == 1:
        return f"{what} is {least} for “{first}”."
    if least == greatest:
        return f"{what} is {least} for each."
    return f"{what} runs from {least} for “{first}” to {greatest} for “{last}”."
