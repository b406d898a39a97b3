"""Each system against the baseline: every metric's difference, with a plain answer."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fairrec.audit.summary import Summary
from fairrec.checks.comparison import Interval, relative_size
from fairrec.checks.sentences import span
from fairrec.metrics import METRICS
from fairrec.metrics.clicks import at_equal_position
from fairrec.metrics.differences import difference, further_outside
from fairrec.metrics.intervals import Estimate
from fairrec.metrics.list_set import ListSetMetric
from fairrec.metrics.metric import EVERYONE
from fairrec.progress import checkpoint

Answer = Literal["worse", "better", "lower", "higher", "unclear", "no change that matters"]

SAME_USERS, OTHER_USERS = 0.9, 0.5
"""Two audiences are the same above the first overlap, and the arms of a test below the second."""

POSITION_MATTERS = 0.2
"""Of the margin. If positions move a change of click rate by less, the plain one is judged."""

_COUNTS_THE_UNSERVED = ("ndcg", "precision", "recall", "served", "no_list")
_MOVES_WITH_TRAFFIC = ("provider_gini", "provider_coverage", "leakage", "short_lists")
_SAME_FOR_ANY_TRAFFIC = ("mil", "hamming")

OTHER_ARM = (
    "The two systems served different users, and this counts the other's as having no list. "
    "Compare their NDCG among users with a list."
)
OTHER_TRAFFIC = "It depends on the number of lists, and the two systems made different numbers."
OTHER_POSITIONS = "The two share no position, and people click the top of a list more."


class AtEqualPosition(NamedTuple):
    """Two systems' click rates over the positions that both fill."""

    before: float
    after: float
    difference: Interval


@dataclass(frozen=True, kw_only=True)
class Change:
    """One metric of one group: a system less the baseline."""

    system: str
    metric: str
    group: str
    before: float
    after: float
    difference: Interval
    size: Interval
    """The difference in the unit of the margin."""
    answer: Answer
    obstacle: str = ""
    """Why the two values do not compare, if they do not."""
    harm: Estimate | None = field(default=None, repr=False, compare=False)
    """How much worse it got, in the unit of the margin. None with no better direction."""
    at_equal_position: AtEqualPosition | None = None
    """For a click rate, if the two fill other positions. `size`, `answer` and `harm` rest on it."""

    @property
    def note(self) -> str:
        return self.obstacle or self.remark

    @property
    def remark(self) -> str:
        """What the answer rests on, if not on the plain difference."""
        if (equal := self.at_equal_position) is None:
            return ""
        points = equal.difference.times(100)
        return (
            f"Their positions differ. At equal ones it is {equal.after:.2%} against "
            f"{equal.before:.2%}, a change of {points.value:+z.2f} points {span(points, '+z.2f')}."
        )


class Version(NamedTuple):
    """One system against the baseline."""

    pairing: str
    """Whether the two have the same users, as a sentence."""
    changes: dict[tuple[str, str], Change]
    """By metric and group."""


def compare_versions(
    summaries: Mapping[str, Summary], baseline: str | None, margin: float
) -> dict[str, Version]:
    """Every system but the baseline. The summaries must still have their resamples."""
    if baseline is None:
        return {}
    others = (name for name in summaries if name != baseline)
    return {n: _Pair(n, summaries[n], summaries[baseline], margin).version() for n in others}


def changes_frame(versions: Iterable[Version]) -> pd.DataFrame:
    """The columns of `changes.csv`."""
    rows = [
        (c.system, c.metric, c.group, *c.difference, c.before, c.after, c.answer, c.note)
        for version in versions
        for c in version.changes.values()
    ]
    types = dict.fromkeys(["system", "metric", "group"], str)
    numbers = dict.fromkeys(["value", "low", "high", "before", "after"], float)
    columns = types | numbers | dict.fromkeys(["answer", "note"], str)
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def _answer(size: Interval, margin: float, rise: Answer, fall: Answer) -> Answer:
    """What one interval says, taken by itself.

    >>> _answer(Interval(0.08, 0.02, 0.14), 0.05, "worse", "better")
    'worse'
    >>> _answer(Interval(0.02, 0.01, 0.03), 0.05, "worse", "better")
    'no change that matters'
    """
    if size.reach < margin:
        return "no change that matters"
    return rise if size.low > 0 else fall if size.high < 0 else "unclear"


def family_of(metric: str) -> str:
    """The metric that this one is a gap, ratio or other variant of; else itself."""
    return re.sub("(_equal_activity|_equal_position)?(_gap|_ratio)?$", "", metric)


class _Pair:
    def __init__(self, system: str, new: Summary, old: Summary, margin: float) -> None:
        assert new.audience and old.audience
        self.system, self.new, self.old, self.margin = system, new, old, margin
        self.overlap = new.audience.overlap(old.audience)
        fewer, more = sorted([new.audience.lists, old.audience.lists])
        # Coverage grows at most in proportion, so less than this cannot pass for the margin.
        self.equal_traffic = fewer >= (1 - margin / 2) * more

    def version(self) -> Version:
        shared = (key for key in self.new.estimates if key in self.old.estimates)
        pairing = "The two share only some of their users. The intervals allow for that."
        if self.overlap >= SAME_USERS:
            pairing = "The two are measured on the same users, so the intervals are paired."
        elif self.overlap <= 1 - SAME_USERS:
            pairing = (
                "The two are measured on different users. A difference is due to the systems only "
                "if users were assigned to them at random."
            )
        new, old = self.new.trend, self.old.trend
        if new and old and set(new.names).isdisjoint(old.names):
            pairing += (
                " They ran at different times, so all else that changed is in the difference."
            )
        return Version(pairing, {key: self._change(*key) for key in shared})

    def _change(self, metric: str, group: str) -> Change:
        checkpoint()
        new, old = self.new.estimates[metric, group], self.old.estimates[metric, group]
        moved, unit = difference(new, old), self._unit(metric, group)
        size, harm = _over(moved, unit), self._harm(metric, group, moved)
        harm, obstacle, equal = harm and _over(harm, unit), self._obstacle(metric), None
        if metric == "click_rate" and (rates := self._at_equal_position(group, size.value)):
            after, before = rates
            adjusted = difference(after, before)
            equal = AtEqualPosition(before.value, after.value, Interval.of(adjusted))
            size = _over(adjusted, max(before.value, after.value))
            harm, obstacle = _over(size, -1), "" if np.isfinite(size.value) else OTHER_POSITIONS
        return Change(
            system=self.system,
            metric=metric,
            group=group,
            before=float(old.value),
            after=float(new.value),
            difference=Interval.of(moved),
            size=Interval.of(size),
            answer="unclear" if obstacle else self._answer(metric, size, harm),
            obstacle=obstacle,
            harm=None if obstacle else harm,
            at_equal_position=equal,
        )

    def _answer(self, metric: str, size: Estimate, harm: Estimate | None) -> Answer:
        if _is_exact(metric) and not size.value:
            return "no change that matters"
        if harm:
            judged = _answer(Interval.of(harm), self.margin, rise="worse", fall="better")
            # Between its yardsticks, exposure moves without getting better or worse.
            if metric != "exposure_share" or judged in ("worse", "better"):
                return judged
        return _answer(Interval.of(size), self.margin, rise="higher", fall="lower")

    def _at_equal_position(self, group: str, plain: float) -> tuple[Estimate, Estimate] | None:
        """The new click rate and the old one, unless their change has about the `plain` size."""
        assert self.new.audience and self.old.audience
        pair = self.new.audience.clicks[group], self.old.audience.clicks[group]
        shared = min(side.shown.shape[1] for side in pair)
        new, old = at_equal_position(
            *(c._replace(clicks=c.clicks[:, :shared], shown=c.shown[:, :shared]) for c in pair)
        )
        is_alike = abs(relative_size(new.value, old.value) - plain) < POSITION_MATTERS * self.margin
        return None if is_alike else (new, old)

    def _harm(self, metric: str, group: str, moved: Estimate) -> Estimate | None:
        new, old = self.new.estimates[metric, group], self.old.estimates[metric, group]
        if group != EVERYONE and metric.endswith(("_gap", "_ratio")):
            even = float(metric.endswith("_ratio"))
            return further_outside(new, old, even, even)
        if metric == "exposure_share":
            yardsticks = (self.old.get(name, group) for name in ("catalogue_share", "demand_share"))
            due = [yardstick.value for yardstick in yardsticks if yardstick]
            return further_outside(new, old, min(due), max(due)) if due else None
        better = METRICS[metric].better
        return None if better is None else _over(moved, 1 if better == "lower" else -1)

    def _unit(self, metric: str, group: str) -> float:
        """What a difference is a share of: the larger value, or for a gap, that of its metric."""
        if metric == "ks" or metric.endswith("_ratio"):
            return 1
        own_unit = {"exposure_gap": "exposure_share", "amplification": "list_share"}
        level = own_unit.get(metric, metric.removesuffix("_gap"))
        level = level if level in METRICS else metric
        groups = [group]
        if level != metric and group == EVERYONE:
            groups = [label for name, label in self.old.estimates if name == level]
        values = [s.value(level, label) for s in (self.new, self.old) for label in groups]
        return float(np.abs(np.nan_to_num(values)).max(initial=0))

    def _obstacle(self, metric: str) -> str:
        unserved = any(summary.value("served") < 1 for summary in (self.new, self.old))
        if self.overlap < OTHER_USERS and unserved and family_of(metric) in _COUNTS_THE_UNSERVED:
            return OTHER_ARM
        of_all_lists = isinstance(METRICS[metric], ListSetMetric) or metric in _MOVES_WITH_TRAFFIC
        if of_all_lists and metric not in _SAME_FOR_ANY_TRAFFIC and not self.equal_traffic:
            return OTHER_TRAFFIC
        return ""


def _is_exact(metric: str) -> bool:
    """Counts and yardsticks have no interval, because nothing about them is estimated."""
    return not METRICS[metric].digits or metric in ("catalogue_share", "demand_share")


def _over(estimate: Estimate, unit: float) -> Estimate:
    """With no unit both values are 0, as with no click at all, and nothing can be said."""
    if not unit:
        return Estimate(0.0)
    value, low, high = Interval.of(estimate).times(1 / unit)
    return Estimate(value, low, high, estimate.errors / unit, estimate.users)
