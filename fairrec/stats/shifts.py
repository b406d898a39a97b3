"""Find where a series of ratios changes its level, and whether by more than chance.

A shift is a run of periods whose mean differs from that of the others. It is a step if it lasts to
the end, and otherwise a spell. Chance has two parts. One comes from which units were seen, and the
ratios' own errors tell it. The other is the variance between periods, which shows in what the shift
leaves unexplained.

A few periods say little about that variance, and it is then often estimated as 0. So if periods do
vary by themselves, the p-values are too small in a series of fewer than about 20.
"""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import special

from fairrec.base import Flags, Floats, Ints
from fairrec.stats.differences import pooling_factor
from fairrec.stats.intervals import Z, t_quantile
from fairrec.stats.ratios import Ratios
from fairrec.stats.sizes import Interval

WIDEST_VARIATION = 0.1
"""A shift counts in any case if it stands out from periods that vary by this share of their level.
A few periods cannot tell how much periods vary, and a partial one varies more than the others."""

SWINGS = 3
"""Periods are said to swing if they vary this many times more than their units account for."""

SECOND_EDGE = 3
"""A spell claims two changes, so it must fit better than a step by this many standard errors."""

PARTIAL_STANDS_OUT = 0.005
"""A shift that rests on a partial period is set aside unless its p-value is below this."""

LOOK_FURTHER = 0.001
"""Further shifts are looked for around one whose p-value is below this."""


class Shift(NamedTuple):
    inside: Ints
    """The periods of the run."""
    outside: Ints
    """The periods that the run is compared with."""
    before: float
    """The mean of the periods outside."""
    difference: Interval
    t: float
    p_value: float
    """It allows for all the runs that were searched, by Bonferroni's bound, and can be above 1."""
    undetectable: float
    """How large a shift in one usual period could go unseen."""
    swing: tuple[float, float] | None
    """The lowest and the highest value, if the periods swing."""

    @property
    def after(self) -> float:
        return self.before + self.difference.value

    @property
    def lasts(self) -> bool:
        return bool(self.inside[-1] > self.outside[-1])


def shifts(series: Ratios, partial: Flags, least: int) -> Iterator[Shift]:
    """Yield the strongest shift, and if that is clear, the strongest before, in and after it.

    `series` has a ratio for each period, and `partial` marks the periods that are cut short. A
    period with fewer than `least` units is passed over.
    """
    periods = np.flatnonzero(series.n >= least)
    if (main := _strongest(series, periods, partial)) is None:
        return
    is_partial = partial[main.inside].all() or partial[main.outside].all()
    if is_partial and main.p_value > PARTIAL_STANDS_OUT:
        main = _strongest(series, periods[~partial[periods]], partial) or main
    yield main
    before, after = periods[periods < main.inside[0]], periods[periods > main.inside[-1]]
    parts = (before, main.inside, after) if main.p_value < LOOK_FURTHER else ()
    for part in parts:
        if further := _strongest(series, part, partial):
            yield further._replace(p_value=max(len(parts) * further.p_value, main.p_value))


def runs(values: Floats, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """List every run of periods: its start, its end, and the weighted variance that it explains.

    `values` and `weights` have a number for each period. A run stops before its end.
    """
    start, end = np.triu_indices(len(values), 1)  # the first period is never inside
    start, end = start + 1, end + 1
    weights = weights / weights.sum()
    centred = weights * (values - weights @ values)
    share, excess = (
        np.diff(np.r_[0, x.cumsum()][[start, end]], axis=0)[0] for x in (weights, centred)
    )
    fit = excess**2 / (share * (1 - share)).clip(1e-300)
    return start, end, fit


def _strongest(series: Ratios, periods: Ints, partial: Flags) -> Shift | None:
    if len(periods) < 2:
        return None
    usable = series.take(periods)
    start, end, fit = runs(usable.values, usable.weights)
    kinds = [kind for kind in (end == len(periods), end < len(periods)) if kind.any()]

    def best_of(kind: Flags) -> Shift:
        """Test the best step, or the best spell. Each kind gets half of the budget."""
        best, places = np.flatnonzero(kind)[fit[kind].argmax()], np.arange(len(periods))
        inside = (start[best] <= places) & (places < end[best])
        shift = _tested(usable, periods, inside, partial[periods])
        return shift._replace(p_value=shift.p_value * len(kinds) * int(kind.sum()))

    step_fit, spell_fit = fit[kinds[0]].max(), fit[kinds[-1]].max()
    if spell_fit > step_fit:
        spell = best_of(kinds[-1])
        if spell.t * np.sqrt(1 - step_fit / spell_fit) > SECOND_EDGE:
            return spell
    return best_of(kinds[0])


def _tested(series: Ratios, periods: Ints, inside: Flags, partial: Flags) -> Shift:
    """Test one run under the variation that was seen, and under the widest. The clearer counts."""
    sides = np.array([~inside, inside]) * series.weights
    means = sides / sides.sum(axis=1, keepdims=True)
    contrast, variances = means[1] - means[0], series.variances
    before, after = (means @ series.values).tolist()
    difference = round(after - before, 12)

    of_units = np.square(contrast @ series.errors).sum()
    of_units *= pooling_factor(variances, series.weights, contrast)
    unit_dof = max(min(series.dof[side].max() for side in (inside, ~inside)), 1)
    between, between_dof = _between_period_variance(series, means, inside)
    leverage = contrast @ contrast
    variance = of_units + between * leverage
    share = between * leverage / variance if variance else 0
    dof = 1 / ((1 - share) ** 2 / unit_dof + share**2 / between_dof)
    widest = max(between, (WIDEST_VARIATION * max(abs(before), abs(after))) ** 2)

    tests = [(of_units + widest * leverage, unit_dof)]
    if not (partial[inside].all() or partial[~inside].all()):
        tests.append((variance, dof))
    results = (_t_test(difference, *test) for test in tests)
    half, t, p_value = min(results, key=attrgetter("p_value", "half_width"))
    undetectable = float(Z * np.sqrt(np.median(variances) + between))
    interval = Interval(difference, difference - half, difference + half)
    ends = float(series.values.min()), float(series.values.max())
    swing = ends if between > SWINGS * np.median(variances) else None
    return Shift(
        periods[inside], periods[~inside], before, interval, t, p_value, undetectable, swing
    )


class _TTest(NamedTuple):
    half_width: float
    t: float
    p_value: float


def _t_test(difference: float, variance: float, dof: float) -> _TTest:
    error = float(np.sqrt(variance))
    t = abs(difference) / max(error, 1e-12)
    return _TTest(float(t_quantile(dof) * error), t, float(2 * special.stdtr(dof, -t)))


def _between_period_variance(series: Ratios, means: Floats, inside: Flags) -> tuple[float, float]:
    """Estimate the variance that the units do not account for, with its degrees of freedom."""
    weights, side = series.weights, inside.astype(int)
    if len(weights) < 3:
        return 0.0, 1.0
    room = weights @ (1 - means.sum(axis=0))
    seen = weights @ np.square(series.values - (means @ series.values)[side])
    expected = weights @ np.square(series.errors - (means @ series.errors)[side]).sum(axis=1)
    return max(float((seen - expected) / room), 0.0), len(weights) - 2.0
