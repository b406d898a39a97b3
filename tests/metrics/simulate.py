"""Synthetic populations whose true values are known, for checking intervals and false alarms."""

import numpy as np

from fairrec.metrics.grouping import Grouped, Grouping
from fairrec.metrics.input import FoldContext, History, Lists, MetricInput
from fairrec.metrics.scores import Scores
from fairrec.registry import measure, measure_groups
from fairrec.sparse import Rows
from fairrec.stats.intervals import Resampler

ITEMS, SIZE, LIKED = 1500, 8, 6


class World:
    """Fixed items, and a supply of users. Each user's rows share a taste and a rating habit."""

    def __init__(self, level, groups, bias, seed=0):
        rng = np.random.default_rng(seed)
        self.level, self.groups, self.bias = level, groups, bias
        self.item_group = rng.integers(groups, size=ITEMS).astype(np.int16)
        self.quality = rng.normal(0, 0.5, ITEMS)
        fame = (rng.permutation(ITEMS) + 3.0) ** -1.2
        self.popularity = fame / fame.max()
        self.tastes = np.cumsum([fame * rng.lognormal(0, 0.7, ITEMS) for _ in range(5)], axis=1)
        self.tastes /= self.tastes[:, -1:]
        self.labels = Rows(np.arange(ITEMS + 1), rng.integers(4, size=ITEMS, dtype=np.int32))

    def picks(self, rng, taste, count):
        """`count` distinct items for each user."""
        drawn = np.empty((len(taste), 8 * count), np.int32)
        for kind, cdf in enumerate(self.tastes):
            drawn[taste == kind] = np.searchsorted(cdf, rng.random(drawn[taste == kind].shape))
        order = np.argsort(drawn, axis=1, kind="stable")
        repeat = np.zeros(drawn.shape, bool)
        again = np.diff(np.take_along_axis(drawn, order, 1), axis=1) == 0
        np.put_along_axis(repeat, order[:, 1:], again, 1)
        return np.take_along_axis(drawn, np.argsort(repeat, axis=1, kind="stable")[:, :count], 1)

    def audit(self, users, seed, resamples=400):
        rng = np.random.default_rng([1, seed])
        own = rng.integers(self.groups, size=users).astype(np.int16)
        taste, rows = rng.integers(5, size=users), rng.integers(3, 40, users)
        user = np.repeat(np.arange(users, dtype=np.int32), rows)
        item = rng.integers(ITEMS, size=len(user), dtype=np.int32)
        item = item[np.lexsort((item, user))]
        by_rating = (own[user] + self.item_group[item]) % self.groups
        codes = {"user": own, "item": self.item_group, "rating": by_rating}[self.level]
        group = {"user": own[user], "item": self.item_group[item], "rating": by_rating}[self.level]
        score = rng.normal(0, 0.6, users)[user] + self.quality[item] + rng.normal(0, 0.6, len(user))
        score += self.bias * (group == 0)
        relevant = score + rng.logistic(size=len(user)) > 0
        scores = Scores.of(user, item, np.zeros_like(user), relevant, score)

        lists = self.picks(rng, taste, SIZE)
        misread = (own == 0) & (rng.random(users) < self.bias) & (self.level == "user")
        liked = np.sort(self.picks(rng, (taste + misread) % 5, LIKED), axis=1)
        truth = Rows(np.arange(users + 1) * LIKED, liked.ravel())
        activity = rows + rng.poisson(20 * self.bias * (own == 0))
        rated = Rows(
            np.r_[0, activity.cumsum()], rng.integers(ITEMS, size=activity.sum(), dtype="i4")
        )
        history = History(rated, np.ones(activity.sum(), bool), activity, self.popularity)
        context = FoldContext(ITEMS, truth, history, item_labels=self.labels, due=truth.sizes > 0)
        resampler = Resampler(users, resamples, seed)
        output = MetricInput([Lists.one_each(lists, users)], [context], scores, scores, resampler)
        pairs = Rows(np.r_[0, rows.cumsum()], item) if self.level == "rating" else None
        labels = tuple(f"g{g}" for g in range(self.groups))
        return Grouped(output, Grouping("g", self.level, labels, codes, ratings=pairs))


def estimates(grouped):
    measures = [*measure(grouped.output), *measure_groups(grouped, slow=False)]
    return {(m.metric, m.group): m.estimate for m in measures}
