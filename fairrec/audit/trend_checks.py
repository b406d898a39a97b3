"""Did anything in a log shift over time, in either direction?"""

from collections.abc import Iterator

import numpy as np

from fairrec.audit import change_words
from fairrec.audit.changes import TOPIC, NormalNull, echo_tolerance, follows_from
from fairrec.audit.trend import Movement, Trend
from fairrec.checks.check import Check
from fairrec.checks.comparison import ANY_SIZE, MOST, Interval
from fairrec.checks.sentences import Subject
from fairrec.checks.verdicts import Judge, Verdict
from fairrec.data.groups import MIN_USERS
from fairrec.metrics import METRICS
from fairrec.metrics.metric import EVERYONE


class TrendChecks:
    """One log's checks."""

    baseline = ""

    def __init__(self, subject: Subject, trend: Trend, null: NormalNull, among: int = 0) -> None:
        """`among` counts the series that these were picked from, if they were."""
        self.subject, self.trend, self.null = subject, trend, null
        self.about = change_words.over_time(subject)
        self.needs = (
            f"It needs two {trend.period}s with at least {MIN_USERS} users each, and something to "
            "follow: clicks, ratings, or groups of items."
        )
        main = [movement for movement in trend.movements if movement.is_main]
        shares = [movement.group for movement in main if movement.metric == "exposure_share"]
        self.pair = shares if len(trend.labels) == len(shares) == 2 else []
        """Two groups whose shares mirror each other, and so make one test."""
        self.among = among or len(main) - bool(self.pair)
        self.by_chance = null.by_chance if main else np.empty(0)

    def checks(self, judge: Judge) -> Iterator[Check]:
        causes: list[Movement] = []
        for movement in sorted(self.trend.movements, key=self._precedence):
            statistic = self.null.statistic(self._chance(movement, judge.margin), self.among)
            verdict = judge.verdict(statistic, _size(movement).value, _missed(movement))
            why = self._explanation(movement, causes, judge.margin) if verdict == "finding" else ""
            if why:
                verdict = "explained"
            elif verdict == "finding":
                causes.append(movement)
            if movement.is_main or verdict == "finding":
                yield self._check(movement, verdict, why, causes)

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
            and follows_from(own, *other.shares[other.group], echo_tolerance(_size(other), margin))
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
        """What accounts for a shift, to follow “but”; empty if nothing does."""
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
        tolerance = echo_tolerance(size, margin)
        if earlier and movement.shares and not self.pair:
            others = np.array([movement.shares[group] for group in {c.group for c in earlier}])
            if follows_from(others, *movement.shares[movement.group], tolerance):
                return f"that only echoes the finding about {self.subject.quote(earlier[0].group)}"
        for cause in (cause for cause in earlier if cause.group == EVERYONE):
            if abs(size.value - _size(cause).value) < tolerance:
                return "that only echoes the finding about everyone"
        return ""

    def _check(
        self, movement: Movement, verdict: Verdict, why: str, causes: list[Movement]
    ) -> Check:
        shift, is_seen = movement.shift, verdict in ("finding", "small", "explained")
        words = change_words.of_movement(
            self.subject, self.trend, movement, verdict, _missed(movement), why
        )
        in_pair = movement.metric == "exposure_share" and movement.group in self.pair
        other = next(g for g in self.pair if g != movement.group) if in_pair else None
        is_alone = verdict == "finding" and not any(
            (c.metric, c.group) == (movement.metric, other) for c in causes
        )
        value = Interval(*(shift.before + end for end in shift.difference))
        about = self.subject.system, self.subject.attribute, movement.group, TOPIC
        return Check(
            *about,
            verdict,
            *words,
            value=value.clip(*METRICS[movement.metric].bounds),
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
    if not (larger := max(shift.before, shift.after)):
        return ANY_SIZE
    return shift.difference.times(1 / larger).clip(-1, 1)


def _missed(movement: Movement) -> float:
    """The largest change that the data leave room for, in that run or in one usual period."""
    larger = max(movement.shift.before, movement.shift.after)
    return min(max(_size(movement).reach, movement.shift.missed / larger if larger else 1), 1)
