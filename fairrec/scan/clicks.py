"""Subgroups of users or items on their click rate, at equal position."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairrec.base import Flags, Floats
from fairrec.checks import clicks
from fairrec.checks.comparison import Comparison
from fairrec.checks.normal import size_by_chance
from fairrec.checks.regression import Regression
from fairrec.metrics.input import Lists
from fairrec.scan.contrasts import Contrasts
from fairrec.scan.search import Search
from fairrec.scan.topic import ScanInput


class Clicks:
    """The search runs on each user's or item's clicks beyond those that its positions predict."""

    name, who = clicks.TOPIC, "in the log"

    def __init__(self, scan: ScanInput, lists: Lists) -> None:
        self.scan = scan
        if scan.side == "user":
            clicked, expected = clicks.by_user(lists)
            self._luck = np.zeros(len(scan.subgroups))
        else:
            items = clicks.by_item(lists, len(scan.subgroups.profile))
            clicked, expected = items.clicks, items.expected_at_position
            self._luck = _luck(scan, items)
        counted = expected > 0
        # A relative excess, which is shrunk where few clicks were to be expected.
        excess = ((clicked - expected) / (expected + expected[counted].mean()))[:, None]
        if controls := scan.held_equal:
            excess = Regression(excess[:, 0], counted * 1.0, controls).residuals(excess)
        self.differences = Contrasts(scan.subgroups, excess, counted)

    @property
    def testable(self) -> Flags:
        return self.differences.testable

    def compare(self, rows: Sequence[int], search: Search) -> Iterator[tuple[int, Comparison]]:
        """The figures are those of the audit's own test."""
        for row in rows:
            if comparison := clicks.of_first_group(self.scan.divided(row)):
                size = comparison.size
                agrees = size.excludes_zero and size.value * search.alone.z[row] > 0
                statistic = search.alone.statistic[row] if agrees else -np.inf
                yield row, replace(comparison, statistic=statistic, luck=float(self._luck[row]))


def _luck(scan: ScanInput, items: clicks.ItemClicks) -> Floats:
    """Each subgroup's `Comparison.luck`, from one set of permutations for all of them."""
    blocks = scan.subgroups.permuted(np.column_stack(items), scan.output.resampler)
    sums = map(scan.subgroups.own_and_known, blocks)
    ratios = [clicks.log_rate_ratios(each.own, each.rest)[..., clicks.ADJUSTED] for each in sums]
    return size_by_chance(np.concatenate(ratios).std(axis=0))
