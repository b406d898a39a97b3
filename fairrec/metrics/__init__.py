"""The registry of metrics. To add one, define it in a file of its own and list it here."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np

from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import MetricInput
from fairrec.metrics.metric import EVERYONE, Measure, Metric
from fairrec.metrics.per_list import ListMetric

MODULES = (
    "auc",
    "accuracy",
    "clicks",
    "service",
    "independence",
    "leakage",
    "diversity",
    "intra_list_diversity",
    "novelty",
    "popularity",
    "exposure",
    "providers",
    "content",
)
"""The files of this package whose `METRICS` are measured, in the order that tables show them."""

_DEFINED = [metric for name in MODULES for metric in import_module(f"{__name__}.{name}").METRICS]

METRICS: dict[str, Metric] = {m.name: m for metric in _DEFINED for m in (metric, *metric.variants)}

LIST_METRICS = [metric for metric in _DEFINED if isinstance(metric, ListMetric)]


def measure(output: MetricInput) -> Iterator[Measure]:
    """Every metric that needs no groups. One that the input does not define is absent, never 0."""
    for metric in METRICS.values():
        estimate = metric.overall(output)
        if estimate is not None and np.isfinite(estimate.value):
            yield Measure(metric.name, EVERYONE, estimate.within(*metric.bounds))


def measure_groups(grouped: Grouped, slow: bool = True) -> Iterator[Measure]:
    """Every metric of one grouping. Call it for as many groupings as there are."""
    for metric in METRICS.values():
        if grouped.labels and (slow or not metric.slow):
            for group, estimate in metric.by_group(grouped).items():
                if np.isfinite(estimate.value):
                    yield Measure(metric.name, group, estimate.within(*metric.bounds))
