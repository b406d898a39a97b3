"""The size of a difference, on one scale from −1 to 1 whatever was measured."""

from collections.abc import Callable
from dataclasses import replace
from operator import truediv
from typing import NamedTuple, Self

import numpy as np

from fairrec.stats.intervals import Estimate, Z


class Interval(NamedTuple):
    """A value with the two ends of its interval, and no resamples."""

    value: float
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        return cls(float(estimate.value), float(estimate.low), float(estimate.high))

    @classmethod
    def with_error(cls, value: float, error: float) -> Self:
        """Make a normal 95% interval from a standard error."""
        return cls(float(value), float(value - Z * error), float(value + Z * error))

    def times(self, factor: float) -> Self:
        low, high = sorted([self.low * factor, self.high * factor])
        return type(self)(self.value * factor, low, high)

    def clip(self, least: float, most: float) -> Self:
        return type(self)(*np.clip(self, least, most).tolist())

    def stretched(self, factor: float) -> Self:
        """Move both ends `factor` times as far from the value."""
        return type(self)(*(self.value + factor * (end - self.value) for end in self))

    def covering(self, other: Self) -> Self:
        """Widen this interval, if need be, so that it holds the other one."""
        return type(self)(self.value, min(self.low, other.low), max(self.high, other.high))

    @property
    def absolute(self) -> Self:
        """The interval, mirrored if need be so that its value is not negative."""
        return self.times(np.sign(self.value) or 1)

    @property
    def upper_bound(self) -> float:
        """The largest absolute value in the interval."""
        return max(abs(self.low), abs(self.high))

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def z(self) -> float:
        """The value's distance from 0 in standard errors, as the end nearer to 0 implies them.

        >>> Interval(-2, -5, -1).z
        3.92
        """
        value, low, _ = self.absolute
        if not value or np.isnan(low):
            return 0.0
        return float(Z * value / (value - low)) if value > low else np.inf


ANY_SIZE = Interval(0.0, -1.0, 1.0)
"""The size of a difference about which nothing can be said, such as that between two zeros."""


def relative_size(value: float, reference: float) -> float:
    """Return one less the smaller value over the larger, negated if `value` is the smaller.

    >>> relative_size(0.3, 0.4), relative_size(0.4, 0.1)
    (-0.25, 0.75)
    """
    larger = max(value, reference)
    return round(float((value - reference) / larger), 12) if larger else 0.0


def size_of_log_ratio(log_ratio: float) -> float:
    """Convert the natural logarithm of a ratio to the `relative_size` of its two values."""
    return float(-np.sign(log_ratio) * np.expm1(-abs(log_ratio)))


def size_of_ratio(ratio: Estimate) -> Interval:
    """Convert an estimate of a ratio to the `relative_size` of its two values."""
    ends = (ratio.value, ratio.low, ratio.high)
    return Interval(
        *(relative_size(max(end, 0), 1) if np.isfinite(end) else np.nan for end in ends)
    )


def size_between(
    own: Estimate, rest: Estimate, over: Callable[[Estimate, Estimate], Estimate] = truediv
) -> Interval:
    """The `relative_size` of two estimates.

    The interval is always that of the smaller `over` the larger, so swapping the two mirrors it.
    """
    if not own.value and not rest.value:
        return ANY_SIZE
    if own.value <= rest.value:
        return size_of_ratio(over(own, rest))
    return size_of_ratio(over(rest, own)).times(-1)


def ratio_of_rates(own: Estimate, rest: Estimate) -> Estimate:
    """Divide two rates, with an interval on the log scale, where rare events skew it far less."""
    ratio = own / rest
    if not ratio.value > 0:
        return ratio
    factor = np.exp(min((ratio.high - ratio.value) / ratio.value, 20))
    return replace(ratio, low=ratio.value / factor, high=ratio.value * factor)
