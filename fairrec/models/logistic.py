"""Logistic PMF, and Kamishima and Akaho's independence-enhanced variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fairrec import streams
from fairrec.base import Floats, Ints, Level, PublicError
from fairrec.data.training import Pairs, Training
from fairrec.models.scorer import Fitted, Model, Piece, VectorScorer, dots
from fairrec.models.solver import Parameters, Penalised, Solver
from fairrec.models.terms import TERMS
from fairrec.models.tuning import USUAL_TRIALS, climb
from fairrec.progress import Progress, no_progress
from fairrec.store.keys import fingerprint

NEGATIVES_PER_ROW = 4
TUNING_SWEEPS = 7


@dataclass(frozen=True, eq=False)
class LogisticScorer(VectorScorer):
    """sigmoid(users[set, u] @ items[set, i]), with μ and the biases folded into those rows."""

    users: Floats
    items: Floats
    share: Floats
    """Each parameter set's share of the training rows."""

    @classmethod
    def of(cls, fitted: Parameters, share: Floats) -> Self:
        if not (np.isfinite(fitted.users).all() and np.isfinite(fitted.items).all()):
            raise PublicError("Training diverged. Raise regularization, or lower eta.")
        sets, width = len(fitted.mu), fitted.users.shape[1]
        users = np.insert(fitted.users.reshape(sets, -1, width), 1, 1, axis=2)
        users[:, :, 0] += fitted.mu[:, None]
        return cls(users, np.insert(fitted.items.reshape(sets, -1, width), 0, 1, axis=2), share)

    def logits(self, user: Ints, item: Ints, group: Ints) -> Floats:
        """Return the logit of each (user, item, group). Group -1 uses the last parameter set."""
        sets, n_users, width = self.users.shape
        chosen = np.where(group < 0, np.int32(sets - 1), group) if sets > 1 else np.int32(0)
        users, items = self.users.reshape(-1, width), self.items.reshape(-1, width)
        return dots(users, items, chosen * n_users + user, chosen * self.items.shape[1] + item)

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return self.link(self.logits(pairs.user, pairs.item, pairs.group))

    def pieces(self, training: Training) -> list[Piece]:
        sets, groups = len(self.share), training.groups
        each = [Piece.whole(*tables) for tables in zip(self.users, self.items, strict=True)]
        if sets == 1:
            return each
        if groups.level == "rating":  # an unrated pair has no group, so it gets the mixture
            weighted = self.users * self.share.astype(np.float32)[:, None, None]
            return [Piece.whole(np.hstack(list(weighted)), np.hstack(list(self.items)))]
        if groups.level == "user":
            chosen = groups.codes[: training.n_users] % sets
            return [piece._replace(of_users=chosen == s) for s, piece in enumerate(each)]
        chosen = groups.codes[: training.n_items] % sets
        return [piece._replace(of_items=chosen == s) for s, piece in enumerate(each)]

    def link(self, raw: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scores = 1 / (1 + np.exp(-raw))
        scores[np.isneginf(raw)] = -np.inf
        return scores


class LogisticPMF(Model):
    """score = sigmoid(μ + user bias + item bias + user factors · item factors)"""

    title: ClassVar[str] = "Logistic PMF"
    calibrated: ClassVar[bool] = True

    model: Literal["logistic_pmf"] = "logistic_pmf"
    factors: int = Field(5, ge=1, le=64, description="Length of each user's and item's vector, K")
    regularization: Annotated[float, Field(gt=0)] | Literal["auto"] = Field(
        "auto", description="λ. Chosen on a validation part of the training rows if left empty"
    )
    sweeps: int = Field(12, ge=1, le=2000, description="Passes over users and items")
    negatives: Literal["uniform", "popularity"] = Field(
        "uniform", description="How unseen items are sampled when feedback is implicit"
    )

    def fit(self, training: Training, progress: Progress = no_progress) -> LogisticScorer:
        solver = Solver(self._labelled(training), _shape(training), threads=training.threads)
        ridge = solver.ridge(self._lambda(training), self.factors)
        fitted = solver.fit(self.factors, ridge, self.sweeps, training.seed, progress)
        return LogisticScorer.of(fitted, np.ones(1))

    def tuned(self, training: Training) -> Self:
        if self.regularization != "auto":
            return self
        _require_both_labels(training)
        rows, settings = training.rows, (self.factors, self.negatives)
        about = *_shape(training), training.implicit, training.seed, *settings
        key = fingerprint(rows.user, rows.item, rows.relevant, *about)
        if key not in training.tunings:
            training.tunings[key] = self._best_lambda(training)
        return self.model_copy(update={"regularization": training.tunings[key]})

    def _best_lambda(self, training: Training) -> float:
        smaller, validation = training.validation_split
        solver = Solver(
            self._with_negatives(smaller, smaller.rows), _shape(training), threads=training.threads
        )
        validation = self._with_negatives(training, validation)
        sign = np.where(validation.relevant, np.float32(-1), np.float32(1))

        def likelihood(ridge: float) -> float:
            fitted = solver.fit(self.factors, ridge, TUNING_SWEEPS, training.seed)
            scorer = LogisticScorer.of(fitted, np.ones(1))
            against = sign * scorer.logits(validation.user, validation.item, validation.group)
            losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
            return -float(losses.sum(dtype=np.float64))

        ridge = climb(likelihood, start=4, factor=2)
        # The same ridge suits the full training rows, where it is a slightly smaller λ.
        grown = len(training.rows) / max(len(smaller.rows), 1)
        chosen = ridge / max(solver.ridge(grown, self.factors), 1e-9)
        return float(f"{chosen:.3g}")

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        return 30 * training_rows + 32 * (users + items) * (self.factors + 2)

    def nanoseconds(self, training_rows: int, users: int, items: int) -> float:
        sweeps = self.sweeps + USUAL_TRIALS * TUNING_SWEEPS * (self.regularization == "auto")
        width = self.factors + 1
        return sweeps * (training_rows * (2 + width**2 / 20) + (users + items) * width**3 / 8)

    def nanoseconds_per_list(self, items: int) -> float:
        return min(super().nanoseconds_per_list(items), 500 + 3 * self.factors * items**0.5)

    def _lambda(self, training: Training) -> float:
        return float(self.tuned(training).regularization)

    def _labelled(self, training: Training) -> Pairs:
        _require_both_labels(training)
        return self._with_negatives(training, training.rows)

    def _with_negatives(self, training: Training, rows: Pairs) -> Pairs:
        """Return `rows`, and for implicit feedback some sampled unseen pairs for each of them."""
        if not training.implicit:
            return rows
        like = rows.at(np.repeat(np.flatnonzero(rows.relevant), NEGATIVES_PER_ROW))
        pool = training.rows.item
        if self.negatives == "uniform":
            pool = np.arange(training.n_items, dtype=np.int32)
        rng = streams.rng(training.seed, streams.TRAINING_NEGATIVES, len(rows))
        drawn = rng.choice(pool, len(like))
        return Pairs.joined([rows, training.unseen_pairs(like, drawn)])


class IndependentPMF(LogisticPMF):
    """Logistic PMF with a penalty on the difference between groups' scores.

    The paper gives each group a parameter set of its own. For groups of users, each then gets
    items of its own, so a list gives its user's group away. One shared set does not.
    """

    title: ClassVar[str] = "Independence-enhanced PMF"
    uses_groups: ClassVar[bool] = True

    model: Literal["independent_pmf"] = "independent_pmf"  # type: ignore[assignment]
    eta: float = Field(10, ge=0, le=1e6, description="η, the weight of independence")
    term: Literal["mean", "normal"] = Field(
        "mean", description="Match the groups' mean scores, or their means and variances"
    )
    parameters: Literal["auto", "per_group", "shared"] = Field(
        "auto",
        description="A parameter set per group, as in the paper, or one for all. "
        "Auto: shared for an attribute of users, and otherwise per group",
    )

    def for_attribute_of(self, level: Level) -> Self:
        if self.parameters != "auto":
            return self
        return self.model_copy(update={"parameters": "shared" if level == "user" else "per_group"})

    def fit(self, training: Training, progress: Progress = no_progress) -> LogisticScorer:
        return next(self.fit_path(training, [self.eta], progress))

    def fit_path(
        self,
        training: Training,
        etas: Sequence[float],
        progress: Progress = no_progress,
    ) -> Iterator[LogisticScorer]:
        """Yield a fit for each η. They share all but the last sweeps, and equal separate fits."""
        penalised, rows = self._penalised(training), self._labelled(training)
        solver = Solver(rows, _shape(training), penalised, training.threads)
        ridge = solver.ridge(self._lambda(training), self.factors)
        start = solver.fit(self.factors, ridge, self.sweeps, training.seed, progress)
        for eta in etas:
            fitted = solver.enhance(start, ridge, eta, TERMS[self.term], max(4, self.sweeps // 4))
            yield LogisticScorer.of(fitted, solver.share)

    def _penalised(self, training: Training) -> Penalised:
        groups = training.groups
        if len(groups.labels) < 2:
            raise PublicError("independent_pmf needs groups to compare. Add an [[attribute]].")
        penalised = Penalised(len(groups.labels), bool((groups.codes < 0).any()), training.implicit)
        if self.for_attribute_of(groups.level).parameters == "per_group":
            return penalised
        if groups.level == "rating":
            raise PublicError(
                "Shared parameters need an attribute of users or of items, and this one belongs to "
                'single ratings. Set parameters to "per_group".'
            )
        return penalised._replace(shared_by=(int(groups.level == "item"), groups.codes))

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        sets = groups + 1 if self.parameters == "per_group" else 1
        return super().memory(training_rows, sets * users, sets * items, groups)

    def shared_fit_key(self) -> Self:
        return self.model_copy(update={"eta": 0.0})

    @classmethod
    def fit_all(
        cls, models: Sequence[Self], training: Training, progress: Progress
    ) -> Iterator[Fitted]:
        tuned, etas = models[0].tuned(training), [model.eta for model in models]
        for eta, scorer in zip(etas, tuned.fit_path(training, etas, progress), strict=True):
            yield Fitted(tuned.model_copy(update={"eta": eta}), scorer)

    def baseline(self) -> LogisticPMF:
        return LogisticPMF(**self.model_dump(exclude={"model", "eta", "term", "parameters"}))


def _shape(training: Training) -> tuple[int, int]:
    return training.n_users, training.n_items


def _require_both_labels(training: Training) -> None:
    if not training.implicit and training.rows.relevant.all():
        raise PublicError(
            "Every training rating is relevant, so a logistic model has nothing to tell apart. "
            'Raise relevant_from, or set feedback = "implicit" if these are clicks or plays.'
        )
