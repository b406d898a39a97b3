"""How far groups' scores are from sharing one distribution."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.gaps import NO_MEANS, GroupMeans, gap
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.input import memoised
from fairrec.metrics.metric import EVERYONE, RESTATES_ANOTHER, ByGroup, ChangeRule, CustomMetric
from fairrec.metrics.scores import GroupedScores
from fairrec.stats.distances import distance, largest, widest_range
from fairrec.stats.intervals import Estimate, Resampler

BINS = 64
"""Resampling sees the CDFs at this many quantiles of the pooled scores."""

TOP = 0.125
"""MI asks who is in this top share of the scores."""

WIDEST_PAIRS = 20
"""Only the pairs of groups with the largest areas can move the interval of the largest."""


class Cdfs(NamedTuple):
    """Each group's distribution of scores, at the `BINS` quantiles of the pooled ones."""

    compared: GroupedScores
    values: Floats
    """Groups × bins."""
    errors: Floats
    """Resamples × groups × bins."""

    @property
    def share(self) -> Floats:
        """Each group's part of the pairs."""
        return self.compared.sizes / len(self.compared.scores)


def mutual_information(rate: Floats, share: Floats) -> Floats:
    """Take the mutual information, in nats, between a pair's group and its being selected.

    `rate` has each group's share of selected pairs along its last axis, and `share` each group's
    part of all pairs.
    """

    def entropy(p: Floats) -> Floats:
        p = np.clip(p, 1e-300, 1 - 1e-16, dtype=np.float64)
        return -p * np.log(p) - (1 - p) * np.log1p(-p)

    return np.maximum(entropy(rate @ share) - entropy(rate) @ share, 0)


def bin_edges(compared: GroupedScores) -> Ints:
    """Positions that cut the sorted scores into `BINS` runs. No cut splits a tie."""
    score = compared.scores.score
    cuts = np.searchsorted(score, score[np.arange(BINS) * len(score) // BINS])
    return np.append(cuts, len(score))


def binned(unit: Ints, places: Ints, edges: Ints, block: Ints) -> Floats:
    """Count each block's pairs in each run of `places` between `edges`, as blocks × bins.

    `unit` is each pair's user or item, and `block` has the row of each user or item.
    """
    counts = np.zeros((block.max() + 1, len(edges) - 1), np.float32)
    _count_in_bins(unit.astype(np.int32, copy=False), places, edges, block, counts)
    return counts


@kernel()
def _count_in_bins(unit: Ints, places: Ints, edges: Ints, block: Ints, counts: Floats) -> None:
    for n in range(counts.shape[1]):
        for at in range(np.uint64(edges[n]), np.uint64(edges[n + 1])):
            counts[np.uint32(block[np.uint32(unit[np.uint32(places[at])])]), n] += 1


def resampled_cdfs(compared: GroupedScores, unit: Ints, resampler: Resampler) -> Cdfs:
    """The CDFs, with their errors from resampling the units (users or items) of the pairs."""
    below = compared.below(bin_edges(compared))
    cdfs = below[:, 1:] / below[:, -1:]
    counts = [
        resampler.totals_of_blocks(binned(unit, places, edges, resampler.block))
        for places, edges in zip(compared.places, below, strict=True)
    ]
    running = np.stack(counts, axis=1).cumsum(axis=2)
    # A resample that misses a small group says nothing of it.
    errors = np.where(running[..., -1:] > 0, running / running[..., -1:].clip(1) - cdfs, 0)
    return Cdfs(compared, cdfs, errors)


@memoised
def cdfs_of(grouped: Grouped) -> Cdfs | None:
    """The CDFs of the comparable groups, with users resampled."""
    if (compared := grouped.comparable_scores) is None:
        return None
    return resampled_cdfs(compared, compared.scores.user, grouped.output.resampler)


def around_exact(coarse: Estimate, exact: float) -> Estimate:
    """Give an `exact` value the interval from the binned CDFs, stretched to hold it."""
    high = coarse.high + max(exact - coarse.value, 0)
    return replace(coarse, value=float(exact), low=min(coarse.low, exact), high=high)


@memoised
def ks(grouped: Grouped) -> ByGroup:
    """The widest gap between any two groups' CDFs."""
    if (cdfs := cdfs_of(grouped)) is None:
        return {}
    coarse = distance(cdfs.values - cdfs.share @ cdfs.values, cdfs.errors, widest_range(-2))
    return {EVERYONE: around_exact(coarse, cdfs.compared.distances.ks.max())}


def _cdf_area(grouped: Grouped) -> ByGroup:
    if (cdfs := cdfs_of(grouped)) is None:
        return {}
    score, area = cdfs.compared.scores.score, cdfs.compared.distances.area
    # Each CDF knot stands for the scores between the middles of its two bins.
    widths = np.append(np.diff(score[(2 * np.arange(BINS) + 1) * len(score) // (2 * BINS)]), 0)
    pairs = sorted(combinations(range(len(area)), 2), key=lambda pair: -area[pair])
    first, second = np.array(pairs[:WIDEST_PAIRS]).T
    coarse = distance(
        cdfs.values[first] - cdfs.values[second],
        cdfs.errors[:, first] - cdfs.errors[:, second],
        largest(partial(_area, widths)),
    )
    return {EVERYONE: around_exact(coarse, area.max())}


def _area(widths: Floats, gaps: Floats) -> Floats:
    return (np.abs(gaps) * widths).sum(axis=-1)


def _mi(grouped: Grouped) -> ByGroup:
    if (cdfs := cdfs_of(grouped)) is None:
        return {}
    at, share = round(BINS * (1 - TOP)) - 1, cdfs.share
    below, errors = cdfs.values[:, at], cdfs.errors[..., at]
    information = float(mutual_information(below, share))
    # The threshold is itself a quantile, so it would move with whatever all groups share.
    slope = cdfs.values[:, at + 1] - cdfs.values[:, at - 1]
    follows = np.outer(errors @ share, slope / (slope @ share or 1))
    # MI is close to a squared distance, so its root is what scales.
    departures = (below - share @ below)[None]
    root = _spread(share, departures)[0]
    unit = information / root**2 if information > 1e-12 else 1 / (2 * TOP * (1 - TOP))
    kind, squared = largest(partial(_spread, share)), partial(_squared, unit)
    estimate = distance(departures, (errors - follows)[:, None], kind, squared)
    return {EVERYONE: replace(estimate, value=information)}


def _spread(share: Floats, departures: Floats) -> Floats:
    return np.sqrt(np.square(departures - (departures @ share)[..., None]) @ share)


def _squared(unit: float, root: Floats) -> Floats:
    return unit * root**2


@memoised
def mean_scores(grouped: Grouped) -> GroupMeans:
    if (compared := grouped.scores) is None:
        return NO_MEANS
    scores, resampler = compared.scores, grouped.output.resampler
    sums = np.zeros((len(compared.labels), resampler.units, 2))
    _add_scores(compared.group, scores.user, scores.score, sums)
    each = dict(zip(compared.labels, sums.swapaxes(1, 2), strict=True))
    everyone = sums.sum(axis=0).T
    return GroupMeans(
        {label: resampler.ratio(*own) for label, own in each.items()},
        {label: resampler.ratio(*(everyone - own)) for label, own in each.items()},
        grouped.scored.comparable,
    )


@kernel()
def _add_scores(group: Ints, user: Ints, score: Floats, sums: Floats) -> None:
    """Add up each user's total score and her number of scores, by group and user."""
    for n in range(len(score)):
        sums[np.uint32(group[n]), np.uint32(user[n]), 0] += score[n]
        sums[np.uint32(group[n]), np.uint32(user[n]), 1] += 1


def _pair_counts(grouped: Grouped) -> ByGroup:
    if (compared := grouped.scores) is None:
        return {}
    return dict(zip(compared.labels, map(Estimate, compared.sizes), strict=True))


def _says_much(grouped: Grouped) -> bool:
    """KS says little about scores that only order one user's items, or about small groups."""
    return grouped.output.calibrated and len(grouped.scored.large) > 1


_distance = partial(CustomMetric, better="lower", bounds=(0, np.inf), change=RESTATES_ANOTHER)
_MEAN = CustomMetric(
    "mean_score",
    "Mean score",
    "The mean score of a group's judged pairs.",
    bounds=(-np.inf, np.inf),
    of_groups=lambda grouped: mean_scores(grouped).own,
)
KS = _distance(
    "ks",
    "KS",
    "The widest gap between two groups in the share of scores that pass a threshold.",
    bounds=(0, 1),
    headline=True,
    topic="scores",
    change=ChangeRule(between_versions=_says_much, by_group=False, in_points=True),
    of_groups=ks,
)
METRICS = [
    KS,
    _distance(
        "cdf_area", "CDF area", "The largest area between two groups' CDFs.", of_groups=_cdf_area
    ),
    _distance(
        "mi", "MI", "Nats shared by group and being in the top eighth.", digits=5, of_groups=_mi
    ),
    _MEAN,
    gap(_MEAN, mean_scores),  # scores have no natural zero, and so no ratio
    CustomMetric(
        "ratings",
        "Ratings",
        "The number of a group's judged pairs.",
        bounds=(0, np.inf),
        digits=0,
        of_groups=_pair_counts,
    ),
]
