"""The sentence of a change, between versions or over time."""

from collections.abc import Mapping
from math import isnan

import pandas as pd

from fairrec.changes.answers import Change, Version, answer_of
from fairrec.changes.versions import Levels, VersionDetails
from fairrec.checks.check import Check
from fairrec.checks.comparison import Group
from fairrec.checks.phrases import Words, figures, name_of, percent, span
from fairrec.metrics.metric import EVERYONE, Metric
from fairrec.registry import METRICS
from fairrec.words.allowances import ONE_OF_MANY, condition, explanation

_COLUMNS = (
    dict.fromkeys(["system", "metric", "group"], str)
    | dict.fromkeys(["value", "low", "high", "before", "after"], float)
    | dict.fromkeys(["answer", "note"], str)
)
_PAIRINGS = {
    "same users": "The two are measured on the same users, so the intervals are paired.",
    "some of the same users": "The two share only some users. The intervals allow for that.",
    "different users": "The two are measured on different users. A difference is due to the "
    "systems only if users were assigned to them at random.",
}


def describe(check: Check) -> Words:
    return _of_version(check) if check.comparison.baseline else _of_shift(check)


def advice(check: Check) -> str:
    """This stands in the place of a finding's remedy."""
    if check.comparison.baseline:
        return f"Keeping “{check.comparison.baseline}” avoids it."
    return "Look for a release, or a change in the catalogue or the audience, at that time."


def pairing(version: Version) -> str:
    """Say whether two systems were measured on the same users, and at the same time."""
    times = " They ran at different times, so all else that changed is in the difference."
    return _PAIRINGS[version.pairing] + times * version.at_other_times


def note(change: Change) -> str:
    """Say what an answer rests on, if not on the plain difference and its interval."""
    if change.obstacle:
        return change.obstacle
    doubt = f"Its interval excludes 0, but {ONE_OF_MANY}." if change.doubt == "many" else ""
    return " ".join(filter(None, [_positions(change.details), doubt]))


def changes_frame(versions: Mapping[str, Version]) -> pd.DataFrame:
    """Make the table of `changes.csv`."""
    rows = [
        (
            name,
            c.metric,
            c.group,
            *c.details.plain.difference,
            *c.details.plain[:2],
            c.answer,
            note(c),
        )
        for name, version in versions.items()
        for c in version.changes.values()
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def subject_of(metric: Metric, group: Group) -> str:
    """Name what changed, and for whom."""
    if metric.form == "ratio":
        return f"the gap between groups in {metric.base.in_a_sentence}"
    return metric.in_a_sentence + (f" for {name_of(group)}" if group.label != EVERYONE else "")


def form_of(metric: Metric, *values: float) -> str:
    """Choose a format under which these values of a metric do not all read as 0."""
    if metric.percent:
        return ".1%" if max(map(abs, values)) >= 0.02 else ".2%"
    return f".{metric.digits}f"


def moved(metric: Metric, levels: Levels) -> str:
    """Write a difference with its interval. That between two percentages is in points.

    >>> from fairrec.stats.sizes import Interval
    >>> moved(METRICS["click_rate"], Levels(0.1, 0.088, Interval(-0.012, -0.02, -0.004)))
    '-1.2 points (-2.0 to -0.4)'
    """
    difference, form, unit = levels.difference, f"+z{form_of(metric, *levels[:2])}", ""
    if form.endswith("%"):
        difference, form, unit = difference.times(100), form.replace("%", "f"), " points"
    interval = "(no interval)" if isnan(difference.low) else span(difference, form)
    return f"{difference.value:{form}}{unit} {interval}"


def _positions(details: VersionDetails) -> str:
    if (equal := details.at_equal_position) is None:
        return ""
    points = equal.difference.times(100)
    return (
        f"Their positions differ. At equal ones it is {equal.after:.2%} against "
        f"{equal.before:.2%}, a change of {points.value:+z.2f} points {span(points, '+z.2f')}."
    )


def _of_version(check: Check) -> Words:
    """The verdict is on whether it got worse."""
    new, old, comparison = f"“{check.system}”", f"“{check.comparison.baseline}”", check.comparison
    if not comparison.metric:
        return Words(f"The change from {old} to {new} could not be tested.", check.obstacle)
    metric = METRICS[comparison.metric]
    what = subject_of(metric, check.group)
    if check.verdict == "untested":
        return Words(f"{new} could not be compared with {old} on {what}.", check.obstacle)

    answer, levels = answer_of(check), comparison.details.plain
    lead, form = "It is", form_of(metric, levels.before, levels.after)
    if metric.form == "ratio":
        lead = "As a share of the highest group's value, the lowest group's is"
    detail = (
        f"{lead} {levels.after:{form}} against {levels.before:{form}}, a change of "
        f"{moved(metric, levels)}."
    )
    if metric.change.yardsticks and answer in ("worse", "better"):
        way = "further from" if answer == "worse" else "nearer to"
        detail += f" That is {way} the share that is its due."
    detail = f"{detail} {_positions(comparison.details)}".rstrip()

    if _is_stated(check):
        return Words(_qualified(f"{new} is worse than {old} on {what}", check), detail)
    if answer == "better":
        return Words(f"{new} is better than {old} on {what}.", detail)
    if check.verdict == "none":
        return Words(f"{new} is not worse than {old} on {what} by as much as the margin.", detail)
    if check.doubt == "many":
        return Words(f"{new} looks worse than {old} on {what}, but {ONE_OF_MANY}.", detail)
    return Words(
        f"There is too little data to say whether {new} is worse than {old} on {what}.", detail
    )


def _of_shift(check: Check) -> Words:
    comparison, details = check.comparison, check.comparison.details
    if check.verdict == "untested":
        return Words(
            f"Change over time under “{check.system}” could not be tested.", check.obstacle
        )
    metric, unit, under = METRICS[comparison.metric], details.unit, f"Under “{check.system}”"
    what = subject_of(metric, check.group) + " at equal position" * details.at_equal_position
    levels = Levels(comparison.reference, comparison.value.value, details.difference)
    before, after = figures(levels.before, levels.after, as_percent=metric.percent)
    movement = f"{'fell' if levels.after < levels.before else 'rose'} from {before} to {after}"
    sample = f" It is measured on one list each of {details.sample:,} users a {unit}."
    sample *= bool(details.sample)

    if _is_stated(check):
        others = f"{len(details.other_periods)} {unit}s" if len(details.other_periods) > 1 else unit
        detail = (
            f"That is a change of {moved(metric, levels)} against the {others} "
            f"{'before' if details.lasts else 'before and after'}.{sample}"
        )
        return Words(_qualified(f"{under}, {_when(check)}, {what} {movement}", check), detail)

    detail = f"The clearest sign of one: {_when(check)}, it {movement}.{sample}"
    if before == after:
        detail = f"It stayed at {before}.{sample}"
    if check.verdict == "none":
        return Words(f"{under}, {what} showed no change as large as the margin.", detail)
    if details.swing:
        low, high = figures(*details.swing, as_percent=metric.percent)
        return Words(
            f"{under}, {what} swings between {low} and {high} from {unit} to {unit}, and no one "
            "change stands out from that.",
            detail,
        )
    missed = percent(min(max(check.size.upper_bound, comparison.undetectable), 1))
    return Words(
        f"{under}, {what} showed no change beyond chance, but one of {missed} could have been "
        "missed.",
        detail,
    )


def _is_stated(check: Check) -> bool:
    """True if a change for the worse is beyond chance, whatever is left of it afterwards."""
    return check.is_clear and check.verdict != "none"


def _qualified(statement: str, check: Check) -> str:
    """End the statement of a change with the reason why it is no finding, if it is none."""
    apart = f"{condition(check.adjustment)} " if check.adjustment else ""
    if check.verdict == "explained" and check.adjustment:
        return f"{statement}, but {explanation(check.adjustment)}."
    if check.verdict == "small":
        return f"{statement}. That is beyond chance, but {apart}below the margin."
    if check.verdict == "unclear":
        return f"{statement}, but what is left {apart}could be chance."
    return f"{statement}."


def _when(check: Check) -> str:
    """Name a run of periods, as in “from the week of 2026-03-02 on”."""
    periods, details = check.comparison.periods, check.comparison.details
    is_daily = details.unit == "day"
    first = periods[0] if is_daily else f"the {details.unit} of {periods[0]}"
    if len(periods) == 1:
        return f"{'on' if is_daily else 'in'} {first}"
    if details.is_ongoing:
        return f"from {first} on"
    return f"from {first} through {'' if is_daily else 'that of '}{periods[-1]}"
