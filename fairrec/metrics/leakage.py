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
from fairrec.metrics.intervals import Estimate, Resampler
from fairrec.metrics.metric import EVERYONE, ByGroup, CustomMetric
from fairrec.metrics.scores import Scores
from fairrec.progress import checkpoint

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
    """The same from the first fold's training ratings."""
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
    """Each large group's AUC. Its `people` are those of the group that the classifier saw."""
    codes = np.where(has_items, grouping.in_folds(1)[0], -1)
    large = np.flatnonzero(tally(codes, len(grouping.labels)) >= MIN_USERS)
    if len(large) < 2:
        return {}
    rng = streams.rng(resampler.seed, streams.LEAKAGE)
    members = [rng.permutation(np.flatnonzero(codes == code)) for code in large]
    most = MAX_USERS // len(large) if sum(map(len, members)) > MAX_USERS else None
    members = [group[:most] for group in members]
    users = np.concatenate(members)
    probabilities = _cross_validated(baskets(users), codes[users])
    found = {}
    for code, group, probability in zip(large, members, probabilities.T, strict=True):
        scores = Scores.of(users, users, np.zeros_like(users), codes[users] == code, probability)
        fixed = auc(scores, resampler)
        estimate = Estimate.around(fixed.value, CROSS_VALIDATION * fixed.errors, fixed.users)
        found[grouping.labels[code]] = replace(estimate, people=len(group))
    return found


def _cross_validated(has: Baskets, group: Ints) -> Floats:
    """Users × groups: each group's probability, from a logistic regression that never saw her."""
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


METRICS = [
    CustomMetric(
        "leakage",
        "Leakage",
        "How well a user's group can be read from her list, as an AUC: 0.5 is not at all.",
        better="lower",
        headline=True,
        topic="leakage",
        slow=True,
        of_groups=lambda grouped: _summarised(leakage(grouped)),
    ),
    CustomMetric(
        "leakage_history",
        "Leakage of histories",
        "The same, from her own training ratings.",
        slow=True,
        of_groups=lambda grouped: _summarised(history_leakage(grouped)),
    ),
]
