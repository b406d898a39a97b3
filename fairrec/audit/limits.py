"""A spec's limits, checked against a result."""

from collections.abc import Iterator
from math import isnan

from fairrec.audit.result import Result
from fairrec.audit.spec import Limit
from fairrec.base import InputError
from fairrec.registry import METRICS
from fairrec.stats.intervals import Estimate


def broken_limits(result: Result) -> list[str]:
    """Give a sentence for each broken limit. A limit on what was not measured is an error."""
    lines = []
    for limit in result.spec.limits:
        every = result.assessment.versions if limit.change else result.summaries
        if not (names := [limit.system] if limit.system else list(every)):
            raise InputError("There is a limit on a change, and no system but the baseline.")
        for name in names:
            lines += (_on_change if limit.change else _on_value)(result, name, limit)
    return lines


def _on_value(result: Result, name: str, limit: Limit) -> list[str]:
    value = _measured(result, name, limit).value
    said = f"{_subject(name, limit)} is {value:.6g}"
    return [f"{said}, {side}." for side in _beyond(limit, value, value)]


def _on_change(result: Result, name: str, limit: Limit) -> list[str]:
    """A limit on a change breaks if the whole interval is outside it, or with none, the value.

    As in a verdict, click rates are compared at equal position: longer lists alone must not break
    a limit, nor shorter ones keep it.
    """
    baseline, what = result.spec.evaluation.baseline, _subject(name, limit)
    assert baseline is not None
    if name == baseline:
        raise InputError(
            f"There is a limit on the change in {what}, which is the baseline itself. Name "
            "another system."
        )
    for system in (name, baseline):
        _measured(result, system, limit)
    change = result.assessment.versions[name].changes[limit.metric, limit.group]
    if change.obstacle:
        raise InputError(
            f"There is a limit on the change in {what}, which cannot be judged. {change.obstacle}"
        )
    equal = change.details.at_equal_position
    value, low, high = (equal or change.details.plain).difference
    where = " at equal position" if equal else ""
    said = f"{what} differs from that of “{baseline}”{where} by {value:+.4g}"
    if isnan(low):
        return [f"{said}, {side}." for side in _beyond(limit, value, value)]
    return [
        f"{said} ({low:+.4g} to {high:+.4g}), wholly {side}." for side in _beyond(limit, low, high)
    ]


def _beyond(limit: Limit, low: float, high: float) -> Iterator[str]:
    if limit.min is not None and high < limit.min:
        yield f"below the minimum of {limit.min:g}"
    if limit.max is not None and low > limit.max:
        yield f"above the maximum of {limit.max:g}"


def _subject(name: str, limit: Limit) -> str:
    return f"{limit.metric} of “{name}”" + (f" for “{limit.group}”" if limit.group else "")


def _measured(result: Result, name: str, limit: Limit) -> Estimate:
    if (estimate := result.summaries[name].get(limit.metric, limit.group)) is None:
        what, why = _subject(name, limit), _why(result, name, limit)
        raise InputError(f"There is a limit on {what}, which was not measured. {why}")
    return estimate


def _why(result: Result, name: str, limit: Limit) -> str:
    summary = result.summaries[name]
    if limit.group and result.level is None:
        return "A limit on a group needs that group's attribute. Add [[attribute]]."
    if groups := [group for metric, group in summary.estimates if metric == limit.metric]:
        return f"Set the limit's group to one of {', '.join(map(repr, groups))}."
    if METRICS[limit.metric].needs_heldout and not summary.heldout:
        return "It needs held-out data: add [data] heldout."
    return "This system and attribute do not define it. Remove the limit, or change either."
