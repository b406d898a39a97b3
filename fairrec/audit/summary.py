"""From a system's outcomes to its aggregates. Nothing in a summary is about one person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairrec.audit.outcomes import Outcome, folds_of
from fairrec.audit.spec import System
from fairrec.audit.study import Study
from fairrec.base import Floats, Ints
from fairrec.data.groups import Groups
from fairrec.data.training import Pairs
from fairrec.metrics import measure
from fairrec.metrics.chance import Dealer, Topic, Trial, trials
from fairrec.metrics.curves import CURVES
from fairrec.metrics.evidence import Backdrop, Evidence, Scores
from fairrec.metrics.intervals import Estimate, Resampler


@dataclass(frozen=True)
class Summary:
    estimates: dict[tuple[str, str], Estimate]
    """By metric and group; the group is empty for the whole population."""
    curves: dict[str, pd.DataFrame]
    trials: dict[Topic, Trial]
    users: int
    """How many users have a list, or else a score."""
    heldout: bool
    notes: tuple[str, ...]

    def get(self, metric: str, group: str = "") -> Estimate | None:
        return self.estimates.get((metric, group))

    def value(self, metric: str, group: str = "") -> float:
        estimate = self.get(metric, group)
        return np.nan if estimate is None else estimate.value


@dataclass(frozen=True, eq=False)
class Lens:
    """How outcomes are looked at: with how many resamples, and with or without small groups.

    Without them, their members count as having no group, so no figure of theirs is ever made.
    """

    study: Study
    resamples: int
    small_groups: bool = True

    @cached_property
    def _recode(self) -> Ints | None:
        """New codes by old, with a last entry for -1. None if nothing changes."""
        kept = ~self.study.sizes["small"].to_numpy(dtype=bool)
        if self.small_groups or kept.all():
            return None
        return np.append(np.where(kept, kept.cumsum() - 1, -1), -1).astype(np.int16)

    @property
    def key(self) -> tuple[object, ...]:
        return self.study.groups_key, self.resamples, self.groups.labels

    @cached_property
    def groups(self) -> Groups:
        return self._groups(self.study.groups)

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(
            len(self.study.dataset.user_ids), self.resamples, self.study.evaluation.seed
        )

    @cached_property
    def _dealer(self) -> Dealer:
        return Dealer(self.groups, self.resamples, self.study.evaluation.seed)

    def summarise(self, system: System, outcomes: Sequence[Outcome]) -> Summary:
        evidence = self.evidence(system, outcomes)
        estimates = {(m.metric, m.group): m.estimate for m in measure(evidence)}
        curves = {
            name: table for name, draw in CURVES.items() if (table := draw(evidence)) is not None
        }
        # A walk's or ALS's scores are only compared within one user's list.
        comparable = system.model is None or system.model.calibrated
        found = trials(evidence, self._dealer, with_scores=comparable)
        if evidence.lists:
            users = int(np.any([lists[:, 0] >= 0 for lists in evidence.lists], axis=0).sum())
        else:
            users = len(np.unique(evidence.scores.user)) if evidence.scores else 0
        notes = dict.fromkeys(note for outcome in outcomes for note in outcome.notes)
        heldout = evidence.backdrops[0].truth is not None
        return Summary(
            estimates, curves, found, users, heldout, (*notes, *_chosen(system, outcomes))
        )

    def evidence(self, system: System, outcomes: Sequence[Outcome]) -> Evidence:
        study, folds = self.study, folds_of(system, self.study)
        everyone = len(study.dataset.user_ids)
        lists = [
            np.pad(o.lists, ((0, everyone - len(o.lists)), (0, 0)), constant_values=-1)
            for o in outcomes
            if o.lists is not None
        ]
        scored = [
            (study.heldout(fold) if o.pairs is None else o.pairs, o.scores)
            for fold, o in zip(folds, outcomes, strict=True)
            if o.scores is not None
        ]
        scores = contest = self._pooled(scored, labelled=outcomes[0].pairs is None)
        if decoys := [o.decoys for o in outcomes if o.decoys]:
            contest = self._pooled(scored + decoys, labelled=True)
        backdrops = [self._backdrop(study.backdrop(fold)) for fold in folds]
        return Evidence(lists, backdrops, scores, contest, self._resampler)

    def _pooled(self, parts: list[tuple[Pairs, Floats]], labelled: bool) -> Scores | None:
        if not parts:
            return None
        pairs, score = Pairs.joined([p for p, _ in parts]), np.concatenate([s for _, s in parts])
        relevant = pairs.relevant if labelled else None
        return Scores.of(pairs.user, pairs.item, self._codes(pairs.group), relevant, score) or None

    def _codes(self, codes: Ints) -> Ints:
        return codes if self._recode is None else self._recode[codes]

    def _groups(self, groups: Groups) -> Groups:
        if self._recode is None:
            return groups
        labels = tuple(
            label for label, code in zip(groups.labels, self._recode, strict=False) if code >= 0
        )
        return replace(groups, labels=labels, codes=self._codes(groups.codes))

    def _backdrop(self, backdrop: Backdrop) -> Backdrop:
        history = backdrop.history
        if history is not None and self._recode is not None:
            history = history[:, self._recode[:-1] >= 0]
        return replace(backdrop, groups=self._groups(backdrop.groups), history=history)


def _chosen(system: System, outcomes: Sequence[Outcome]) -> list[str]:
    """What each "auto" setting came to, and how implicit feedback was given negatives."""
    settings, notes = dict(system.model or ()), []
    for name in (name for name, value in settings.items() if value == "auto"):
        values = ", ".join(dict.fromkeys(f"{getattr(o.tuned, name):.3g}" for o in outcomes))
        notes.append(f"{name} was chosen on validation rows, fold by fold: {values}.")
    if outcomes[0].decoys and "negatives" in settings:
        notes.append(
            "Negatives are sampled uniformly: a score says how likely a pair is, "
            "popularity included."
            if settings["negatives"] == "uniform"
            else "Negatives are sampled by popularity: a score says how much likelier a pair is "
            "than the item's popularity alone would make it."
        )
    return notes
