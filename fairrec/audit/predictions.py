"""One job: fit related models on one fold, and take each system's lists and scores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fairrec import streams
from fairrec.audit.own import OwnModel, OwnScorer
from fairrec.audit.sampled import NO_LISTS, picked_from_heldout
from fairrec.audit.spec import System
from fairrec.audit.study import UPLOADED, Fold, Study
from fairrec.audit.uploaded import Uploaded, tidy
from fairrec.base import Flags, Floats, InputError, PublicError
from fairrec.data.notes import Figure, Note
from fairrec.data.spec import OutputSpec
from fairrec.data.training import Pairs, Training
from fairrec.metrics.input import Lists
from fairrec.models.scorer import Fitted, Model, Scorer
from fairrec.progress import Progress, no_progress
from fairrec.shipping.rules import hashed_uniform
from fairrec.steps.step import Source, Validation, assemble, validate_by_refitting

Wanted = Literal["lists", "scores", "both"]

LEARNING_SHARE = 1 / 3
"""An uploaded system cannot be refitted, so align learns on this share of its users instead."""


@dataclass(frozen=True)
class Predictions:
    """What one system made of one fold. No groups are in it: they join when it is measured."""

    lists: Lists | None
    notes: tuple[Note, ...]
    tuned: Model | None = None
    scores: Floats | None = None
    """For the held-out rows in order, or else for `pairs`."""
    pairs: Pairs | None = None
    """What an uploaded system scored, if there are no held-out rows."""
    negatives: tuple[Pairs, Floats] | None = None
    """For implicit feedback: sampled unseen pairs, and their scores."""


@dataclass(frozen=True, slots=True)
class FoldJob:
    fold: int
    systems: Mapping[str, System]
    """All with one file, or with models that can share a fit."""
    fitted: Mapping[Model, Fitted]
    """What the cache already had."""
    wanted: Wanted


class FoldResult(NamedTuple):
    fold: int
    fitted: dict[Model, Fitted]
    """The new fits only."""
    predictions: dict[str, Predictions]


class FoldRunner:
    """One fold, on which systems are built and tried."""

    def __init__(
        self, study: Study, fold: int, progress: Progress = no_progress, threads: int = 1
    ) -> None:
        self.study, self.fold, self.progress = study, fold, progress
        self.size = study.evaluation.list_size
        self.plain = study.fold(fold, threads)
        self.fitted: dict[Model, Fitted] = {}
        self._uploads: dict[OutputSpec, Uploaded] = {}

    def rows_for(self, part: System | Model) -> Fold:
        """The fold, with groups only if this system or model uses them."""
        return self._grouped if part.uses_groups else self.plain

    @cached_property
    def _grouped(self) -> Fold:
        return self.study.with_groups(self.fold, self.plain)

    def fit(self, models: Sequence[Model]) -> dict[Model, Fitted]:
        """Fit those that are not fitted yet. They must have one `shared_fit_key`."""
        missing = [model for model in dict.fromkeys(models) if model not in self.fitted]
        if not missing:
            return {}
        if isinstance(missing[0], OwnModel):
            fits: Iterator[Fitted] = map(self._fit_own, missing)
        else:
            fits = missing[0].fit_all(missing, self.rows_for(missing[0]).training, self.progress)
        new = dict(zip(missing, fits, strict=True))
        self.fitted |= new
        return new

    def _fit_own(self, model: Model) -> Fitted:
        assert isinstance(model, OwnModel)
        rows = np.flatnonzero(~self.study.is_heldout(self.fold))
        return Fitted(model, model.fit_to(self.study.dataset, rows, self.plain.training, self.size))

    def scorer(self, system: System) -> Scorer:
        training = self.rows_for(system).training
        if system.model is None:
            self._check_steps(system, self.upload(system))
            return self.refit(system, self.upload(system), training)
        self.fit([system.model])
        tuned, scorer = self.fitted[system.model]
        if isinstance(scorer, OwnScorer):
            self._check_own_steps(system, scorer)

        def source(rows: Training) -> Scorer:
            return scorer if rows is training else tuned.fit(rows)

        return assemble(source, system.steps, self.size, validate_by_refitting, training)

    def refit(self, system: System, candidates: Scorer, training: Training) -> Scorer:
        """An uploaded system's steps, fitted to these candidates as rules that can be shipped."""
        validation = self._validate_on_some_users(system)
        keys = self.study.user_keys if system.steps else None
        return assemble(lambda _: candidates, system.steps, self.size, validation, training, keys)

    def predict(self, system: System, wanted: Wanted) -> Predictions:
        scorer, (training, heldout) = self.scorer(system), self.rows_for(system)
        notes = list(self._notes_on_input(system))
        lists = None
        if self.is_sampled(system):
            notes.append(Note(NO_LISTS))
        elif wanted != "scores":
            items = scorer.lists(training, self.size)
            notes += filter(None, (step.remark(items, training) for step in system.steps))
            lists = Lists.one_each(items, len(self.study.dataset.user_ids))
        tuned = self.fitted[system.model].model if system.model else None
        predictions = Predictions(lists, tuple(notes), tuned)
        if wanted == "lists" or system.lists or isinstance(system.model, OwnModel):
            return predictions
        if system.scores:
            return self._with_uploaded_scores(predictions, system, scorer)
        scores = scorer.reported.pairs(training, heldout)
        return replace(predictions, scores=scores, negatives=self._negatives(system, scorer))

    def _notes_on_input(self, system: System) -> tuple[Note, ...]:
        if system.model is None:
            return self.upload(system).notes
        if not isinstance(scorer := self.fitted[system.model].scorer, OwnScorer):
            return ()
        notes = scorer.shown(self.plain.training).notes
        if len(self.study.folds) == 1:
            return notes
        # Each fold has counts of its own, and equal notes are said once.
        return tuple(note.uncounted() for note in notes)

    def _negatives(self, system: System, scorer: Scorer) -> tuple[Pairs, Floats] | None:
        """Implicit feedback has no irrelevant rows, so AUC gets an unseen item beside each."""
        training, held = self.rows_for(system)
        if not training.implicit or not len(held):
            return None
        rng = streams.rng(training.seed, streams.HELDOUT_NEGATIVES, len(held))
        drawn = rng.integers(training.n_items - training.outside, size=len(held), dtype=np.int32)
        pairs = training.unseen_pairs(held, drawn)
        pairs = pairs.take(held.by_user(training.n_users).find(pairs.user, pairs.item) < 0)
        return replace(pairs, given_groups=None), scorer.reported.pairs(training, pairs)

    def upload(self, system: System) -> Uploaded:
        key = system.output
        assert key is not None
        if key not in self._uploads:
            output = self.study.dataset.outputs[key]
            self._uploads[key] = tidy(output, key.kind, self.plain.training, self.size)
        return self._uploads[key]

    def is_sampled(self, system: System) -> bool:
        return bool(system.scores) and picked_from_heldout(self.upload(system), *self.plain)

    def _check_steps(self, system: System, upload: Uploaded) -> None:
        for step in system.steps:
            if step.learns_from_scores and system.lists:
                raise PublicError(f"{step.kind} works on scores. Upload scores instead of lists.")
            if not step.learns_from_scores and self.is_sampled(system):
                raise PublicError(NO_LISTS)
            if not step.learns_from_scores and upload.width(self.plain.training) <= self.size:
                raise PublicError(
                    f"{step.kind} needs more candidates than the {self.size} in a list, and no "
                    "user has more. Upload longer lists (say 100 per user), or lower the list size."
                )

    def _check_own_steps(self, system: System, scorer: OwnScorer) -> None:
        for step in system.steps:
            if step.learns_from_scores:
                raise PublicError(f"{step.kind} works on scores, and your own model gives lists.")
            if scorer.width(self.plain.training) <= self.size:
                raise PublicError(
                    f"{step.kind} needs more candidates than the {self.size} in a list, and "
                    f"{scorer.name}.recommend returned no more when it was asked for a larger k."
                )

    def _judged(self, system: System) -> Pairs:
        """The held-out rows, or without any, every pair in the file."""
        upload, (training, heldout) = self.upload(system), self.rows_for(system)
        if len(heldout):
            return heldout
        user, item, groups = upload.user, upload.rows.members, training.groups
        pairs = Pairs(user, item, np.zeros(len(user), dtype=bool))
        if not groups.labels:
            return pairs
        if groups.level == "rating":
            codes = np.append(training.rows.group, -1)[training.seen.find(user, item)]
        else:
            codes = groups.codes[user if groups.level == "user" else item]
        return replace(pairs, given_groups=codes)

    def _learners(self, pairs: Pairs) -> Flags:
        return hashed_uniform(pairs.user, np.array(self.plain.training.seed)) < LEARNING_SHARE

    def _validate_on_some_users(self, system: System) -> Validation:
        def validate(_: Source, scorer: Scorer, training: Training) -> tuple[Pairs, Floats]:
            judged = self._judged(system)
            pairs = judged.take(self._learners(judged))
            return pairs, scorer.pairs(training, pairs)

        return validate

    def _with_uploaded_scores(
        self, predictions: Predictions, system: System, scorer: Scorer
    ) -> Predictions:
        judged, notes = self._judged(system), list(predictions.notes)
        scores = scorer.reported.pairs(self.rows_for(system).training, judged)
        negatives = self._negatives(system, scorer)
        if missing := np.count_nonzero(np.isnan(scores)):
            notes.append(
                Note(
                    "{:,} of {:,} held-out ratings have no score. "
                    "AUC, KS and mean scores describe the others only.",
                    Figure(missing),
                    Figure(len(scores)),
                )
            )
        if any(step.learns_from_scores for step in system.steps):
            scores[self._learners(judged)] = np.nan
            if negatives:
                negatives[1][self._learners(negatives[0])] = np.nan
            notes.append(
                Note("align learnt on a third of the users. Scores are judged on the rest.")
            )
        pairs = None if len(self.plain.heldout) else replace(judged, given_groups=None)
        return replace(
            predictions, scores=scores, pairs=pairs, negatives=negatives, notes=tuple(notes)
        )


def folds_of(system: System, study: Study) -> Sequence[int]:
    return study.folds if system.model else (UPLOADED,)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Say which system an error is about."""
    try:
        yield
    except PublicError as error:  # The name of a system with few users may say who they are.
        raise PublicError(f"System “{name}”: {error}", error.public) from None
    except InputError as error:
        raise InputError(f"System “{name}”: {error}") from None


def run_job(
    study: Study, job: FoldJob, threads: int = 1, progress: Progress = no_progress
) -> FoldResult:
    runner = FoldRunner(study, job.fold, lambda share: progress(share / 2), threads)
    runner.fitted |= job.fitted
    with blaming(next(iter(job.systems))):
        new = runner.fit([s.model for s in job.systems.values() if s.model])
    predictions = {}
    for name, system in job.systems.items():
        with blaming(name):
            predictions[name] = runner.predict(system, job.wanted)
        progress(0.5 + len(predictions) / len(job.systems) / 2)
    return FoldResult(job.fold, new, predictions)
