"""One system's aggregates: its metrics, curves and comparisons."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import call
from typing import Any, Self

import numpy as np
import pandas as pd

from fairrec.audit.predictions import Predictions
from fairrec.audit.spec import System
from fairrec.changes.audience import Audience
from fairrec.changes.trend import Trend, follow
from fairrec.checks.comparison import Family
from fairrec.compute import spread
from fairrec.data.notes import Note, Public
from fairrec.families.attribute import compare_groups
from fairrec.metrics import clicks, content
from fairrec.metrics.curves import curves
from fairrec.metrics.grouping import Grouped, Headcount
from fairrec.metrics.metric import EVERYONE
from fairrec.metrics.per_list import headcount
from fairrec.metrics.periods import Period
from fairrec.registry import LIST_METRICS, LIST_SET_METRICS, METRICS, measure, measure_groups
from fairrec.stats.intervals import Estimate


@dataclass(frozen=True)
class Summary:
    estimates: dict[tuple[str, str], Estimate]
    """They are keyed by metric and group."""
    curves: dict[str, pd.DataFrame]
    families: Sequence[Family]
    """The comparisons of the attribute's groups."""
    people: dict[str, Headcount]
    """See `headcounts`."""
    heldout: bool
    notes: tuple[Note, ...]
    chosen: tuple[str, ...]
    """What each "auto" setting came to."""
    trend: Trend | None = None
    audience: Audience | None = None
    is_log: bool = False

    def get(self, metric: str, group: str = EVERYONE) -> Estimate | None:
        return self.estimates.get((metric, group))

    def value(self, metric: str, group: str = EVERYONE) -> float:
        estimate = self.get(metric, group)
        return np.nan if estimate is None else estimate.value

    def without_resamples(self) -> Self:
        """Drop the resamples, apart from those that verdicts and the cost of a remedy need."""
        plain = {key: Estimate(e.value, e.low, e.high) for key, e in self.estimates.items()}
        trend = self.trend and self.trend.finished()
        return replace(self, estimates=plain, families=(), trend=trend, audience=None)


def summarise(
    system: System,
    predictions: Sequence[Predictions],
    grouped: Grouped,
    whole: bool = True,
    period: Period | None = None,
) -> Summary:
    """Measure one system. Unless it is `whole`, there are no comparisons and no slow metrics."""
    jobs: list[Callable[[], Any]] = [
        lambda: [*measure(grouped.output), *measure_groups(grouped, slow=whole)],
        lambda: follow(grouped, period) if whole else None,
        lambda: compare_groups(grouped) if whole else (),
        lambda: curves(grouped, LIST_SET_METRICS),
    ]
    # A log has no folds to fill the cores, and its trend takes about as long as its metrics.
    measures, trend, families, tables = spread(call, jobs, threads=2 if period else 1)
    notes = dict.fromkeys(note for made in predictions for note in made.notes)
    return Summary(
        {(m.metric, m.group): m.estimate for m in measures},
        tables,
        families,
        headcounts(grouped),
        heldout=grouped.output.contexts[0].truth is not None,
        notes=(*notes, *_negatives(system, predictions)),
        chosen=tuple(_chosen(system, predictions)),
        trend=trend,
        audience=Audience.of(grouped, METRICS.values()),
        is_log=grouped.output.is_log,
    )


def headcounts(grouped: Grouped) -> dict[str, Headcount]:
    """Count the users who are "scored", who are "listed", and who count for each list metric."""
    counts = {metric.name: headcount(grouped, metric) for metric in LIST_METRICS}
    counts["click_rate"] = clicks.headcount(grouped)
    if grouped.output.scores:
        counts["scored"] = grouped.scored
    if grouped.output.lists:
        counts["listed"] = grouped.headcount(grouped.output.served)
    counts["content"] = content.headcount(grouped)
    return {kind: count for kind, count in counts.items() if count is not None}


def _chosen(system: System, predictions: Sequence[Predictions]) -> Iterator[str]:
    for name in (name for name, value in system.model or () if value == "auto"):
        values = sorted(getattr(made.tuned, name) for made in predictions)
        span = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (values[0], values[-1])))
        yield f"{name} was chosen on each fold's validation rows, and came to {span}."


def _negatives(system: System, predictions: Sequence[Predictions]) -> Iterator[Note]:
    meanings = {
        "uniform": "uniformly: a score says how likely a pair is, popularity included.",
        "popularity": "by popularity: a score says how much likelier a pair is than the item's "
        "popularity alone would make it.",
    }
    if predictions[0].negatives and (way := dict(system.model or ()).get("negatives")):
        yield Note("Negatives are sampled {}", Public(meanings[way]))
