"""Sizes on the scale from −1 to 1, against their closed forms."""

from operator import truediv

import numpy as np
import pytest

from fairrec.stats.intervals import Estimate, Resampler
from fairrec.stats.sizes import (
    ANY_SIZE,
    Interval,
    ratio_of_rates,
    relative_size,
    size_between,
    size_of_log_ratio,
    size_of_ratio,
)


@pytest.mark.parametrize(("own", "rest", "size"), [(3, 4, -0.25), (4, 1, 0.75), (2, 2, 0)])
def test_every_way_to_a_size_gives_the_same(own, rest, size):
    assert relative_size(own, rest) == size == -relative_size(rest, own)
    assert size_of_log_ratio(np.log(own / rest)) == pytest.approx(size)
    assert size_of_ratio(Estimate(own / rest)).value == size
    assert size_between(Estimate(own), Estimate(rest)).value == size


def test_zeros():
    assert (relative_size(0, 1), relative_size(1, 0), relative_size(0, 0)) == (-1, 1, 0)
    assert size_between(Estimate(0.0), Estimate(0.0)) == ANY_SIZE
    assert size_of_ratio(Estimate(0.1, -0.3, 2)) == (-0.9, -1, 0.5)


def rates(own, rest, each):
    """Two samples of `each` units, with so many events."""
    resampler, places = Resampler(2 * each, 5000), np.arange(2 * each)
    events = (places < own) | (places >= 2 * each - rest)
    return [resampler.ratio(events * side, 1.0 * side) for side in (places < each, places >= each)]


@pytest.mark.parametrize("over", [truediv, ratio_of_rates])
def test_swapping_the_sides_mirrors_the_interval(over):
    own, rest = rates(20, 50, 500)
    assert size_between(own, rest, over) == size_between(rest, own, over).times(-1)


def test_a_ratio_of_rates_gets_the_interval_of_katz():
    ratio = ratio_of_rates(*rates(20, 50, 500))
    factor = np.exp(1.96 * np.sqrt(1 / 20 + 1 / 50 - 2 / 500))
    assert (ratio.low, ratio.high) == pytest.approx((0.4 / factor, 0.4 * factor), rel=0.02)


def test_the_arithmetic_of_intervals():
    interval = Interval(-2, -5, -1)
    assert interval.absolute == (2, 1, 5) and interval.upper_bound == 5
    assert interval.stretched(2) == (-2, -8, 0) and not interval.stretched(2).excludes_zero
    assert interval.covering(Interval(9, -3, 4)) == (-2, -5, 4)
    assert interval.clip(-3, 0) == (-2, -3, -1)
    assert Interval.with_error(-3, 2).z == pytest.approx(1.5)


def test_a_value_with_no_interval_is_not_beyond_chance():
    assert Interval(3).z == 0 and not Interval(3).excludes_zero
