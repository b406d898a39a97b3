"""Independence terms, as functions of each group's mean score and mean squared score.

A term returns its gradient and a positive semi-definite stand-in for its Hessian, both over the
moments that it uses, laid end to end. The stand-in sets the pace of the solver, not its optimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairrec.base import Floats


class Term(NamedTuple):
    """An independence term.

    `expand` takes the first `moments` moments × groups, and each group's share of the rows. It
    returns the gradient and the stand-in for the Hessian.
    """

    moments: int
    expand: Callable[[Floats, Floats], tuple[Floats, Floats]]


def _mean(moments: Floats, share: Floats) -> tuple[Floats, Floats]:
    """The squared gap between two groups' means, averaged over all pairs of groups."""
    count = len(share)
    hessian = 4 / (count - 1) * (np.eye(count) - 1 / count)
    return hessian @ moments[0], hessian


def _normal(moments: Floats, share: Floats) -> tuple[Floats, Floats]:
    """½·log(total variance) − Σ share·½·log(group variance): the MI, were scores normal."""
    mean, square = moments
    floor = 1e-6
    variance = np.maximum(square - mean**2, 0) + floor
    total = max(share @ square - (share @ mean) ** 2, 0) + floor
    by_mean = share * (mean / variance - share @ mean / total)
    by_square = share * (1 / total - 1 / variance) / 2

    spread = np.diag(share) - np.outer(share, share)
    of_mean = np.hstack([np.eye(len(share)), np.zeros_like(spread)])
    of_log_variance = np.hstack([np.diag(-2 * mean / variance), np.diag(1 / variance)])
    hessian = of_mean.T @ spread @ of_mean / total
    hessian += of_log_variance.T @ spread @ of_log_variance / 2
    return np.concatenate([by_mean, by_square]), hessian


TERMS = {"mean": Term(1, _mean), "normal": Term(2, _normal)}
