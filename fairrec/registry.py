"""The one list of topics and of metrics. Everything else finds them here."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np

from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import MetricInput
from fairrec.metrics.list_set import ListSetMetric
from fairrec.metrics.metric import EVERYONE, Measure, Metric
from fairrec.metrics.per_list import ListMetric
from fairrec.topics.topic import Topic

MODULES = (
    "metrics.auc",
    "metrics.accuracy",
    "metrics.clicks",
    "topics.service",
    "metrics.independence",
    "metrics.leakage",
    "metrics.diversity",
    "metrics.intra_list_diversity",
    "metrics.novelty",
    "topics.popularity",
    "metrics.exposure",
    "metrics.providers",
    "metrics.content",
    "topics.scores",
    "topics.accuracy",
    "topics.leakage",
    "topics.exposure",
    "topics.content",
    "topics.clicks",
)
"""Each of these has a list named `METRICS`, or a `TOPIC`, which brings its metric along. Tables
show the metrics in this order."""

_MODULES = [import_module(f"fairrec.{name}") for name in MODULES]

TOPICS: dict[str, Topic] = {
    topic.name: topic
    for topic in sorted((m.TOPIC for m in _MODULES if hasattr(m, "TOPIC")), key=lambda t: t.name)
}

_DEFINED: list[Metric] = list(
    dict.fromkeys(
        metric
        for module in _MODULES
        for metric in (module.METRICS if hasattr(module, "METRICS") else [module.TOPIC.metric])
    )
)
METRICS: dict[str, Metric] = {m.name: m for metric in _DEFINED for m in (metric, *metric.variants)}
if len(METRICS) < sum(1 + len(metric.variants) for metric in _DEFINED):
    raise ValueError("Two metrics have the same name.")
if len(TOPICS) < sum(hasattr(module, "TOPIC") for module in _MODULES):
    raise ValueError("Two topics have the same name.")

LIST_METRICS = [metric for metric in _DEFINED if isinstance(metric, ListMetric)]
LIST_SET_METRICS = [metric for metric in _DEFINED if isinstance(metric, ListSetMetric)]
FURTHER_CHARTED = [
    topic.metric.name
    for topic in TOPICS.values()
    if not topic.has_own_chart and topic.metric not in LIST_METRICS
]
"""The other metrics that are drawn by group, since their topic has no chart of its own."""


def measure(output: MetricInput) -> Iterator[Measure]:
    """Yield every metric that needs no groups. One that the input does not define is absent."""
    for metric in METRICS.values():
        estimate = metric.overall(output)
        if estimate is not None and np.isfinite(estimate.value):
            yield Measure(metric.name, EVERYONE, estimate.within(*metric.bounds))


def measure_groups(grouped: Grouped, slow: bool = True) -> Iterator[Measure]:
    """Yield every metric of one grouping. The slow ones are left out unless `slow` is set."""
    for metric in METRICS.values():
        if grouped.labels and (slow or not metric.slow):
            for group, estimate in metric.by_group(grouped).items():
                if np.isfinite(estimate.value):
                    yield Measure(metric.name, group, estimate.within(*metric.bounds))
