"""Subgroups of users on any list metric that asks for a check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks.comparison import Comparison, Interval, size_between
from fairrec.checks.per_list import UserValues
from fairrec.checks.regression import Regression
from fairrec.metrics.intervals import Estimate
from fairrec.metrics.per_list import ListMetric
from fairrec.scan.clusters import cluster_moments, cluster_variance, effective_clusters
from fairrec.scan.contrasts import Contrasts
from fairrec.scan.search import Search
from fairrec.scan.topic import ScanInput


class PerList:
    """The search runs on what activity and controls leave of each user's value."""

    def __init__(self, scan: ScanInput, metric: ListMetric, values: Floats) -> None:
        assert metric.check is not None
        self.scan, self.metric, self.values = scan, metric, values
        self.name, self.who = metric.check.topic, metric.check.counts
        self._by_members: dict[bytes, UserValues] = {}
        everyone = self._among(np.ones(len(scan.subgroups.profile), dtype=bool))
        self.counted, self.plain = everyone.weights > 0, everyone.values[:, None]
        left = self.plain
        if self.counted.any() and (controls := everyone.explanations):
            left = Regression(everyone.values, self.counted * 1.0, controls).residuals(left)
        self.differences = Contrasts(scan.subgroups, left, self.counted)

    @property
    def testable(self) -> Flags:
        return self.differences.testable

    def compare(self, rows: Sequence[int], search: Search) -> Iterator[tuple[int, Comparison]]:
        subgroups, people = self.scan.subgroups, self.differences.counts
        plain = Contrasts(subgroups, self.plain, self.counted, self.differences.null).given([])
        agree = plain.z * search.alone.z > 0
        statistic = np.where(
            agree, np.maximum(plain.statistic, search.alone.statistic), plain.statistic
        )
        for row, own, rest in zip(rows, *self._means(rows), strict=True):
            size = size_between(own, rest, _independent_ratio)
            comparison = Comparison(
                group=subgroups.all[row].label,
                metric=self.metric.name,
                value=Interval.of(own.within(*self.metric.bounds)),
                reference=rest.value,
                size=size,
                statistic=statistic[row] if size.excludes_zero else -np.inf,
                users=(int(people.own[row]), int(people.rest[row])),
            )
            if max(comparison.statistic, search.alone.statistic[row]) > search.floor:
                comparison = self._adjusted(row, comparison, search.alone.statistic[row])
            yield row, comparison

    def _means(self, rows: Sequence[int]) -> Iterator[list[Estimate]]:
        """The subgroups', and then their references'. Each is a mean of the folds' means."""
        counted = ~np.isnan(self.values)
        values, folds = np.where(counted, self.values, 0), len(counted)
        moments = cluster_moments(values.sum(axis=0), counted.sum(axis=0).astype(float))
        sums = self.scan.subgroups.sums(np.column_stack([values.T, counted.T, moments]))
        for side in (sums.own[rows], sums.rest[rows]):
            totals, counts, moments = np.split(side, [folds, 2 * folds], axis=1)
            means = (totals / counts.clip(1)).sum(axis=1) / (counts > 0.5).sum(axis=1)
            users = effective_clusters(moments)
            errors = np.sqrt(cluster_variance(moments))
            yield [*map(Estimate.with_error, means.round(12).clip(0), errors, users)]

    def _among(self, known: Flags) -> UserValues:
        """Subgroups whose columns have the same missing values share one regression."""
        if (key := np.packbits(known).tobytes()) not in self._by_members:
            grouped = self.scan.among(known)
            self._by_members[key] = UserValues(grouped, self.metric, self.values, grouped.labels)
        return self._by_members[key]

    def _adjusted(self, row: int, plain: Comparison, statistic: float) -> Comparison:
        codes = self.scan.subgroups.codes(row)
        own, users = codes == 0, self._among(codes >= 0)
        return replace(
            plain,
            adjustments=users.adjustments(own, plain.size),
            at_equal_controls=users.at_equal_controls(own, replace(plain, statistic=statistic)),
        )


def _independent_ratio(above: Estimate, below: Estimate) -> Estimate:
    """Of two means that no user is in both of."""
    ratio = above.value / below.value
    error = np.hypot(above.error, ratio * below.error) / below.value
    return Estimate.with_error(ratio, error, min(above.users, below.users))
