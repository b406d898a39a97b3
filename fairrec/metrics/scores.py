"""A system's scores, sorted once for all the metrics that walk along them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel
from fairrec.data.training import Pairs
from fairrec.sparse import bucket


@dataclass(frozen=True)
class Scores:
    """Judged pairs, pooled over folds, in rising order of score."""

    user: Ints
    item: Ints
    fold: Ints
    relevant: Flags | None
    score: Floats

    @classmethod
    def of(
        cls, user: Ints, item: Ints, fold: Ints, relevant: Flags | None, score: Floats
    ) -> "Scores":
        """Sort pairs that come in any order, and leave out those with no score."""
        return cls(user, item, fold, relevant, score).at(_rising(score))

    @classmethod
    def pooled(cls, parts: Sequence[tuple[int, Pairs, Floats]], labelled: bool) -> "Scores":
        """Pool each fold's number, pairs and scores. At most one column is copied twice."""
        folds, pairs, scores = zip(*parts, strict=True)
        order = _rising(_end_to_end(scores))

        def column(name: str) -> np.ndarray:
            return _end_to_end([getattr(each, name) for each in pairs]).take(order)

        fold = np.array(folds, np.int8).repeat([*map(len, pairs)]).take(order)
        relevant = column("relevant") if labelled else None
        return cls(column("user"), column("item"), fold, relevant, _end_to_end(scores).take(order))

    def __len__(self) -> int:
        return len(self.score)

    def at(self, rows: Ints) -> "Scores":
        return replace(
            self, **{name: x.take(rows) for name, x in vars(self).items() if x is not None}
        )


def _end_to_end(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _rising(score: Floats) -> Ints:
    """`argsort`, less NaN. A float32 packs with its position into an integer, and sorts faster."""
    if (missing := np.count_nonzero(np.isnan(score))) or score.dtype != np.float32:
        return np.argsort(score)[: len(score) - missing]
    bits = score.view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64)  # negative floats run backwards
    keys <<= 32
    keys |= np.arange(len(score), dtype=np.int32)
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


class Distances(NamedTuple):
    """The distances between each two groups' CDFs, in tables of groups × groups."""

    ks: Floats
    """The widest gap between two CDFs."""
    area: Floats
    """The area between them."""


@dataclass(frozen=True)
class GroupedScores:
    """The scores of two or more groups."""

    scores: Scores
    labels: list[str]
    group: Ints
    """For each pair, an index into `labels`."""
    places: list[Ints]
    """For each group, where its pairs stand in `scores`."""

    @classmethod
    def of(
        cls, scores: Scores | None, group: Ints, labels: Sequence[str], among: Sequence[str]
    ) -> "GroupedScores | None":
        """Keep the groups in `among`, which all have scores. It is None with fewer than two."""
        kept = np.array([label in among for label in labels], dtype=bool)
        if scores is None or kept.sum() < 2:
            return None
        if not kept.all():
            group = np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int16)[group]
        if (group < 0).any():
            rows = np.flatnonzero(group >= 0)
            scores, group = scores.at(rows), group[rows]
        places = bucket(group, int(kept.sum()))
        present = [label for label, is_kept in zip(labels, kept, strict=True) if is_kept]
        return cls(scores, present, group, np.split(places.members, places.start[1:-1]))

    @property
    def sizes(self) -> Ints:
        return np.array([len(places) for places in self.places])

    def below(self, positions: Ints) -> Ints:
        """Count each group's pairs that stand before each position, as groups × positions."""
        return np.array([np.searchsorted(p, positions.astype(p.dtype)) for p in self.places])

    def furthest_cut(self) -> int:
        """How many pairs lie below the cut at which the first group is furthest from its share."""
        return _furthest_cut(self.scores.score, self.group, self.sizes[0] / len(self.scores))

    @cached_property
    def distances(self) -> Distances:
        count = len(self.labels)
        widest, area = np.zeros((count, count)), np.zeros((count, count))
        _walk_cdfs(self.scores.score, self.group, self.sizes, widest, area)
        return Distances(np.maximum(widest, widest.T), area + area.T)


@kernel()
def _furthest_cut(score: Floats, group: Ints, share: float) -> int:
    own, furthest, cut = 0, 0.0, 1
    for n in range(1, len(score)):
        own += group[n - 1] == 0
        lead = abs(own - n * share) * (score[n] != score[n - 1])
        if lead > furthest:
            furthest, cut = lead, n
    return cut


@kernel()
def _walk_cdfs(score: Floats, group: Ints, sizes: Ints, widest: Floats, area: Floats) -> None:
    """Before a group's CDF rises, settle the stretch that just ended with every other group."""
    seen, cdf = np.zeros(len(sizes)), np.zeros(len(sizes))
    last = np.full(len(sizes), np.float64(score[0]))
    for n in range(len(score)):
        g = group[n]
        for h in range(len(sizes)):
            width = score[n] - max(last[g], last[h])
            gap = abs(cdf[g] - cdf[h]) * (width > 0)
            widest[g, h] = max(widest[g, h], gap)
            area[g, h] += gap * width
        seen[g] += 1
        cdf[g], last[g] = seen[g] / sizes[g], score[n]
