"""A remedy beside the system that it changes: what it costs, and what else it makes worse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairrec.audit.spec import System
from fairrec.audit.summary import Summary
from fairrec.checks.check import Check
from fairrec.checks.comparison import Interval, size_of_ratio
from fairrec.checks.sentences import Subject, change, percent, share_format, span
from fairrec.metrics import METRICS
from fairrec.store.keys import fingerprint

ACCURACY = ("ndcg", "auc")
MOST_SIDE_EFFECTS = 4


class Judged(NamedTuple):
    """A system with its figures and verdicts."""

    name: str
    system: System
    summary: Summary
    checks: Sequence[Check]

    def check_like(self, other: Check) -> Check | None:
        """This system's tested check on the same topic and group."""
        alike = (c for c in self.checks if (c.topic, c.group) == (other.topic, other.group))
        return next((check for check in alike if check.verdict != "untested"), None)

    def is_of_provider(self, check: Check) -> bool:
        """Whether a check is about one of many providers, and not about a group of the audit."""
        return check.topic == "exposure" and check.group not in self.summary.people["listed"].groups


@dataclass(frozen=True)
class Remedy:
    key: str
    """For an address. It follows from the two systems' settings alone."""
    base: str
    name: str
    """Its name in the audit, or else one to add it under."""
    in_audit: bool
    system: System
    summary: Summary
    cost: str
    """What it does to accuracy, as in “costs 0.5% of NDCG (0.4% to 0.7%)”."""
    side_effects: str

    @classmethod
    def of(cls, base: Judged, remedy: Judged, in_audit: bool, margin: float) -> "Remedy":
        return cls(
            fingerprint(base.name, remedy.name, remedy.system.describe())[:12],
            base.name,
            remedy.name,
            in_audit,
            remedy.system,
            remedy.summary.without_resamples(),
            _cost(base.summary, remedy.summary),
            _side_effects(base, remedy, margin),
        )

    @property
    def sentence(self) -> str:
        return f"Against “{self.base}”, “{self.name}” {self.cost}. {self.side_effects}"


def movement(before: Check, after: Check) -> str:
    """How one check changes, as in “KS from 0.147 to 0.002”."""
    group = Subject(before.system, before.attribute).quote(before.group)
    old, new = before.value.value, after.value.value
    if before.topic == "scores":
        return f"KS{f' for {group}' * (before.other is None)} from {old:.3f} to {new:.3f}"
    if before.topic == "leakage":
        return f"leakage from {old:.3f} to {new:.3f}"
    if before.topic == "exposure":
        form = share_format(max(old, new))
        return f"the exposure of {group} from {old:{form}} to {new:{form}}"
    if before.topic == "content":
        old, new = 100 * before.size.value, 100 * after.size.value
        return (
            f"what lists add to the gap in content for {group} from {old:.1f} to {new:.1f} points"
        )
    old, new = abs(before.size.value), abs(after.size.value)
    return f"the gap in {before.topic} for {group} from {percent(old)} to {percent(new)}"


def _cost(before: Summary, after: Summary) -> str:
    sizes = {
        METRICS[name].label: size_of_ratio(new / old)
        for name in ACCURACY
        if (old := before.get(name)) and (new := after.get(name)) and old.value
    }
    if not sizes:
        why = (
            "cannot be measured on this held-out data" if before.heldout else "needs held-out data"
        )
        return f"has a cost in accuracy that {why}"
    moved = sorted((label for label in sizes if sizes[label].value), key=lambda x: sizes[x].value)
    effects = [effect(label, sizes[label]) for label in moved]
    return " and ".join(effects) or f"leaves {' and '.join(sizes)} unchanged"


def effect(label: str, size: Interval) -> str:
    if size.low <= 0 <= size.high:
        return f"changes {label} by no more than chance {span(size, '+.1%')}"
    amount, way, interval = change(size)
    return f"{'costs' if way == 'less' else 'gains'} {amount} of {label} {interval}"


def _side_effects(base: Judged, remedy: Judged, margin: float) -> str:
    effects = [*_wider_gaps(base, remedy, margin), *_worse_lists(base, remedy, margin)]
    if not effects:
        return "No side effect as large as the margin was found."
    more = len(effects) - MOST_SIDE_EFFECTS
    listed = "; ".join(effects[:MOST_SIDE_EFFECTS]) + f"; and {more} more" * (more > 0)
    return f"Side effects: it takes {listed}."


def _wider_gaps(base: Judged, remedy: Judged, margin: float) -> Iterator[str]:
    for after in remedy.checks:
        before = base.check_like(after)
        if before is None or after.mirrors or after.verdict not in ("finding", "unclear"):
            continue
        if after.verdict != "finding" and remedy.is_of_provider(after):
            continue  # any change of lists moves some of hundreds
        grown = abs(after.size.value) - abs(before.size.value) >= margin
        turned = after.size.value * before.size.value < 0 and abs(after.size.value) >= margin
        clearly = not after.size.low <= before.size.value <= after.size.high
        is_new = after.verdict == "finding" and before.verdict != "finding"
        if clearly and (grown or turned or is_new):
            yield movement(before, after) + ", a finding" * (after.verdict == "finding")


def _worse_lists(base: Judged, remedy: Judged, margin: float) -> Iterator[str]:
    for metric in METRICS.values():
        old, new = base.summary.get(metric.name), remedy.summary.get(metric.name)
        if metric.diversity and metric.better and old and new and old.value:
            size = size_of_ratio(new / old)
            worse = size.value * (-1 if metric.better == "higher" else 1)
            if worse >= margin and size.excludes_zero and metric.name != "hamming":
                label = metric.label if metric.label.isupper() else metric.label.lower()
                yield f"{label} from {old.value:.{metric.digits}f} to {new.value:.{metric.digits}f}"
