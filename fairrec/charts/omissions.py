"""Sentences on what an audit or a system left out, assumed or could not test."""

from collections import defaultdict

import numpy as np

from fairrec.audit.result import Result
from fairrec.checks.phrases import percent
from fairrec.data.wording import count


def unserved(result: Result) -> list[str]:
    """Users with no list, whatever their group: a check of service sees only those who have one."""
    shares = {name: 1 - summary.value("served") for name, summary in result.summaries.items()}
    return [
        f"“{name}” gives no list to {percent(share)} of the users who are due one."
        for name, share in shares.items()
        if share > 0
    ]


def untested(result: Result) -> list[str]:
    """What could not be tested, with each reason said once."""
    reasons: dict[tuple[str, bool], list[tuple[str, str, str]]] = defaultdict(list)
    for check in result.assessment.checks:
        if check.verdict == "untested":
            label = check.group.label
            reasons[check.obstacle, bool(label)].append((check.topic, check.system, label))
    lines = []
    for (reason, of_groups), cases in reasons.items():
        topics, systems, groups = (list(dict.fromkeys(part)) for part in zip(*cases, strict=True))
        what = ", ".join(topics).capitalize()
        if of_groups:
            what += f" for {_quoted(groups)}"
        elif len(systems) < len(result.summaries):
            what += f" under {_quoted(systems)}"
        lines.append(f"{what}. {reason}")
    return lines


def _quoted(names: list[str], most: int = 6) -> str:
    first = ", ".join(f"“{name}”" for name in names[:most])
    return f"{first} and {len(names) - most} more" if len(names) > most else first


def notes(result: Result) -> list[str]:
    """All that was missing, merged, left out or assumed, in the data and in each system."""
    lines = [*result.notes, *filter(None, [result.ungrouped])]
    for name, summary in result.summaries.items():
        own = [*map(str, summary.notes), *summary.chosen]
        if short := np.nan_to_num(summary.value("short_lists")):
            own.append(
                f"{count(short, 'user')} had a short list, or one that repeats an item. MIL and "
                "Herfindahl skip such lists."
            )
        if unserved := np.nan_to_num(summary.value("no_list")):
            own.append(
                f"{count(unserved, 'user')} with a relevant held-out item got no list, "
                "and scored 0."
            )
        lines += [f"“{name}”: {note}" for note in own]
    return lines
