"""The checks of the topic `change`: is a system worse than the baseline, and did a log shift?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from fairrec.audit import change_words
from fairrec.audit.spec import Spec
from fairrec.audit.summary import Summary
from fairrec.audit.trend import Movement, Trend
from fairrec.audit.versions import Change, Version, compare_versions, family_of
from fairrec.base import Floats
from fairrec.checks.check import Check
from fairrec.checks.comparison import MOST, NEEDS_RESAMPLES, Interval, TopicTest, relative_size
from fairrec.checks.permutation import Scale
from fairrec.checks.sentences import Subject, Words
from fairrec.checks.verdicts import Judge, Verdict
from fairrec.data.groups import MIN_USERS
from fairrec.metrics import METRICS
from fairrec.metrics.differences import z_above_zero
from fairrec.metrics.metric import EVERYONE

TOPIC = "change"

GATED_BY_GROUP = ("ndcg_listed", "served", "click_rate", "auc")
"""Checked for everyone and for each group."""
GATED_RATIOS = ("ndcg_listed_ratio", "served_ratio", "click_rate_equal_position_ratio", "auc_ratio")
GATED = ("ks", "mil", "coverage", "gini", "miscalibration")
"""Checked for everyone. Most other metrics restate one of these, or have no better direction."""

NEEDS_TIMES = "It needs a log with a time for each request."


class Changes:
    """An audit's `Judge` takes `tests` with all the others, and then rules on the `checks`."""

    def __init__(self, spec: Spec, attribute: str, summaries: Mapping[str, Summary]) -> None:
        settings = self.settings = spec.evaluation
        self.versions = compare_versions(summaries, settings.baseline, settings.margin)
        self._families: list[_VersionChecks | TrendChecks] = []
        for place, (name, summary) in enumerate(summaries.items()):
            subject = Subject(name, attribute)
            if settings.baseline is not None and name in self.versions:
                pair = summary, summaries[settings.baseline]
                gated = list(_gated(self.versions[name], pair))
                self._families.append(
                    _VersionChecks(subject, settings.baseline, gated, settings.resamples)
                )
            if summary.trend and (len(summary.trend.names) > 1 or settings.period):
                rng = np.random.default_rng([settings.seed, 9, place])
                by_chance = rng.permutation(normal_scores(settings.resamples))
                self._families.append(TrendChecks(subject, summary.trend, by_chance))

        self._untimed = []
        if settings.period and not any(summary.trend for summary in summaries.values()):
            self._untimed = [Subject(name, attribute) for name in summaries]

    @property
    def tests(self) -> list[TopicTest]:
        return [TopicTest(TOPIC, (), family.by_chance, {}) for family in self._families]

    def checks(self, judge: Judge) -> Iterator[Check]:
        for family in self._families:
            found = list(family.checks(judge)) if self.settings.resamples else []
            reason = family.needs if self.settings.resamples else NEEDS_RESAMPLES
            sentence = f"{family.about} could not be tested."
            untested = _check(family.subject, EVERYONE, "untested", Words(sentence, reason))
            for check in found or [untested]:
                yield replace(check, baseline=family.baseline)
        for subject in self._untimed:
            words = Words(f"{_over_time(subject)} could not be tested.", NEEDS_TIMES)
            yield _check(subject, EVERYONE, "untested", words)

    def finished(self) -> dict[str, Version]:
        """The versions without their resamples."""
        return {
            name: version._replace(
                changes={key: replace(c, harm=None) for key, c in version.changes.items()}
            )
            for name, version in self.versions.items()
        }


def _over_time(subject: Subject) -> str:
    return f"Change over time under “{subject.system}”"


def _check(subject: Subject, group: str, verdict: Verdict, words: Words) -> Check:
    return Check(subject.system, subject.attribute, group, TOPIC, verdict, *words)


def _verdict(statistic: float, size: float, reach: float, judge: Judge) -> Verdict:
    if statistic > judge.bar:
        return "finding" if abs(size) >= judge.margin else "small"
    return "none" if reach < judge.margin else "unclear"


def normal_scores(count: int) -> Floats:
    return scipy.special.ndtri((np.arange(count) + 0.5) / max(count, 1))


def on_common_scale(scores: Floats) -> Floats:
    return Scale.of_largest(scores)(scores)


def _z_among(chance: float, among: int) -> Floats:
    """The normal deviate of the least of so many p-values, by Bonferroni's bound."""
    return -scipy.special.ndtri(min(chance * among, 1))


def screened(
    subject: Subject, baseline: str, change: Change, scores: Floats, among: int, judge: Judge
) -> Check:
    """The check of a change that was picked from `among` others."""
    assert change.harm
    z = _z_among(scipy.special.ndtr(-z_above_zero(change.harm)), among)
    statistic = float(Scale.of_largest(scores)(z))
    verdict = _verdict(statistic, change.harm.value, change.harm.high, judge)
    return _version_check(subject, baseline, change, verdict)


def advice(check: Check) -> str:
    """It stands in the place of a finding's remedy."""
    if check.period:
        return "Look for a release, or a change in the catalogue or the audience, at that time."
    return f"Keeping “{check.baseline}” avoids it."


def _gated(version: Version, pair: Sequence[Summary]) -> Iterator[Change]:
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
            is_gated = all("providers" in summary.curves for summary in pair)
        elif metric == "exposure_share":
            is_gated = change.harm is not None
        else:
            is_gated = metric in GATED_BY_GROUP or (metric in GATED and group == EVERYONE)
        if is_gated and all(_has_enough_users(summary, metric, group) for summary in pair):
            yield change


def _has_enough_users(summary: Summary, metric: str, group: str) -> bool:
    assert summary.audience
    if summary.estimates[metric, group].people < MIN_USERS or group in summary.audience.small:
        return False
    if not metric.endswith("_ratio") and metric != "ks":
        return True
    kind = "scored" if family_of(metric) in ("ks", "auc") else family_of(metric)
    people = summary.people.get(kind) or summary.people["listed"]
    return len(people.large) > 1 or not any(people.groups.values())


class _VersionChecks:
    """Whether one system is worse than the baseline. Getting better is no finding."""

    needs = f"It needs a metric that both systems have, from at least {MIN_USERS} users."

    def __init__(
        self, subject: Subject, baseline: str, changes: list[Change], resamples: int
    ) -> None:
        self.subject, self.baseline, self.changes = subject, baseline, changes
        self.about = f"The change from “{baseline}” to “{subject.system}”"
        errors = [c.harm.errors for c in changes if c.harm and np.isfinite(c.harm.low)]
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
            yield _version_check(
                self.subject, self.baseline, change, verdicts[change.metric, change.group]
            )

    def _verdict(self, change: Change, judge: Judge) -> Verdict:
        if change.harm is None:
            return "untested"
        harm, z = change.harm, z_above_zero(change.harm)
        if not len(self.by_chance) and z > 0:  # nothing varies, as when nobody gets a list any more
            judge = replace(judge, bar=0)
        return _verdict(float(self.scale(np.array(z))), harm.value, harm.high, judge)

    def _echoes(self, change: Change, cause: Change, causes: list[Change], margin: float) -> bool:
        """Whether it is no more than follows from an earlier finding."""
        if change.metric == "gini":
            return cause.metric == "coverage"
        if change.metric != cause.metric:
            return False
        allowed = _allowed(change.size, margin)
        if change.metric != "exposure_share":
            return cause.group == EVERYONE and change.size.value > cause.size.value - allowed
        shares = np.array([(c.before, c.after) for c in causes if c.metric == change.metric])
        return _follows_from(shares, change.before, change.after, allowed)


def _version_check(subject: Subject, baseline: str, change: Change, verdict: Verdict) -> Check:
    words = change_words.of_version(subject, baseline, change, verdict)
    check = replace(_check(subject, change.group, verdict, words), metric=change.metric)
    if change.harm is None:
        return check
    # As with other topics, a size is negative where someone gets less.
    gets_less = METRICS[change.metric].better == "higher"
    if change.metric == "exposure_share":
        gets_less = change.after < change.before
    size = Interval(*np.clip(Interval.of(change.harm), 0, 1).tolist())
    return replace(
        check,
        value=Interval(*(change.before + end for end in change.difference)),
        reference=change.before,
        size=size.times(-1 if gets_less else 1),
    )


def _allowed(size: Interval, margin: float) -> float:
    """How far a change may be from what another one implies, and still be its echo."""
    return max(margin, (size.high - size.low) / 2)


def _follows_from(others: Floats, before: float, after: float, allowed: float) -> bool:
    """Whether a share moved only because `others` did, which are groups × (before, after)."""
    left = 1 - others.sum(axis=0)
    return left.min() > 0 and abs(relative_size(after / left[1], before / left[0])) < allowed


class TrendChecks:
    """Whether anything in one log shifted, in either direction."""

    baseline = ""

    def __init__(self, subject: Subject, trend: Trend, by_chance: Floats, among: int = 0) -> None:
        """`among` counts the series that these were picked from, if they were."""
        self.subject, self.trend = subject, trend
        self.about = _over_time(subject)
        self.needs = (
            f"It needs two {trend.period}s with at least {MIN_USERS} users each, and something to "
            "follow: clicks, ratings, or groups of items."
        )
        main = [movement for movement in trend.movements if movement.is_main]
        self.pair = [m.group for m in main if m.metric == "exposure_share"]
        self.pair = self.pair if len(trend.labels) == len(self.pair) == 2 else []
        self.separate = among or len(main) - bool(self.pair)
        self.by_chance = np.empty(0)
        if main:
            self.scale = Scale.of_largest(by_chance)
            self.by_chance = self.scale(by_chance)

    def checks(self, judge: Judge) -> Iterator[Check]:
        causes: list[Movement] = []
        for movement in sorted(self.trend.movements, key=self._precedence):
            size, missed = _size(movement), _missed(movement)
            z = _z_among(self._chance(movement, judge.margin), self.separate)
            verdict, cause = _verdict(float(self.scale(z)), size.value, missed, judge), ""
            if verdict == "finding" and (
                cause := self._explanation(movement, causes, judge.margin)
            ):
                verdict = "explained"
            if verdict == "finding":
                causes.append(movement)
            if movement.is_main or verdict == "finding":
                yield self._check(movement, verdict, cause, causes)

    def _chance(self, movement: Movement, margin: float) -> float:
        """A share's shift is as clear as that of any other share which merely makes up for it.

        Otherwise the echo could be a finding while its cause is not.
        """
        if not movement.shares or not movement.shift.difference.excludes_zero:
            return movement.shift.chance
        own = np.array([movement.shares[movement.group]])
        echoes = (
            other.shift.chance
            for other in self.trend.movements
            if other.shares
            and np.array_equal(other.shift.inside, movement.shift.inside)
            and self._precedence(other) > self._precedence(movement)
            and _follows_from(own, *other.shares[other.group], _allowed(_size(other), margin))
        )
        return min([movement.shift.chance, *echoes])

    def _precedence(self, movement: Movement) -> tuple[bool, bool, float]:
        """Everyone first, and then the clearest. Of two shares, the one that fell.

        When one share moves and the others make up for it, its own χ² is the largest.
        """
        shift = movement.shift
        rose, strength = movement.group in self.pair and shift.difference.value > 0, shift.t
        if movement.metric == "exposure_share":
            mean = (shift.before + shift.after) / 2
            strength = shift.difference.value**2 / max(mean * (1 - mean), 1e-12)
        return movement.group != EVERYONE, rose, -strength

    def _explanation(self, movement: Movement, causes: list[Movement], margin: float) -> str:
        shift, size = movement.shift, _size(movement)
        way, half = np.sign(size.value), MOST * abs(shift.difference.value)
        if way * movement.at_equal_mix < half:
            return "that is explained: the groups' parts of the traffic changed, not what each gets"
        returning = movement.returning.times(way)
        if returning.value < half and returning.high < abs(shift.difference.value):
            return (
                "users who came both then and at other times saw little of it: it lies in who "
                "came, or in what newcomers get"
            )
        earlier = [
            cause
            for cause in causes
            if cause.metric == movement.metric
            and cause.group != movement.group
            and np.isin(cause.shift.inside, shift.inside).any()
        ]
        allowed = _allowed(size, margin)
        if earlier and movement.shares and not self.pair:
            others = np.array([movement.shares[group] for group in {c.group for c in earlier}])
            if _follows_from(others, *movement.shares[movement.group], allowed):
                return f"that only echoes the finding about {self.subject.quote(earlier[0].group)}"
        for cause in (cause for cause in earlier if cause.group == EVERYONE):
            if abs(size.value - _size(cause).value) < allowed:
                return "that only echoes the finding about everyone"
        return ""

    def _check(
        self, movement: Movement, verdict: Verdict, cause: str, causes: list[Movement]
    ) -> Check:
        shift, is_seen = movement.shift, verdict in ("finding", "small", "explained")
        words = change_words.of_movement(
            self.subject, self.trend, movement, verdict, _missed(movement), cause
        )
        in_pair = movement.metric == "exposure_share" and movement.group in self.pair
        other = next(g for g in self.pair if g != movement.group) if in_pair else None
        is_alone = verdict == "finding" and not any(
            (c.metric, c.group) == (movement.metric, other) for c in causes
        )
        value = np.clip(shift.before + np.array(shift.difference), *METRICS[movement.metric].bounds)
        return replace(
            _check(self.subject, movement.group, verdict, words),
            value=Interval(*value.tolist()),
            reference=shift.before,
            size=_size(movement),
            other=other,
            mirrors=in_pair and shift.difference.value > 0 and not is_alone,
            metric=movement.metric,
            period=self.trend.names[shift.inside[0]] if is_seen else "",
            until=self.trend.names[shift.inside[-1]] if is_seen else "",
        )


def _size(movement: Movement) -> Interval:
    shift = movement.shift
    if not (larger := max(shift.before, shift.after)):  # as with no click at all
        return Interval(0.0, -1.0, 1.0)
    return Interval(*np.clip(shift.difference.times(1 / larger), -1, 1).tolist())


def _missed(movement: Movement) -> float:
    """The largest change that the data leave room for, in that run or in one usual period."""
    larger = max(movement.shift.before, movement.shift.after)
    return min(max(_size(movement).reach, movement.shift.missed / larger if larger else 1), 1)
