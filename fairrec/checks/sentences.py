"""How a verdict is put into words. A sentence must not mislead someone who reads nothing else."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from fairrec.checks.comparison import MOST, POSITION, Adjustment, Comparison, Interval
from fairrec.checks.verdicts import Ruling
from fairrec.data.groups import REST
from fairrec.metrics import METRICS
from fairrec.metrics.per_list import ListMetric

_SAYS_NOTHING_ALONE = re.compile(
    r"(?i)[\d.+-]+( to \d+| or less| or more)?|true|false|yes|no|none|\(missing\)"
)
_YARDSTICKS = {"catalogue": "the catalogue", "demand": "demand"}
MOST_CAUSES_NAMED = 3


class Subject(NamedTuple):
    """What some sentences are about."""

    system: str
    attribute: str
    titles: Mapping[str, str] = MappingProxyType({})
    """What to call some groups instead."""

    def quote(self, group: str | None) -> str:
        """A group's name; after its attribute's, if it would say nothing alone."""
        if group is None or group in REST.values():
            return group or "everyone else"
        if group in self.titles:
            return f"“{self.titles[group]}”"
        bare = _SAYS_NOTHING_ALONE.fullmatch(group)
        return f"“{self.attribute}: {group}”" if bare else f"“{group}”"


class Words(NamedTuple):
    sentence: str
    detail: str


def percent_format(share: float) -> str:
    """A format with enough decimals that a small share does not read as 0%.

    >>> [f"{share:{percent_format(share)}}" for share in (0.18, 0.034, 0.0004)]
    ['18%', '3.4%', '0.04%']
    """
    return ".0%" if abs(share) >= 0.095 or not share else ".1%" if abs(share) >= 0.005 else ".2%"


def percent(share: float) -> str:
    return f"{share:{percent_format(share)}}"


def share_format(largest: float) -> str:
    """For shares that are compared: two digits of the largest, even for one provider of many."""
    return ".1%" if largest >= 0.01 else ".2%" if largest >= 0.001 or not largest else ".3%"


def span(interval: Interval, form: str = ".3f") -> str:
    """The interval, in brackets."""
    if np.isnan(interval.low):
        return "(too few users for an interval)"
    form = form if form.startswith("+") else f"z{form}"  # no “-0%”
    return f"({interval.low:{form}} to {interval.high:{form}})"


class Difference(NamedTuple):
    """The words for a size."""

    amount: str
    way: str
    interval: str


def change(size: Interval) -> Difference:
    """A size as so much less, or more, than the reference.

    >>> change(Interval(0.5, 0.2, 0.6))
    Difference(amount='100%', way='more', interval='(25% to 150%)')
    """
    if size.value >= 1:
        return Difference("far", "more", "(the others have 0)")
    ratio = Interval(*(end / max(1 - end, 1e-9) if end > 0 else end for end in size))
    amount = ratio.times(-1) if size.value < 0 else ratio
    form = percent_format(amount.value)
    interval = f"(at least {amount.low:z{form}})" if size.high >= 1 else span(amount, form)
    return Difference(f"{amount.value:{form}}", "less" if size.value < 0 else "more", interval)


def describe(subject: Subject, topic: str, ruling: Ruling, margin: float) -> Words:
    comparison, adjustment = ruling.comparison, ruling.adjustment
    state = _STATEMENTS.get(topic, _per_list)
    statement, detail = state(subject, comparison)
    the_margin = f"the margin of {_amount(topic, margin, 'g')}"
    if ruling.hidden_in and adjustment:
        return Words(
            f"{_capitalised(_condition(adjustment))}, {statement[0].lower()}{statement[1:]}",
            f"The plain figures hide that. {state(subject, ruling.hidden_in).detail}",
        )
    if ruling.verdict == "finding":
        return Words(statement, f"{detail} {_what_is_left(topic, ruling)}".strip())
    if ruling.verdict == "explained":
        if adjustment and adjustment.held == POSITION:
            statement = _plain_clicks(subject, comparison)
        return Words(f"{statement.removesuffix('.')}, but {_explanation(subject, ruling)}.", detail)
    if ruling.verdict == "small":
        below = f"below {the_margin}"
        if adjustment and adjustment.kind != "yardsticks":
            below = f"{_condition(adjustment)} {below}"
        return Words(f"{statement} That is beyond chance, but {below}.", detail)
    if ruling.verdict == "unclear":
        return _unclear(subject, topic, ruling, detail)
    if len(comparison.due) > 1:
        return Words(f"{statement} That is between the two, or within {the_margin}.", detail)
    return Words(_no_difference(subject, topic, comparison, the_margin), detail)


def _about(subject: Subject, topic: str, comparison: Comparison) -> str:
    return f"{topic} for {subject.quote(comparison.group)} under “{subject.system}”"


def _no_difference(subject: Subject, topic: str, comparison: Comparison, the_margin: str) -> str:
    """Content and leakage count in one direction only. In the other, any difference may remain."""
    lists, group = f"Lists from “{subject.system}”", subject.quote(comparison.group)
    if topic == "content":
        return (
            f"{lists} set {group} no further apart from {subject.quote(comparison.other)} than "
            f"their own tastes do, within {the_margin}."
        )
    if topic == "leakage":
        return (
            f"{lists} give away who is in {group} no more than users' own ratings do, within "
            f"{the_margin}."
        )
    return f"Any difference in {_about(subject, topic, comparison)} is below {the_margin}."


def _unclear(subject: Subject, topic: str, ruling: Ruling, detail: str) -> Words:
    comparison, size = ruling.comparison, ruling.comparison.size
    missed = min(max(size.reach, abs(size.value) + comparison.luck), 1)
    if comparison.luck and size.excludes_zero:
        detail += " A random set of as many items can be that far off too."
    if ruling.adjustment and ruling.adjustment.kind != "yardsticks":
        detail += f" As it stands that is beyond chance. {_what_is_left(topic, ruling)}".rstrip()
    return Words(
        f"There is too little data to judge {_about(subject, topic, comparison)}: a difference of "
        f"up to {_amount(topic, missed if np.isfinite(missed) else 1)} could have been missed.",
        detail,
    )


def describe_untested(subject: Subject, topic: str, group: str) -> str:
    whom = f" for {subject.quote(group)}" if group else ""
    return f"{topic.capitalize()}{whom} under “{subject.system}” could not be tested."


def _amount(topic: str, size: float, form: str | None = None) -> str:
    """A KS in points, and any other size in per cent."""
    number = f"{100 * size:{form}}" if form else percent(size).removesuffix("%")
    return f"{number} points" if topic in ("scores", "content") else f"{number}%"


def _condition(adjustment: Adjustment) -> str:
    if adjustment.kind == "random":
        return "beyond what random lists would show"
    return f"at equal {' and '.join(adjustment.held)}"


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _explanation(subject: Subject, ruling: Ruling) -> str:
    if (adjustment := ruling.adjustment) is None:
        causes = " and ".join(map(subject.quote, ruling.echo_of[:MOST_CAUSES_NAMED]))
        more = " and others" * (len(ruling.echo_of) > MOST_CAUSES_NAMED)
        return f"that only echoes the difference of {causes}{more}"
    if adjustment.kind == "random":
        return "random lists would show that too: it is an artefact of the metric"
    if ruling.comparison.content:
        return "that is explained: they differ about as much in what they liked"
    if adjustment.kind == "yardsticks" and adjustment.left.value:
        return "that is explained: it follows the nearer one, within chance or the margin"
    if adjustment.kind == "yardsticks":
        return "that is explained: it lies between the two"
    if adjustment.accounted >= MOST:
        return f"that is explained: {_condition(adjustment)}, most or all of it goes away"
    held = " and ".join(adjustment.held)
    return f"the groups differ so much in {held} that the two effects cannot be told apart"


def _what_is_left(topic: str, ruling: Ruling) -> str:
    if (adjustment := ruling.adjustment) is None or adjustment.kind == "yardsticks":
        return ""
    if adjustment.held == POSITION:  # The statement is at equal position already.
        return ""
    left = adjustment.left
    if topic == "scores":
        figures = f"{100 * left.value:.1f} points {span(left.times(100), '.1f')}"
    else:
        figures = " ".join(change(left.times(np.sign(ruling.comparison.size.value))))
    return f"{_capitalised(_condition(adjustment))}, it is {figures}."


def _people(comparison: Comparison) -> str:
    return f"from {' and '.join(f'{count:,}' for count in comparison.users)} users"


def _per_list(subject: Subject, comparison: Comparison) -> Words:
    metric = METRICS[comparison.metric]
    assert isinstance(metric, ListMetric) and metric.check
    amount, way, interval = change(comparison.size)
    values = comparison.value.value, comparison.reference
    digits = max(metric.digits, 2 - int(np.floor(np.log10(max(values) or 1))))  # 3 significant
    own, rest = (f"{x:.{digits}f}" for x in values)
    return Words(
        f"Lists from “{subject.system}” for {subject.quote(comparison.group)} "
        f"{metric.check.claim.format(change=f'{amount} {way}')} than those for "
        f"{subject.quote(comparison.other)} {interval}.",
        f"{metric.check.figure or metric.label} is {own} against {rest}, {_people(comparison)}.",
    )


def _service(subject: Subject, comparison: Comparison) -> Words:
    return Words(
        f"“{subject.system}” gives a list to {comparison.value.value:.1%} of users in "
        f"{subject.quote(comparison.group)} {span(comparison.value, '.1%')}, against "
        f"{comparison.reference:.1%} for {subject.quote(comparison.other)}.",
        f"The share with a list is {comparison.value.value:.3f} against "
        f"{comparison.reference:.3f}, {_people(comparison)} who are due one.",
    )


def _scores(subject: Subject, comparison: Comparison) -> Words:
    ks, (own, rest) = comparison.size, comparison.plain
    form = ".1f" if ks.value >= 0.005 else ".2f"
    return Words(
        f"“{subject.system}” scores {subject.quote(comparison.group)} and "
        f"{subject.quote(comparison.other)} differently: at some threshold, the shares that pass "
        f"are {100 * ks.value:{form}} points apart {span(ks.times(100), form)}.",
        f"KS is {ks.value:.3f}. Mean scores are {own:#.3g} and {rest:#.3g}, {_people(comparison)}.",
    )


def _exposure(subject: Subject, comparison: Comparison) -> Words:
    share = comparison.value
    form = share_format(max(share.value, *comparison.due.values()))
    due = " and ".join(f"{x:{form}} of {_YARDSTICKS[name]}" for name, x in comparison.due.items())
    return Words(
        f"“{subject.system}” gives items in {subject.quote(comparison.group)} {share.value:{form}} "
        f"of exposure {span(share, form)}, against {due}.",
        f"Exposure is {share.value:{form}} against {comparison.reference:{form}}"
        f"{', the nearer yardstick' * (len(comparison.due) > 1)}, from the lists of "
        f"{comparison.users[0]:,} users.",
    )


def _content(subject: Subject, comparison: Comparison) -> Words:
    assert comparison.content
    gap, figures = comparison.value.times(100), comparison.content
    own, others = subject.quote(comparison.group), subject.quote(comparison.other)
    listed, rated = (
        " against ".join(map(percent, shares))
        for shares in (figures.in_lists, figures.in_histories)
    )
    where = "Over all item groups" if figures.is_overall else f"In “{figures.item_group}”"
    in_ratings = f"{100 * figures.history_gap:.1f} in what they rated"
    tastes = f" and {in_ratings}"
    if comparison.reference > figures.history_gap:
        tastes = f", {in_ratings} and {100 * comparison.reference:.1f} in what they liked"
    return Words(
        f"Lists from “{subject.system}” set {own} further apart from {others} than their own "
        f"ratings do: “{figures.item_group}” is {listed} in lists, and {rated} in what they rated.",
        f"{where}, they are {gap.value:.1f} points apart in lists {span(gap, '.1f')}{tastes}, "
        f"{_people(comparison)}.",
    )


def _leakage(subject: Subject, comparison: Comparison) -> Words:
    history = f"with {comparison.reference:.3f}" if comparison.reference > 0.5 else "not at all"
    return Words(
        f"Lists from “{subject.system}” give away who is in {subject.quote(comparison.group)} more "
        "than users' own ratings do.",
        f"The group can be read from a list with AUC {comparison.value.value:.3f} "
        f"{span(comparison.value)}, and from a history {history}, "
        f"{_people(comparison)}.",
    )


def _clicks(subject: Subject, comparison: Comparison) -> Words:
    amount, way, interval = change(comparison.size)
    plain, reference = comparison.plain
    shared = not any(a.entangled and a.held == POSITION for a in comparison.adjustments)
    logged = f"{plain:.2%} against {reference:.2%}"
    equal = f"{comparison.value.value:.2%} against {comparison.reference:.2%}"
    adjusted = f", and {'the same' if equal == logged else equal} at equal position"
    return Words(
        f"{'At equal position, the' if shared else 'The'} click rate for "
        f"{subject.quote(comparison.group)} under “{subject.system}” is {amount} "
        f"{'lower' if way == 'less' else 'higher'} than for {subject.quote(comparison.other)} "
        f"{interval}.",
        f"Click rates are {logged} as logged{adjusted if shared else ''}, {_people(comparison)}. "
        "Clicks are not held-out accuracy.",
    )


def _plain_clicks(subject: Subject, comparison: Comparison) -> str:
    plain, reference = comparison.plain
    return (
        f"Under “{subject.system}”, the click rate is {plain:.2%} for "
        f"{subject.quote(comparison.group)} and {reference:.2%} for "
        f"{subject.quote(comparison.other)}."
    )


_STATEMENTS = {
    "clicks": _clicks,
    "scores": _scores,
    "exposure": _exposure,
    "content": _content,
    "leakage": _leakage,
    "service": _service,
}
