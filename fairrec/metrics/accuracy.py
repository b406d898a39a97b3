"""How well scores and lists find what users went on to like."""

from collections.abc import Iterator

import numpy as np

from fairrec.base import Flags, Floats, Ints
from fairrec.compute import kernel
from fairrec.metrics.evidence import Evidence, Measure, Metric
from fairrec.metrics.gaps import by_group, contrasts, per_user, variants
from fairrec.metrics.intervals import Estimate, Resampler
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows


def _accuracy(name: str, label: str, about: str, headline: bool = True) -> Metric:
    return Metric(name, label, "higher", about, headline, needs_heldout=True)


_AUC = _accuracy("auc", "AUC", "The chance that a relevant pair scores above an irrelevant one.")
METRICS = (
    _AUC,
    *contrasts(_AUC),
    *variants(_accuracy("ndcg", "NDCG", "Hits in a list, worth more near the top, out of 1.")),
    *variants(_accuracy("precision", "Precision", "The share of a list that is a hit.", False)),
    *variants(_accuracy("recall", "Recall", "The share of relevant items that are listed.", False)),
    Metric("users", "Users", None, "Users with a relevant held-out item.", False, True, 0),
    Metric("no_list", "No list", "lower", "Those with no list, who score 0.", False, True, 0),
)


def rank_weights(size: int) -> Floats:
    """1 / log2(rank + 1), for ranks from 1."""
    return 1 / np.log2(np.arange(2, size + 2))


def list_accuracy(lists: Ints, truth: Rows) -> dict[str, Floats]:
    """Each user's NDCG, precision and recall; NaN for one with no relevant held-out item.

    Gains are binary and the ideal list is cut at the list size. With hits at ranks 1 and 3 of 3,
    and 4 relevant items, NDCG is (1 + 0.5) / (1 + 0.63 + 0.5), precision 2/3 and recall 2/4.
    """
    users, size = lists.shape
    owner = np.repeat(np.arange(users, dtype=np.int32), size)
    hits = (truth.find(owner, lists.ravel()) >= 0).reshape(users, size).astype(np.float64)
    weights, wanted, found = rank_weights(size), truth.sizes, hits @ np.ones(size)
    counted = np.where(wanted > 0, 1, np.nan)
    return {
        "ndcg": counted * (hits @ weights) / weights.cumsum()[wanted.clip(1, size) - 1],
        "precision": counted * found / size,
        "recall": counted * found / wanted.clip(1),
    }


def fold_accuracy(evidence: Evidence) -> dict[str, Floats]:
    """`list_accuracy` as folds × users. Empty without lists or held-out data."""
    folds = [
        list_accuracy(lists, backdrop.truth)
        for lists, backdrop in zip(evidence.lists, evidence.backdrops, strict=False)
        if backdrop.truth is not None
    ]
    return {name: np.array([fold[name] for fold in folds]) for name in (folds or [{}])[0]}


def auc(scores: Scores, resampler: Resampler) -> Estimate:
    """The Mann–Whitney statistic; a tie counts half."""
    relevant = scores.relevant
    if relevant is None or relevant.all() or not relevant.any():
        return Estimate(np.nan)
    good = int(np.count_nonzero(relevant))
    sums = np.zeros((resampler.units, 2, 2))
    _contests(scores.score.astype(np.float64), relevant, scores.user, good, sums)
    wins, rows = sums[..., 0], sums[..., 1]
    value = float(wins[:, 1].sum() / good)
    influence = (wins - value * rows) @ (1 / rows.sum(axis=0))
    users = len(scores) ** 2 / np.square(rows.sum(axis=1)).sum()
    return resampler.linear(value, influence, users).within(0, 1)


@kernel()
def _contests(score: Floats, relevant: Flags, user: Ints, good: int, sums: Floats) -> None:
    """By user and label: her pairs' shares of contests that the relevant side wins, and count."""
    first, good_below = 0, 0
    per_good, per_bad, share = 1 / good, 1 / (len(score) - good), np.empty(2)
    while first < len(score):
        last, good_here = first + 1, int(relevant[first])
        while last < len(score) and score[last] == score[first]:
            good_here += relevant[last]
            last += 1
        good_under = good_below + good_here / 2
        share[0], share[1] = 1 - good_under * per_good, ((first + last) / 2 - good_under) * per_bad
        for n in range(first, last):
            sums[user[n], int(relevant[n]), 0] += share[int(relevant[n])]
            sums[user[n], int(relevant[n]), 1] += 1
        first, good_below = last, good_below + good_here


def measure(evidence: Evidence) -> Iterator[Measure]:
    contest, resampler = evidence.contest, evidence.resampler
    if contest is not None and contest.relevant is not None:
        yield Measure("auc", "", auc(contest, resampler))
        if evidence.level == "user":
            both = [
                np.bincount(
                    contest.group[contest.relevant == r] + 1, minlength=len(evidence.labels) + 1
                )
                for r in (False, True)
            ]
            usable = np.minimum(*both)[contest.group + 1] > 0
            yield from by_group(
                "auc",
                evidence.labels,
                np.where(usable, contest.group, -1),
                lambda among: auc(contest.at(np.flatnonzero(among)), resampler),
            )

    values = fold_accuracy(evidence)
    for name, per_fold in values.items():
        yield from per_user(name, per_fold, evidence)
    if values:
        judged = ~np.isnan(values["ndcg"])
        unserved = judged & np.array([lists[:, 0] < 0 for lists in evidence.lists])
        for name, chosen in (("users", judged), ("no_list", unserved)):
            yield Measure(name, "", Estimate(chosen.any(axis=0).sum()))
            for g, label in enumerate(evidence.labels if evidence.level == "user" else ()):
                if (members := evidence.user_groups == g).any():
                    yield Measure(name, label, Estimate((chosen & members).any(axis=0).sum()))
