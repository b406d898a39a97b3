"""What all checks of the topic `change` share, whether between versions or over time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from fairrec.base import Floats
from fairrec.checks.check import Check
from fairrec.checks.comparison import Interval, relative_size
from fairrec.checks.permutation import Scale

TOPIC = "change"

GATED_BY_GROUP = ("ndcg_listed", "served", "click_rate", "auc")
"""Checked for everyone and for each group."""
GATED_RATIOS = ("ndcg_listed_ratio", "served_ratio", "click_rate_equal_position_ratio", "auc_ratio")
GATED = ("mil", "coverage", "gini", "miscalibration")
"""Checked for everyone. Most other metrics restate one of these, or have no better direction."""


class NormalNull:
    """Lets p-values share the permutation tests' budget: by chance, their z is standard normal."""

    def __init__(self, resamples: int, seed: Sequence[int]) -> None:
        self._scores = scipy.special.ndtri((np.arange(resamples) + 0.5) / max(resamples, 1))
        self._seed = seed

    @cached_property
    def _scale(self) -> Scale:
        return Scale.of_largest(self._scores)

    @property
    def by_chance(self) -> Floats:
        return self._scale(np.random.default_rng(self._seed).permutation(self._scores))

    def statistic(self, chance: float, among: int) -> float:
        """Of the least of so many p-values, by Bonferroni's bound."""
        return float(self._scale(-scipy.special.ndtri(min(chance * among, 1))))


def advice(check: Check) -> str:
    """It stands in the place of a finding's remedy."""
    if check.period:
        return "Look for a release, or a change in the catalogue or the audience, at that time."
    return f"Keeping “{check.baseline}” avoids it."


def echo_tolerance(size: Interval, margin: float) -> float:
    """How far a change may be from what another one implies, and still be its echo."""
    return max(margin, (size.high - size.low) / 2)


def follows_from(others: Floats, before: float, after: float, tolerance: float) -> bool:
    """Whether a share moved only because `others` did, which are groups × (before, after)."""
    left = 1 - others.sum(axis=0)
    return left.min() > 0 and abs(relative_size(after / left[1], before / left[0])) < tolerance
