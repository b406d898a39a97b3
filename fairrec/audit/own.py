"""A user's own model: any object with `fit` and `recommend`, which speaks in her ids."""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field, PrivateAttr, model_validator

from fairrec.audit.uploaded import Uploaded, tidy
from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data import ids
from fairrec.data.coded import Coded, as_arrow, as_text, matches
from fairrec.data.dataset import Dataset, Output
from fairrec.data.notes import Note, Public
from fairrec.data.spec import DataSpec, Side
from fairrec.data.training import Pairs, Training
from fairrec.data.wording import some
from fairrec.models.candidates import Candidates, Keep
from fairrec.models.scorer import Model, Scorer
from fairrec.progress import Progress, checkpoint, no_progress

DEPTH = 10
"""A step asks for this many candidates for each place in a list."""

_one_at_a_time = threading.RLock()
"""Folds run on threads, and her code may not be made for that."""


@runtime_checkable
class Recommender(Protocol):
    def fit(self, ratings: pd.DataFrame) -> object:
        """Learn from user, item, rating, relevant, and time if there is one."""

    def recommend(self, users: np.ndarray, k: int) -> pd.DataFrame:
        """user, item, and rank or score: at most `k` items for each of the users."""


class OwnIds(NamedTuple):
    """Each user's and item's id as she wrote it, by index."""

    user: pd.Index
    item: pd.Index

    @classmethod
    def of(cls, dataset: Dataset, data: DataSpec, frames: Mapping[str, pd.DataFrame]) -> Self:
        """Of the types that her DataFrame had. From a file, whole numbers if all are, or text."""

        def typed(side: Side, text: pd.Index) -> pd.Index:
            columns = [
                frames[name].rename(columns=str).get(getattr(data.reading[name], side))
                for name in (data.ratings, data.heldout)
                if name and name in frames
            ]
            if columns and all(isinstance(column, pd.Series) for column in columns):
                values = pd.Index(np.asarray(pd.concat(columns).dropna().unique()))
                found = pd.Index(_as_text(values).to_pandas()).get_indexer_for(text)
                if len(found) == len(text) and (found >= 0).all():
                    return values[found]
            whole = matches(pa.array(text), r"^(0|-?[1-9]\d{0,17})$").all()
            return text.astype(np.int64) if whole else text

        users, items = dataset.user_ids[: dataset.n_users], dataset.item_ids[: dataset.n_items]
        return cls(typed("user", users), typed("item", items))


class OwnModel(Model):
    """Her object, which is never fitted itself: each fold gets a copy."""

    title: ClassVar[str] = "Your own model"

    model: Literal["own"] = "own"
    name: str
    source: Any = Field(None, exclude=True, repr=False)
    """A `Recommender`, or a function that makes one."""
    _ids: OwnIds = PrivateAttr()

    @model_validator(mode="after")
    def _from_python(self) -> Self:
        if self.source is None:
            raise ValueError(
                f"{self.name} is a Python object, which a spec cannot hold. Pass it to run_audit, "
                "or give its lists as a file"
            )
        return self

    @classmethod
    def of(cls, system: str, source: object) -> Self:
        if not (isinstance(source, Recommender) or _is_factory(source)):
            lacking = " or ".join(m for m in ("fit", "recommend") if not hasattr(source, m))
            raise InputError(
                f"System “{system}” must be a table of settings, such as {{'lists': frame}}, or an "
                f"object with fit(ratings) and recommend(users, k). This {type(source).__name__} "
                f"has no {lacking}."
            )
        return cls(name=getattr(source, "__name__", type(source).__name__), source=source)

    def use_ids(self, dataset: Dataset, data: DataSpec, frames: Mapping[str, pd.DataFrame]) -> None:
        self._ids = OwnIds.of(dataset, data, frames)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OwnModel) and other.source is self.source

    def __hash__(self) -> int:
        return id(self.source)

    def fit(self, training: Training, progress: Progress = no_progress) -> Scorer:
        raise NotImplementedError("it needs ids and values: call fit_to")

    def fit_to(self, dataset: Dataset, rows: Ints, training: Training, size: int) -> "OwnScorer":
        """`rows` are the dataset's rows that `training` holds."""
        columns = {
            "user": self._ids.user[dataset.user[rows]],
            "item": self._ids.item[dataset.item[rows]],
            "rating": 1.0 if dataset.rating is None else dataset.rating[rows].astype(np.float64),
            "relevant": dataset.relevant[rows],
        }
        if dataset.time is not None:
            columns["time"] = pd.to_datetime(dataset.time[rows], unit="s", utc=True)
        with _calling(f"{self.name}.fit"):
            fitted = self._fresh()
            fitted.fit(pd.DataFrame(columns))
            scorer = OwnScorer(fitted, self.name, self._ids, size)
            scorer.shown(training)
        return scorer

    def _fresh(self) -> Recommender:
        if _is_factory(self.source):
            if not isinstance(made := self.source(), Recommender):
                raise InputError(f"{self.name}() must return an object with fit and recommend.")
            return made
        try:
            return copy.deepcopy(self.source)
        except Exception as error:
            raise InputError(
                f"Each fold needs its own copy of the {self.name}, and it cannot be copied "
                f"({error}). Pass a function that makes a new one instead."
            ) from error


@dataclass(frozen=True)
class OwnScorer(Scorer):
    """A fitted copy. Its lists are treated as uploaded ones; for steps it is asked for longer."""

    fitted: Recommender
    name: str
    ids: OwnIds
    size: int
    _asked: dict[int, Uploaded] = field(default_factory=dict)

    def shown(self, training: Training) -> Uploaded:
        return self._top(training, self.size)

    def deep(self, training: Training) -> Uploaded:
        known = training.n_items - len(training.unrated_items)
        return self._top(training, max(min(DEPTH * self.size, known), self.size))

    def lists(self, training: Training, size: int) -> Ints:
        return self.shown(training).lists(training, size)

    def pairs(self, training: Training, pairs: Pairs) -> Floats:
        return self.deep(training).pairs(training, pairs)

    def candidates(self, training: Training, users: slice, keep: Keep | None) -> Candidates:
        return self.deep(training).candidates(training, users, keep)

    def width(self, training: Training) -> int:
        return self.deep(training).width(training)

    def _top(self, training: Training, k: int) -> Uploaded:
        if k not in self._asked:
            known = training.seen.sizes > 0
            parts, notes = [self._output(self._recommend(known, k), known)], []
            try:
                if not known.all() and len(lists := self._recommend(~known, k)):
                    parts.append(self._output(lists, ~known))
            except Exception as error:  # many models cannot serve a user whom they never saw
                notes.append(
                    Note(
                        "Users with no training rows have no list: for them, {}.recommend "
                        "failed with {}.",
                        Public(self.name),
                        Public(type(error).__name__),
                    )
                )
            checkpoint()
            made = tidy(_stacked(parts), "lists", training, self.size)
            self._asked[k] = replace(made, notes=(*made.notes, *notes))
        return self._asked[k]

    def _recommend(self, users: Flags, k: int) -> Any:
        with _calling(f"{self.name}.recommend"):
            return self.fitted.recommend(self.ids.user[users].to_numpy(copy=True), k)

    def _output(self, lists: Any, asked: Flags) -> Output:
        """What `recommend` returned, in indices, if it is a list for users who were asked for."""

        def refusal(cause: str) -> InputError:
            return InputError(f"{self.name}.recommend {cause}")

        wanted = "a DataFrame with the columns user, item, and rank or score"
        if not isinstance(lists, pd.DataFrame):
            raise refusal(f"must return {wanted}, and returned a {type(lists).__name__}.")
        columns = set(lists.columns)
        if not ({"user", "item"} <= columns and columns & {"rank", "score"}):
            raise refusal(f"must return {wanted}. It has: {some(map(str, lists)) or 'none'}.")
        if lists.empty or not lists.columns.is_unique:
            raise refusal("returned no rows." if lists.empty else "returned a column twice.")

        found = {}
        for side, known in self.ids._asdict().items():
            column = lists[side]
            if column.isna().any():
                raise refusal(f"returned a row with no {side}. Leave such rows out.")
            if not pd.api.types.is_scalar(column.iloc[0]):
                raise refusal(f"returned several {side}s in a cell. Give each a row (explode).")
            found[side] = index = ids.indices(Coded.of(column), _as_text(known))
            strange = (index < 0) | (~asked[index] if side == "user" else False)
            if strange.any():
                where = "were not asked for" if side == "user" else "are not in the ratings"
                examples = some(map(str, column[strange].unique()), 3)
                raise refusal(
                    f"returned {side}s that {where}: {examples}. "
                    f"Return the ids that fit was given, such as {known[0]}, and not positions."
                )
        try:
            rank, score = (
                lists[name].to_numpy(np.float64, na_value=np.nan) if name in columns else None
                for name in ("rank", "score")
            )
        except (TypeError, ValueError):
            raise refusal("returned a rank or score that is not a number.") from None
        if rank is not None and lists.dropna(subset="rank").duplicated(["user", "rank"]).any():
            raise refusal("gave a user two items at one rank. Number each user's list from 1.")
        return Output(found["user"], found["item"], rank, score)


def _stacked(parts: list[Output]) -> Output:
    """A rank or score is kept if every part has it."""

    def column(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        return None if any(part is None for part in values) else np.concatenate(values)

    return Output(*map(column, ("user", "item", "rank", "score")))


def _is_factory(source: object) -> bool:
    return isinstance(source, type) or (callable(source) and not hasattr(source, "fit"))


def _as_text(values: pd.Index) -> pa.Array:
    return as_text(as_arrow(values).combine_chunks())


@contextmanager
def _calling(what: str) -> Iterator[None]:
    """Her own exceptions keep their type and traceback."""
    with _one_at_a_time:
        checkpoint()
        try:
            yield
        except Exception as error:
            if not isinstance(error, InputError) and not hasattr(error, "__notes__"):
                error.add_note(f"fairrec was calling {what} on one fold.")
            raise


def as_table(name: str, system: Any) -> dict[str, Any]:
    """A system that was given in Python, as a table of the spec."""
    table = dict(system) if isinstance(system, Mapping) else {"model": system}
    model = table.get("model")
    if isinstance(system, Mapping) and isinstance(model, str | Mapping | None):
        return table
    return table if isinstance(model, Model) else table | {"model": OwnModel.of(name, model)}


def outside_code(*parts: object) -> tuple[int, ...]:
    """What tells apart, within this process, the models and steps whose code is not fairrec's.

    No key can show that such code is unchanged, so what it makes must not outlive an audit.
    """
    sources = (part.source if isinstance(part, OwnModel) else type(part) for part in parts if part)
    return tuple(
        id(source)
        for source in sources
        if not (isinstance(source, type) and source.__module__.startswith("fairrec."))
    )
