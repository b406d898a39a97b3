"""One job: fit related models on one fold, and take each system's lists and scores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fairrec.audit.spec import System
from fairrec.audit.study import OWN, Study
from fairrec.audit.uploaded import Uploaded, tidy
from fairrec.base import Floats, InputError, Ints
from fairrec.data.spec import OutputSpec
from fairrec.data.training import Pairs, Training
from fairrec.models.scorer import Fitted, Model, Scorer
from fairrec.progress import Progress, no_progress
from fairrec.steps.step import Source, Validation, assemble, hashed_uniform, validate_by_refitting

Wanted = Literal["lists", "scores", "both"]

NO_LISTS = (
    "The scored pairs were picked from the held-out rows, so lists made of them would look far "
    "better than they are, and none are made. For list metrics and reranking, upload each user's "
    "top items, or scores for all items."
)

LEARNING_SHARE = 1 / 3
"""An uploaded system cannot be refitted, so align learns on this share of its users instead."""


@dataclass(frozen=True)
class Predictions:
    """What one system made of one fold."""

    lists: Ints | None
    notes: tuple[str, ...]
    tuned: Model | None = None
    scores: Floats | None = None
    """For the held-out rows in order, or else for `pairs`."""
    pairs: Pairs | None = None
    """What an uploaded system scored, if there are no held-out rows."""
    decoys: tuple[Pairs, Floats] | None = None
    """For implicit feedback: sampled unseen pairs, and their scores."""


# With slots, joblib leaves it inside the task, where Dask can retry it if a worker dies.
@dataclass(frozen=True, slots=True)
class FoldJob:
    fold: int
    systems: Mapping[str, System]
    """All with one file, or with models that are kin."""
    fitted: Mapping[Model, Fitted]
    """What the cache already had."""
    wanted: Wanted


class FoldResult(NamedTuple):
    fold: int
    fitted: dict[Model, Fitted]
    """The new fits only."""
    outcomes: dict[str, Predictions]


class FoldRunner:
    """One fold, on which systems are built and tried."""

    def __init__(
        self, study: Study, fold: int, progress: Progress = no_progress, threads: int = 1
    ) -> None:
        self.study, self.size, self.progress = study, study.evaluation.list_size, progress
        self.training, self.heldout = study.fold(fold, threads)
        self.fitted: dict[Model, Fitted] = {}
        self._uploads: dict[OutputSpec, Uploaded] = {}

    def fit(self, models: Sequence[Model]) -> dict[Model, Fitted]:
        """Fit those of some kin that are not fitted yet."""
        missing = [model for model in dict.fromkeys(models) if model not in self.fitted]
        if not missing:
            return {}
        fits = missing[0].fit_all(missing, self.training, self.progress)
        new = dict(zip(missing, fits, strict=True))
        self.fitted |= new
        return new

    def scorer(self, system: System) -> Scorer:
        if system.model is None:
            upload = self._upload(system)
            self._check_steps(system, upload)
            return self._assemble(lambda _: upload, system, self._rehearse_on_some_users(upload))
        self.fit([system.model])
        tuned, scorer = self.fitted[system.model]

        def source(training: Training) -> Scorer:
            return scorer if training is self.training else tuned.fit(training)

        return self._assemble(source, system, validate_by_refitting)

    def outcome(self, system: System, wanted: Wanted) -> Predictions:
        scorer, training = self.scorer(system), self.training
        peeks = system.scores is not None and self._knows_heldout(self._upload(system))
        lists = None if wanted == "scores" or peeks else scorer.lists(training, self.size)
        remarks = [step.remark(lists, training) for step in system.steps if lists is not None]
        notes = tuple(filter(None, [*remarks, NO_LISTS if peeks else None]))
        if system.model is None:
            outcome = Predictions(lists, self._upload(system).notes + notes)
        else:
            outcome = Predictions(lists, notes, self.fitted[system.model].model)
        if wanted == "lists" or system.lists:
            return outcome
        if system.scores:
            return self._with_uploaded_scores(outcome, system, scorer)
        scores = scorer.reported.pairs(training, self.heldout)
        return replace(outcome, scores=scores, decoys=self._decoys(scorer))

    def _assemble(self, source: Source, system: System, validation: Validation) -> Scorer:
        return assemble(source, system.steps, self.size, validation, self.training)

    def _decoys(self, scorer: Scorer) -> tuple[Pairs, Floats] | None:
        """Implicit feedback has no irrelevant rows, so AUC gets an unseen item beside each."""
        training, held = self.training, self.heldout
        if not training.implicit or not len(held):
            return None
        rng = np.random.default_rng([training.seed, 5, len(held)])
        drawn = rng.integers(training.n_items - training.outside, size=len(held), dtype=np.int32)
        pairs = training.unseen_pairs(held, drawn)
        pairs = pairs.take(held.by_user(training.n_users).find(pairs.user, pairs.item) < 0)
        return pairs, scorer.reported.pairs(training, pairs)

    def _upload(self, system: System) -> Uploaded:
        key = system.output
        assert key is not None
        if key not in self._uploads:
            output = self.study.dataset.outputs[key]
            self._uploads[key] = tidy(output, key.kind, self.training, self.size)
        return self._uploads[key]

    def _knows_heldout(self, upload: Uploaded) -> bool:
        """Whether the pairs to score were picked from the held-out rows, alone or among samples."""
        held, training = self.heldout, self.training
        scored = np.count_nonzero(upload.rows.find(held.user, held.item) >= 0)
        eligible = np.count_nonzero(upload.place >= 0)
        unrated = ((training.n_items - training.seen.sizes) * (upload.rows.sizes > 0)).sum()
        sampled = scored >= max(0.99 * len(held), 100) and eligible < unrated / 2
        return bool(sampled or scored >= max(0.9 * eligible, 20))

    def _check_steps(self, system: System, upload: Uploaded) -> None:
        for step in system.steps:
            if step.learns_from_scores and system.lists:
                raise InputError(f"{step.kind} works on scores. Upload scores instead of lists.")
            if not step.learns_from_scores and system.scores and self._knows_heldout(upload):
                raise InputError(NO_LISTS)
            if not step.learns_from_scores and upload.width(self.training) <= self.size:
                raise InputError(
                    f"{step.kind} needs more candidates than the {self.size} in a list, and no "
                    "user has more. Upload longer lists (say 100 per user), or lower the list size."
                )

    def _judged(self, upload: Uploaded) -> Pairs:
        """The held-out rows, or without any, every pair in the file."""
        if len(self.heldout):
            return self.heldout
        user, item, training = upload.user, upload.rows.members, self.training
        if training.groups.level == "rating":
            group = np.append(training.rows.group, -1)[training.seen.find(user, item)]
        else:
            group = training.groups.codes[user if training.groups.level == "user" else item]
        return Pairs(user, item, np.zeros(len(user), dtype=bool), group)

    def _learners(self, pairs: Pairs) -> np.ndarray:
        return hashed_uniform(pairs.user, np.array(self.training.seed)) < LEARNING_SHARE

    def _rehearse_on_some_users(self, upload: Uploaded) -> Validation:
        def rehearse(_: Source, scorer: Scorer, training: Training) -> tuple[Pairs, Floats]:
            judged = self._judged(upload)
            pairs = judged.take(self._learners(judged))
            return pairs, scorer.pairs(training, pairs)

        return rehearse

    def _with_uploaded_scores(
        self, outcome: Predictions, system: System, scorer: Scorer
    ) -> Predictions:
        judged, notes = self._judged(self._upload(system)), list(outcome.notes)
        scores, decoys = scorer.reported.pairs(self.training, judged), self._decoys(scorer)
        if missing := np.count_nonzero(np.isnan(scores)):
            notes.append(
                f"{missing:,} of {len(scores):,} held-out ratings have no score. "
                "AUC, KS and mean scores describe the others only."
            )
        if any(step.learns_from_scores for step in system.steps):
            scores[self._learners(judged)] = np.nan
            if decoys:
                decoys[1][self._learners(decoys[0])] = np.nan
            notes.append("align learnt on a third of the users. Scores are judged on the rest.")
        pairs = None if len(self.heldout) else judged
        return replace(outcome, scores=scores, pairs=pairs, decoys=decoys, notes=tuple(notes))


def folds_of(system: System, study: Study) -> Sequence[int]:
    return study.folds if system.model else (OWN,)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Say which system an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"System “{name}”: {error}") from None


def run_job(
    study: Study, job: FoldJob, threads: int = 1, progress: Progress = no_progress
) -> FoldResult:
    runner = FoldRunner(study, job.fold, lambda share: progress(share / 2), threads)
    runner.fitted |= job.fitted
    with blaming(next(iter(job.systems))):
        new = runner.fit([s.model for s in job.systems.values() if s.model])
    outcomes = {}
    for name, system in job.systems.items():
        with blaming(name):
            outcomes[name] = runner.outcome(system, job.wanted)
        progress(0.5 + len(outcomes) / len(job.systems) / 2)
    return FoldResult(job.fold, new, outcomes)
