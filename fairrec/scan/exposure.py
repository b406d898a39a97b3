"""Subgroups of items on their exposure, against the range between catalogue and demand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import Comparison
from fairrec.checks.exposure import (
    TOPIC,
    against_yardsticks,
    beyond_counting_noise,
    log_ratios,
    outside_range,
)
from fairrec.checks.normal import bonferroni_z, size_by_chance
from fairrec.checks.permutation import Scale
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.exposure import received
from fairrec.metrics.intervals import Estimate
from fairrec.scan.search import Fit, Null, Search
from fairrec.scan.subgroups import FAMILIES
from fairrec.scan.topic import ScanInput


class Exposure:
    """The search runs on `log_ratios`. A cause is allowed for by giving its items their due."""

    name, who = TOPIC, "in the catalogue"

    def __init__(self, scan: ScanInput, yardsticks: dict[str, list[Floats]]) -> None:
        self.scan, self.subgroups, self.yardsticks = scan, scan.subgroups, list(yardsticks)
        self.differences, items = self, len(scan.subgroups.profile)
        folds = np.array([received(lists, items) for lists in scan.output.lists])
        self._fold_weights = folds.sum() / len(folds) / folds.sum(axis=1).clip(1)
        due = [np.sum(weights, axis=0) for weights in yardsticks.values()]
        columns = np.column_stack([self._fold_weights @ folds, *due])
        self._by_profile = self.subgroups.by_profile(columns)
        counts = self.subgroups.sums(np.sign(columns[:, 1:].sum(axis=1)))
        self.testable: Flags = np.minimum(counts.own, counts.rest) >= self.subgroups.least
        self._calibrate(columns)

    def _calibrate(self, columns: Floats) -> None:
        subgroups = self.subgroups
        blocks = subgroups.permuted(columns, self.scan.output.resampler)
        ratios = np.concatenate([log_ratios(*subgroups.own_and_known(block)) for block in blocks])
        self._scale = Scale.of_groups(ratios)
        self._luck = size_by_chance(ratios.std(axis=0).min(axis=1))
        self._nulls = {}
        z = ratios  # in place: it has a number for each permutation and subgroup
        z -= self._scale.centre
        z /= self._scale.unit
        for tail in (1, -1):  # on a log scale the lower tail is the long one
            widest = tail * (z.max(axis=2) if tail > 0 else z.min(axis=2)) * self.testable
            largest = [
                widest[:, subgroups.family == n].max(axis=1, initial=0) for n in range(FAMILIES)
            ]
            self._nulls[tail] = Null.of(np.column_stack(largest), subgroups.family)
        both = [null.by_chance for null in self._nulls.values() if len(null.by_chance)]
        self.by_chance = np.max(both, axis=0) if both else np.empty(0)

    def given(self, causes: Sequence[int]) -> Fit:
        columns = self._by_profile.copy()
        for _ in range(3 if len(causes) > 1 else 1):  # causes that overlap disturb each other
            for sides in map(self.subgroups.sides, causes):
                _neutralise(columns, sides)
        beyond = outside_range(log_ratios(*self.subgroups.sums_of_profiles(columns)))
        beyond, tail = beyond * self.testable, np.sign(beyond)
        z = (tail[:, None] * self._scale(beyond[:, None])).max(axis=1).clip(0)
        z[np.abs(beyond) < 1e-3] = 0
        statistic = np.where(tail > 0, self._nulls[1].scale(z), self._nulls[-1].scale(z))
        return Fit(beyond, tail * z, np.where(z > 0, statistic, -np.inf))

    def compare(self, rows: Sequence[int], search: Search) -> Iterator[tuple[int, Comparison]]:
        own, known = self.subgroups.sums_of_profiles(self._by_profile)
        shares, listed = own / known.clip(1e-300), int(self.scan.output.served.any(axis=0).sum())
        noise_bar = bonferroni_z(len(self.subgroups))
        for row, estimate in zip(rows, self._shares(rows), strict=True):
            if not known[row].all():
                continue
            label, due = self.subgroups.all[row].label, shares[row, 1:].tolist()
            named = dict(zip(self.yardsticks, due, strict=True))
            found = against_yardsticks(label, estimate, named, listed, float(self._luck[row]))
            impressions = known[row, 0] / len(self.scan.output.lists)
            wanted = known[row, -1] if "demand" in named else np.inf
            clear = beyond_counting_noise(estimate, named, impressions, wanted) > noise_bar
            if clear and found.size.excludes_zero:
                found = replace(found, statistic=search.alone.statistic[row])
            yield row, found

    def _shares(self, rows: Sequence[int]) -> Iterator[Estimate]:
        """Each subgroup's share of exposure, with the error from resampling users."""
        for row in rows:
            codes = self.subgroups.codes(row)
            each = (
                weight * lists.totals(codes, 2, rank_weights(lists.size))
                for weight, lists in zip(self._fold_weights, self.scan.output.lists, strict=True)
            )
            own, rest = np.sum([*each], axis=0).T
            total = (known := own + rest).sum() or 1
            share = own.sum() / total
            error = np.linalg.norm(own - share * known) / total
            yield Estimate.with_error(share, error, total**2 / (known @ known or 1))


def _neutralise(columns: Floats, sides: Ints) -> None:
    """Give a subgroup the exposure of its nearer yardstick, beside its reference's as it is."""
    inside = sides == 0
    own, rest = columns[inside].sum(axis=0), columns[sides == 1].sum(axis=0)
    due = own[1:] / rest[1:].clip(1e-300) * rest[0]
    if own[0] > due.max():
        columns[inside, 0] *= due.max() / own[0]
    elif own[0] < due.min():
        nearer = 1 + due.argmin()
        columns[inside, 0] += (due.min() - own[0]) * columns[inside, nearer] / own[nearer]
