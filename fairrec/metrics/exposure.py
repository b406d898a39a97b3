"""What users' own lists are made of: item groups' shares, and how popular the items are."""

from collections.abc import Iterator

import numpy as np

from fairrec.base import Floats, Ints
from fairrec.data.groups import Groups
from fairrec.metrics.accuracy import rank_weights
from fairrec.metrics.evidence import Evidence, Measure, Metric
from fairrec.metrics.gaps import per_user, variants
from fairrec.metrics.intervals import Estimate, distance, largest

METRICS = (
    Metric("exposure_share", "Exposure", None, "A group's part of all exposure in lists."),
    Metric("catalogue_share", "Catalogue", None, "A group's part of the catalogue."),
    Metric(
        "exposure_gap",
        "Exposure gap",
        "lower",
        "A group's share of exposure less its share of the catalogue; overall, the widest.",
        headline=True,
    ),
    Metric("list_share", "In lists", None, "A group's mean share of a user's list."),
    Metric("history_share", "In histories", None, "A group's mean share of a user's ratings."),
    Metric("amplification", "Amplification", None, "The share in lists less that in histories."),
    *variants(
        Metric("popularity", "Popularity", None, "The share of users who rated a listed item.")
    ),
)


def user_exposure(lists: Ints, groups: Groups, weights: Floats) -> Floats:
    """Users × groups: the summed weight of the ranks that each group holds."""
    width = len(groups.labels) + 1
    cells = np.arange(len(lists))[:, None] * width + np.append(groups.codes, -1)[lists] + 1
    totals = np.bincount(cells.ravel(), np.tile(weights, len(lists)), len(lists) * width)
    return totals.reshape(-1, width)[:, 1:]


def exposure_shares(lists: Ints, groups: Groups) -> Floats:
    """Each group's part of all exposure, where rank r is worth 1 / log2(r + 1)."""
    totals = user_exposure(lists, groups, rank_weights(lists.shape[1])).sum(axis=0)
    return totals / (totals.sum() or 1)


def listed_popularity(evidence: Evidence) -> Floats | None:
    """Folds × users: the mean popularity of a user's list; NaN if she has none."""
    folds = []
    for lists, backdrop in zip(evidence.lists, evidence.backdrops, strict=False):
        if backdrop.popularity is not None:
            filled = (lists >= 0).sum(axis=1)
            total = np.append(backdrop.popularity, 0)[lists].sum(axis=1)
            folds.append(total / np.where(filled > 0, filled, np.nan))
    return np.array(folds) if folds else None


def measure(evidence: Evidence) -> Iterator[Measure]:
    if (popularity := listed_popularity(evidence)) is not None:
        yield from per_user("popularity", popularity, evidence)
    if evidence.level == "item" and evidence.lists:
        yield from _exposure(evidence)
        if evidence.backdrops[0].history is not None:
            yield from _mix(evidence)


def _exposure(evidence: Evidence) -> Iterator[Measure]:
    folds = list(zip(evidence.lists, evidence.backdrops, strict=True))
    weights = rank_weights(evidence.lists[0].shape[1])
    each = (user_exposure(lists, backdrop.groups, weights) for lists, backdrop in folds)
    exposure = np.sum([fold / (fold.sum() or 1) for fold in each], axis=0)
    if not exposure.any():
        return
    shares = [evidence.resampler.ratio(own, exposure.sum(axis=1)) for own in exposure.T]
    for label, share in zip(evidence.labels, shares, strict=True):
        yield Measure("exposure_share", label, share.within(0, 1))

    due = np.mean([b.groups.shares(b.catalogue) for b in evidence.backdrops], axis=0)
    if due.any():
        gaps = np.array([share.value for share in shares]) - due
        for label, share, part, gap in zip(evidence.labels, shares, due, gaps, strict=True):
            yield Measure("catalogue_share", label, Estimate(part))
            yield Measure("exposure_gap", label, Estimate.around(gap, share.errors, share.users))
        errors = np.column_stack([share.errors for share in shares])
        yield Measure("exposure_gap", "", distance(gaps, errors, largest(np.abs)))


def _mix(evidence: Evidence) -> Iterator[Measure]:
    """Lists beside histories, for the users who have both."""
    ones = np.ones(evidence.lists[0].shape[1])
    folds = zip(evidence.lists, evidence.backdrops, strict=True)
    listed = np.array([user_exposure(lists, b.groups, ones) for lists, b in folds], np.float32)
    rated = np.array([backdrop.history for backdrop in evidence.backdrops])
    in_list, in_history = listed.sum(axis=2, dtype=np.float64), rated.sum(axis=2)
    counted = (in_list > 0) & (in_history > 0)
    for g, label in enumerate(evidence.labels):
        now = evidence.resampler.mean(listed[..., g] / in_list.clip(1), counted)
        before = evidence.resampler.mean(rated[..., g] / in_history.clip(1), counted)
        yield Measure("list_share", label, now.within(0, 1))
        yield Measure("history_share", label, before.within(0, 1))
        yield Measure("amplification", label, now - before)
