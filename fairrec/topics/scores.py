"""Does a group get other scores than the rest? The size of the difference is their KS."""

from typing import NamedTuple

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.checks.comparison import Adjustment, Comparison, Group
from fairrec.checks.phrases import Words, figures, from_users, name_of, name_of_reference, span
from fairrec.compute import kernel
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.independence import (
    BINS,
    KS,
    Cdfs,
    around_exact,
    bin_edges,
    binned,
    cdfs_of,
    ks,
    mean_scores,
)
from fairrec.metrics.input import memoised
from fairrec.metrics.metric import EVERYONE
from fairrec.stats.distances import distance, largest, largest_noise
from fairrec.stats.intervals import Z
from fairrec.stats.ratios import Ratios
from fairrec.stats.regression import Regression
from fairrec.stats.sizes import Interval
from fairrec.steps import Align
from fairrec.topics.controls import CONTROLS, adjustment, held_equal
from fairrec.topics.topic import (
    Eligible,
    Evidence,
    Means,
    RemedyContext,
    Topic,
    Untestable,
    large_groups,
)

COARSE_BINS = 8
"""Chance is judged at the thresholds between this many equal parts of all scores."""
NOISE_BINS = 16
"""The noise of sampling items is taken at the thresholds between this many."""
SAME_USERS = 0.9
"""Two sides have the same users if each has this share of all users, as groups of items may."""


class Details(NamedTuple):
    mean: float
    mean_of_rest: float
    direction: int
    """1 if the group's scores are higher, −1 if they are lower, and 0 if the two CDFs cross."""


class Scores(Topic):
    name, metric, levels = "scores", KS, ("user", "item", "rating")
    about = "what a system predicts, before it makes lists"
    in_points = has_own_chart = True
    shortfall = None

    def require(self, grouped: Grouped) -> None:
        if grouped.output.scores is None:
            raise Untestable("It needs scores: upload the system's own.")
        if not grouped.output.calibrated:
            raise Untestable(
                "It needs scores that mean the same for every user, such as a logistic model's. "
                "This model's scores cannot be compared between users."
            )

    def eligible(self, grouped: Grouped) -> Eligible:
        return large_groups(grouped.grouping, grouped.scored.large, "who have a score")

    def compare(self, grouped: Grouped, group: Group) -> Comparison:
        cdfs, people, means = cdfs_of(grouped), grouped.scored, mean_scores(grouped)
        assert cdfs is not None
        labels = cdfs.compared.labels
        g = labels.index(group.label)
        weights = -cdfs.share / (1 - cdfs.share[g])
        weights[g] = 1
        gaps, errors = weights @ cdfs.values, weights @ cdfs.errors
        size = _ks_against_rest(grouped, cdfs, g, gaps, errors)

        across_items, z = None, np.inf
        if grouped.level != "user":
            covariance = _covariance_across_items(grouped, g)
            if grouped.level == "rating":  # its label may follow its user, its item or both
                step = BINS // NOISE_BINS
                covariance += np.cov(errors[:, step - 1 : -1 : step].T)
            error, noise = np.sqrt(covariance.diagonal().max()), largest_noise(covariance)
            ends = size.value - noise, size.value + Z * error
            across_items = Interval(size.value, *ends).covering(size).clip(0, 1)
            if grouped.level == "rating":  # there is no unit whose labels could be permuted
                z = Z + (size.value - max(noise, size.value - size.low)) / max(error, 1e-12)

        others = [label for label in labels if label != group.label]
        own, rest = people.groups[group.label], sum(people.groups[label] for label in others)
        is_shared = min(own, rest) > SAME_USERS * people.everyone
        sizes = [cdfs.compared.sizes[labels.index(label)] for label in others]
        mean_of_rest = np.average([means.own[label].value for label in others], weights=sizes)
        crosses = min(gaps.max(), -gaps.min()) > np.abs(gaps).max() / 2
        direction = 0 if crosses else -int(np.sign(gaps[np.abs(gaps).argmax()]))
        return Comparison(
            group=group,
            metric=self.metric.name,
            value=size,
            reference=0.0,
            size=size,
            size_across_items=across_items,
            users=(people.everyone,) if is_shared else (own, min(rest, people.everyone)),
            z=z,
            harmful_sign=1,
            adjustments=_adjustments(grouped, g, gaps, size) if size.excludes_zero else (),
            details=Details(means.own[group.label].value, float(mean_of_rest), direction),
        )

    def unit_values(self, grouped: Grouped) -> Means | None:
        """Count each unit's scores above each threshold, beyond those that its number predicts.

        No user weighs more than twice the average one, or the few most active would set the noise.
        """
        scores, units = grouped.output.scores, len(grouped.grouping.codes)
        if scores is None or grouped.level == "rating":
            return None
        unit, score = scores.user if grouped.level == "user" else scores.item, scores.score
        thresholds = score[np.arange(1, COARSE_BINS) * len(score) // COARSE_BINS]
        parts = np.split(unit, np.searchsorted(score, thresholds, "right"))
        running = np.cumsum([np.bincount(part, minlength=units) for part in parts], axis=0).T
        pairs = running[:, -1].astype(float)
        shares = 1 - running[:, :-1] / pairs.clip(1)[:, None]
        weights = pairs / (pairs + pairs[pairs > 0].mean()) if grouped.level == "user" else pairs
        plain, adjusted = (
            Regression(shares[:, 0], weights, controls).residuals(shares) * weights[:, None]
            for controls in ([], held_equal(grouped))
        )
        return Means(plain, adjusted, pairs > 0)

    def precedence(self, comparison: Comparison) -> tuple[float, float]:
        return super().precedence(comparison)[0], comparison.details.mean

    def statement(self, system: str, comparison: Comparison, size: Interval) -> Words:
        group, details = comparison.group, comparison.details
        own, rest = name_of(group), name_of_reference(group)
        claim = f"spreads the scores of {own} differently from those of {rest}"
        if details.direction:
            claim = (
                f"gives {own} {'higher' if details.direction > 0 else 'lower'} scores than {rest}"
            )
        [value] = figures(size.value)
        low, high = (f"{end:.{len(value.partition('.')[2])}f}" for end in size.clip(0, 1)[1:])
        return Words(
            f"“{system}” {claim} (KS {value}, from {low} to {high}).",
            f"KS, the widest gap in the share of scores that pass a threshold, is "
            f"{comparison.size.value:.3f}. Mean scores are {details.mean:#.3g} and "
            f"{details.mean_of_rest:#.3g}, {from_users(comparison)}.",
        )

    def amount(self, size: Interval) -> str:
        return f"KS {size.value:.2f} {span(size, '.2f')}"

    def movement(self, before: Comparison, after: Comparison) -> str:
        values, group = (before.value.value, after.value.value), before.group
        old, new = figures(*values) if group.title else (f"{value:.3f}" for value in values)
        whose = f" for {name_of(group)}" if group.other is None or group.title else ""
        return f"KS{whose} from {old} to {new}"

    def remedy(self, comparison: Comparison, context: RemedyContext) -> Align:
        return Align()

    def evidence(self, system: str, comparison: Comparison) -> Evidence:
        return Evidence("score_cdfs", "scores", "See the scores", {"system": system})


TOPIC = Scores()


def _ks_against_rest(
    grouped: Grouped, cdfs: Cdfs, g: int, gaps: Floats, errors: Floats
) -> Interval:
    """With two groups, this is the very estimate that the table of metrics has."""
    if len(cdfs.share) == 2:
        return Interval.of(ks(grouped)[EVERYONE].within(0, 1))
    exact = _widest_gap(cdfs.compared.scores.score, cdfs.compared.places[g])
    return Interval.of(around_exact(distance(gaps, errors, largest(np.abs)), exact).within(0, 1))


@kernel()
def _widest_gap(score: Floats, places: Ints) -> float:
    """Find the widest gap between the CDF of the sorted scores at `places` and that of the rest."""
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


def _covariance_across_items(grouped: Grouped, g: int) -> Floats:
    """The covariance of the gaps between two CDFs, with items as the sampled units."""
    own = _below_by_item(grouped, g)
    own_cdf, other_cdf = (
        Ratios.of(side[:-1], np.broadcast_to(side[-1], side[:-1].shape))
        for side in (own, _all_below_by_item(grouped) - own)
    )
    errors = own_cdf.errors - other_cdf.errors
    return errors @ errors.T


def _below_by_item(grouped: Grouped, g: int) -> Floats:
    """Count a group's scores below each coarse threshold, then in all, as thresholds × items."""
    compared = grouped.comparable_scores
    assert compared is not None
    edges = compared.below(bin_edges(compared)[:: BINS // NOISE_BINS])[g]
    counts = binned(compared.scores.item, compared.places[g], edges, _every_item(grouped))
    return counts.cumsum(axis=1, dtype=float).T


@memoised
def _all_below_by_item(grouped: Grouped) -> Floats:
    return np.sum([_below_by_item(grouped, g) for g in range(len(grouped.scored.large))], axis=0)


@memoised
def _every_item(grouped: Grouped) -> Ints:
    assert grouped.output.scores is not None
    return np.arange(grouped.output.scores.item.max() + 1, dtype=np.int32)


def _adjustments(grouped: Grouped, g: int, gaps: Floats, size: Interval) -> list[Adjustment]:
    """Hold the controls equal at the threshold where the group is furthest from the others."""
    if not (controls := held_equal(grouped)) or (compared := grouped.comparable_scores) is None:
        return []
    user, users = compared.scores.user, len(grouped.grouping.codes)
    edge = bin_edges(compared)[np.abs(gaps).argmax() + 1]
    below = np.bincount(user[:edge], minlength=users)
    pairs = below + np.bincount(user[edge:], minlength=users)
    model = Regression(below / pairs.clip(1), pairs, controls)
    gap = model.gap(grouped.grouping.codes == grouped.labels.index(compared.labels[g]))
    found = adjustment(gap, CONTROLS, model.held_equal)
    if gap is None:
        return [found]
    return [found._replace(left=gap.interval.times(size.value / (gap.unadjusted or np.inf)))]
