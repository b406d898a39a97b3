"""The phrases for whatever explains a difference, or casts doubt on it."""

from fairrec.checks.comparison import Adjustment, Comparison
from fairrec.checks.judge import EXPLAINING_SHARE
from fairrec.checks.phrases import name_of
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import METRICS

ONE_OF_MANY = "chance could make one of this audit's many comparisons look that clear"


def condition(adjustment: Adjustment) -> str:
    """Say what was allowed for, as in “at equal activity”."""
    return adjustment.by.condition.format(held=_held(adjustment))


def explanation(adjustment: Adjustment) -> str:
    """Say why a difference is explained. The clause follows “but”."""
    if adjustment.entangled and adjustment.held and adjustment.accounted < EXPLAINING_SHARE:
        held = _held(adjustment)
        return f"the groups differ so much in {held} that the two effects cannot be told apart"
    return adjustment.by.explanation.format(held=_held(adjustment))


def _held(adjustment: Adjustment) -> str:
    return " and ".join([*adjustment.held, *dict.fromkeys(map(_subject, adjustment.echo_of))])


def _subject(cause: Comparison) -> str:
    if cause.group.label == EVERYONE:
        return f"{METRICS[cause.metric].in_a_sentence} for everyone"
    return name_of(cause.group)
