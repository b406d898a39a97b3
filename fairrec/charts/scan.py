"""A scan's ranking as a picture, a sentence and a table."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
import pandas as pd

from fairrec.audit.result import Result
from fairrec.charts import forest
from fairrec.charts.chart import Chart
from fairrec.checks.check import to_frame
from fairrec.checks.sentences import change, percent
from fairrec.checks.verdicts import VERDICTS, Verdict
from fairrec.data.wording import count
from fairrec.scan.rulings import Row

MOST_ROWS = 12
FEW_FINDINGS, RUNNERS_UP = 4, 6
"""With fewer findings than the first, the picture also has so many other groups."""
NEARLY_EVERYONE = 0.9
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
    others = _runners_up(own)[:RUNNERS_UP] if len(found) < FEW_FINDINGS else []
    shown = (found + others or own)[:MOST_ROWS]
    placed: dict[Verdict, forest.Placed] = {
        verdict: [(n, row.check) for n, row in enumerate(shown) if row.check.verdict == verdict]
        for verdict in VERDICTS
    }
    traces = forest.chance_ranges("within chance, among so many groups", placed["unclear"])
    traces += [forest.checks(verdict, checks) for verdict, checks in placed.items() if checks]
    margin = result.spec.evaluation.margin
    end = 1.08 * forest.extent((row.check.size for row in shown), margin)
    x = forest.size_axis(forest.DIFFERENCE, end)
    y = forest.row_axis("Group, and topic", [_label(row) for row in shown])
    figure = forest.figure(traces, x, y, margin, height=max(120 + ROW_HEIGHT * len(shown), 230))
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


def _label(row: Row) -> str:
    topic = f" — {row.check.topic}"
    return fill(_title(row) + topic, width=52, max_lines=2, placeholder=f"…{topic}")


def _sentence(system: str, own: list[Row]) -> str:
    found = [row for row in own if row.check.verdict == "finding"]
    worse = [row for row in found if row.check.topic in SHORTFALLS and row.check.size.value < 0]
    if worse:
        check = worse[0].check
        shortfall = SHORTFALLS[check.topic].format(change(check.size).amount)
        more = f" It has {count(len(found) - 1, 'more finding')}." if len(found) > 1 else ""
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
    if row.side != "user" or len(row.users) != 2:
        return False
    inside, outside = row.users
    return inside / (inside + outside) > NEARLY_EVERYONE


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
