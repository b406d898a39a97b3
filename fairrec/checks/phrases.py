"""The pieces that sentences about comparisons are made of."""

import re
from typing import NamedTuple

import numpy as np

from fairrec.checks.comparison import Comparison, Group
from fairrec.data.groups import REST
from fairrec.metrics.metric import EVERYONE
from fairrec.stats.sizes import Interval

_SAYS_NOTHING_ALONE = re.compile(
    r"(?i)[\d.+-]+( to \d+| or less| or more)?|true|false|yes|no|none|\(missing\)"
)


class Words(NamedTuple):
    sentence: str
    """It must not mislead someone who reads nothing else. Its figures have two significant digits,
    since guests get no more than that of a scan."""
    detail: str
    """The figures behind the sentence."""


def name_of(group: Group) -> str:
    """Quote a group's name, after that of its attribute if it would say nothing alone.

    >>> name_of(Group("gender", "Women")), name_of(Group("smoker", "no")), name_of(Group())
    ('“Women”', '“smoker: no”', 'everyone')
    """
    if group.label == EVERYONE or group.label in REST.values():
        return group.label or "everyone"
    if group.title:
        return f"“{group.title}”"
    is_bare = _SAYS_NOTHING_ALONE.fullmatch(group.label)
    return f"“{group.attribute}: {group.label}”" if is_bare else f"“{group.label}”"


def name_of_reference(group: Group) -> str:
    """Name whom a group is compared with."""
    if group.other is None:
        return REST[group.level or "user"]
    title = f"{group.specs[0].column}: {group.other}" if group.specs else ""
    return name_of(Group(group.attribute, group.other, title=title))


def from_users(comparison: Comparison) -> str:
    return f"from {' and '.join(f'{count:,}' for count in comparison.users)} users"


def percent_format(share: float) -> str:
    """Choose a format with about two significant digits, so that a small share is not 0%.

    >>> [f"{share:{percent_format(share)}}" for share in (0.18, 0.034, 0.0004)]
    ['18%', '3.4%', '0.04%']
    """
    return ".0%" if abs(share) >= 0.095 or not share else ".1%" if abs(share) >= 0.005 else ".2%"


def percent(share: float) -> str:
    return f"{share:{percent_format(share)}}"


def share_format(largest: float) -> str:
    """Choose a format that keeps two digits even of one provider's share among many."""
    return ".1%" if largest >= 0.01 else ".2%" if largest >= 0.001 or not largest else ".3%"


def figures(*values: float, as_percent: bool = False) -> list[str]:
    """Write values that are compared with two significant digits, or more if they would look alike.

    >>> figures(0.193, 0.488, as_percent=True), figures(0.301, 0.297), figures(0.0, 0.0042)
    (['19%', '49%'], ['0.301', '0.297'], ['0.0000', '0.0042'])
    """
    scale, sign = (100, "%") if as_percent else (1, "")
    largest = max(abs(value) for value in values) * scale
    first = max(1 - int(np.floor(np.log10(largest))), 0) if largest else 0
    for decimals in range(first, first + 2):
        written = [f"{value * scale:z.{decimals}f}{sign}" for value in values]
        if len(set(written)) == len(set(values)):
            break
    return written


def span(interval: Interval, form: str = ".3f") -> str:
    """Write the ends of an interval in brackets."""
    if np.isnan(interval.low):
        return "(too few users for an interval)"
    form = form if form.startswith("+") else f"z{form}"  # no “-0%”
    return f"({interval.low:{form}} to {interval.high:{form}})"


class Difference(NamedTuple):
    """The words for a size."""

    amount: str
    way: str
    interval: str


def less_or_more(size: Interval) -> Difference:
    """Say a size as so much less, or more, than the reference.

    >>> less_or_more(Interval(0.5, 0.2, 0.6))
    Difference(amount='100%', way='more', interval='(25% to 150%)')
    >>> less_or_more(Interval(-0.3, -0.5, 0.2)).interval
    '(from 25% more to 50% less)'
    """
    if size.value >= 1:
        return Difference("far", "more", "(the others have 0)")
    ratio = Interval(*(end / max(1 - end, 1e-9) if end > 0 else end for end in size))
    amount, way = (ratio.times(-1), "less") if size.value < 0 else (ratio, "more")
    form = percent_format(amount.value)
    interval = span(amount, form)
    if float(f"{amount.low:z{form}}".rstrip("%")) < 0:  # the interval reaches the other way
        other_way = "more" if way == "less" else "less"
        interval = f"(from {-amount.low:{form}} {other_way} to {amount.high:{form}} {way})"
    if size.high >= 0.99:  # any multiple of the reference is possible
        other_end = "at most" if size.value < 0 else "at least"
        interval = f"({other_end} {amount.high if size.value < 0 else amount.low:z{form}})"
    return Difference(f"{amount.value:{form}}", way, interval)


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
