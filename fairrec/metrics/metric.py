"""A metric is one object: how it is computed, how its changes are judged, and how it is shown."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from fairrec.base import Level
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import MetricInput
from fairrec.metrics.timeline import Rate, Timeline
from fairrec.stats.intervals import Estimate

EVERYONE = ""
"""This stands in a group's place for a value that describes the whole population."""

ByGroup = Mapping[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class ChangeRule:
    """How a metric's changes are judged. By default every change gets a check."""

    between_versions: bool | Callable[[Grouped], bool] = True
    """Whether getting worse than the baseline can be a finding. That also takes a `better`
    direction or `yardsticks`. A function must be true of both systems."""
    by_group: bool = True
    """Whether each group's value is checked against the baseline, as well as everyone's."""
    followed: bool = True
    """Whether a log has the metric for each period, if the metric can be taken by period."""
    over_time: bool = True
    """Whether a shift of a metric that is followed can be a finding."""
    aspect: str | None = None
    """Metrics with the same aspect move together, so only the first of their findings counts."""
    relative_to: str | None = None
    """The metric whose value a difference is a share of, if that is not this one."""
    in_points: bool = False
    """Whether a difference is set against the margin as it is, and not as a share of a value."""
    yardsticks: tuple[str, ...] = ()
    """The metrics that span the range in which a group's value should lie."""
    needs: Literal["same traffic", "same users"] | None = None
    """What two systems must have in common for their values to compare."""
    by_position: Callable[[Grouped], Mapping[str, Any]] | None = None
    """For a rate that falls with position: gives each group's `Counts`, and everyone's."""


RESTATES_ANOTHER = ChangeRule(between_versions=False, followed=False)
"""The rule for a metric whose changes the checks of another metric tell already."""


@dataclass(frozen=True, eq=False)
class Metric:
    """The base class. Use `ListMetric` or `ListSetMetric` if one fits, and else `CustomMetric`."""

    name: str
    label: str
    about: str
    """One sentence for a reader who does not know the metric."""
    _: KW_ONLY
    better: Literal["higher", "lower"] | None = None
    bounds: tuple[float, float] = (0, 1)
    """The values that it can take. Its intervals are cut to them."""
    digits: int = 3
    """The decimals that tables show, and that a public result keeps. A count has 0."""
    percent: bool = False
    """Whether sentences give it in per cent."""
    phrase: str | None = None
    """What to call it in the middle of a sentence, if its label would not do."""
    is_exact: bool = False
    """True if it describes the input and not the system, as a yardstick does."""
    headline: bool = False
    """Whether the table of all systems shows it."""
    diversity: bool = False
    """Whether the table on the Diversity page shows it."""
    needs_heldout: bool = False
    topic: str | None = None
    """The topic whose verdict tables show beside it."""
    slow: bool = False
    """Whether the many systems behind a slider go without its values by group."""
    change: ChangeRule = ChangeRule()
    variant_of: "Metric | None" = None
    """The metric that this one is derived from, as its gap or its value at equal activity is."""
    form: Literal["gap", "ratio"] | None = None
    """How it sets a group against the others, if it does."""

    @property
    def base(self) -> "Metric":
        """The metric that this one goes back to, which may be itself."""
        return self.variant_of.base if self.variant_of else self

    @property
    def worse_sign(self) -> int:
        """The sign of a difference that is for the worse. If neither is, less counts as worse."""
        return 1 if self.better == "lower" else -1

    @property
    def in_a_sentence(self) -> str:
        """Its name for the middle of a sentence."""
        label = self.label
        return self.phrase or (label if label[:2].isupper() else label[0].lower() + label[1:])

    @property
    def is_estimated(self) -> bool:
        """False for a count or a yardstick, which is known exactly and so has no interval."""
        return bool(self.digits) and not self.is_exact

    def overall(self, output: MetricInput) -> Estimate | None:
        """Estimate the value that needs no groups, if this input defines one."""
        return None

    def by_group(self, grouped: Grouped) -> ByGroup:
        """Estimate each group's value, and under `EVERYONE` any that compares all groups."""
        return {}

    def rates(self, timeline: Timeline, level: Level | None) -> Iterable[Rate]:
        """Express the metric as ratios of sums over a log's requests, for groups of this level."""
        return ()

    @property
    def variants(self) -> tuple["Metric", ...]:
        """The further metrics that follow from this one, such as its gap between groups."""
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomMetric(Metric):
    """A metric that brings its own estimates, intervals included."""

    of_everyone: Callable[[MetricInput], Estimate | None] | None = None
    of_groups: Callable[[Grouped], ByGroup] | None = None
    """Each estimate's `n` is the number of users behind it, as `Resampler.ratio` sets it."""
    of_requests: Callable[[Timeline, Level | None], Iterable[Rate]] | None = None
    """Without this, the metric has no trend, and no check over time."""

    def overall(self, output: MetricInput) -> Estimate | None:
        return self.of_everyone(output) if self.of_everyone else None

    def by_group(self, grouped: Grouped) -> ByGroup:
        return self.of_groups(grouped) if self.of_groups else {}

    def rates(self, timeline: Timeline, level: Level | None) -> Iterable[Rate]:
        return self.of_requests(timeline, level) if self.of_requests else ()


class Measure(NamedTuple):
    metric: str
    group: str
    estimate: Estimate
