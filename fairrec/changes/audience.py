"""Whom a system served. Two systems' figures compare only as far as their audiences do."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fairrec.metrics.clicks import Counts
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.metric import Metric


class Audience(NamedTuple):
    served: NDArray[np.uint8]
    """A bit for each user, which is set if she has a list or, from a system with none, a score."""
    lists: float
    """The number of lists in a fold."""
    small: frozenset[str]
    """The groups that have too few users to be judged."""
    checked: frozenset[str]
    """The metrics whose change from the baseline can be a finding, as far as this system goes."""
    by_position: Mapping[str, Mapping[str, Counts]]
    """The counts behind each rate that falls with position, by metric and then by group."""

    @classmethod
    def of(cls, grouped: Grouped, metrics: Iterable[Metric]) -> Self:
        output, rules = grouped.output, {metric.name: metric.change for metric in metrics}
        served = np.zeros(output.resampler.units, dtype=bool)
        if output.lists:
            served |= output.served.any(axis=0)
        elif output.scores:
            served[output.scores.user] = True
        wanted = {name: rule.between_versions for name, rule in rules.items()}
        return cls(
            served=np.packbits(served),
            lists=float(np.mean([np.count_nonzero(lists.filled) for lists in output.lists] or 0)),
            small=grouped.grouping.small,
            checked=frozenset(
                n for n, is_so in wanted.items() if is_so is True or (is_so and is_so(grouped))
            ),
            by_position={
                n: rule.by_position(grouped) for n, rule in rules.items() if rule.by_position
            },
        )

    def overlap(self, other: Self) -> float:
        """The share of the smaller audience that is in the larger one too."""
        both, own, others = (
            int(np.unpackbits(bits).sum())
            for bits in (self.served & other.served, self.served, other.served)
        )
        return both / max(min(own, others), 1)
