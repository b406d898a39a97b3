"""Join a system's predictions with what they are judged against, and with the audit's groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairrec.audit import sides
from fairrec.audit.columns import controls, labels_of_items
from fairrec.audit.logs import log_of
from fairrec.audit.memory import POOLED_FROM
from fairrec.audit.predictions import Predictions, folds_of
from fairrec.audit.spec import System
from fairrec.audit.study import Study
from fairrec.base import Floats, Ints
from fairrec.data.groups import small_groups
from fairrec.data.training import Pairs
from fairrec.metrics.grouping import UNGROUPED, Grouped, Grouping, ProviderSet
from fairrec.metrics.input import FoldContext, History, Memo, MetricInput, memoised
from fairrec.metrics.scores import Scores
from fairrec.sparse import Rows
from fairrec.stats.intervals import Resampler
from fairrec.stats.regression import Control
from fairrec.store.keys import fingerprint


@dataclass(frozen=True, eq=False)
class Joiner(Memo):
    """Builds the parts of a `MetricInput` that all systems of one study share, once."""

    study: Study

    @cached_property
    def key(self) -> str:
        """A key that changes with anything that a measurement depends on, but the predictions."""
        study, labels = self.study, self.item_labels or ()
        held_equal = (part for control in self._controls for part in control)
        few = [sorted(x) for x in (small_groups(study.sizes), study.rare_groups, study.rare_labels)]
        large = self._providers.large if self._providers else ()
        resamples = study.evaluation.resamples
        return fingerprint(
            study.groups_key, few, large, resamples, bool(study.dataset.logs), *labels, *held_equal
        )

    def join(
        self, system: System, predictions: Sequence[Predictions], intervals: bool = True
    ) -> Grouped:
        folds = tuple(folds_of(system, self.study))
        output = replace(self.output(folds, predictions, intervals), calibrated=system.calibrated)
        if log := log_of(system, self.study.dataset):
            absent = np.ones(output.resampler.units, dtype=bool)
            absent[log.user] = False  # She never came, or was in another arm of a test.
            output = replace(output, left_out=absent if absent.any() else None, is_log=True)
        return Grouped(output, self.grouping(folds))

    def output(
        self, folds: Sequence[int], predictions: Sequence[Predictions], intervals: bool = True
    ) -> MetricInput:
        scored, negatives = [], []
        for place, (fold, made) in enumerate(zip(folds, predictions, strict=True)):
            if made.scores is not None:
                pairs = self.study.heldout(fold) if made.pairs is None else made.pairs
                scored.append((place, pairs, made.scores))
            if made.negatives:
                negatives.append((place, *made.negatives))
        scores = _pooled(scored, labelled=predictions[0].pairs is None)
        return MetricInput(
            [made.lists for made in predictions if made.lists is not None],
            [_context(self, fold) for fold in folds],
            scores,
            _pooled(scored + negatives, labelled=True) if negatives else scores,
            _resampler(self, self.study.evaluation.resamples if intervals else 0),
        )

    @memoised
    def grouping(self, folds: tuple[int, ...]) -> Grouping:
        study, groups = self.study, self.study.groups
        if not groups.labels:
            return UNGROUPED
        return Grouping(
            groups.name,
            groups.level,
            groups.labels,
            groups.codes,
            np.array([study.fold_groups(fold).codes for fold in folds]) if study.counted else None,
            frozenset(small_groups(study.sizes)),
            self.ratings if groups.level == "rating" else None,
            rests_on_activity="activity" in study.counted,
            controls=self._controls,
            providers=self._providers,
            content=sides.content(study, folds),
            rare=study.rare_groups,
        )

    @cached_property
    def ratings(self) -> Rows:
        data = self.study.dataset
        return Pairs(data.user, data.item, data.relevant).by_user(len(data.user_ids))

    @cached_property
    def raters(self) -> Ints:
        return np.bincount(self.study.dataset.item, minlength=len(self.study.dataset.item_ids))

    @cached_property
    def _providers(self) -> ProviderSet | None:
        return sides.providers(self.study)

    @cached_property
    def _controls(self) -> list[Control]:
        return controls(self.study)

    @cached_property
    def item_labels(self) -> Rows | None:
        return labels_of_items(self.study)


@memoised
def _resampler(joiner: Joiner, count: int) -> Resampler:
    data, seed = joiner.study.dataset, joiner.study.evaluation.seed
    users = len(data.user_ids)
    return Resampler(users, count, seed, pooled=bool(data.logs) or users > POOLED_FROM)


@memoised
def _context(joiner: Joiner, fold: int) -> FoldContext:
    study, data = joiner.study, joiner.study.dataset
    held, users, items = study.heldout(fold), len(data.user_ids), len(data.item_ids)
    truth = history = demand = due = None
    if len(held) < len(data.user):
        activity = joiner.ratings.sizes - np.bincount(held.user, minlength=users)
        raters = joiner.raters - np.bincount(held.item, minlength=items)
        popularity = raters / np.count_nonzero(activity)
        history = History(
            joiner.ratings, ~study.is_heldout(fold), activity, popularity, data.relevant
        )
        due = activity > 0
    if len(held):
        truth = held.take(held.relevant).by_user(users)
        due = truth.sizes > 0
    if len(data.user):
        wanted = data.item[data.relevant] if truth is None else truth.members
        demand = np.bincount(wanted, minlength=items)
    return FoldContext(data.n_items, truth, history, demand, joiner.item_labels, due)


def _pooled(parts: list[tuple[int, Pairs, Floats]], labelled: bool) -> Scores | None:
    """Pool the folds' scores. Each part has a fold's number, its pairs and their scores."""
    return (Scores.pooled(parts, labelled) or None) if parts else None
