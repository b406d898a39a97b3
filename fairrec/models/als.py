"""Alternating least squares from the `implicit` library: a strong maker of lists."""

from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import scipy
from pydantic import Field

from fairrec.base import PublicError
from fairrec.compute import serial_blas
from fairrec.data.training import Training
from fairrec.metrics.accuracy import list_accuracy
from fairrec.models.candidates import Keep
from fairrec.models.scorer import Factors, Model, blocks
from fairrec.models.tuning import USUAL_TRIALS, climb
from fairrec.progress import Progress, checkpoint, no_progress

TUNING_ITERATIONS = 4
TUNING_USERS = 10_000


class ALS(Model):
    """Factorise the binary matrix of relevant training ratings."""

    title: ClassVar[str] = "ALS"

    model: Literal["als"] = "als"
    factors: int = Field(64, ge=1, le=512, description="Length of each user's and item's vector")
    regularization: Annotated[float, Field(gt=0)] | Literal["auto"] = Field(
        "auto", description="Chosen on a validation part of the training rows if left empty"
    )
    alpha: float = Field(2, gt=0, le=1000, description="Weight of a relevant pair against the rest")
    iterations: int = Field(10, ge=1, le=200, description="Passes over users and items")

    def fit(self, training: Training, progress: Progress = no_progress) -> Factors:
        try:  # an optional dependency
            from implicit.cpu.als import AlternatingLeastSquares
            from implicit.recommender_base import ModelFitError
        except ImportError:
            raise PublicError(
                "ALS needs the implicit package, which comes with fairrec up to Python 3.14. "
                "Install it, or choose another model."
            ) from None

        liked = training.liked
        ones = np.ones(len(liked.members), np.float32)
        matrix = scipy.sparse.csr_matrix(
            (ones, liked.members, liked.start), (training.n_users, training.n_items)
        )
        settings = self.tuned(training).model_dump(exclude={"model"})

        def after_iteration(done: int, *_: object) -> None:
            checkpoint()
            progress((done + 1) / self.iterations)

        with serial_blas:
            als = AlternatingLeastSquares(
                **settings, num_threads=training.threads, random_state=training.seed
            )
            try:
                als.fit(matrix, False, after_iteration)
            except ModelFitError:
                raise PublicError(
                    f"Training diverged with regularization {settings['regularization']:g}. "
                    "Try one between 0.1 and 1000, or leave it to be chosen."
                ) from None
        return Factors(als.user_factors, als.item_factors)

    def tuned(self, training: Training) -> Self:
        if self.regularization != "auto":
            return self
        smaller, validation = training.validation_split
        truth = validation.take(validation.relevant).by_user(training.n_users)
        runs = list(blocks(training.n_users, training.n_items))
        sample = runs[:: training.n_users // TUNING_USERS + 1]

        def ndcg(value: float) -> float:
            trial = self.model_copy(
                update={"regularization": value, "iterations": TUNING_ITERATIONS}
            )
            scorer, lists = trial.fit(smaller), np.full((training.n_users, 10), -1, np.int32)
            for users in sample:
                checkpoint()
                lists[users] = scorer.candidates(smaller, users, Keep(10)).items
            return float(np.nansum(list_accuracy(lists, truth)["ndcg"]))

        return self.model_copy(update={"regularization": climb(ndcg, start=10.0, factor=3)})

    def memory(self, training_rows: int, users: int, items: int, groups: int) -> int:
        return 40 * training_rows + 16 * (users + items) * self.factors

    def nanoseconds(self, training_rows: int, users: int, items: int) -> float:
        tuning = USUAL_TRIALS * TUNING_ITERATIONS * (self.regularization == "auto")
        each = self.factors * (training_rows + (users + items) * self.factors / 10)
        return (self.iterations + tuning) * each
