"""Is a difference more than chance would give?

An interval that resamples users cannot say that alone. A random half of the *items* differs from
the other half for every user alike, and among many groups one always looks odd. So the labels are
dealt out again at random to the users or items that carry them, and a difference counts only if
it beats the largest that any comparison of the audit shows in 95% of those deals.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fairrec.base import Floats, Ints, tally
from fairrec.compute import vectorised
from fairrec.data.groups import Groups
from fairrec.metrics.accuracy import fold_accuracy, rank_weights
from fairrec.metrics.evidence import Evidence
from fairrec.metrics.exposure import listed_popularity
from fairrec.metrics.independence import bin_edges, binned, resampled_cdfs
from fairrec.metrics.intervals import LEVEL, Resampler
from fairrec.metrics.scores import Comparison

Topic = Literal["scores", "accuracy", "popularity", "exposure"]


class Trial(NamedTuple):
    """One topic's differences, in standard deviations of chance."""

    observed: Floats
    """For each group, against everyone else."""
    by_chance: Floats
    """For each deal, the largest over the groups."""


@dataclass(frozen=True)
class Dealer:
    groups: Groups
    count: int
    seed: int

    @cached_property
    def deals(self) -> Ints:
        """(1 + count) × labelled units: the real labels, then the random ones."""
        codes = self.groups.codes
        deals = np.tile(codes[codes >= 0].astype(np.uint8), (1 + self.count, 1))
        rng, order = np.random.default_rng([self.seed, 4]), np.arange(deals.shape[1])
        for deal in deals[1:]:
            rng.shuffle(order)
            deals[0].take(order, out=deal)
        return deals

    def totals(self, columns: np.ndarray) -> Floats:
        """Deals × groups × columns: sums over the units that each deal puts in each group."""
        labelled = np.ascontiguousarray(columns[self.groups.codes >= 0], dtype=np.float32)
        totals = np.zeros((1 + self.count, len(self.groups.labels), columns.shape[1]), np.float32)
        _deal(self.deals, labelled, totals)
        return totals.astype(np.float64)


@vectorised()
def _deal(deals: Ints, columns: Floats, totals: Floats) -> None:
    for first in range(0, len(columns), 2048):  # a run of rows that stays in the cache
        for deal in range(len(deals)):
            for unit in range(np.uint64(first), np.uint64(min(first + 2048, len(columns)))):
                group = deals[deal, unit]
                for column in range(np.uint64(columns.shape[1])):
                    totals[deal, group, column] += columns[unit, column]


def trials(evidence: Evidence, dealer: Dealer, with_scores: bool = True) -> dict[Topic, Trial]:
    """Each difference that this system's evidence can show."""
    if len(evidence.labels) < 2 or not dealer.count:
        return {}
    return {
        topic: _standardised(sizes) for topic, sizes in _differences(evidence, dealer, with_scores)
    }


def threshold(family: Iterable[Trial]) -> float:
    """What a difference must exceed, so that chance alone yields any at most 5% of the time."""
    columns = [trial.by_chance for trial in family]
    largest = np.sort(np.max(columns, axis=0)) if columns else np.empty(0)
    at = int(np.ceil(LEVEL * (len(largest) + 1))) - 1
    return float(largest[at]) + 1e-6 if at < len(largest) else np.inf


def _differences(
    evidence: Evidence, dealer: Dealer, with_scores: bool
) -> Iterator[tuple[Topic, Floats]]:
    """Deals × groups: how far each group is from everyone else."""
    units = len(dealer.groups.codes)
    if with_scores and (compared := evidence.compared) is not None:
        if evidence.level == "rating":
            yield "scores", _two_way(compared, evidence)
        else:
            unit = compared.scores.user if evidence.level == "user" else compared.scores.item
            running = dealer.totals(binned(unit, bin_edges(compared), units)).cumsum(axis=2)
            yield "scores", _apart(running)
    if evidence.level == "user":
        by_topic: dict[Topic, Floats | None] = {
            "accuracy": fold_accuracy(evidence).get("ndcg"),
            "popularity": listed_popularity(evidence),
        }
        for topic, values in by_topic.items():
            if values is not None:
                columns = np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0)
                yield topic, _apart(dealer.totals(np.column_stack(columns)))
    if evidence.level == "item" and evidence.lists:
        lists = np.vstack(evidence.lists)
        weights = np.tile(rank_weights(lists.shape[1]), len(lists))
        exposure = tally(lists, units, weights)
        listed = np.arange(units) < evidence.backdrops[0].catalogue
        yield "exposure", _apart(dealer.totals(np.column_stack([exposure, listed])))


def _apart(totals: Floats) -> Floats:
    """The widest gap between a group's ratios and the rest's. The last column is the divisor."""
    rest = totals.sum(axis=1, keepdims=True) - totals
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = totals[..., :-1] / totals[..., -1:] - rest[..., :-1] / rest[..., -1:]
    return np.where(np.isfinite(gaps), np.abs(gaps), 0).max(axis=2)


def _two_way(compared: Comparison, evidence: Evidence) -> Floats:
    """A rating's label may follow its user, its item or both, so there is no unit to deal to.

    Chance is then the error from resampling users plus that from resampling items.
    """
    scores, by_user = compared.scores, evidence.resampler
    by_item = Resampler(int(scores.item.max()) + 1, by_user.count, by_user.seed + 1)
    cdfs, errors = resampled_cdfs(compared, scores.user, by_user)
    errors += resampled_cdfs(compared, scores.item, by_item)[1]
    stacked, share = np.concatenate([cdfs[None], errors]), compared.sizes / len(scores)
    sizes = np.zeros((len(stacked), len(evidence.labels)))
    sizes[:, compared.codes] = np.abs(stacked - (share @ stacked)[:, None]).max(axis=2)
    return sizes


def _standardised(sizes: Floats) -> Trial:
    spread = sizes.std(axis=0)
    z = (sizes - sizes.mean(axis=0)) / np.where(spread > 1e-6 * sizes.max() + 1e-12, spread, np.inf)
    return Trial(z[0], z[1:].max(axis=1))
