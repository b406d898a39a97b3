"""Public figures keep the digits that a reader can use, and no more."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairrec.audit.summary import Summary
from fairrec.base import Floats
from fairrec.changes.answers import Change
from fairrec.checks.check import Check
from fairrec.checks.comparison import Comparison, Group
from fairrec.registry import METRICS
from fairrec.stats.intervals import Estimate
from fairrec.stats.multiplicity import Null
from fairrec.stats.sizes import Interval

T = TypeVar("T")

DIGITS = 4
"""The decimals of curves and checks."""

SIZE_DIGITS = 3
"""The decimals of the size of a change from the baseline."""

_ON_ANY_SCALE = {"from", "to", "mi", "cdf_area", "change"}
"""The columns of curves that are rounded by their own range."""


def round_summary(summary: Summary) -> Summary:
    estimates = {key: _estimate(key[0], e) for key, e in summary.estimates.items()}
    curves = {name: round_table(table) for name, table in summary.curves.items()}
    trend = summary.trend and replace(summary.trend, table=round_table(summary.trend.table))
    return replace(
        summary.without_resamples(),
        estimates=estimates,
        curves=curves,
        trend=trend and trend.finished(),
    )


def round_table(table: pd.DataFrame) -> pd.DataFrame:
    def column_of(name: str, column: pd.Series) -> pd.Series | Floats:
        if column.dtype.kind != "f" or column.empty:
            return column
        values = column.to_numpy()
        extent = np.ptp(values) or abs(values[0])
        return values.round(_decimals_for(extent, DIGITS) if name in _ON_ANY_SCALE else DIGITS)

    return pd.DataFrame({name: column_of(str(name), column) for name, column in table.items()})


def round_change(change: Change) -> Change:
    """Keep the digits of the two values, or the change would tell them more exactly."""
    digits = _digits(change.metric, max(map(abs, change.details.plain[:2])))
    return replace(
        change,
        details=_each_float(change.details, partial(round, ndigits=digits)),
        size=_each_float(change.size, partial(round, ndigits=SIZE_DIGITS)),
    )


def rounded(figures: T) -> T:
    """Round every figure in a check, a comparison or the like."""
    return _each_float(figures, _quotable)


def round_check(check: Check) -> Check:
    """A scan's groups overlap, so their figures keep two digits, and their users are in tens."""
    if not check.is_scanned or check.verdict == "untested":
        return replace(rounded(check), margin=check.margin)
    blurred = _each_float(check, _two_digits)
    return replace(
        blurred,
        comparison=blur(check.comparison),
        margin=check.margin,
        unadjusted=check.unadjusted and blur(check.unadjusted),
        is_blurred=True,
    )


def blur(comparison: Comparison) -> Comparison:
    users = tuple(int(_two_digits(round(count, -1))) for count in comparison.users)
    return replace(_each_float(comparison, _two_digits), users=users, at_equal_controls=None)


def _each_float(figures: Any, change: Callable[[float], float]) -> Any:
    """Copy nested tuples, mappings and dataclasses with every float changed, and no null."""
    if isinstance(figures, float | np.floating):
        return change(float(figures))
    if isinstance(figures, Null):
        return None
    if isinstance(figures, Mapping):
        return {key: _each_float(value, change) for key, value in figures.items()}
    if isinstance(figures, tuple | list):
        parts = [_each_float(part, change) for part in figures]
        return type(figures)(*parts) if hasattr(figures, "_fields") else type(figures)(parts)
    if is_dataclass(figures) and not isinstance(figures, Group | type):
        changed = {f.name: _each_float(getattr(figures, f.name), change) for f in fields(figures)}
        return replace(figures, **changed)
    return figures


def _quotable(number: float) -> float:
    """Keep `DIGITS` decimals or three significant digits, whichever is more.

    A sentence rounds once more. So a result that ends in 5 is moved a little towards the true
    number, or the sentence could round it the other way than the table of metrics does.
    """
    if not np.isfinite(number) or abs(number) < 1e-12:
        return number if number else 0.0
    decimals = max(DIGITS, _decimals_for(abs(number), 3))
    near = round(number, decimals)
    if f"{near:.{decimals}f}".rstrip("0.").endswith("5"):
        return round(
            near + float(np.sign(round(number - near, 12))) / 10 ** (decimals + 1), decimals + 1
        )
    return near


def _two_digits(number: float) -> float:
    return float(f"{number:.2g}")


def _digits(name: str, size: float) -> int:
    metric = METRICS[name]
    if metric.digits and np.isinf(metric.bounds[1]):  # scores may be tiny
        return max(metric.digits, _decimals_for(size, 2))
    return metric.digits


def _estimate(name: str, estimate: Estimate) -> Estimate:
    digits = _digits(name, abs(estimate.value))
    value, low, high = (round(end, digits) for end in Interval.of(estimate))
    return Estimate(value, low, high)


def _decimals_for(size: float, significant: int) -> int:
    return significant - 1 - int(np.floor(np.log10(size))) if 0 < size < np.inf else significant
