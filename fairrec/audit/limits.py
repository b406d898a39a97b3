"""A spec's limits, checked against a result."""

from fairrec.audit.result import Result
from fairrec.audit.spec import Limit
from fairrec.base import InputError
from fairrec.metrics import METRICS


def broken_limits(result: Result) -> list[str]:
    """One line for each broken limit. A limit on what was not measured is an error."""
    lines = []
    for limit in result.spec.limits:
        for name in [limit.system] if limit.system else result.summaries:
            estimate = result.summaries[name].get(limit.metric, limit.group)
            what = f"{limit.metric} of “{name}”" + (f" for “{limit.group}”" if limit.group else "")
            if estimate is None:
                why = _why(result, name, limit)
                raise InputError(f"There is a limit on {what}, which was not measured. {why}")
            if limit.min is not None and estimate.value < limit.min:
                lines.append(f"{what} is {estimate.value:.6g}, below the minimum of {limit.min:g}.")
            if limit.max is not None and estimate.value > limit.max:
                lines.append(f"{what} is {estimate.value:.6g}, above the maximum of {limit.max:g}.")
    return lines


def _why(result: Result, name: str, limit: Limit) -> str:
    summary = result.summaries[name]
    if groups := [group for metric, group in summary.estimates if metric == limit.metric]:
        return f"Set the limit's group to one of {', '.join(map(repr, groups))}."
    if METRICS[limit.metric].needs_heldout and not summary.heldout:
        return "It needs held-out data: add [data] heldout."
    return "This system and attribute do not define it. Remove the limit, or change either."
