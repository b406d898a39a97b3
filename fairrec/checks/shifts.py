"""Where a series changes level, and whether by more than chance.

A shift is a run of periods whose mean differs from the others': a step if it lasts to the end, and
else a pulse. Chance has two parts. Users come and go, which the series' errors tell. And periods
wobble for reasons of their own, such as who happens to come; that shows in what the shift leaves
unexplained.
"""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import scipy

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import Interval
from fairrec.checks.normal import bonferroni_z
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.differences import TAILS, pooling_factor
from fairrec.metrics.series import Series

WIDEST_WOBBLE = 0.1
"""As a share of the level. Few periods cannot tell how much they wobble, nor a partial one how much
its days of the week matter. A shift that stands out even from this much counts regardless."""

SWINGS = 3
"""Periods whose wobble has this many times the variance from users are said to swing."""

SECOND_EDGE = 3
"""A pulse claims two changes. It must fit better than a step by this many standard errors."""

PARTIAL_STANDS_OUT = 0.005
"""Unless chance gives a partial period's shift less often than this, the whole periods speak."""

LOOK_FURTHER = 0.001
"""Around a shift that chance gives less often than this, further ones are looked for."""


class Shift(NamedTuple):
    inside: Ints
    """Its periods."""
    outside: Ints
    """Those that it is compared with."""
    before: float
    difference: Interval
    t: float
    chance: float
    """How often a steady series would have so strong a shift anywhere. It is a bound, and can be
    above 1."""
    missed: float
    """How large a shift in one usual period could go unseen."""
    swing: tuple[float, float] | None
    """The lowest and the highest period, if they wobble far more than users account for."""

    @property
    def after(self) -> float:
        return self.before + self.difference.value

    @property
    def lasts(self) -> bool:
        return bool(self.inside[-1] > self.outside[-1])


def shifts(series: Series, partial: Flags) -> Iterator[Shift]:
    """The strongest shift, and if that is clear, the strongest before, in and after it."""
    periods = np.flatnonzero(series.people >= MIN_USERS)
    if (main := _strongest(series, periods, partial)) is None:
        return
    is_partial = partial[main.inside].all() or partial[main.outside].all()
    if is_partial and main.chance > PARTIAL_STANDS_OUT:
        main = _strongest(series, periods[~partial[periods]], partial) or main
    yield main
    before, after = periods[periods < main.inside[0]], periods[periods > main.inside[-1]]
    parts = (before, main.inside, after) if main.chance < LOOK_FURTHER else ()
    for part in parts:
        if further := _strongest(series, part, partial):
            yield further._replace(chance=max(len(parts) * further.chance, main.chance))


def runs(values: Floats, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """Every run of periods: its start, its end, and the weighted variance that it explains."""
    start, end = np.triu_indices(len(values), 1)  # the first period is never inside
    start, end = start + 1, end + 1
    weights = weights / weights.sum()
    centred = weights * (values - weights @ values)
    share, excess = (
        np.diff(np.r_[0, x.cumsum()][[start, end]], axis=0)[0] for x in (weights, centred)
    )
    fit = excess**2 / (share * (1 - share)).clip(1e-300)
    return start, end, fit


def _strongest(series: Series, periods: Ints, partial: Flags) -> Shift | None:
    if len(periods) < 2:
        return None
    usable = series.take(periods)
    start, end, fit = runs(usable.values, usable.weights)
    kinds = [kind for kind in (end == len(periods), end < len(periods)) if kind.any()]

    def best_of(kind: Flags) -> Shift:
        """Steps and pulses get half of the budget each."""
        best, places = np.flatnonzero(kind)[fit[kind].argmax()], np.arange(len(periods))
        inside = (start[best] <= places) & (places < end[best])
        shift = _tested(usable, periods, inside, partial[periods])
        return shift._replace(chance=shift.chance * len(kinds) * int(kind.sum()))

    step_fit, pulse_fit = fit[kinds[0]].max(), fit[kinds[-1]].max()
    if pulse_fit > step_fit:
        pulse = best_of(kinds[-1])
        if pulse.t * np.sqrt(1 - step_fit / pulse_fit) > SECOND_EDGE:
            return pulse
    return best_of(kinds[0])


def _tested(series: Series, periods: Ints, inside: Flags, partial: Flags) -> Shift:
    """A t test with the wobble that was seen, and one with the widest. The clearer one counts."""
    sides = np.array([~inside, inside]) * series.weights
    means = sides / sides.sum(axis=1, keepdims=True)
    contrast, variances = means[1] - means[0], np.square(series.errors).sum(axis=1)
    before, after = (means @ series.values).tolist()
    difference = round(after - before, 12)

    of_users = np.square(contrast @ series.errors).sum()
    of_users *= pooling_factor(variances, series.weights, contrast)
    user_freedom = max(min(series.freedom[side].max() for side in (inside, ~inside)), 1)
    wobble, wobble_freedom = _wobble(series, means, inside)
    leverage = contrast @ contrast
    variance = of_users + wobble * leverage
    share = wobble * leverage / variance if variance else 0
    freedom = 1 / ((1 - share) ** 2 / user_freedom + share**2 / wobble_freedom)
    widest = of_users + max(wobble, (WIDEST_WOBBLE * max(abs(before), abs(after))) ** 2) * leverage

    tests = [(widest, user_freedom)]
    if not (partial[inside].all() or partial[~inside].all()):
        tests.append((variance, freedom))
    results = (_t_test(difference, *test) for test in tests)
    half, t, chance = min(results, key=attrgetter("chance", "half"))
    usual = bonferroni_z(1) * np.sqrt(np.median(variances) + wobble)
    interval = Interval(difference, difference - half, difference + half)
    ends = float(series.values.min()), float(series.values.max())
    swing = ends if wobble > SWINGS * np.median(variances) else None
    return Shift(
        periods[inside], periods[~inside], before, interval, t, chance, float(usual), swing
    )


class _TTest(NamedTuple):
    half: float
    """Of the interval."""
    t: float
    chance: float
    """The two-sided p-value."""


def _t_test(difference: float, variance: float, freedom: float) -> _TTest:
    error = float(np.sqrt(variance))
    t = abs(difference) / max(error, 1e-12)
    half = scipy.special.stdtrit(freedom, TAILS[1]) * error
    return _TTest(float(half), t, float(2 * scipy.special.stdtr(freedom, -t)))


def _wobble(series: Series, means: Floats, inside: Flags) -> tuple[float, float]:
    """The variance between periods beyond what users account for, and its degrees of freedom."""
    weights, side = series.weights, inside.astype(int)
    if len(weights) < 3:
        return 0.0, 1.0
    room = weights @ (1 - means.sum(axis=0))
    seen = weights @ np.square(series.values - (means @ series.values)[side])
    expected = weights @ np.square(series.errors - (means @ series.errors)[side]).sum(axis=1)
    return max(float((seen - expected) / room), 0.0), len(weights) - 2.0
