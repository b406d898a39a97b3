"""One system's aggregates: its metrics, curves and tests. No user's values are in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import call
from typing import Any, Self

import numpy as np
import pandas as pd

from fairrec.audit.predictions import Predictions
from fairrec.audit.spec import System
from fairrec.audit.trend import Trend, follow
from fairrec.checks import compare
from fairrec.checks.comparison import TopicTest
from fairrec.compute import spread
from fairrec.metrics import LIST_METRICS, clicks, content, measure, measure_groups
from fairrec.metrics.audience import Audience
from fairrec.metrics.curves import CURVES
from fairrec.metrics.grouping import Grouped, Headcount
from fairrec.metrics.intervals import Estimate
from fairrec.metrics.metric import EVERYONE
from fairrec.metrics.per_list import headcount
from fairrec.metrics.periods import Period


@dataclass(frozen=True)
class Summary:
    estimates: dict[tuple[str, str], Estimate]
    """By metric and group."""
    curves: dict[str, pd.DataFrame]
    tests: Sequence[TopicTest]
    people: dict[str, Headcount]
    """See `headcounts`."""
    heldout: bool
    notes: tuple[str, ...]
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
        """Small enough to keep. Only verdicts and the cost of a remedy need the resamples."""
        plain = {key: Estimate(e.value, e.low, e.high) for key, e in self.estimates.items()}
        trend = self.trend and self.trend.finished()
        return replace(self, estimates=plain, tests=(), trend=trend, audience=None)


def summarise(
    system: System,
    predictions: Sequence[Predictions],
    grouped: Grouped,
    whole: bool = True,
    period: Period | None = None,
) -> Summary:
    """Unless it is `whole`, a summary has no tests, and none of the slow metrics."""
    jobs: list[Callable[[], Any]] = [
        lambda: [*measure(grouped.output), *measure_groups(grouped, slow=whole)],
        lambda: follow(grouped, period) if whole else None,
        lambda: compare(grouped, system.calibrated) if whole else (),
        lambda: {name: x for name, draw in CURVES.items() if (x := draw(grouped)) is not None},
    ]
    # A log has no folds to fill the cores, and its trend takes about as long as its metrics.
    measures, trend, tests, curves = spread(call, jobs, threads=2 if period else 1)
    notes = dict.fromkeys(note for made in predictions for note in made.notes)
    return Summary(
        {(m.metric, m.group): m.estimate for m in measures},
        curves,
        tests,
        headcounts(grouped),
        heldout=grouped.output.contexts[0].truth is not None,
        notes=(*notes, *_negatives(system, predictions)),
        chosen=tuple(_chosen(system, predictions)),
        trend=trend,
        audience=Audience.of(grouped),
        is_log=grouped.output.is_log,
    )


def headcounts(grouped: Grouped) -> dict[str, Headcount]:
    """The users who are "scored", who are "listed", and who count for each list metric."""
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


def _negatives(system: System, predictions: Sequence[Predictions]) -> Iterator[str]:
    meanings = {
        "uniform": "uniformly: a score says how likely a pair is, popularity included.",
        "popularity": "by popularity: a score says how much likelier a pair is than the item's "
        "popularity alone would make it.",
    }
    if predictions[0].negatives and (way := dict(system.model or ()).get("negatives")):
        yield f"Negatives are sampled {meanings[way]}"
