"""Subgroups of users or items on their distribution of scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from fairrec.base import Flags, Floats, Ints
from fairrec.checks.comparison import Comparison, Interval, OwnAndRest
from fairrec.checks.normal import Z
from fairrec.checks.regression import Gap, Regression
from fairrec.checks.scores import TOPIC, users_quoted
from fairrec.compute import vectorised
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.scores import Scores
from fairrec.progress import checkpoint
from fairrec.scan.clusters import cluster_moments, cluster_variance
from fairrec.scan.contrasts import Contrasts
from fairrec.scan.search import Search
from fairrec.scan.topic import ScanInput
from fairrec.sparse import count_each

BINS = 8
"""The search looks at the thresholds between this many equal parts of all scores."""
WIDEST_NOISE = 2.72
"""By chance alone, 95% of KS are below this many of the largest standard error at any threshold."""
SUBGROUPS_AT_ONCE = 32


class ScoreShares:
    """The search runs on each user's or item's share of scores above each threshold."""

    name = TOPIC

    def __init__(self, scan: ScanInput, scores: Scores) -> None:
        self.scan, self.scores, units = scan, scores, len(scan.subgroups.profile)
        self.who = "who have a score" if scan.side == "user" else "that have a score"
        self.unit = scores.user if scan.side == "user" else scores.item
        cuts = np.searchsorted(
            scores.score, scores.score[np.arange(1, BINS) * len(scores) // BINS], "right"
        )
        parts = [np.bincount(part, minlength=units) for part in np.split(self.unit, cuts)]
        at_least = np.cumsum(parts[::-1], axis=0, dtype=float)[::-1].T
        self.pairs, self.above = at_least[:, 0], at_least[:, 1:]
        self.plain = left = self.above / self.pairs.clip(1)[:, None]
        self.controls = scan.held_equal
        if self.controls:
            left = Regression(left[:, 0], np.sign(self.pairs), self.controls).residuals(left)
        self.differences = Contrasts(scan.subgroups, left, self.pairs > 0)

    @property
    def testable(self) -> Flags:
        return self.differences.testable

    def compare(self, rows: Sequence[int], search: Search) -> Iterator[tuple[int, Comparison]]:
        subgroups, differences = self.scan.subgroups, self.differences
        plain = Contrasts(subgroups, self.plain, differences.counted, differences.null)
        statistic = np.maximum(plain.given([]).statistic, search.alone.statistic)
        total = np.bincount(self.unit, self.scores.score, len(self.pairs))
        sums, errors = subgroups.sums(np.column_stack([total, self.pairs])), self._errors()
        sides = np.array([subgroups.sides(row) for row in rows])
        distances = self._distances(sides, sums.own[rows, 1], sums.rest[rows, 1])
        everyone = int(
            np.count_nonzero(count_each(self.scores.user, self.scan.output.resampler.units))
        )
        for row, side, ks in zip(rows, sides, distances.tolist(), strict=True):
            if min(users := self._users(row, side)) < MIN_USERS:
                continue
            size = Interval(
                ks, max(ks - WIDEST_NOISE * errors[row], 0), min(ks + Z * errors[row], 1)
            )
            means = (part[row, 0] / part[row, 1] for part in (sums.own, sums.rest))
            comparison = Comparison(
                group=subgroups.all[row].label,
                metric="ks",
                value=size,
                reference=0.0,
                size=size,
                statistic=statistic[row] if size.excludes_zero else -np.inf,
                users=users_quoted(*users, everyone),
                plain=OwnAndRest(*means),
            )
            if self.controls and comparison.statistic > search.floor:
                comparison = self._adjusted(comparison, side[subgroups.profile], plain.widest[row])
            yield row, comparison

    def _errors(self) -> Floats:
        """Each subgroup's largest standard error at any threshold."""
        moments = cluster_moments(
            self.above, np.broadcast_to(self.pairs[:, None], self.above.shape)
        )
        sums = self.scan.subgroups.sums(moments.reshape(len(moments), -1))
        sides = (side.reshape(-1, *moments.shape[1:]) for side in (sums.own, sums.rest))
        return np.sqrt(np.add(*map(cluster_variance, sides)).max(axis=1))

    def _distances(self, sides: Ints, own: Floats, rest: Floats) -> Floats:
        """The exact KS of each row of subgroups × profiles."""
        profile, score = self.scan.subgroups.profile.take(self.unit), self.scores.score
        ends_tie, widest = np.append(score[1:] != score[:-1], True), np.zeros(len(sides))
        for first in range(0, len(sides), SUBGROUPS_AT_ONCE):
            checkpoint()
            part = slice(first, first + SUBGROUPS_AT_ONCE)
            steps = (sides[part].T == 0) / own[part] - (sides[part].T == 1) / rest[part]
            _walk_cdfs(profile, ends_tie, np.ascontiguousarray(steps), widest[part])
        return widest.clip(max=1)

    def _users(self, row: int, sides: Ints) -> tuple[int, int]:
        if self.scan.side == "user":
            return int(self.differences.counts.own[row]), int(self.differences.counts.rest[row])
        present = self._profiles_by_user @ np.column_stack([sides == 0, sides == 1])
        own, rest = np.count_nonzero(present, axis=0).tolist()
        return own, rest

    @cached_property
    def _profiles_by_user(self) -> "scipy.sparse.csr_array":
        subgroups = self.scan.subgroups
        where = self.scores.user, subgroups.profile.take(self.scores.item)
        shape = self.scan.output.resampler.units, subgroups.profiles
        return scipy.sparse.csr_array((np.ones(len(self.scores), bool), where), shape)

    def _adjusted(self, plain: Comparison, codes: Ints, threshold: int) -> Comparison:
        regression = Regression(self.plain[:, threshold], self.pairs * (codes >= 0), self.controls)
        return replace(
            plain, adjustments=[regression.adjust(codes == 0, plain.size, Gap.left_of_ks)]
        )


@vectorised()
def _walk_cdfs(profile: Ints, ends_tie: Flags, steps: Floats, widest: Floats) -> None:
    """Along the sorted scores, each subgroup's CDF less its reference's."""
    gaps = np.zeros(len(widest))
    for n in range(len(profile)):
        row, counts = np.uint32(profile[n]), np.float64(ends_tie[n])
        for subgroup in range(np.uint64(len(gaps))):
            gaps[subgroup] += steps[row, subgroup]
            widest[subgroup] = max(widest[subgroup], abs(gaps[subgroup]) * counts)
