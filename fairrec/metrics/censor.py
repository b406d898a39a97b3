"""Keep out the figures that rest on too few users."""

from dataclasses import replace

import numpy as np

from fairrec.base import Flags, Ints
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.evidence import Backdrop, Evidence
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows


def without_the_few(evidence: Evidence) -> Evidence:
    """Evidence in which no figure, nor a total less its parts, rests on under `MIN_USERS` users.

    A group with so few loses its label. If the users with no label are then so few, they leave
    the totals too. Evidence that needs neither is returned as it is.
    """
    few = _few(evidence)
    if few[:-2].any():
        evidence = _unlabelled(evidence, few[:-1])
        few = _few(evidence)
    if few[-1]:
        return _only(evidence, np.zeros(evidence.resampler.units, dtype=bool))
    if few[-2] and evidence.level == "user":
        return _only(evidence, evidence.user_groups.min(axis=0) >= 0)
    return evidence


def _few(evidence: Evidence) -> Flags:
    counts = np.array([np.zeros(len(evidence.labels) + 2), *evidence.headcounts.values()])
    return ((counts > 0) & (counts < MIN_USERS)).max(axis=0)


def _unlabelled(evidence: Evidence, hidden: Flags) -> Evidence:
    def masked(codes: Ints) -> Ints:
        return np.where(hidden[codes], np.int16(-1), codes)

    scores, contest = (
        s and replace(s, group=masked(s.group)) for s in (evidence.scores, evidence.contest)
    )
    backdrops = evidence.backdrops
    if evidence.level == "user":
        backdrops = [
            replace(b, groups=replace(b.groups, codes=masked(b.groups.codes))) for b in backdrops
        ]
    return replace(evidence, scores=scores, contest=contest, backdrops=backdrops)


def _only(evidence: Evidence, kept: Flags) -> Evidence:
    def scores(pairs: Scores | None) -> Scores | None:
        return (pairs and pairs.at(np.flatnonzero(kept[pairs.user]))) or None

    def backdrop(old: Backdrop) -> Backdrop:
        if (truth := old.truth) is None:
            return old
        start = np.r_[0, (truth.sizes * kept).cumsum()]
        return replace(old, truth=Rows(start, truth.members[np.repeat(kept, truth.sizes)]))

    return replace(
        evidence,
        lists=[np.where(kept[:, None], lists, -1) for lists in evidence.lists if kept.any()],
        backdrops=[backdrop(old) for old in evidence.backdrops],
        scores=scores(evidence.scores),
        contest=scores(evidence.contest),
    )
