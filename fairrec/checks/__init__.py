"""Compare groups, and give each comparison a verdict.

`compare` tests one system under one grouping. A `Judge` then takes the tests of a whole audit
together, since they share one budget for false alarms.
"""

from fairrec.checks import clicks, content, exposure, leakage, per_list, scores
from fairrec.checks.comparison import NEEDS_GROUPS, NEEDS_RESAMPLES, TOO_FEW_GROUPS, TopicTest
from fairrec.metrics import LIST_METRICS
from fairrec.metrics.grouping import Grouped

_CHECKED = [metric for metric in LIST_METRICS if metric.check]
_USER_TOPICS = [*(metric.check.topic for metric in _CHECKED if metric.check), "leakage"]

TOPICS_OF_LEVEL = {
    "user": ["scores", *_USER_TOPICS],
    "item": ["scores", "exposure"],
    "rating": ["scores"],
    None: ["scores", *_USER_TOPICS, "exposure"],
}


def compare(grouped: Grouped, calibrated: bool = True) -> list[TopicTest]:
    """A test of each topic that applies to this kind of group.

    `calibrated` says that the system's scores mean the same for every user.
    """
    if reason := _obstacle(grouped):
        topics = list(TOPICS_OF_LEVEL[grouped.level])
        if grouped.grouping.content:
            topics.append(content.TOPIC)
        if clicks.applies(grouped):
            topics.append(clicks.TOPIC)
        return [TopicTest.impossible(topic, reason) for topic in topics]
    tests = [scores.test(grouped, calibrated)]
    if grouped.level == "item":
        tests.append(exposure.test(grouped))
    if grouped.level == "user":
        tests += [*(per_list.test(grouped, metric) for metric in _CHECKED), leakage.test(grouped)]
    if grouped.grouping.content:
        tests.append(content.test(grouped))
    if clicks.applies(grouped):
        tests.append(clicks.test(grouped))
    return tests


def _obstacle(grouped: Grouped) -> str | None:
    if grouped.level is None:
        return NEEDS_GROUPS
    if not grouped.output.resampler.count:
        return NEEDS_RESAMPLES
    return TOO_FEW_GROUPS if len(grouped.labels) < 2 and not grouped.grouping.providers else None
