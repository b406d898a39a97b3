"""A remedy beside the system that it changes: what it costs, and what else it makes worse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairrec.audit.judged import Judged
from fairrec.audit.spec import System
from fairrec.audit.summary import Summary
from fairrec.checks.check import CHANGE, Check
from fairrec.checks.comparison import Comparison
from fairrec.checks.phrases import less_or_more, name_of, span
from fairrec.metrics.metric import EVERYONE
from fairrec.registry import METRICS, TOPICS
from fairrec.stats.sizes import Interval, size_of_ratio
from fairrec.store.keys import fingerprint
from fairrec.words.changes import subject_of

ACCURACY = ("ndcg", "auc")
MOST_SIDE_EFFECTS = 4


class WiderGap(NamedTuple):
    """A check that is worse under the remedy."""

    after: Check
    before: Comparison | None
    """The same comparison without the remedy, if it can be made."""

    @property
    def is_clearly_wider(self) -> bool:
        """False for a finding that the base only just lacks, or that it has as an echo."""
        if self.before is None:
            return True
        size = self.after.comparison.size
        return self.before.size.value * (-1 if size.value < 0 else 1) < size.absolute.low


class WorseLists(NamedTuple):
    """A metric of diversity that is worse under the remedy."""

    metric: str
    before: float
    after: float


@dataclass(frozen=True)
class Remedy:
    key: str
    """It goes into an address, and follows from the two systems' settings alone."""
    base: str
    name: str
    """Its name in the audit, or else one to add it under."""
    in_audit: bool
    system: System
    summary: Summary
    costs: Mapping[str, Interval]
    """The size of its effect on each metric of accuracy that can be measured."""
    wider_gaps: Sequence[WiderGap]
    """Those that are clearly wider come first, whether the attribute or the scan has them."""
    worse_lists: Sequence[WorseLists]
    is_scanned: bool
    """Whether a scan looked for side effects too."""
    gaps_withheld: int = 0
    """How many wider gaps the disclosure policy left out."""

    @classmethod
    def of(cls, base: Judged, remedy: Judged, margin: float) -> "Remedy":
        before, after = base.summary, remedy.summary
        return cls(
            key=fingerprint(base.name, remedy.name, remedy.system.describe())[:12],
            base=base.name,
            name=remedy.name,
            in_audit=remedy.in_audit,
            system=remedy.system,
            summary=after.without_resamples(),
            costs={
                name: size_of_ratio(new / old)
                for name in ACCURACY
                if (old := before.get(name)) and (new := after.get(name)) and old.value
            },
            wider_gaps=sorted(
                _wider_gaps(base, remedy, margin), key=lambda x: not x.is_clearly_wider
            ),
            worse_lists=list(_worse_lists(before, after, margin)),
            is_scanned=remedy.inspector.plan is not None,
        )

    @property
    def sentence(self) -> str:
        return f"Against “{self.base}”, “{self.name}” {self.cost}. {self.side_effects}"

    @property
    def cost(self) -> str:
        """Say what it does to accuracy, as in “costs 0.5% of NDCG (0.4% to 0.7%)”."""
        sizes = {METRICS[name].label: size for name, size in self.costs.items()}
        if not sizes and self.summary.heldout:
            return "has a cost in accuracy that cannot be measured on this held-out data"
        if not sizes:
            return "has a cost in accuracy that needs held-out data"
        moved = sorted(
            (label for label in sizes if sizes[label].value), key=lambda x: sizes[x].value
        )
        effects = [effect(label, sizes[label]) for label in moved]
        if all(each.startswith("costs ") for each in effects):  # say the verb once
            effects[1:] = [each.removeprefix("costs ") for each in effects[1:]]
        return " and ".join(effects) or f"leaves {' and '.join(sizes)} unchanged"

    @property
    def side_effects(self) -> str:
        effects = [*map(_wider_gap, self.wider_gaps), *map(_worse_list, self.worse_lists)]
        more = len(effects[MOST_SIDE_EFFECTS:]) + self.gaps_withheld
        if not effects and more:
            return "It has side effects on groups that only the audit's owner can see."
        if not effects:
            where = "" if self.is_scanned else " for the groups that this audit compares"
            return f"No side effect as large as the margin was found{where}."
        listed = "; ".join(effects[:MOST_SIDE_EFFECTS]) + f"; and {more} more" * (more > 0)
        return f"Side effects: it {listed}."


def effect(label: str, size: Interval) -> str:
    """Say what something does to the metric with this label."""
    if size.low <= 0 <= size.high:
        form = "+.1%" if size.upper_bound >= 0.0005 else "+.3%"
        return f"changes {label} by no more than chance {span(size, form)}"
    amount, way, interval = less_or_more(size)
    return f"{'costs' if way == 'less' else 'gains'} {amount} of {label} {interval}"


def _wider_gaps(base: Judged, remedy: Judged, margin: float) -> Iterator[WiderGap]:
    """Yield each finding that the base lacks, and each named group's gap that clearly grew."""
    for after in remedy.checks:
        comparison, is_finding = after.comparison, after.verdict == "finding"
        if after.topic == CHANGE:  # what changes for everyone is the cost, or is about the lists
            is_against_base = comparison.baseline == base.name and after.group.label != EVERYONE
            if is_finding and is_against_base:
                yield WiderGap(after, None)
            continue
        # Any change of lists moves some among hundreds of providers or subgroups.
        is_one_of_many = after.is_scanned or after.group.label not in remedy.groups
        if after.is_mirror or not (
            is_finding or (after.verdict == "unclear" and not is_one_of_many)
        ):
            continue
        before = base.comparison_like(after)
        if is_finding and not base.has_finding_like(after):
            yield WiderGap(after, before)
        elif before and not comparison.size.low <= before.size.value <= comparison.size.high:
            new, old = comparison.size.value, before.size.value
            if abs(new) - abs(old) >= margin or (new * old < 0 and abs(new) >= margin):
                yield WiderGap(after, before)


def _worse_lists(before: Summary, after: Summary, margin: float) -> Iterator[WorseLists]:
    for metric in METRICS.values():
        old, new = before.get(metric.name), after.get(metric.name)
        if metric.diversity and metric.better and old and new and old.value:
            size = size_of_ratio(new / old)
            worse = size.value * metric.worse_sign
            if worse >= margin and size.excludes_zero and metric.name != "hamming":  # it is MIL
                yield WorseLists(metric.name, old.value, new.value)


def _wider_gap(gap: WiderGap) -> str:
    after, before = gap
    if after.topic == CHANGE:
        return f"worsens {subject_of(METRICS[after.metric], after.group)}, a finding"
    if before is None:
        return f"has a finding on {after.topic} for {name_of(after.group)}"
    if not gap.is_clearly_wider:
        return (
            f"has a new finding on {after.topic} for {name_of(after.group)}, though that gap is "
            "not clearly wider than before"
        )
    movement = TOPICS[after.topic].movement(before, after.comparison)
    return f"takes {movement}" + ", a finding" * (after.verdict == "finding")


def _worse_list(worse: WorseLists) -> str:
    metric = METRICS[worse.metric]
    old, new = (f"{value:.{metric.digits}f}" for value in (worse.before, worse.after))
    return f"takes {metric.in_a_sentence} from {old} to {new}"
