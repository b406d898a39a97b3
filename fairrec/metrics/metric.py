"""A metric is one object: how it is computed, which values it can take, and how it is shown."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import MetricInput
from fairrec.metrics.intervals import Estimate

EVERYONE = ""
"""Stands in a group's place for a value that describes the whole population."""

ByGroup = Mapping[str, Estimate]


@dataclass(frozen=True, eq=False)
class Metric:
    """Use `ListMetric` or `ListSetMetric` where they fit, and else `CustomMetric`."""

    name: str
    label: str
    about: str
    """One sentence for a reader who does not know the metric."""
    _: KW_ONLY
    better: Literal["higher", "lower"] | None = None
    bounds: tuple[float, float] = (0, 1)
    """The values that it can take. Its intervals are cut to them."""
    digits: int = 3
    """The decimals that tables show, and that a public result keeps."""
    headline: bool = False
    """Whether the table of all systems shows it."""
    diversity: bool = False
    """Whether the table on the Diversity page shows it."""
    needs_heldout: bool = False
    topic: str | None = None
    """The topic whose verdict tables show beside it."""
    slow: bool = False
    """Whether the many systems behind a slider go without its values by group."""

    def overall(self, output: MetricInput) -> Estimate | None:
        """The value that needs no groups, if this input defines one."""
        return None

    def by_group(self, grouped: Grouped) -> ByGroup:
        """A value for each group, and under `EVERYONE` any that compares all groups."""
        return {}

    @property
    def variants(self) -> tuple["Metric", ...]:
        """The further metrics that follow from this one, such as its gap between groups."""
        return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomMetric(Metric):
    """A metric that brings its own estimates, intervals included."""

    of_everyone: Callable[[MetricInput], Estimate | None] | None = None
    of_groups: Callable[[Grouped], ByGroup] | None = None

    def overall(self, output: MetricInput) -> Estimate | None:
        return self.of_everyone(output) if self.of_everyone else None

    def by_group(self, grouped: Grouped) -> ByGroup:
        return self.of_groups(grouped) if self.of_groups else {}


class Measure(NamedTuple):
    metric: str
    group: str
    estimate: Estimate
