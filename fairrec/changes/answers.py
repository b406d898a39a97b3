"""The rows of `changes.csv`. Each row's answer is the judge's ruling, in a word."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fairrec.changes.versions import Difference, Pairing, VersionDetails
from fairrec.checks.check import Check, Doubt, Verdict
from fairrec.checks.judge import Judge
from fairrec.registry import METRICS
from fairrec.stats.sizes import Interval

Answer = Literal[
    "worse", "better", "lower", "higher", "not worse", "unclear", "no change that matters"
]


@dataclass(frozen=True, kw_only=True)
class Change:
    """One metric of one group: a system less the baseline."""

    metric: str
    group: str
    details: VersionDetails
    answer: Answer
    size: Interval
    """The change in the unit of the margin, with the interval that the answer rests on."""
    verdict: Verdict | None
    """That of its check, if it has one."""
    doubt: Doubt | None = None
    obstacle: str = ""
    """Why the two values do not compare, if they do not."""


class Version(NamedTuple):
    """One system against the baseline."""

    pairing: Pairing
    at_other_times: bool
    """True if the two are logs that share no period."""
    changes: dict[tuple[str, str], Change]
    """They are keyed by metric and group."""


def answers(
    differences: Iterable[Difference], checks: Sequence[Check], judge: Judge
) -> dict[tuple[str, str], Change]:
    """Answer for each difference. One that has no check is ruled on by the same standard."""
    made = {(check.metric, check.group.label): check for check in checks}
    changes = {}
    for difference in differences:
        movement = difference.movement
        key = movement.metric, movement.group.label
        moved = judge.rule_alone(movement, "named")
        harmed = made.get(key)
        if harmed is None and difference.harm:
            harmed = judge.rule_alone(difference.harm, "named")
        answer, ruling = _answer(moved, harmed)
        changes[key] = Change(
            metric=key[0],
            group=key[1],
            details=movement.details,
            answer="unclear" if difference.obstacle else answer,
            size=ruling.size,
            verdict=made[key].verdict if key in made else None,
            doubt=ruling.doubt,
            obstacle=difference.obstacle,
        )
    return changes


def answer_of(check: Check) -> Answer:
    """Say a ruling on whether something got worse in a word."""
    if check.verdict in ("unclear", "untested"):
        return "unclear"
    if check.size.upper_bound < check.margin:
        return "no change that matters"
    if check.verdict != "none":
        return "worse"
    return "better" if check.is_clear and check.harm.value == 0 else "not worse"


def _answer(moved: Check, harmed: Check | None) -> tuple[Answer, Check]:
    """Give the answer with the ruling that it comes from."""
    comparison = moved.comparison
    if not METRICS[comparison.metric].is_estimated and not comparison.size.value:
        return "no change that matters", moved
    direction: Answer = answer_of(moved)
    if direction == "worse":  # with no better direction, any clear change is ruled on as a harm
        direction = "higher" if comparison.size.value > 0 else "lower"
    if harmed is None:
        return direction, moved
    if (answer := answer_of(harmed)) != "no change that matters" or direction == answer:
        return answer, harmed
    # Between its yardsticks, a share moves without getting better or worse.
    return ("not worse", harmed) if direction == "unclear" else (direction, moved)
