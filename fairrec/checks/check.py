"""A comparison with its verdict, in numbers and in words."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd

from fairrec.checks.comparison import Interval, TopicTest
from fairrec.checks.sentences import Subject, describe, describe_untested
from fairrec.checks.verdicts import VERDICTS, Judge, Ruling, Verdict
from fairrec.data.groups import REST

_TEXT = ["system", "attribute", "group", "topic", "verdict"]
_NUMBERS = ["value", "reference", "low", "high", "size", "size_low", "size_high"]


@dataclass(frozen=True)
class Check:
    system: str
    attribute: str
    group: str
    """Empty if a whole topic is untested."""
    topic: str
    verdict: Verdict
    sentence: str
    detail: str
    """The figures behind the sentence; for an untested one, what it would take."""
    _: KW_ONLY
    value: Interval = Interval(np.nan)  # noqa: RUF009 (it is immutable)
    reference: float = np.nan
    size: Interval = Interval(np.nan)  # noqa: RUF009
    """From −1 to 1: a KS, or one less the smaller value over the larger. Negative: it gets less."""
    luck: float = 0.0
    """The size that a random set of as many items can reach, which the interval does not show."""
    other: str | None = None
    """With two groups, the other one."""
    mirrors: bool = False
    """Whether it only repeats the check of the other of two groups."""
    metric: str = ""
    """For a change: what moved."""
    period: str = ""
    """For a change over time: the first day of its first period."""
    until: str = ""
    """And of its last."""
    baseline: str = ""
    """For a change between versions: the system that it is compared with."""


def checks_of(system: str, attribute: str, tests: Iterable[TopicTest], judge: Judge) -> list[Check]:
    """One system's checks, by verdict and then by size."""
    subject = Subject(system, attribute)
    return ranked(check for test in tests for check in _of_topic(subject, test, judge))


def check_of(subject: Subject, topic: str, ruling: Ruling, judge: Judge) -> Check:
    comparison = ruling.comparison
    return Check(
        subject.system,
        subject.attribute,
        comparison.group,
        topic,
        ruling.verdict,
        *describe(subject, topic, ruling, judge.margin),
        value=comparison.value,
        reference=comparison.reference,
        size=comparison.size,
        luck=comparison.luck,
        other=comparison.other,
    )


def ranked(checks: Iterable[Check]) -> list[Check]:
    return sorted(checks, key=gravity)


def gravity(check: Check) -> tuple[int, float, bool]:
    """A key that sorts by verdict, and then by size."""
    size = 0.0 if math.isnan(check.size.value) else abs(check.size.value)
    return VERDICTS.index(check.verdict), -size, check.mirrors


def _of_topic(subject: Subject, test: TopicTest, judge: Judge) -> Iterator[Check]:
    def precedence(ruling: Ruling) -> tuple[bool, bool, float, float]:
        comparison = ruling.comparison
        is_rest = comparison.group in REST.values()
        return ruling.verdict != "finding", is_rest, *comparison.precedence

    rulings = judge.rule(test)
    leading = min(rulings, key=precedence, default=None)
    for ruling in rulings:
        mirrors = ruling.comparison.other is not None and ruling is not leading
        yield replace(check_of(subject, test.topic, ruling, judge), mirrors=mirrors)
    for group, reason in test.untested.items():
        sentence = describe_untested(subject, test.topic, group)
        yield Check(
            subject.system, subject.attribute, group, test.topic, "untested", sentence, reason
        )


def to_frame(checks: Iterable[Check]) -> pd.DataFrame:
    """The columns of `checks.csv`."""
    rows = [
        (
            *(getattr(check, name) for name in _TEXT),
            *(check.value.value, check.reference, check.value.low, check.value.high),
            *check.size,
            f"{check.sentence} {check.detail}",
            *(check.metric, check.period),
        )
        for check in checks
    ]
    types = dict.fromkeys(_TEXT, str) | dict.fromkeys(_NUMBERS, float)
    types |= dict.fromkeys(["sentence", "metric", "period"], str)
    return pd.DataFrame(rows, columns=list(types)).astype(types)
