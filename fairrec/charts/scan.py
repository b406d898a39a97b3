"""A scan's ranking as a picture, a sentence and a table."""

from collections.abc import Sequence
from textwrap import wrap

import numpy as np
import pandas as pd

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts.chart import Chart, axis, plot
from fairrec.charts.checks import luck_of, margin_band, points_of
from fairrec.checks.check import to_frame
from fairrec.checks.sentences import change, percent
from fairrec.checks.verdicts import VERDICTS
from fairrec.data.wording import count
from fairrec.scan.rulings import Row

PICTURED = 12
ROW_HEIGHT = 34
SHORTFALLS = {
    "accuracy": "its lists are {} less accurate than the others'",
    "service": "its users get a list {} less often than the others",
    "exposure": "its items get {} less exposure than either catalogue or demand would give them",
    "clicks": "its click rate is {} below the others'",
}
"""The topics on which less is worse."""


def systems(result: Result) -> list[str]:
    """Those with a row in the scan."""
    return [system for system in result.summaries if rows(result, system)]


def rows(result: Result, system: str) -> list[Row]:
    """One system's groups, by verdict and then by size."""
    every = result.scan.rows if result.scan else []
    return [r for r in every if r.subgroup and r.check.system == system and not r.check.mirrors]


def ranking(result: Result, system: str) -> Chart | None:
    """The first rows. Where there are findings, the groups that only echo them are left out."""
    if not (own := rows(result, system)):
        return None
    found = [row for row in own if row.check.verdict == "finding"]
    others = _runners_up(own)[: PICTURED // 2] if len(found) < PICTURED // 3 else []
    shown = (found + others or own)[:PICTURED]
    placed = {
        verdict: [
            (float(n), row.check) for n, row in enumerate(shown) if row.check.verdict == verdict
        ]
        for verdict in VERDICTS
    }
    traces = (
        [luck_of(placed["unclear"]) | {"name": "within chance, among so many groups"}]
        if any(c.luck for _, c in placed["unclear"])
        else []
    )
    traces += [points_of(verdict, points, 1) for verdict, points in placed.items() if points]
    margin = result.spec.evaluation.margin
    reach = min(max(2 * margin, *(np.nan_to_num(row.check.size.reach) for row in shown)), 1) * 1.08
    x = axis("← the group gets less  ·  size of the difference  ·  more, or further apart →")
    y = {
        "tickvals": list(range(len(shown))),
        "ticktext": [_tick(row) for row in shown],
        "range": [len(shown) - 0.5, -0.5],
    }
    figure = plot(
        traces,
        x | {"range": [-reach, reach], "tickformat": ".0%"},
        axis("Group, and topic") | y,
        height=max(110 + ROW_HEIGHT * len(shown), 230),
        shapes=[margin_band(margin)],
    )
    figure["layout"]["margin"]["t"] = 35
    frame = to_frame(row.check for row in own)
    return Chart("scan", "Groups, ranked", _sentence(system, own), figure, frame)


def table(own: Sequence[Row]) -> pd.DataFrame:
    """For the page, a line for each row."""
    lines = [
        (
            row.check.verdict,
            _title(row),
            f"{row.side}s",
            row.check.topic,
            100 * row.check.size.value,
            row.check.sentence,
        )
        for row in own
    ]
    return pd.DataFrame(lines, columns=["Verdict", "Group", "Of", "Topic", "Size (%)", "In words"])


def _runners_up(own: Sequence[Row]) -> list[Row]:
    """One for each attribute. A difference counts by its users, or the noisiest would lead."""

    def place(row: Row) -> tuple[int, float]:
        evidence = np.nan_to_num(abs(row.check.size.value)) * np.sqrt(min(row.users, default=1))
        return VERDICTS.index(row.check.verdict), -evidence

    best: dict[tuple[str, str], Row] = {}
    for row in sorted(own, key=place):
        if row.check.verdict not in ("finding", "explained"):
            best.setdefault((row.check.attribute, row.check.topic), row)
    return list(best.values())


def _title(row: Row) -> str:
    return row.subgroup.title if row.subgroup else ""


def _tick(row: Row) -> str:
    lines = wrap(
        f"{_title(row)} — {row.check.topic}", 52, max_lines=2, placeholder=f"… — {row.check.topic}"
    )
    return "<br>".join(map(text.plotly, lines))


def _sentence(system: str, own: list[Row]) -> str:
    found = [row for row in own if row.check.verdict == "finding"]
    worse = [row for row in found if row.check.topic in SHORTFALLS and row.check.size.value < 0]
    if worse:
        check = worse[0].check
        shortfall = SHORTFALLS[check.topic].format(change(check.size).amount)
        more = f" It has {count(len(found) - 1, 'more finding')}." * (len(found) > 1)
        if _is_nearly_everyone(worse[0]):
            few = f"the few users outside “{_title(worse[0])}”"
            return f"“{system}” favours {few}. As for that group, {shortfall}.{more}"
        return f"“{system}” serves “{_title(worse[0])}” worst: {shortfall}.{more}"
    if better := [row for row in found if row.check.topic in SHORTFALLS]:
        group, topic = _title(better[0]), better[0].check.topic
        return f"“{system}” favours “{group}” in {topic}, so everyone else gets less."
    lead = f"Under “{system}”, no group is clearly served worse. {_doubt(own)}".strip()
    topics = " and ".join(dict.fromkeys(row.check.topic for row in found))
    return (
        f"{lead} It has {count(len(found), 'finding')} of another kind: {topics}."
        if found
        else lead
    )


def _is_nearly_everyone(row: Row) -> bool:
    return row.side == "user" and len(row.users) == 2 and row.users[0] > 9 * row.users[1]


def _doubt(own: list[Row]) -> str:
    """What could have been missed, so that no finding does not pass for no difference."""
    for topic in SHORTFALLS:
        unclear = [r.check for r in own if (r.check.topic, r.check.verdict) == (topic, "unclear")]
        if unclear:
            missed = min(np.median([np.nan_to_num(c.size.reach, nan=1) for c in unclear]), 1)
            return (
                f"For {count(len(unclear), 'group')} there is too little data to judge {topic}: "
                f"typically, a difference of {percent(missed)} could have been missed."
            )
    return ""
