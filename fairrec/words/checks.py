"""The sentence of a check. Its topic states the difference, and the verdict adds the rest."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairrec.checks.check import CHANGE, Check
from fairrec.checks.phrases import Words, capitalised, name_of, percent
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import TOPICS
from fairrec.topics.topic import Topic
from fairrec.words import changes
from fairrec.words.allowances import ONE_OF_MANY, condition, explanation

UNMOVED = 0.1
"""If an adjustment moves a finding by less than this share of it, its figures are not repeated."""

_COLUMNS = (
    dict.fromkeys(["system", "attribute", "group", "topic", "verdict"], str)
    | dict.fromkeys(["value", "reference", "low", "high", "size", "size_low", "size_high"], float)
    | dict.fromkeys(["sentence", "metric", "period"], str)
)


def describe(check: Check) -> Words:
    """Put a check into a sentence, and the figures behind it into a detail."""
    words = (
        changes.describe(check) if check.topic == CHANGE else _describe(TOPICS[check.topic], check)
    )
    if check.is_blurred:
        users = " and ".join(f"{count:,}" for count in check.comparison.users)
        return Words(words.sentence, f"That rests on about {users} users.")
    return words


def checks_frame(checks: Iterable[Check]) -> pd.DataFrame:
    """Make the table of `checks.csv`."""
    rows = []
    for check in checks:
        value, group = check.comparison.value, check.group
        about = check.system, group.attribute, group.label, check.topic, check.verdict
        numbers = value.value, check.comparison.reference, value.low, value.high, *check.harm
        rows.append((*about, *numbers, " ".join(describe(check)), check.metric, check.period))
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _describe(topic: Topic, check: Check) -> Words:
    system, comparison, adjustment = check.system, check.comparison, check.adjustment
    if check.verdict == "untested":
        whom = f" for {name_of(check.group)}" if check.group.label != EVERYONE else ""
        sentence = f"{capitalised(topic.name)}{whom} under “{system}” could not be tested."
        return Words(sentence, check.obstacle)

    size = comparison.widest_size if adjustment else check.size
    statement, detail = topic.statement(system, comparison, size)
    if check.unadjusted:  # its first adjustment is the one that brings the difference out
        statement = f"{capitalised(condition(comparison.adjustments[0]))}, {_lower(statement)}"
        plain = topic.statement(system, check.unadjusted, check.unadjusted.widest_size)
        detail = f"The plain figures hide that. {plain.detail}"
    margin = f"the margin of {_amount(topic, check.margin, 'g')}"

    if check.verdict == "finding":
        is_news = adjustment and not check.unadjusted
        return Words(statement, f"{detail} {_what_is_left(topic, check)}." if is_news else detail)
    if check.verdict == "explained":
        assert adjustment
        if comparison.gross and adjustment.by == comparison.gross.by:
            statement = topic.gross_statement(system, comparison)
        return Words(f"{statement.removesuffix('.')}, but {explanation(adjustment)}.", detail)
    if check.verdict == "small":
        if adjustment:
            return Words(
                f"{statement} {_what_is_left(topic, check)}, which is below {margin}.", detail
            )
        return Words(f"{statement} That is beyond chance, but below {margin}.", detail)
    if check.verdict == "none":
        return Words(topic.no_difference(system, comparison, margin), detail)
    return _unclear(topic, check, Words(statement, detail))


def _unclear(topic: Topic, check: Check, stated: Words) -> Words:
    """Give the real reason, and say what would help."""
    (statement, detail), gross = stated, check.comparison.gross
    if gross and gross.entangled:
        statement = topic.gross_statement(check.system, check.comparison).removesuffix(".")
        return Words(f"{statement}, but {gross.by.explanation}.", detail)
    if check.adjustment:
        why = ONE_OF_MANY if check.doubt == "many" else "that could be chance"
        return Words(f"{statement} But {_lower(_what_is_left(topic, check))}, and {why}.", detail)
    if check.doubt == "items":
        return Words(
            f"{statement} But a random set of as many items could be as far off.",
            f"{detail} More users would not settle that, but a larger group of items could.",
        )
    if check.doubt == "many":
        return Words(f"{statement} But {ONE_OF_MANY}.", f"{detail} More data could settle that.")
    missed = _amount(topic, float(np.nan_to_num(check.harm.upper_bound, nan=1)))
    return Words(
        f"There is too little data to judge {topic.name} for {name_of(check.group)} under "
        f"“{check.system}”: a difference of up to {missed} could have been missed.",
        detail,
    )


def _what_is_left(topic: Topic, check: Check) -> str:
    """Say what the adjustment leaves. Unless it is a finding, the verdict rests on that."""
    assert check.adjustment
    sign = np.sign(check.comparison.size.value)
    left = check.adjustment.left.times(sign) if check.verdict == "finding" else check.size
    is_unmoved = check.verdict == "finding" and abs(left.value / check.size.value - 1) < UNMOVED
    amount = "much the same" if is_unmoved else topic.amount(left)
    return f"{capitalised(condition(check.adjustment))}, it is {amount}"


def _amount(topic: Topic, size: float, form: str | None = None) -> str:
    number = f"{100 * size:{form}}" if form else percent(size).removesuffix("%")
    return f"{number} points" if topic.in_points else f"{number}%"


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
