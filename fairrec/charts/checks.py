"""All checks in one picture: a point and its interval against the margin, coloured by verdict."""

from collections import defaultdict
from textwrap import wrap

import numpy as np

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts.chart import NEUTRAL, Chart, Trace, axis, plot, values
from fairrec.checks import TOPICS_OF_LEVEL
from fairrec.checks.check import Check
from fairrec.checks.verdicts import VERDICTS, Verdict

STYLES: dict[Verdict, tuple[str, str]] = {
    "finding": ("#D55E00", "circle"),
    "small": ("#E69F00", "diamond"),
    "explained": ("#0072B2", "square"),
    "unclear": (NEUTRAL, "circle-open"),
    "none": ("#009E73", "triangle-up"),
}
"""A colour and, for readers who cannot tell colours apart, a symbol."""

Row = tuple[str, str]
"""A topic and a system."""


def picture(result: Result, row_height: int = 22) -> Chart | None:
    """A row for each topic and system, with a point for each group."""
    rows: dict[Row, list[Check]] = defaultdict(list)
    for check in result.assessment.checks:
        if not check.mirrors:
            rows[check.topic, check.system].append(check)
    tested = {row: [c for c in checks if c.verdict != "untested"] for row, checks in rows.items()}
    if not any(tested.values()):
        return None
    systems = sorted(result.summaries, key=lambda name: not result.spec.systems[name].file)
    order = [(t, s) for t in TOPICS_OF_LEVEL[result.level] for s in systems if (t, s) in rows]

    points: dict[Verdict, list[tuple[float, Check]]] = defaultdict(list)
    for place, row in enumerate(order):
        checks = sorted(tested[row], key=lambda check: check.size.value)
        offsets = np.linspace(-0.5, 0.5, len(checks) + 2)[1:-1] * 0.9
        for offset, check in zip(offsets, checks, strict=True):
            points[check.verdict].append((place + offset, check))
    crowd = max(map(len, tested.values()))
    traces = [_points(v, points[v], crowd) for v in reversed(VERDICTS) if points[v]]

    margin = result.spec.evaluation.margin
    reach = max(np.nan_to_num(check.size.reach) for checks in tested.values() for check in checks)
    reach = min(max(reach, 2 * margin), 1) * 1.06
    x = axis("← the group gets less  ·  size of the difference  ·  more, or further apart →")
    y = {
        "tickvals": list(range(len(order))),
        "ticktext": [text.plotly(_shortened(system)) for _, system in order],
        "range": [len(order) - 0.5, -0.5],
    }
    figure = plot(
        traces,
        x | {"range": [-reach, reach], "tickformat": ".0%", "showgrid": False},
        axis("System", showgrid=False) | y,
        height=110 + len(order) * min(row_height + 4 * (crowd - 1), 3 * row_height),
        shapes=[_margin_band(margin), *_topic_lines(order)],
        annotations=[*_topic_names(order), *_untested_rows(order, tested)],
    )
    figure["layout"]["legend"] |= {"traceorder": "reversed"}
    figure["layout"]["margin"]["t"] = 35
    sentence = (
        f"Each point is one group against its reference, with a 95% interval. The band is the "
        f"margin of {100 * margin:g}%: inside it, a difference is too small to matter."
    )
    return Chart("checks", "All checks", sentence, figure, result.checks)


def _points(verdict: Verdict, placed: list[tuple[float, Check]], crowd: int) -> Trace:
    (colour, symbol), sizes = STYLES[verdict], [check.size for _, check in placed]
    prominent = crowd <= 6 or verdict == "finding"
    return {
        "type": "scatter",
        "mode": "markers",
        "name": verdict,
        "x": values(size.value for size in sizes),
        "y": values(place for place, _ in placed),
        "marker": {"color": colour, "symbol": symbol, "size": 10 if prominent else 6},
        "error_x": {
            "color": colour,
            "width": 0,
            "thickness": 2 if prominent else 0.7,
            "array": values(size.high - size.value for size in sizes),
            "arrayminus": values(size.value - size.low for size in sizes),
        },
        "hoverinfo": "text",
        "hovertext": ["<br>".join(map(text.plotly, wrap(c.sentence, 60))) for _, c in placed],
    }


def _shortened(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:23]}…"


def _margin_band(margin: float) -> Trace:
    place = {"x0": -margin, "x1": margin, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    return {"type": "rect", "fillcolor": "rgba(138,143,152,0.18)", "line": {"width": 0}} | place


def _topic_starts(order: list[Row]) -> dict[str, int]:
    return {topic: place for place, (topic, _) in reversed(list(enumerate(order)))}


def _topic_lines(order: list[Row]) -> list[Trace]:
    line = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "line": {"color": NEUTRAL, "width": 1},
    }
    return [line | {"y0": y - 0.5, "y1": y - 0.5} for y in _topic_starts(order).values()]


def _topic_names(order: list[Row]) -> list[Trace]:
    corner = {"xref": "paper", "x": 1, "xanchor": "right", "yanchor": "top", "showarrow": False}
    return [
        corner | {"text": f"<b>{text.plotly(topic.capitalize())}</b>", "y": place - 0.5}
        for topic, place in _topic_starts(order).items()
    ]


def _untested_rows(order: list[Row], tested: dict[Row, list[Check]]) -> list[Trace]:
    note = {"text": "untested", "x": 0, "showarrow": False, "font": {"color": NEUTRAL, "size": 11}}
    return [note | {"y": place} for place, row in enumerate(order) if not tested[row]]
