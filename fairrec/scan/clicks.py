"""Subgroups of users or items on their click rate, at equal position."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairrec.base import Flags
from fairrec.checks import clicks
from fairrec.checks.comparison import Comparison
from fairrec.checks.regression import Regression
from fairrec.metrics.input import Lists
from fairrec.scan.contrasts import Contrasts
from fairrec.scan.search import Search
from fairrec.scan.topic import Field


class Clicks:
    """The search runs on each user's or item's clicks beyond those that its positions predict."""

    name, who = clicks.TOPIC, "in the log"

    def __init__(self, field: Field, lists: Lists) -> None:
        self.field = field
        if field.side == "user":
            clicked, expected = clicks.by_user(lists)
        else:
            items = clicks.by_item(lists, len(field.subgroups.profile))
            clicked, expected = items.clicks, items.expected_at_position
        counted = expected > 0
        # A relative excess, which is shrunk where few clicks were to be expected.
        excess = ((clicked - expected) / (expected + expected[counted].mean()))[:, None]
        if controls := field.held_equal:
            excess = Regression(excess[:, 0], counted * 1.0, controls).residuals(excess)
        self.evidence = Contrasts(field.subgroups, excess, counted)

    @property
    def testable(self) -> Flags:
        return self.evidence.testable

    def compare(self, rows: Sequence[int], search: Search) -> Iterator[tuple[int, Comparison]]:
        """The figures are those of the audit's own test."""
        for row in rows:
            for comparison in clicks.test(self.field.divided(row)).comparisons[:1]:
                size = comparison.size
                agrees = size.excludes_zero and size.value * search.alone.z[row] > 0
                statistic = search.alone.statistic[row] if agrees else -np.inf
                yield row, replace(comparison, statistic=statistic)
