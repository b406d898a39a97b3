"""Each group's distribution of scores against the other groups'."""

from functools import partial

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import (
    Adjustment,
    Comparison,
    Interval,
    OwnAndRest,
    TopicTest,
    left_untested,
    other_of,
    too_few_groups,
)
from fairrec.checks.permutation import common_statistics, gaps_to_rest, permuted_totals
from fairrec.checks.regression import Gap, Regression, held_equal
from fairrec.compute import kernel
from fairrec.metrics.grouping import Grouped, recoded
from fairrec.metrics.independence import (
    Cdfs,
    around_exact,
    bin_edges,
    binned,
    cdfs_of,
    ks,
    mean_scores,
    resampled_cdfs,
)
from fairrec.metrics.intervals import LEVEL, Resampler, distance, largest
from fairrec.metrics.metric import EVERYONE
from fairrec.metrics.scores import GroupedScores

TOPIC = "scores"
WHO = "who have a score"

SAME_USERS = 0.9
"""Two sides have the same users if each has this share of all, as groups of items may."""


def test(grouped: Grouped, calibrated: bool) -> TopicTest:
    if grouped.output.scores is None:
        return TopicTest.impossible(TOPIC, "It needs scores: upload the system's own.")
    if not calibrated:
        return TopicTest.impossible(
            TOPIC,
            "It needs scores that mean the same for every user, such as a logistic model's. "
            "This model's only order one user's items, so its KS says little.",
        )
    if len(grouped.scored.large) < 2 or (cdfs := cdfs_of(grouped)) is None:
        return too_few_groups(TOPIC, WHO)

    tested = cdfs.compared.labels
    units = None if grouped.level == "rating" else _Units(grouped, cdfs.compared)
    distances = units.distances if units else _two_way(cdfs, grouped.output.resampler)
    observed, by_chance = common_statistics(distances)
    luck = np.quantile(distances[1:], LEVEL, axis=0) * (grouped.level != "user")
    means, people, comparisons = mean_scores(grouped), grouped.scored.groups, []
    for g, label in enumerate(tested):
        size, other = _against_rest(grouped, cdfs, g), other_of(label, tested)
        rest = means.own[other] if other else means.rest[label]
        others = sum(people[name] for name in tested if name != label)
        comparisons.append(
            Comparison(
                group=label,
                metric="ks",
                value=size,
                reference=0.0,
                size=size,
                statistic=observed[g] if size.excludes_zero else -np.inf,
                users=users_quoted(people[label], others, grouped.scored.everyone),
                other=other,
                adjustments=units.adjustments(g, size) if units and size.excludes_zero else (),
                plain=OwnAndRest(means.own[label].value, rest.value),
                luck=float(luck[g]),
            )
        )
    untested = left_untested(grouped.grouping, tested, WHO)
    return TopicTest(
        TOPIC, comparisons, by_chance, untested, partial(_ks_among, cdfs.values, cdfs.share)
    )


def _ks_among(cdfs: Floats, share: Floats, g: int, others: Flags) -> float:
    return np.abs(cdfs[g] - np.average(cdfs[others], axis=0, weights=share[others])).max()


def users_quoted(own: int, rest: int, everyone: int) -> tuple[int, ...]:
    """The users behind a group's scores and the others', or just one count if they are the same."""
    return (everyone,) if min(own, rest) > SAME_USERS * everyone else (own, min(rest, everyone))


def _against_rest(grouped: Grouped, cdfs: Cdfs, g: int) -> Interval:
    """KS between one group and all the others together."""
    if len(cdfs.share) == 2:
        return Interval.of(ks(grouped)[EVERYONE].within(0, 1))
    weights = -cdfs.share / (1 - cdfs.share[g])
    weights[g] = 1
    coarse = distance(weights @ cdfs.values, weights @ cdfs.errors, largest(np.abs))
    exact = _widest_gap(cdfs.compared.scores.score, cdfs.compared.places[g])
    return Interval.of(around_exact(coarse, exact).within(0, 1))


@kernel()
def _widest_gap(score: Floats, places: Ints) -> float:
    """Between the CDF of the sorted scores at `places` and that of the others."""
    widest, n = 0.0, 0
    own, others = len(places), len(score) - len(places)
    while n < own:
        first = places[n]
        while first > 0 and score[first - 1] == score[first]:
            first -= 1
        before = n / own - (first - n) / others
        last = places[n]
        while last < len(score) and score[last] == score[first]:
            last += 1
        while n < own and places[n] < last:
            n += 1
        widest = max(widest, abs(before), abs(n / own - (last - n) / others))
    return widest


class _Units:
    """The users or items that carry the labels, with each one's scores in bins."""

    def __init__(self, grouped: Grouped, compared: GroupedScores) -> None:
        self.grouped, self.groups = grouped, len(compared.labels)
        unit = compared.scores.user if grouped.level == "user" else compared.scores.item
        pairs, units = (np.arange(len(x), dtype=np.int32) for x in (unit, grouped.grouping.codes))
        self.bins = binned(unit, pairs, bin_edges(compared), block=units)
        self.pairs = self.bins.sum(axis=1, dtype=np.float64)
        codes = recoded(grouped.grouping.codes, grouped.labels, compared.labels)
        self.codes: Ints = np.where(self.pairs > 0, codes, -1)
        totals = permuted_totals(self.codes, self.groups, self.bins, grouped.output.resampler)
        self.gaps = gaps_to_rest(totals.cumsum(axis=2))
        self.distances = np.abs(self.gaps).max(axis=2)
        """(1 + permutations) × groups: KS against the other groups."""

    def adjustments(self, g: int, size: Interval) -> list[Adjustment]:
        """At the threshold where the group is furthest from the others."""
        if not (controls := held_equal(self.grouped)):
            return []
        widest = np.abs(self.gaps[0, g]).argmax()
        below = self.bins[:, : widest + 1].sum(axis=1) / self.pairs.clip(1)
        regression = Regression(below, self.pairs * (self.codes >= 0), controls)
        return [regression.adjust(self.codes == g, size, Gap.left_of_ks)]


def _two_way(cdfs: Cdfs, by_user: Resampler) -> Floats:
    """A rating's label may follow its user, its item or both, so there is no unit to permute.

    Chance is then the error from resampling users plus that from resampling items.
    """
    item = cdfs.compared.scores.item
    by_item = Resampler(int(item.max()) + 1, by_user.count, by_user.seed + 1)
    errors = cdfs.errors + resampled_cdfs(cdfs.compared, item, by_item).errors
    stacked = np.concatenate([cdfs.values[None], errors])
    return np.abs(stacked - (cdfs.share @ stacked)[:, None]).max(axis=2) / (1 - cdfs.share)
