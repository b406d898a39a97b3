"""Is a system worse than the baseline? Getting better is no finding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from fairrec.audit import change_words
from fairrec.audit.changes import (
    GATED,
    GATED_BY_GROUP,
    GATED_RATIOS,
    TOPIC,
    NormalNull,
    echo_tolerance,
    follows_from,
)
from fairrec.audit.summary import Summary
from fairrec.audit.versions import Change, Version, family_of
from fairrec.checks import scores
from fairrec.checks.check import Check
from fairrec.checks.comparison import Interval
from fairrec.checks.permutation import Scale
from fairrec.checks.sentences import Subject
from fairrec.checks.verdicts import Judge, Verdict
from fairrec.data.groups import MIN_USERS
from fairrec.metrics import METRICS
from fairrec.metrics.differences import z_above_zero
from fairrec.metrics.metric import EVERYONE


class VersionChecks:
    """One system's checks against the baseline."""

    needs = f"It needs a metric that both systems have, from at least {MIN_USERS} users."

    def __init__(
        self, subject: Subject, baseline: str, changes: Iterable[Change], resamples: int
    ) -> None:
        self.subject, self.baseline, self.changes = subject, baseline, list(changes)
        self.about = f"The change from “{baseline}” to “{subject.system}”"
        errors = [c.harm.errors for c in self.changes if c.harm and np.isfinite(c.harm.low)]
        self.by_chance, self.scale = np.empty(0), Scale(np.zeros(()), np.ones(()))
        if varying := [e / spread for e in errors if (spread := np.nanstd(e)) > 0]:
            # A distance among many groups keeps only its first resamples.
            largest = np.nan_to_num([np.resize(z, resamples) for z in varying]).max(axis=0)
            self.scale = Scale.of_largest(largest)
            self.by_chance = self.scale(largest)

    def checks(self, judge: Judge) -> Iterator[Check]:
        verdicts = {(c.metric, c.group): self._verdict(c, judge) for c in self.changes}
        found = [c for c in self.changes if verdicts[c.metric, c.group] == "finding"]
        causes: list[Change] = []
        for change in sorted(found, key=lambda c: (c.group != EVERYONE, c.size.value)):
            if any(self._echoes(change, cause, causes, judge.margin) for cause in causes):
                verdicts[change.metric, change.group] = "explained"
            else:
                causes.append(change)
        for change in self.changes:
            yield _check(self.subject, self.baseline, change, verdicts[change.metric, change.group])

    def _verdict(self, change: Change, judge: Judge) -> Verdict:
        if change.harm is None:
            return "untested"
        harm, z = change.harm, z_above_zero(change.harm)
        if not len(self.by_chance) and z > 0:  # nothing varies, as when nobody gets a list any more
            judge = replace(judge, bar=0)
        return judge.verdict(float(self.scale(np.array(z))), harm.value, harm.high)

    def _echoes(self, change: Change, cause: Change, causes: list[Change], margin: float) -> bool:
        """Whether it is no more than follows from an earlier finding."""
        if change.metric == "gini":
            return cause.metric == "coverage"
        if change.metric != cause.metric:
            return False
        tolerance = echo_tolerance(change.size, margin)
        if change.metric != "exposure_share":
            return cause.group == EVERYONE and change.size.value > cause.size.value - tolerance
        shares = np.array([(c.before, c.after) for c in causes if c.metric == change.metric])
        return follows_from(shares, change.before, change.after, tolerance)


def screened_check(
    subject: Subject, baseline: str, change: Change, null: NormalNull, among: int, judge: Judge
) -> Check:
    """The check of a change that was picked from `among` others."""
    assert change.harm
    statistic = null.statistic(scipy.special.ndtr(-z_above_zero(change.harm)), among)
    verdict = judge.verdict(statistic, change.harm.value, change.harm.high)
    return _check(subject, baseline, change, verdict)


def _check(subject: Subject, baseline: str, change: Change, verdict: Verdict) -> Check:
    words = change_words.of_version(subject, baseline, change, verdict)
    about = subject.system, subject.attribute, change.group, TOPIC
    check = Check(*about, verdict, *words, metric=change.metric, baseline=baseline)
    if change.harm is None:
        return check
    metric = METRICS[change.metric]
    value = Interval(*(change.before + end for end in change.difference))
    # As with other topics, a size is negative where someone gets less.
    gets_less = metric.better == "higher"
    if change.metric == "exposure_share":
        gets_less = change.after < change.before
    return replace(
        check,
        value=value.clip(*((0, 1) if change.metric in GATED_RATIOS else metric.bounds)),
        reference=change.before,
        size=Interval.of(change.harm).clip(0, 1).times(-1 if gets_less else 1),
    )


def gated(version: Version, pair: Sequence[Summary]) -> Iterator[Change]:
    """The changes that get a verdict. Each rests on enough users in both systems."""
    for (metric, group), change in version.changes.items():
        family = family_of(metric)
        if family == "served" and all(summary.value(family) == 1 for summary in pair):
            continue
        if metric.endswith("_ratio"):
            is_gated = metric in GATED_RATIOS and group == EVERYONE
        elif metric == "entropy":  # it stands in for Gini where the catalogue is unknown
            is_gated = ("gini", EVERYONE) not in version.changes
        elif metric == "provider_gini":  # of a few groups, it only restates their shares
            is_gated = all(summary.audience and summary.audience.of_providers for summary in pair)
        elif metric == "ks":  # it says little of scores that only order one user's items
            is_gated = all(map(_has_tested_scores, pair))
        elif metric == "exposure_share":
            is_gated = change.harm is not None
        else:
            is_gated = metric in GATED_BY_GROUP or (metric in GATED and group == EVERYONE)
        if is_gated and all(_has_enough_users(summary, metric, group) for summary in pair):
            yield change


def _has_tested_scores(summary: Summary) -> bool:
    return any(test.topic == scores.TOPIC and test.comparisons for test in summary.tests)


def _has_enough_users(summary: Summary, metric: str, group: str) -> bool:
    assert summary.audience
    if summary.estimates[metric, group].people < MIN_USERS or group in summary.audience.small:
        return False
    if not metric.endswith("_ratio"):
        return True
    kind = "scored" if family_of(metric) == "auc" else family_of(metric)
    people = summary.people.get(kind) or summary.people["listed"]
    return len(people.large) > 1 or not any(people.groups.values())
