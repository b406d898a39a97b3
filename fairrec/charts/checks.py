"""All checks in one picture: a point and its interval against the margin, coloured by verdict."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts import brief, forest
from fairrec.charts.chart import NEUTRAL, Chart, Properties, shortened, values
from fairrec.charts.forest import Placed
from fairrec.checks.check import VERDICTS, Check
from fairrec.registry import METRICS, TOPICS

EVERY_SYSTEM = "(every system)"
ROW_HEIGHT = 22
ROOM = 560
"""Rows with many groups grow only as far as these pixels allow, so that findings stay in view."""
MOST_NAMES = 3
"""With more points than this in a row, only the furthest findings are named."""
MOST_BOLD = 6
"""With more points than this in a row, all but the findings are faint."""


class _Row(NamedTuple):
    topic: str
    system: str
    tested: list[Check]


class _Label(NamedTuple):
    x: float
    y: float
    text: str
    position: str


def picture(result: Result) -> Chart | None:
    """Draw a row for each topic and system, with a point for each group."""
    shown, left_out = brief.checks(result, result.named_checks, brief.MOST_IN_A_PICTURE)
    if not (rows := _rows(result, shown)):
        return None
    placed = _place(rows)
    of_verdict = {v: [(y, check) for y, check in placed if check.verdict == v] for v in VERDICTS}
    margin, crowd = result.spec.evaluation.margin, max(len(row.tested) for row in rows)
    end = 1.25 * forest.extent((check.harm for _, check in placed), margin)
    named = placed if crowd <= MOST_NAMES else _furthest(of_verdict["finding"])
    starts = {row.topic: n - 0.5 for n, row in reversed(list(enumerate(rows)))}
    labels = [
        *(
            _Label(0.99 * end, y + 0.5, f"<b>{t.capitalize()}</b>", "middle left")
            for t, y in starts.items()
        ),
        *(_Label(0, n, "untested", "middle center") for n, r in enumerate(rows) if not r.tested),
        *(
            _name(y, check, end)
            for y, check in named
            if abs(check.harm.value) >= margin and np.isfinite(check.harm.upper_bound)
        ),
    ]
    traces = [
        *(
            forest.checks(verdict, own, faint=crowd > MOST_BOLD and verdict != "finding")
            for verdict, own in reversed(of_verdict.items())  # findings on top
            if own
        ),
        _lettering(labels),
    ]
    row_height = max(ROW_HEIGHT, min(ROW_HEIGHT + 4 * (crowd - 1), ROOM // len(rows)))
    figure = forest.figure(
        traces,
        forest.size_axis(forest.DIFFERENCE, end),
        forest.row_axis("System", [shortened(row.system) for row in rows]) | {"showgrid": False},
        margin,
        height=120 + len(rows) * row_height,
    )
    figure["layout"]["shapes"] += map(_rule, starts.values())
    figure["layout"]["legend"]["traceorder"] = "reversed"
    sentence = (
        "Each point is one group against its reference, with the interval that its verdict rests "
        f"on. The band is the margin of {100 * margin:g}%: inside it, a difference is too "
        f"small to matter. {left_out}"
    ).strip()
    if result.scan:
        sentence += " The scan's groups have their own picture."
    title = "Checks" if result.scan else "All checks"
    return Chart("checks", title, sentence, figure, result.checks)


def _rows(result: Result, checks: list[Check]) -> list[_Row]:
    """Make rows for the topics on which anything was tested, with the user's own systems first."""
    found: dict[str, dict[str, list[Check]]] = defaultdict(lambda: defaultdict(list))
    for check in checks:
        found[check.topic][check.system].append(check)
    systems = sorted(result.summaries, key=lambda name: not result.spec.systems[name].is_own)
    rows = []
    for topic in dict.fromkeys([*TOPICS, *found]):
        own = [
            _Row(topic, system, [c for c in found[topic][system] if c.verdict != "untested"])
            for system in systems
            if system in found[topic]
        ]
        if len(own) > 1 and all(_is_nil(c) for each in found[topic].values() for c in each):
            rows.append(_Row(topic, EVERY_SYSTEM, own[0].tested[:1]))
        elif any(row.tested for row in own):
            rows += own
    return rows


def _is_nil(check: Check) -> bool:
    """True if there is no difference at all, as when everyone has a list."""
    return check.verdict == "none" and not check.size.upper_bound


def _place(rows: list[_Row]) -> Placed:
    """Spread each row's checks over its height, in order of size."""
    placed: Placed = []
    for n, row in enumerate(rows):
        heights = n + np.linspace(-0.45, 0.45, len(row.tested) + 2)[1:-1]
        placed += zip(heights, sorted(row.tested, key=lambda check: check.harm.value), strict=True)
    return placed


def _furthest(placed: Placed) -> Placed:
    """Pick the check of each row that is furthest from 0."""
    outwards = sorted(placed, key=lambda pair: abs(pair[1].harm.value))
    return list({round(y): (y, check) for y, check in outwards}.values())


def _name(y: float, check: Check, end: float) -> _Label:
    """Put the group's name beyond its interval, or on its inner side if the edge is near."""
    # A change for everyone has a metric and no group.
    name = text.plotly(
        shortened(check.group.label or (check.metric and METRICS[check.metric].label))
    )
    gap, size = "\N{EN SPACE}", check.harm
    if (size.value < 0) != (size.upper_bound > 0.55 * end):
        return _Label(size.low, y, name + gap, "middle left")
    return _Label(size.high, y, gap + name, "middle right")


def _lettering(labels: list[_Label]) -> Properties:
    """Draw all labels as one trace, which is far quicker than as many annotations."""
    return {
        "type": "scatter",
        "mode": "text",
        "x": values(label.x for label in labels),
        "y": values(label.y for label in labels),
        "text": [label.text for label in labels],
        "textposition": [label.position for label in labels],
        "textfont": {"size": 11},
        "cliponaxis": False,
        "showlegend": False,
        "hoverinfo": "skip",
    }


def _rule(y: float) -> Properties:
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    return across | {"y0": y, "y1": y, "line": {"color": NEUTRAL, "width": 1}}
