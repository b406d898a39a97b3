"""Public figures keep the digits that a reader can use, and no more."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fairrec.audit.findings import Assessment
from fairrec.audit.summary import Summary
from fairrec.audit.versions import AtEqualPosition, Change
from fairrec.base import Floats
from fairrec.checks.check import Check
from fairrec.checks.comparison import Interval
from fairrec.metrics import METRICS
from fairrec.metrics.intervals import Estimate

DIGITS = 4
"""For curves and checks."""

SIZE_DIGITS = 3
"""For the size of a change from the baseline."""

_ON_ANY_SCALE = {"from", "to", "mi", "cdf_area", "change"}
"""Columns of curves that are rounded by their own range."""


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


def round_assessment(assessment: Assessment) -> Assessment:
    findings, concentration = (
        [replace(finding, size=round(finding.size, DIGITS)) for finding in found]
        for found in (assessment.findings, assessment.concentration)
    )
    return assessment._replace(
        checks=[_check(check) for check in assessment.checks],
        findings=findings,
        concentration=concentration,
        remedies={
            key: replace(remedy, summary=round_summary(remedy.summary))
            for key, remedy in assessment.remedies.items()
        },
        versions={
            name: version._replace(changes={k: _change(c) for k, c in version.changes.items()})
            for name, version in assessment.versions.items()
        },
    )


def round_table(table: pd.DataFrame) -> pd.DataFrame:
    def rounded(name: str, column: pd.Series) -> pd.Series | Floats:
        if column.dtype.kind != "f" or column.empty:
            return column
        values = column.to_numpy()
        reach = np.ptp(values) or abs(values[0])
        return values.round(_decimals_for(reach, DIGITS) if name in _ON_ANY_SCALE else DIGITS)

    return pd.DataFrame({name: rounded(str(name), column) for name, column in table.items()})


def _digits(name: str, size: float) -> int:
    metric = METRICS[name]
    if metric.digits and np.isinf(metric.bounds[1]):  # scores may be tiny
        return max(metric.digits, _decimals_for(size, 2))
    return metric.digits


def _estimate(name: str, estimate: Estimate) -> Estimate:
    return Estimate(*_interval(Interval.of(estimate), _digits(name, abs(estimate.value))))


def _change(change: Change) -> Change:
    """To the digits of the two values, or it would tell them more exactly than they do."""
    digits = _digits(change.metric, max(abs(change.before), abs(change.after)))
    equal = change.at_equal_position
    return replace(
        change,
        before=round(change.before, digits),
        after=round(change.after, digits),
        difference=_interval(change.difference, digits),
        size=_interval(change.size, SIZE_DIGITS),
        at_equal_position=equal
        and AtEqualPosition(
            round(equal.before, digits),
            round(equal.after, digits),
            _interval(equal.difference, digits),
        ),
    )


def _interval(interval: Interval, digits: int) -> Interval:
    return Interval(*(round(float(end), digits) for end in interval))


def _check(check: Check) -> Check:
    value, size = _interval(check.value, DIGITS), _interval(check.size, DIGITS)
    reference, luck = round(float(check.reference), DIGITS), round(check.luck, DIGITS)
    return replace(check, value=value, size=size, reference=reference, luck=luck)


def _decimals_for(size: float, significant: int) -> int:
    return significant - 1 - int(np.floor(np.log10(size))) if 0 < size < np.inf else significant
