"""How well a user's group can be read from her list, beside how well from her own ratings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from fairrec import streams
from fairrec.base import Flags, Floats, Ints, tally
from fairrec.data.groups import MIN_USERS
from fairrec.metrics.auc import auc
from fairrec.metrics.baskets import Baskets, listed_baskets, rated_baskets
from fairrec.metrics.grouping import Grouped, Grouping
from fairrec.metrics.input import FoldContext, memoised
from fairrec.metrics.metric import EVERYONE, ByGroup, ChangeRule, CustomMetric
from fairrec.metrics.scores import Scores
from fairrec.progress import checkpoint
from fairrec.stats.intervals import Estimate, Resampler

FOLDS = 5
MAX_USERS = 10_000
"""Past this, the classifier sees a sample of each group."""
MAX_ITEMS = 5_000
"""It sees only the most frequent items."""
INVERSE_PENALTY = 0.1

CROSS_VALIDATION = np.sqrt(2)
"""Each pair of users meets twice in a cross-validated AUC: either trains the classifier that judges
the other. That up to doubles the variance which resampling a fixed classifier's scores shows."""


@memoised
def leakage(grouped: Grouped) -> dict[str, Estimate]:
    """For each group, the AUC with which the first fold's lists tell it from the others."""
    if grouped.level != "user" or not grouped.output.lists:
        return {}
    lists = grouped.output.lists[0]
    if grouped.output.is_log and grouped.output.contexts[0].history is None:
        return {}  # How much a log reveals grows with its length, and nothing is there to compare.
    baskets = partial(listed_baskets, lists)
    return _readable(baskets, lists.served, grouped.grouping, grouped.output.resampler)


def history_leakage(grouped: Grouped) -> dict[str, Estimate]:
    """For each group, the AUC with which the first fold's training ratings tell it apart."""
    if not leakage(grouped):
        return {}
    return _of_history(grouped.grouping, grouped.output.contexts[0], grouped.output.resampler)


@memoised
def _of_history(
    grouping: Grouping, context: FoldContext, resampler: Resampler
) -> dict[str, Estimate]:
    if (history := context.history) is None:
        return {}
    return _readable(partial(rated_baskets, history), history.activity > 0, grouping, resampler)


def _readable(
    baskets: Callable[[Ints], Baskets], has_items: Flags, grouping: Grouping, resampler: Resampler
) -> dict[str, Estimate]:
    """Estimate each large group's AUC. Its `n` is how many of the group the classifier saw.

    Who is sampled, and for which fold, follows from one random order of all users. So nothing
    depends on how the groups are named or ordered.
    """
    order = streams.rng(resampler.seed, streams.LEAKAGE).permutation(len(has_items))
    codes = np.where(has_items, grouping.in_folds(1)[0], -1)
    large = np.flatnonzero(tally(codes, len(grouping.labels)) >= MIN_USERS)
    if len(large) < 2:
        return {}
    members = {code: order[codes[order] == code] for code in large.tolist()}
    most = MAX_USERS // len(large) if sum(map(len, members.values())) > MAX_USERS else None
    by_first_member = sorted(members, key=lambda code: members[code][0])
    users = np.concatenate([members[code][:most] for code in by_first_member])
    classes = np.arange(len(large)).repeat([len(members[c][:most]) for c in by_first_member])
    probabilities = _cross_validated(baskets(users), classes)
    found = {}
    for code in members:
        own, probability = codes[users] == code, probabilities[:, by_first_member.index(code)]
        scores = Scores.of(users, users, np.zeros_like(users), own, probability)
        fixed = auc(scores, resampler)
        estimate = Estimate.around(fixed.value, CROSS_VALIDATION * fixed.errors, fixed.effective_n)
        found[grouping.labels[code]] = replace(estimate, n=int(own.sum()))
    return found


def _cross_validated(has: Baskets, group: Ints) -> Floats:
    """Predict each user's group, as users × groups, by a logistic regression that never saw her."""
    # Imported here: an audit of item groups need not wait for them.
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    class Classifier(LogisticRegression):
        def fit(self, items: Baskets, labels: Ints) -> Self:
            checkpoint()
            return super().fit(items, labels)

    frequency = np.bincount(has.indices)
    frequent = np.argsort(-frequency, kind="stable")[: min(MAX_ITEMS, np.count_nonzero(frequency))]
    classifier = Classifier(C=INVERSE_PENALTY, tol=1e-3, max_iter=1000)
    return cross_val_predict(classifier, has[:, frequent], group, cv=FOLDS, method="predict_proba")


def _summarised(found: dict[str, Estimate]) -> ByGroup:
    """Overall, the group that is easiest to read. Two groups are equally so, and need no rows."""
    if not found:
        return {}
    highest = max(found.values(), key=lambda estimate: estimate.value)
    return {EVERYONE: highest} | (found if len(found) > 2 else {})


LEAKAGE = CustomMetric(
    "leakage",
    "Leakage",
    "How well a user's group can be read from her list, as an AUC: 0.5 is not at all.",
    better="lower",
    headline=True,
    topic="leakage",
    slow=True,
    change=ChangeRule(between_versions=False, needs="same traffic"),  # it is a topic of its own
    of_groups=lambda grouped: _summarised(leakage(grouped)),
)
METRICS = [
    LEAKAGE,
    CustomMetric(
        "leakage_history",
        "Leakage of histories",
        "The same, from her own training ratings.",
        slow=True,
        of_groups=lambda grouped: _summarised(history_leakage(grouped)),
    ),
]
