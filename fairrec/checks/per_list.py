"""Each group of users against the others, on any list metric that asks for a check."""

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.comparison import (
    NEEDS_LISTS,
    TOO_FEW_GROUPS,
    Adjustment,
    Comparison,
    Interval,
    TopicTest,
    other_of,
    relative_size,
    size_of_ratio,
    too_small,
)
from fairrec.checks.permutation import gaps_to_rest, permuted_totals, recoded, statistics
from fairrec.checks.regression import Regression, Z, activity_control
from fairrec.metrics.contrasts import group_means
from fairrec.metrics.grouping import Control, Grouped
from fairrec.metrics.intervals import Estimate
from fairrec.metrics.per_list import CheckRule, ListMetric, PerList, headcount, per_user


def test(grouped: Grouped, metric: ListMetric) -> TopicTest:
    check, output = metric.check, grouped.output
    assert check is not None
    values, people = per_user(output, metric.per_list), headcount(grouped, metric)
    if values is None or people is None:
        reason = f"It needs {check.needs}." if output.lists else NEEDS_LISTS
        return TopicTest.impossible(check.topic, reason)
    if len(tested := people.large) < 2:
        return TopicTest.impossible(check.topic, TOO_FEW_GROUPS)

    in_folds = np.where(np.isnan(values), -1, recoded(grouped.codes, grouped.labels, tested))
    means = group_means(tested, in_folds, lambda among: output.resampler.mean(values, among), ())
    users = _Users(grouped, check, values, tested)
    observed, by_chance = users.permutation_test()
    everyone = sum(people.groups[label] for label in tested)
    comparisons = []
    for g, label in enumerate(tested):
        own, rest = means.own[label], means.rest[label]
        size = _size(own, rest)
        differs = size.excludes_zero
        comparisons.append(
            Comparison(
                label,
                metric.name,
                Interval.of(own.within(*metric.bounds)),
                rest.value,
                size,
                observed[g] if differs else -np.inf,
                (people.groups[label], everyone - people.groups[label]),
                other_of(label, tested),
                users.adjustments(users.codes == g, size) if differs else (),
            )
        )
    return TopicTest(check.topic, comparisons, by_chance, too_small(grouped.labels, tested))


def _size(own: Estimate, rest: Estimate) -> Interval:
    """From the smaller over the larger, so that two groups mirror each other exactly."""
    if not own.value and not rest.value:
        return Interval(0.0, -1.0, 1.0)
    if own.value <= rest.value:
        return size_of_ratio(own / rest)
    return size_of_ratio(rest / own).times(-1)


class _Users:
    """Each user's mean over the folds in which she counts, and her group among the tested ones."""

    def __init__(
        self, grouped: Grouped, check: CheckRule, values: Floats, tested: list[str]
    ) -> None:
        self.grouped, self.check, self.groups = grouped, check, len(tested)
        self.counted = ~np.isnan(values)
        codes = recoded(grouped.grouping.codes, grouped.labels, tested)
        self.codes = np.where(self.counted.any(axis=0), codes, -1)
        self.weights = self.counted.sum(axis=0) * (self.codes >= 0)
        self.values = self._over_folds(values)
        self._regressions: dict[str, Regression] = {}

    def permutation_test(self) -> tuple[Floats, Floats]:
        if not np.ptp(self.values[self.codes >= 0]):  # as when everyone has a list
            return np.full(self.groups, -np.inf), np.empty(0)
        centred = self.values - np.average(self.values, weights=self.weights)
        columns = np.column_stack([centred * self.weights, self.weights])
        totals = permuted_totals(self.codes, self.groups, columns, self.grouped.output.resampler)
        return statistics(np.abs(gaps_to_rest(totals)[..., 0]))

    def adjustments(self, own: Flags, size: Interval) -> list[Adjustment]:
        found, activity = [], activity_control(self.grouped)
        controls = [*activity, *self.grouped.grouping.controls]
        if activity and (counts := self._per_user(self.check.held_equal)) is not None:
            controls.append(Control("activity", np.log1p(counts)))
        if controls:
            found.append(
                self._regression("controls", controls).adjust("controls", own, abs(size.value))
            )
        if not activity and (chance := self._per_user(self.check.at_random)) is not None:
            found.append(self._beyond_random(own, size, chance))
        return found

    def _beyond_random(self, own: Flags, size: Interval, chance: Floats) -> Adjustment:
        """Random lists explain a difference only if they show one as large, and if it also goes
        away among users for whom random lists would do equally well."""
        regression = self._regression("random", [Control("chance", chance)])
        among_equals = regression.adjust("random", own, abs(size.value))
        sides = [side & (self.codes >= 0) for side in (own, ~own)]
        if not all(side.any() for side in sides):
            return among_equals
        theirs = relative_size(*(np.average(chance[s], weights=self.weights[s]) for s in sides))
        shown = float(np.clip(theirs * np.sign(size.value), 0, 1 - 1e-9))
        ends = size.times(np.sign(size.value))
        left = Interval(*((end - shown) / (1 - shown) for end in ends))
        z = left.value / max((left.high - left.low) / (2 * Z), 1e-12)
        outright = Adjustment("random", left, z, min(shown / ends.value, 1))
        clearest = max(among_equals, outright, key=lambda adjustment: adjustment.statistic)
        return clearest._replace(held=())

    def _regression(self, name: str, controls: list[Control]) -> Regression:
        if name not in self._regressions:
            self._regressions[name] = Regression(self.values, self.weights, controls)
        return self._regressions[name]

    def _per_user(self, per_list: PerList | None) -> Floats | None:
        values = per_list and per_user(self.grouped.output, per_list)
        return None if values is None else self._over_folds(values)

    def _over_folds(self, values: Floats) -> Floats:
        return np.where(self.counted, values, 0).sum(axis=0) / self.counted.sum(axis=0).clip(1)
