"""What the concentration on items and that on providers have in common."""

import numpy as np

from fairrec.base import Floats, Ints

MOST_TIMES = 4
"""`coverage_damping` tells the items with 1 to so many users apart."""


def gini_of_sorted(amounts: np.ndarray) -> float:
    """Take the Gini of amounts in rising order: 0 if all are equal, near 1 if one has all.

    >>> gini_of_sorted(np.array([2, 2, 2, 2])), gini_of_sorted(np.array([0, 0, 0, 8]))
    (0.0, 0.75)
    """
    count = len(amounts)
    return float((2 * np.arange(1, count + 1) - count - 1.0) @ amounts / (count * amounts.sum()))


def lorenz_curve(amounts: np.ndarray, shares: Floats) -> Floats:
    """The part of the total that each share of the smallest amounts holds.

    >>> lorenz_curve(np.array([3, 1]), np.array([0, 0.5, 1])).tolist()
    [0.0, 0.25, 1.0]
    """
    running, count = np.r_[0, np.sort(amounts).cumsum()], len(amounts)
    return np.interp(shares * count, np.arange(count + 1), running / (running[-1] or 1))


def coverage_damping(times: Ints) -> float:
    """Find the factor on each user's influence on coverage. `times` counts each item's users.

    Leaving a user out loses the items that she alone gets, which overstates the variance. The
    variance equals the coverage that as many users again would add. Good and Toulmin's alternating
    sum over the items with 1, 2, 3… users estimates that; here it is damped.
    """
    rare = np.bincount(times, minlength=MOST_TIMES + 1)[1 : MOST_TIMES + 1]
    again = rare @ np.array([15, -11, 5, -1]) / 16
    return float(np.sqrt(np.clip(again / max(rare[0], 1), 0.25, 1)))
