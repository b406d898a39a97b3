"""The ranking of all groups that were compared, as a picture, a sentence and a table."""

from collections import Counter
from collections.abc import Sequence
from textwrap import fill

import numpy as np
import pandas as pd

from fairrec.audit.result import Result
from fairrec.charts import forest
from fairrec.charts.chart import Chart
from fairrec.checks.check import CHANGE, VERDICTS, Check, Verdict
from fairrec.checks.phrases import less_or_more, percent
from fairrec.data.wording import count
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import TOPICS
from fairrec.words.checks import checks_frame, describe

MOST_ROWS = 12
FEW_FINDINGS, RUNNERS_UP = 4, 6
"""With fewer findings than the first number, the picture adds up to the second of other groups."""
NEARLY_EVERYONE = 0.9
ROW_HEIGHT = 34
SHORTFALLS = {name: topic.shortfall for name, topic in TOPICS.items() if topic.shortfall}


def systems(result: Result) -> list[str]:
    """List the systems that have a ranking."""
    return [system for system in result.summaries if rows(result, system)]


def rows(result: Result, system: str) -> list[Check]:
    """List one system's groups by verdict and then by size.

    The attribute's groups are among them, with the very checks that the Overview shows.
    """
    return [
        check
        for check in (result.assessment.checks if result.scan else ())
        if check.system == system and check.group.label != EVERYONE and not check.is_mirror
        if check.verdict != "untested" and (check.topic != CHANGE or check.verdict == "finding")
    ]


def ranking(result: Result, system: str) -> Chart | None:
    """Draw the first rows. Groups that only echo a finding are left out."""
    if not (own := rows(result, system)):
        return None
    found = [check for check in own if check.verdict == "finding"]
    others = _runners_up(own)[:RUNNERS_UP] if len(found) < FEW_FINDINGS else []
    shown = (found + others or own)[:MOST_ROWS]
    placed: dict[Verdict, forest.Placed] = {
        verdict: [(n, check) for n, check in enumerate(shown) if check.verdict == verdict]
        for verdict in VERDICTS
    }
    traces = [forest.checks(verdict, checks) for verdict, checks in placed.items() if checks]
    margin = result.spec.evaluation.margin
    end = 1.08 * forest.extent((check.harm for check in shown), margin)
    x = forest.size_axis(forest.DIFFERENCE, end)
    y = forest.row_axis("Group, and topic", [_label(check) for check in shown])
    figure = forest.figure(traces, x, y, margin, height=max(120 + ROW_HEIGHT * len(shown), 230))
    withheld = _withheld(result, system)
    sentence = f"{_sentence(system, own, withheld)} {_not_shown(withheld)}".strip()
    return Chart("scan", "Groups, ranked", sentence, figure, checks_frame(own))


def table(own: Sequence[Check]) -> pd.DataFrame:
    """Make a line for each row, for the page."""
    lines = [(c.verdict, _title(c), c.topic, 100 * c.harm.value, describe(c).sentence) for c in own]
    return pd.DataFrame(lines, columns=["Verdict", "Group", "Topic", "Size (%)", "In words"])


def _runners_up(own: Sequence[Check]) -> list[Check]:
    """Pick one for each attribute. A difference counts by its users, or the noisiest would lead."""

    def place(check: Check) -> tuple[int, float]:
        users = min(check.comparison.users, default=1)
        return VERDICTS.index(check.verdict), -np.nan_to_num(abs(check.harm.value)) * np.sqrt(users)

    best: dict[tuple[str, str], Check] = {}
    for check in sorted(own, key=place):
        if check.verdict in ("small", "unclear"):
            best.setdefault((check.group.attribute, check.topic), check)
    return list(best.values())


def _title(check: Check) -> str:
    return check.group.title or f"{check.group.attribute}: {check.group.label}"


def _label(check: Check) -> str:
    topic = f" — {check.topic}"
    return fill(_title(check) + topic, width=52, max_lines=2, placeholder=f"…{topic}")


def _withheld(result: Result, system: str) -> Counter[Verdict]:
    """Count the verdicts of the checks that a guest or a report does not get."""
    assessment = result.assessment
    every = Counter(verdict for _, name, verdict in assessment.verdicts if name == system)
    return every - Counter(
        c.verdict for c in assessment.checks if c.system == system and not c.is_mirror
    )


def _not_shown(withheld: Counter[Verdict]) -> str:
    if not withheld:
        return ""
    tally = ", ".join(f"{v}: {withheld[v]:,}" for v in VERDICTS if withheld[v])
    return f"Only the audit's owner sees {count(withheld.total(), 'further check')} ({tally})."


def _sentence(system: str, own: list[Check], withheld: Counter[Verdict]) -> str:
    found = [check for check in own if check.verdict == "finding"]
    directed = [check for check in found if check.topic in SHORTFALLS]
    worse = [c for c in directed if c.size.value * TOPICS[c.topic].metric.worse_sign > 0]
    if worse:
        check = worse[0]
        shortfall = SHORTFALLS[check.topic].format(less_or_more(check.size).amount)
        more = f" It has {count(len(found) - 1, 'more finding')}." if len(found) > 1 else ""
        if _is_nearly_everyone(check):
            few = f"the few users outside “{_title(check)}”"
            return f"“{system}” favours {few}. As for that group, {shortfall}.{more}"
        return f"“{system}” serves “{_title(check)}” worst: {shortfall}.{more}"
    if directed:
        group, topic = _title(directed[0]), directed[0].topic
        return f"“{system}” favours “{group}” in {topic}, so everyone else is worse off."
    which = "none of these groups" if withheld else "no group"
    lead = f"Under “{system}”, {which} is clearly served worse. {_doubt(own)}".strip()
    if not found:
        return lead
    topics = ", ".join(dict.fromkeys(check.topic for check in found))
    return f"{lead} It has {count(len(found), 'finding')} of another kind: {topics}."


def _is_nearly_everyone(check: Check) -> bool:
    if check.group.level != "user" or len(users := check.comparison.users) != 2:
        return False
    return users[0] / sum(users) > NEARLY_EVERYONE


def _doubt(own: list[Check]) -> str:
    """Say what could have been missed, so that no finding does not pass for no difference."""
    for topic in SHORTFALLS:
        if unclear := [c for c in own if (c.topic, c.verdict) == (topic, "unclear")]:
            missed = np.median([np.nan_to_num(c.harm.upper_bound, nan=1) for c in unclear])
            return (
                f"For {count(len(unclear), 'group')}, the verdict on {topic} is unclear: "
                f"typically, a difference of {percent(missed)} could have been missed."
            )
    return ""
