"""How a change, between versions or over time, is put into words."""

from math import isnan

from fairrec.audit.trend import Movement, Trend
from fairrec.audit.versions import Change, family_of
from fairrec.checks.comparison import Interval
from fairrec.checks.sentences import Subject, Words, percent, span
from fairrec.checks.verdicts import Verdict
from fairrec.metrics import METRICS
from fairrec.metrics.metric import EVERYONE

_NAMES = {
    "ndcg_listed": "NDCG",
    "served": "the share of users with a list",
    "click_rate": "the click rate",
    "exposure_share": "the share of exposure",
    "entropy": "the variety of listed items (entropy)",
    "gini": "concentration on few items (Gini)",
    "provider_gini": "concentration on few providers (Gini)",
    "popularity": "the popularity of listed items",
}
_SHARES = ("served", "click_rate", "exposure_share", "coverage")


def name_of(metric: str) -> str:
    """For the middle of a sentence."""
    label = METRICS[metric].label
    return _NAMES.get(metric, label if label[:2].isupper() else label[0].lower() + label[1:])


def form_of(metric: str, *values: float) -> str:
    """A format under which these values of a metric do not all read as 0."""
    if metric in _SHARES or metric.endswith("_ratio"):
        return ".1%" if max(map(abs, values)) >= 0.02 else ".2%"
    return f".{METRICS[metric].digits}f"


def moved(metric: str, difference: Interval, *levels: float) -> str:
    """A difference with its interval. That between two percentages is in points.

    >>> moved("click_rate", Interval(-0.012, -0.02, -0.004), 0.1)
    '-1.2 points (-2.0 to -0.4)'
    """
    form, unit = f"+z{form_of(metric, *levels)}", ""
    if form.endswith("%"):
        difference, form, unit = difference.times(100), form.replace("%", "f"), " points"
    interval = "(no interval)" if isnan(difference.low) else span(difference, form)
    return f"{difference.value:{form}}{unit} {interval}"


def topic_of(subject: Subject, metric: str, group: str) -> str:
    if metric.endswith("_ratio"):
        return f"the gap between groups in {name_of(family_of(metric))}"
    return name_of(metric) + (f" for {subject.quote(group)}" if group != EVERYONE else "")


def of_version(subject: Subject, baseline: str, change: Change, verdict: Verdict) -> Words:
    """`verdict` is on whether it got worse."""
    what, new, old = topic_of(subject, change.metric, change.group), subject.system, baseline
    if verdict == "untested":
        return Words(f"“{new}” could not be compared with “{old}” on {what}.", change.obstacle)
    form = form_of(change.metric, change.before, change.after)
    lead = "It is"
    if change.metric.endswith("_ratio"):
        lead = "As a share of the best-served group's value, the worst-served group's is"
    figures = (
        f"{change.after:{form}} against {change.before:{form}}, a change of "
        f"{moved(change.metric, change.difference, change.before, change.after)}."
    )
    if change.metric == "exposure_share" and change.answer in ("worse", "better"):
        way = "further from" if change.answer == "worse" else "nearer to"
        figures += f" That is {way} what the catalogue and demand would give it."
    if change.note:
        figures += f" {change.note}"
    worse, detail = f"“{new}” is worse than “{old}” on {what}", f"{lead} {figures}"
    if verdict == "finding":
        return Words(f"{worse}.", detail)
    if verdict == "small":
        return Words(f"{worse}, beyond chance but below the margin.", detail)
    if verdict == "explained":
        return Words(f"{worse}, but that only echoes another finding.", detail)
    if change.answer == "better":
        return Words(f"“{new}” is better than “{old}” on {what}.", detail)
    if verdict == "none":
        return Words(
            f"“{new}” is not worse than “{old}” on {what} by as much as the margin.", detail
        )
    if change.answer == "worse":
        doubt = "but among all of this audit's checks, chance could give one as clear"
        return Words(f"“{new}” looks worse than “{old}” on {what}, {doubt}.", detail)
    return Words(
        f"There is too little data to say whether “{new}” is worse than “{old}” on {what}.", detail
    )


def over_time(subject: Subject) -> str:
    return f"Change over time under “{subject.system}”"


def _when(trend: Trend, movement: Movement) -> str:
    """As in “from the week of 2026-03-02 on”."""
    first, last = (trend.names[movement.shift.inside[end]] for end in (0, -1))
    if trend.period == "day":
        one, start = f"on {first}", first
    else:
        one, start = f"in the {trend.period} of {first}", f"the {trend.period} of {first}"
    if first == last:
        return one
    if movement.shift.lasts and last == trend.names[-1]:
        return f"from {start} on"
    return f"from {start} through {'that of ' * (trend.period != 'day')}{last}"


def of_movement(
    subject: Subject, trend: Trend, movement: Movement, verdict: Verdict, missed: float, why: str
) -> Words:
    """`missed` is the size of a change that could have gone unseen; `why` explains one."""
    shift, metric, unit = movement.shift, movement.metric, trend.period
    what = topic_of(subject, metric, movement.group)
    if metric == "click_rate":
        what += " at equal position"
    form = form_of(metric, shift.before, shift.after)
    levels = f"from {shift.before:{form}} to {shift.after:{form}}"
    way = "fell" if shift.after < shift.before else "rose"
    under = f"Under “{subject.system}”"
    statement = f"{under}, {_when(trend, movement)}, {what} {way} {levels}"
    others = f"{len(shift.outside)} {unit}s" if len(shift.outside) > 1 else unit
    detail = (
        f"That is a change of {moved(metric, shift.difference, shift.before, shift.after)} "
        f"against the {others} {'before' if shift.lasts else 'before and after'}."
    )
    sample = f" It is measured on one list each of {movement.sample:,} users a {unit}."
    detail += sample * bool(movement.sample)
    if verdict == "finding":
        return Words(f"{statement}.", detail)
    if verdict == "small":
        return Words(f"{statement}. That is beyond chance, but below the margin.", detail)
    if verdict == "explained":
        return Words(f"{statement}, but {why}.", detail)
    detail = f"The clearest sign of one: {_when(trend, movement)}, it {way} {levels}."
    if f"{shift.before:{form}}" == f"{shift.after:{form}}":
        detail = f"It stayed at {shift.before:{form}}."
    detail += sample * bool(movement.sample)
    if verdict == "none":
        return Words(f"{under}, {what} showed no change as large as the margin.", detail)
    if shift.swing:
        low, high = (f"{end:{form}}" for end in shift.swing)
        return Words(
            f"{under}, {what} swings between {low} and {high} from {unit} to {unit}, and no one "
            "change stands out from that.",
            detail,
        )
    return Words(
        f"{under}, {what} showed no change beyond chance, but one of {percent(missed)} could have "
        "been missed.",
        detail,
    )
