"""Bars and intervals for errors that are taken to be normal."""

from statistics import NormalDist

import numpy as np

from fairrec.base import Floats
from fairrec.metrics.intervals import LEVEL

Z = 1.96
"""Half of a 95% interval, in standard errors."""


def bonferroni_z(tests: int) -> float:
    """The z that any of so many two-sided tests exceeds by chance at most 5% of the time.

    >>> round(bonferroni_z(1), 2), round(bonferroni_z(20), 2)
    (1.96, 3.02)
    """
    return -NormalDist().inv_cdf((1 - LEVEL) / 2 / max(tests, 1))


def size_by_chance(log_ratio_error: Floats) -> Floats:
    """The size that chance can give a ratio, from the standard error of its logarithm."""
    return -np.expm1(-Z * log_ratio_error)
