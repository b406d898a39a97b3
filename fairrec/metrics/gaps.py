"""A per-user value by group: each group's mean, gaps and ratios, raw and at equal activity."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.metrics.evidence import Evidence, Measure, Metric
from fairrec.metrics.intervals import Estimate, distance, widest_range

KNOTS = 6


def variants(metric: Metric) -> list[Metric]:
    """The metric, and all that `per_user` derives from it."""
    equal = metric._replace(
        name=f"{metric.name}_equal_activity",
        label=f"{metric.label} at equal activity",
        about="The same, less the part that follows from how many ratings each user has.",
        headline=False,
    )
    return [derived for base in (metric, equal) for derived in (base, *contrasts(base))]


def contrasts(metric: Metric) -> list[Metric]:
    gap = "A group's value less everyone else's; overall, the highest group's less the lowest's."
    ratio = "A group's value over everyone else's; overall, the lowest group's over the highest's."
    name, label, plain = (
        metric.name,
        metric.label,
        metric._replace(headline=False, between_groups=True),
    )
    return [
        plain._replace(name=f"{name}_gap", label=f"{label}, gap", better="lower", about=gap),
        plain._replace(name=f"{name}_ratio", label=f"{label}, ratio", better="higher", about=ratio),
    ]


def per_user(name: str, values: Floats, evidence: Evidence) -> Iterator[Measure]:
    """Summarise folds × users values in [0, 1]. NaN marks a user who does not count."""
    resampler, counted = evidence.resampler, ~np.isnan(values)
    yield Measure(name, "", resampler.mean(values, counted).within(0, 1))
    if evidence.level != "user":
        return
    group = np.where(counted, evidence.user_groups, -1)
    yield from by_group(name, evidence.labels, group, lambda among: resampler.mean(values, among))
    if evidence.backdrops[0].activity is not None and (group >= 0).any():
        activity = np.array([backdrop.activity for backdrop in evidence.backdrops])
        adjusted, influence = _at_equal_activity(values, activity, group)
        yield from by_group(
            f"{name}_equal_activity",
            evidence.labels,
            group,
            lambda among: resampler.mean(adjusted, among, influence(among)),
        )


def by_group(
    name: str, labels: tuple[str, ...], group: Ints, mean: Callable[[Flags], Estimate]
) -> Iterator[Measure]:
    """`mean` (from 0 to 1) of each group, and how it stands to the others."""
    own = {g: mean(among) for g in range(len(labels)) if (among := group == g).any()}
    for g, estimate in own.items():
        yield Measure(name, labels[g], estimate.within(0, 1))
    if len(own) < 2:
        return
    for g, estimate in own.items():
        others = [other for code, other in own.items() if code != g]
        rest = others[0] if len(others) == 1 else mean((group >= 0) & (group != g))
        yield Measure(f"{name}_gap", labels[g], (estimate - rest).within(-1, 1))
        yield Measure(f"{name}_ratio", labels[g], (estimate / rest).within(0, np.inf))
    yield from extremes(name, list(own.values()))


def extremes(name: str, estimates: list[Estimate]) -> Iterator[Measure]:
    """The highest group against the lowest, with intervals that allow for having picked them."""
    values = np.array([estimate.value for estimate in estimates])
    errors = np.column_stack([estimate.errors for estimate in estimates])
    yield Measure(f"{name}_gap", "", distance(values - values.mean(), errors, widest_range(-1)))
    if values.min() > 0:
        logs = distance(np.log(values / values.mean()), errors / values, widest_range(-1))
        value, low, high = np.exp([-logs.value, -logs.high, -logs.low])
        yield Measure(f"{name}_ratio", "", replace(logs, value=value, low=low, high=high))
    elif values.min() == 0 < values.max():
        yield Measure(f"{name}_ratio", "", Estimate(0.0))


def _at_equal_activity(
    values: Floats, activity: Ints, group: Ints
) -> tuple[Floats, Callable[[Flags], Floats]]:
    """Take out a curve of value against log activity that is fitted within groups.

    Returns the adjusted values, and each user's influence on a group's mean through that curve.
    """
    known = group >= 0
    user, code = np.nonzero(known)[1], group[known]
    effort = np.log1p(activity[known])
    knots = np.unique(np.quantile(effort, np.linspace(0, 1, KNOTS + 1)))
    design = np.array([effort.clip(a, b) for a, b in pairwise(knots)])
    design = design.reshape(-1, len(user))
    design -= design.mean(axis=1, keepdims=True)

    sizes = np.maximum(np.bincount(code), 1)
    inside = np.array(
        [row - (np.bincount(code, row) / sizes)[code] for row in (values[known], *design)]
    )
    inverse = np.linalg.pinv(inside[1:] @ inside[1:].T, rcond=1e-10, hermitian=True)
    slopes = inverse @ (inside[1:] @ inside[0])
    leverage = inverse @ (inside[1:] * (inside[0] - slopes @ inside[1:]))
    curve = slopes @ design
    adjusted = values.copy()
    adjusted[known] -= curve

    def influence(among: Flags) -> Floats:
        shift = design @ among[known] / among.sum()
        return np.bincount(user, curve / len(user) - shift @ leverage, values.shape[1])

    return adjusted, influence
