"""Is a difference more than chance would give?

An interval that resamples users cannot say that alone. A random half of the *items* differs from
the other half for every user alike, and among many groups one always looks odd. So the labels are
permuted among the users or items that carry them, and a difference counts only if it beats the
largest that any comparison of the audit shows in 95% of the permutations.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.checks.rotations import permuted_sums
from fairrec.metrics.intervals import LEVEL, Resampler, sum_rows

ROUNDING = 1e-3
"""A statistic must clear the bar by this much, or float32 sums could turn a tie into a win."""


def permuted_totals(codes: Ints, groups: int, columns: np.ndarray, resampler: Resampler) -> Floats:
    """(1 + permutations) × groups × columns: each group's sums, first under the real labels.

    `codes` and `columns` have a row for each user or item. One with no group takes no part.
    """
    labelled = np.flatnonzero(codes >= 0)
    labels, rows = (
        codes[labelled].astype(np.int32),
        columns[labelled].astype(np.float32, copy=False),
    )
    real = sum_rows(labels, groups, rows)
    return np.concatenate([real[None], *permuted_sums(labels, groups, rows, resampler)])


def gaps_to_rest(totals: Floats) -> Floats:
    """Each group's ratios less the other groups'. The last column is the divisor."""
    rest = totals.sum(axis=1, keepdims=True) - totals
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = totals[..., :-1] / totals[..., -1:] - rest[..., :-1] / rest[..., -1:]
    return np.where(np.isfinite(gaps), gaps, 0)


class Scale(NamedTuple):
    """Puts statistics in units of how much chance moves them."""

    centre: Floats
    unit: Floats

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.unit

    @classmethod
    def of_groups(cls, values: Floats) -> Self:
        """In standard deviations, so that groups of all sizes compare. Rows are permutations."""
        spread = values.std(axis=0)
        varies = spread > 1e-6 * np.abs(values).max() + 1e-6
        return cls(values.mean(axis=0), np.where(varies, spread, np.inf))

    @classmethod
    def of_largest(cls, largest: Floats) -> Self:
        """From the median to the upper tail of a test's largest statistic.

        A test with many groups or a heavy tail then takes no more of the budget than any other.
        """
        median, tail = np.quantile(largest, [0.5, 0.975])
        return cls(median, np.maximum(tail - median, 0.5))


def common_statistics(sizes: Floats) -> tuple[Floats, Floats]:
    """From (1 + permutations) × groups: the groups' statistics, and each permutation's largest."""
    z = Scale.of_groups(sizes)(sizes)
    common = Scale.of_largest(z.max(axis=1))(z)
    return common[0], common[1:].max(axis=1)


def threshold(by_chance: Iterable[Floats]) -> float:
    """What a statistic must exceed, so that chance alone yields any at most 5% of the time."""
    columns = [column for column in by_chance if len(column)]
    largest = np.sort(np.max(columns, axis=0)) if columns else np.empty(0)
    at = int(np.ceil(LEVEL * (len(largest) + 1))) - 1
    return float(largest[at]) + ROUNDING if at < len(largest) else np.inf
