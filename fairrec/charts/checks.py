"""All checks in one picture: a point and its interval against the margin, coloured by verdict."""

from collections import defaultdict
from textwrap import wrap

import numpy as np

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts import brief
from fairrec.charts.chart import NEUTRAL, Chart, Trace, axis, plot, values
from fairrec.checks import TOPICS_OF_LEVEL
from fairrec.checks.check import Check
from fairrec.checks.verdicts import VERDICTS, Verdict
from fairrec.metrics import METRICS

STYLES: dict[Verdict, tuple[str, str]] = {
    "finding": ("#D55E00", "circle"),
    "small": ("#E69F00", "diamond"),
    "explained": ("#0072B2", "square"),
    "unclear": (NEUTRAL, "circle-open"),
    "none": ("#009E73", "triangle-up"),
}
"""A colour and, for readers who cannot tell colours apart, a symbol."""

EVERY_SYSTEM = "(every system)"
ROW_HEIGHT = 22
ROOM = 560
"""Rows with many groups grow only as far as these pixels allow, so that findings stay in view."""
MOST_NAMES = 3
"""With more points than this in a row, only the furthest findings are named."""

Row = tuple[str, str]
"""A topic and a system."""

Points = dict[Verdict, list[tuple[float, Check]]]
"""Each check with its height."""


def picture(result: Result) -> Chart | None:
    """A row for each topic and system, with a point for each group."""
    rows: dict[Row, list[Check]] = defaultdict(list)
    shown, left_out = brief.checks(result, result.assessment.checks, brief.MOST_IN_A_PICTURE)
    for check in shown:
        rows[check.topic, check.system].append(check)
    tested = {row: [c for c in checks if c.verdict != "untested"] for row, checks in rows.items()}
    if not any(tested.values()):
        return None
    systems = sorted(result.summaries, key=lambda name: not result.spec.systems[name].is_own)
    order: list[Row] = []
    for topic in dict.fromkeys([*TOPICS_OF_LEVEL[result.level], *(topic for topic, _ in rows)]):
        own = [(topic, system) for system in systems if (topic, system) in rows]
        if len(own) > 1 and all(_is_nil(rows[row]) for row in own):
            tested[topic, EVERY_SYSTEM], own = tested[own[0]][:1], [(topic, EVERY_SYSTEM)]
        order += own if any(tested[row] for row in own) else []

    points: Points = defaultdict(list)
    for place, row in enumerate(order):
        checks = sorted(tested[row], key=lambda check: check.size.value)
        offsets = np.linspace(-0.5, 0.5, len(checks) + 2)[1:-1] * 0.9
        for offset, check in zip(offsets, checks, strict=True):
            points[check.verdict].append((place + offset, check))
    crowd = max(len(tested[row]) for row in order)
    traces = [luck_of(points["unclear"])] if any(c.luck for _, c in points["unclear"]) else []
    traces += [points_of(v, points[v], crowd) for v in reversed(VERDICTS) if points[v]]

    margin = result.spec.evaluation.margin
    reach = max(np.nan_to_num(check.size.reach) for checks in tested.values() for check in checks)
    reach = min(max(reach, 2 * margin), 1) * 1.25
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
        height=110
        + len(order) * max(ROW_HEIGHT, min(ROW_HEIGHT + 4 * (crowd - 1), ROOM // len(order))),
        shapes=[margin_band(margin), *_topic_lines(order)],
        annotations=[
            *_topic_names(order),
            *_untested_rows(order, tested),
            *_names(points, crowd, margin, reach),
        ],
    )
    figure["layout"]["legend"] |= {"traceorder": "reversed"}
    figure["layout"]["margin"]["t"] = 35
    sentence = (
        f"Each point is one group against its reference, with a 95% interval. The band is the "
        f"margin of {100 * margin:g}%: inside it, a difference is too small to matter. {left_out}"
    ).strip()
    if result.scan:
        sentence += " The scan's groups have their own picture."
    return Chart(
        "checks", "All checks" if result.scan is None else "Checks", sentence, figure, result.checks
    )


def points_of(verdict: Verdict, placed: list[tuple[float, Check]], crowd: int) -> Trace:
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


def _is_nil(checks: list[Check]) -> bool:
    """As when everyone has a list. One row then speaks for all systems."""
    return all(check.verdict == "none" and not check.size.reach for check in checks)


def luck_of(placed: list[tuple[float, Check]]) -> Trace:
    """Why a narrow interval far from the margin can still be unclear."""
    return {
        "type": "scatter",
        "mode": "lines",
        "name": "allowing for which items happen to be in the group",
        "x": values(x for _, c in placed for x in (*_with_luck(c), np.nan)),
        "y": values(y for place, _ in placed for y in (place, place, np.nan)),
        "line": {"color": NEUTRAL, "width": 1, "dash": "dot"},
        "hoverinfo": "skip",
    }


def _with_luck(check: Check) -> tuple[float, float]:
    lowest = 0 if check.topic == "scores" else -1
    return max(check.size.value - check.luck, lowest), min(check.size.value + check.luck, 1)


def _names(points: Points, crowd: int, margin: float, reach: float) -> list[Trace]:
    """Each group's name beyond its interval, where there is room."""
    placed = [pair for pairs in points.values() for pair in pairs]
    if crowd > MOST_NAMES:
        furthest = sorted(points["finding"], key=lambda pair: abs(pair[1].size.value))
        placed = list({round(place): (place, check) for place, check in furthest}.values())
    return [
        _name(place, check, reach)
        for place, check in placed
        if abs(check.size.value) >= margin and np.isfinite(check.size.reach)
    ]


def _name(place: float, check: Check, reach: float) -> Trace:
    """Near the chart's edge, it stands on the inner side."""
    left = (check.size.value < 0) != (check.size.reach > 0.55 * reach)
    return {
        "text": text.plotly(_shortened(_label(check))),
        "x": check.size.low if left else check.size.high,
        "xanchor": "right" if left else "left",
        "xshift": -6 if left else 6,
        "yshift": 6 * (check.verdict == "unclear" and check.luck > 0),  # clear of its dotted line
        "y": place,
        "showarrow": False,
        "font": {"size": 11},
    }


def _label(check: Check) -> str:
    """A change can be in any metric, and for everyone."""
    metric = METRICS[check.metric].label if check.metric else ""
    return check.group or metric


def _shortened(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:23]}…"


def margin_band(margin: float) -> Trace:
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
