"""Whom a system served. Two systems' figures compare only as far as their audiences do."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fairrec.metrics.clicks import Counts, click_table, counts_of_everyone
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.metric import EVERYONE
from fairrec.metrics.providers import MANY_GROUPS


class Audience(NamedTuple):
    served: NDArray[np.uint8]
    """A bit for each user: whether she has a list, or from a system with none, a score."""
    lists: float
    """Their number in a fold."""
    small: frozenset[str]
    """The groups that have too few users to be judged."""
    clicks: dict[str, Counts]
    """By position, for everyone and for each group. Empty without clicks."""
    of_providers: bool
    """Whether the attribute has providers, or so many groups of items that they count as such."""

    @classmethod
    def of(cls, grouped: Grouped) -> Self:
        output = grouped.output
        served = np.zeros(output.resampler.units, dtype=bool)
        if output.lists:
            served |= output.served.any(axis=0)
        elif output.scores:
            served[output.scores.user] = True
        counts = [np.count_nonzero(lists.filled) for lists in output.lists]
        return cls(
            served=np.packbits(served),
            lists=float(np.mean(counts or 0)),
            small=grouped.grouping.small,
            clicks=_clicks(grouped),
            of_providers=bool(grouped.grouping.providers) or len(grouped.labels) >= MANY_GROUPS,
        )

    def overlap(self, other: Self) -> float:
        """The share of the smaller audience that is in the larger one too."""
        both, own, others = (
            int(np.unpackbits(bits).sum())
            for bits in (self.served & other.served, self.served, other.served)
        )
        return both / max(min(own, others), 1)


def _clicks(grouped: Grouped) -> dict[str, Counts]:
    if (everyone := counts_of_everyone(grouped.output)) is None:
        return {}
    found = {EVERYONE: everyone}
    if grouped.labels and (table := click_table(grouped)) is not None:
        each = np.eye(len(grouped.labels), dtype=bool)
        found |= {label: table.among(own) for label, own in zip(grouped.labels, each, strict=True)}
    return found
