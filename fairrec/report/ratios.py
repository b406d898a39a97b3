"""Each group's ratio to the best-served group, on the measures that suit its kind."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from fairrec.audit.result import Result
from fairrec.audit.summary import Summary
from fairrec.charts.tables import ABSENT
from fairrec.metrics.independence import TOP
from fairrec.registry import TOPICS
from fairrec.topics.per_list import ListTopic


class Ratios(NamedTuple):
    title: str
    table: pd.DataFrame
    """A row per group, the worst served first, and a column per system."""


def to_best_served(result: Result) -> list[Ratios]:
    """Make a table for each measure on which some group gets less than another."""
    measures: dict[str, dict[str, pd.Series]] = {}
    for system in result.summaries:
        for title, values in _measures(result, system):
            if values.count() > 1 and values.max() > 0:
                measures.setdefault(title, {})[system] = values / values.max()
    found = []
    for title, columns in measures.items():
        table = pd.DataFrame(columns)
        if table.min(axis=None) == 1:  # as when everyone has a list
            continue
        table = table.loc[table.min(axis=1).sort_values(kind="stable").index]
        shown = table.map(lambda ratio: ABSENT if pd.isna(ratio) else f"{ratio:.0%}")
        found.append(Ratios(title, shown.reset_index(names="Group", allow_duplicates=True)))
    return found


def _measures(result: Result, system: str) -> Iterator[tuple[str, pd.Series]]:
    summary = result.summaries[system]

    def of(metric: str) -> pd.Series:
        values = {group: summary.value(metric, group) for group in result.groups["group"]}
        return pd.Series(values, dtype=float)

    def positive(values: pd.Series) -> pd.Series:
        return values.where(values > 0)

    for topic in TOPICS.values():
        if isinstance(topic, ListTopic) and topic.shortfall:
            # A check keeps more digits than the metrics do, and a ratio of small values needs them.
            precise = {
                c.group.label: (c.unadjusted or c.comparison).value.value
                for c in result.named_checks
                if (c.system, c.topic) == (system, topic.name) and c.verdict != "untested"
            }
            values = pd.Series(of(topic.metric.name).to_dict() | precise, dtype=float)
            yield f"{topic.name.capitalize()} ({topic.about})", values
    yield "Exposure per item", of("exposure_share") / positive(of("catalogue_share"))
    yield "Exposure for its demand", of("exposure_share") / positive(of("demand_share"))
    if "listed" not in summary.people or result.level == "rating":
        yield "Chance of a score in the top eighth", _selection_rates(summary)


def _selection_rates(summary: Summary) -> pd.Series:
    if (curve := summary.curves.get("top_k")) is None:
        return pd.Series(dtype=float)
    shares = curve.pivot(index="k", columns="group", values="share")
    return shares.iloc[abs(shares.index - TOP * shares.index[-1]).argmin()] / shares.iloc[-1]
