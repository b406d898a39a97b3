"""The two logistic models as scikit-learn classifiers, for its searches and cross-validation.

Each row of `X` is a user id and an item id; for `IndependentPMF`, also a group. `y` says whether
the pair is relevant. A user or item that was not trained on is scored by what is known of the rest.
"""

from numbers import Integral
from typing import Any, Literal, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from fairrec.audit.spec import parse
from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data import names
from fairrec.data.groups import Groups
from fairrec.data.training import Pairs, Training
from fairrec.models import logistic
from fairrec.sparse import bucket

SWAPPED_ROWS = 20
"""Columns count as swapped if this many rows are known only with user and item exchanged."""


class LogisticPMF(ClassifierMixin, BaseEstimator):
    """Logistic matrix factorisation: sigmoid(μ + biases + user factors · item factors).

    Args:
        factors: The length of each user's and item's vector.
        regularization: λ, or "auto" to choose it on a validation part of the rows.
        sweeps: The number of passes over users and items.
        random_state: The seed of the starting factors and of the validation split.
        n_jobs: The number of threads, or -1 for every core.
    """

    _settings: type[logistic.LogisticPMF] = logistic.LogisticPMF
    _columns = ("user", "item")

    def __init__(
        self,
        factors: int = 5,
        regularization: float | Literal["auto"] = "auto",
        sweeps: int = 12,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = 1,
    ) -> None:
        self.factors, self.regularization, self.sweeps = factors, regularization, sweeps
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to `X`, with one row for each pair, and `y`, with one of two classes for each row."""
        columns = self._split(X)
        self._check_roles(columns)
        codes, self.ids_ = zip(*(pd.factorize(c, sort=True) for c in columns), strict=True)
        label, self.classes_ = pd.factorize(np.asarray(y), sort=True)
        if len(self.classes_) != 2 or len(label) != len(codes[0]) or label.min() < 0:
            raise InputError("y needs one of two classes, relevant or not, for each row of X.")
        if min(codes[0].min(), codes[1].min()) < 0:
            raise InputError("X has a row with no user or no item.")
        # One spare user and item have no rows, and stand for all that are unknown.
        users, items = len(self.ids_[0]) + 1, len(self.ids_[1]) + 1
        group = codes[2] if len(codes) > 2 else np.zeros(len(label))
        rows = Pairs(
            codes[0].astype(np.int32), codes[1].astype(np.int32), label == 1, group.astype(np.int16)
        )
        labels = tuple(map(str, self.ids_[2])) if len(codes) > 2 else ()
        groups = Groups("group", "rating", labels, rows.group)
        training = Training(
            rows.at(bucket(rows.user, users).members),
            users,
            items,
            groups,
            seed=_seed(self.random_state),
            threads=_threads(self.n_jobs),
        )

        settings = {k: v for k, v in self.get_params().items() if k in self._settings.model_fields}
        model = parse(self._settings, settings).tuned(training)
        self.n_features_in_ = len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if given := _names(columns):
            self.feature_names_in_ = np.array(given, dtype=object)
        self.regularization_ = model.regularization
        self.scorer_ = model.fit(training)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the logit of `classes_[1]` for each row of `X`."""
        check_is_fitted(self)
        columns = self._split(X)
        self._check_order(columns)
        user, item, *group = map(_positions, self.ids_, columns)
        if group and group[0].max(initial=0) >= len(self.scorer_.share):
            raise InputError("X has a group that was not there in training.")
        return self.scorer_.logits(user, item, group[0] if group else np.zeros(len(user), np.int16))

    def predict_proba(self, X: Any) -> Floats:
        """Return rows × 2 probabilities, in the order of `classes_`."""
        logits = self.decision_function(X).astype(np.float64)
        relevant = self.scorer_.link(logits)
        return np.column_stack([1 - relevant, relevant])

    def predict(self, X: Any) -> np.ndarray:
        """Return the more probable class for each row of `X`."""
        relevant = self.decision_function(X) > 0
        return self.classes_[relevant.astype(int)]

    def _split(self, X: Any) -> list[pd.Series]:
        frame = pd.DataFrame(X, copy=False)
        if frame.shape[1] != len(self._columns):
            raise InputError(f"X needs these columns, in this order: {', '.join(self._columns)}.")
        return [frame.iloc[:, n] for n in range(frame.shape[1])]

    def _check_roles(self, columns: list[pd.Series]) -> None:
        """Refuse columns whose names say that they are in another order."""
        given = _names(columns)
        for place, role in enumerate(self._columns[:2] if given else ()):
            if (named := names.named(role, given)) and given[place] not in named:
                raise InputError(
                    f"X's columns look swapped: {named[0]!r} should be column {place + 1}. "
                    f"The order is {', '.join(self._columns)}."
                )

    def _check_order(self, columns: list[pd.Series]) -> None:
        """Refuse swapped columns. Their ids would count as unknown, and be scored in silence."""
        fitted, given = list(getattr(self, "feature_names_in_", ())), _names(columns)
        if any(name in fitted and fitted[n] != name for n, name in enumerate(given)):
            raise InputError(
                f"X's columns are swapped: it has {', '.join(given)}, and the model was fitted to "
                f"{', '.join(fitted)}."
            )
        if fitted and fitted == given:
            return

        def known(user: pd.Series, item: pd.Series) -> Flags:
            return user.isin(self.ids_[0]).to_numpy() & item.isin(self.ids_[1]).to_numpy()

        straight, swapped = known(*columns[:2]), known(*columns[1::-1])
        # Small whole numbers are often both users and items, so a few such rows prove nothing.
        lost, won = (swapped & ~straight).sum(), (straight & ~swapped).sum()
        enough = SWAPPED_ROWS if self.ids_[0].isin(self.ids_[1]).any() else 1
        if lost >= enough and lost > SWAPPED_ROWS * won and swapped.mean() > 0.9:
            raise InputError(
                "X's columns look swapped: the first holds items that the model knows, and the "
                f"second users. The order is {', '.join(self._columns)}."
            )


class IndependentPMF(LogisticPMF):
    """Logistic PMF with a parameter set per group, and a penalty on groups' differing scores.

    The other arguments are those of `LogisticPMF`.

    Args:
        eta: η, the weight of the penalty.
        term: "mean" matches the groups' mean scores, and "normal" their variances too.
    """

    _settings = logistic.IndependentPMF
    _columns = ("user", "item", "group")  # type: ignore[assignment]

    def __init__(
        self,
        factors: int = 5,
        regularization: float | Literal["auto"] = "auto",
        eta: float = 10.0,
        term: Literal["mean", "normal"] = "mean",
        sweeps: int = 12,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = 1,
    ) -> None:
        super().__init__(factors, regularization, sweeps, random_state, n_jobs)
        self.eta, self.term = eta, term


def _positions(known: pd.Index, ids: pd.Series) -> Ints:
    """Return each id's position among the known ones, or `len(known)` for a new id."""
    found = known.get_indexer(ids)
    return np.where(found < 0, len(known), found)


def _names(columns: list[pd.Series]) -> list[str]:
    """Return the columns' names, or an empty list unless all of them have one."""
    given = [column.name for column in columns if isinstance(column.name, str)]
    return given if len(given) == len(columns) else []


def _seed(random_state: int | np.random.RandomState | None) -> int:
    generator = check_random_state(random_state)  # also refuses what is no seed
    return int(random_state if isinstance(random_state, Integral) else generator.randint(2**31 - 1))


def _threads(n_jobs: int | None) -> int:
    """Return the number of threads for `n_jobs`, where -1 is every core and None is one."""
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0. Give a number of threads, or -1 for every core.")
    return max(joblib.cpu_count() + 1 + n_jobs, 1) if n_jobs and n_jobs < 0 else n_jobs or 1
