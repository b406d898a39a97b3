"""How far groups' scores are from sharing one distribution."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.metrics.evidence import Evidence, Measure, Metric
from fairrec.metrics.gaps import contrasts, extremes
from fairrec.metrics.intervals import Estimate, Resampler, distance, largest, widest_range
from fairrec.metrics.scores import Comparison

BINS = 64
"""Resampling sees the CDFs at this many quantiles of the pooled scores."""

TOP = 0.125

_MEAN = Metric("mean_score", "Mean score", None, "The mean score of a group's judged pairs.")
_distance = partial(Metric, better="lower", between_groups=True)
METRICS = (
    _distance("ks", "KS", about="The widest gap between two groups' score CDFs.", headline=True),
    _distance("cdf_area", "CDF area", about="The largest area between two groups' score CDFs."),
    _distance("mi", "MI", about="Nats shared by group and being in the top eighth.", digits=5),
    _MEAN,
    contrasts(_MEAN)[0],  # scores have no natural zero, and so no ratio
    Metric("ratings", "Ratings", None, "The number of a group's judged pairs.", digits=0),
)


def mutual_information(rate: Floats, share: Floats) -> Floats:
    """In nats, between group and being selected. The last axis of `rate` is the groups'."""

    def entropy(p: Floats) -> Floats:
        p = np.clip(p, 1e-300, 1 - 1e-16, dtype=np.float64)
        return -p * np.log(p) - (1 - p) * np.log1p(-p)

    return np.maximum(entropy(rate @ share) - entropy(rate) @ share, 0)


def bin_edges(compared: Comparison) -> Ints:
    """Positions that cut the sorted scores into `BINS` runs. No cut splits a tie."""
    score = compared.scores.score
    cuts = np.searchsorted(score, score[np.arange(BINS) * len(score) // BINS])
    return np.append(cuts, len(score))


def binned(unit: Ints, edges: Ints, units: int) -> Ints:
    """Units × bins: how many rows each user or item has in each run of rows."""
    bins = np.repeat(np.arange(BINS), np.diff(edges))
    return np.bincount(unit * np.int64(BINS) + bins, minlength=units * BINS).reshape(units, BINS)


def resampled_cdfs(compared: Comparison, unit: Ints, resampler: Resampler) -> tuple[Floats, Floats]:
    """Groups × bins CDFs, and their errors in each resample of the units."""
    below = compared.below(bin_edges(compared))
    cdfs = below[:, 1:] / below[:, -1:]
    counts = [
        resampler.totals(binned(unit.take(places), edges, resampler.units))
        for places, edges in zip(compared.places, below, strict=True)
    ]
    running = np.stack(counts, axis=1).cumsum(axis=2)
    # A resample that misses a small group says nothing of it.
    return cdfs, np.where(running[..., -1:] > 0, running / running[..., -1:].clip(1) - cdfs, 0)


def measure(evidence: Evidence) -> Iterator[Measure]:
    if (compared := evidence.compared) is None:
        return
    labels = [evidence.labels[code] for code in compared.codes]
    yield from _means(compared, labels, evidence.resampler)

    scores, share = compared.scores, compared.sizes / len(compared.scores)
    cdfs, errors = resampled_cdfs(compared, scores.user, evidence.resampler)
    pooled = share @ cdfs
    widest, area = compared.distances
    ks = distance(cdfs - pooled, errors, widest_range(-2))
    yield Measure("ks", "", _around_exact(ks, widest.max()).within(0, 1))

    # Each CDF knot stands for the scores between the middles of its two bins.
    middles = scores.score[(2 * np.arange(BINS) + 1) * len(scores) // (2 * BINS)]
    widths = np.append(np.diff(middles), 0)
    pairs = sorted(combinations(range(len(labels)), 2), key=lambda pair: -area[pair])[:20]
    first, second = np.array(pairs).T
    areas = distance(
        cdfs[first] - cdfs[second],
        errors[:, first] - errors[:, second],
        largest(lambda d: (np.abs(d) * widths).sum(axis=-1)),
    )
    yield Measure("cdf_area", "", _around_exact(areas, area.max()))

    # MI is close to a squared distance, so its root is what scales.
    at = round(BINS * (1 - TOP)) - 1
    information = float(mutual_information(cdfs[:, at], share))
    # The threshold is itself a quantile, so it would move with whatever all groups share.
    slope = cdfs[:, at + 1] - cdfs[:, at - 1]
    follows = np.outer(errors[..., at] @ share, slope / (slope @ share or 1))
    root = distance(
        (cdfs[:, at] - pooled[at])[None],
        (errors[..., at] - follows)[:, None],
        largest(lambda d: np.sqrt(np.square(d - (d @ share)[..., None]) @ share)),
    )
    unit = information / root.value**2 if information > 1e-12 else 1 / (2 * TOP * (1 - TOP))
    yield Measure("mi", "", Estimate(information, unit * root.low**2, unit * root.high**2))


def _around_exact(coarse: Estimate, exact: float) -> Estimate:
    """The exact value, in the interval from the binned CDFs stretched to hold it."""
    high = coarse.high + max(exact - coarse.value, 0)
    return replace(coarse, value=float(exact), low=min(coarse.low, exact), high=high)


def _means(compared: Comparison, labels: list[str], resampler: Resampler) -> Iterator[Measure]:
    def sums(user: Ints, score: Floats) -> Floats:
        return np.array([np.bincount(user, w, resampler.units) for w in (score, None)])

    scores = compared.scores
    each = [sums(scores.user.take(p), scores.score.take(p)) for p in compared.places]
    everyone = np.sum(each, axis=0)
    means = [resampler.ratio(*own) for own in each]
    for label, own, mean in zip(labels, each, means, strict=True):
        yield Measure("mean_score", label, mean)
        yield Measure("ratings", label, Estimate(own[1].sum()))
        yield Measure("mean_score_gap", label, mean - resampler.ratio(*(everyone - own)))
    yield next(extremes("mean_score", means))
