"""Results as tables for people: labelled, rounded, with intervals and the better direction."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairrec.audit.result import Result
from fairrec.audit.summary import Summary
from fairrec.metrics import METRICS
from fairrec.metrics.evidence import Metric

NEEDS_HELDOUT = "needs held-out data"
ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}
LEGEND = "↑ higher is better, ↓ lower is better. Brackets hold 95% intervals."


def heading(metric: Metric) -> str:
    return metric.label + ARROWS[metric.better]


def cell(summary: Summary, metric: Metric, group: str = "", interval: bool = True) -> str:
    if (estimate := summary.get(metric.name, group)) is None:
        return NEEDS_HELDOUT if metric.needs_heldout and not summary.heldout else "–"
    value, low, high = (
        f"{n:,.{metric.digits}f}" for n in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})" if interval and np.isfinite(estimate.low) else value


def overview(result: Result, intervals: bool = True, metrics: Iterable[str] = ()) -> pd.DataFrame:
    """A row per system. By default it has the headline metrics that any system defines."""
    chosen = [METRICS[name] for name in metrics] or [m for m in METRICS.values() if m.headline]
    columns = {
        heading(m): [cell(s, m, "", intervals) for s in result.summaries.values()] for m in chosen
    }
    kept = {name: cells for name, cells in columns.items() if set(cells) != {"–"}}
    return pd.DataFrame({"System": list(result.summaries)} | kept)


def by_group(result: Result, metrics: Iterable[str]) -> pd.DataFrame:
    """A row per system and group."""
    chosen = [METRICS[name] for name in metrics]

    def title(metric: Metric) -> str:
        """One group's gap or ratio has no better direction: it is best near 0 or 1."""
        return metric.label if metric.name.endswith(("_gap", "_ratio")) else heading(metric)

    rows = [
        {"System": name, "Group": group + " (too small to judge)" * small}
        | {title(metric): cell(summary, metric, group) for metric in chosen}
        for name, summary in result.summaries.items()
        for group, small in zip(result.groups["group"], result.groups["small"], strict=True)
        if any(summary.get(metric.name, group) for metric in chosen)
    ]
    table = pd.DataFrame(rows)
    return table.loc[:, ~table.isin(["–", NEEDS_HELDOUT]).all()]


def group_metrics(result: Result) -> tuple[str, ...]:
    """The per-group metrics that suit this kind of attribute."""
    if result.level == "user":
        return ("users", "no_list", "ndcg", "popularity", "mil_within", "mean_score")
    return ("ratings", "mean_score", "exposure_share", "catalogue_share", "amplification")


def changes(before: pd.Series, after: pd.Series) -> list[dict[str, Any]]:
    """A card for each list metric: its value after a step, and how far it moved."""
    cards: list[dict[str, Any]] = []
    for metric in map(METRICS.__getitem__, ("ndcg", "mil", "coverage", "gini")):
        card = {"label": heading(metric), "help": metric.about}
        if metric.name not in after:
            cards.append(
                card
                | {
                    "value": "–",
                    "delta_description": NEEDS_HELDOUT if metric.needs_heldout else None,
                }
            )
            continue
        old, new = before[metric.name], after[metric.name]
        cards.append(
            card
            | {
                "value": f"{new:.3f}",
                "delta": round(new - old, 3),
                "delta_description": f"from {old:.3f}",
            }
            | {"delta_color": "normal" if metric.better == "higher" else "inverse"}
        )
    return cards


def notes(result: Result) -> list[str]:
    """All that was missing, merged, left out or assumed, in the data and in each system."""
    lines = [*result.notes, *filter(None, [result.ungrouped])]
    for name, summary in result.summaries.items():
        own = [*summary.notes, *summary.chosen]
        if short := np.nan_to_num(summary.value("short_lists")):
            own.append(f"{short:,.0f} lists are short, and left out of MIL and Herfindahl.")
        if unserved := np.nan_to_num(summary.value("no_list")):
            own.append(
                f"{unserved:,.0f} users with a relevant held-out item have no list, and score 0."
            )
        lines += [f"“{name}”: {note}" for note in own]
    return lines
