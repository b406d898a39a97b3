"""Find what a rating column measures, and from which value a rating is relevant."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairrec.base import Flags, Floats, InputError
from fairrec.data import names
from fairrec.data.notes import Figure, Note, Public
from fairrec.data.question import Question
from fairrec.data.spec import DataSpec, Reading

MAX_STEPS = 21

_THRESHOLDS = {1: 1, 2: 2, 3: 3, 5: 4, 6: 5, 7: 6, 10: 8, 20: 15, 100: 75}
"""The top of a scale -> where its upper quarter starts."""
_RARE_SHARE = 0.02
"""A threshold that fewer ratings reach is not trusted."""


@dataclass(frozen=True)
class Scale:
    """How many ratings have each value. Past `MAX_STEPS` values, bins named by their lower edge."""

    values: tuple[float, ...]
    counts: tuple[int, ...]
    low: float
    high: float
    binned: bool

    @classmethod
    def of(cls, ratings: Floats) -> Self:
        counted = _counted(ratings)
        values, counts = counted.index.to_numpy(), counted.to_numpy()
        low, high, binned = float(values[0]), float(values[-1]), len(values) > MAX_STEPS
        if binned:
            counts, edges = np.histogram(values, MAX_STEPS - 1, weights=counts)
            values = edges[:-1]
        return cls(tuple(values.tolist()), tuple(counts.tolist()), low, high, binned)


def is_relevant(ratings: Floats, relevant_from: float | None) -> Flags:
    """With no threshold, as for implicit feedback, any value above 0 is relevant."""
    return ratings > 0 if relevant_from is None else ratings >= relevant_from


def interpret(
    spec: DataSpec, file: str, column: str, ratings: Floats, notes: list[Note]
) -> DataSpec:
    """The spec with `unrated`, `feedback` and `relevant_from` filled in for these ratings."""
    counted = _counted(ratings)
    unrated = spec.unrated
    if unrated is None:  # A lone -1 below a scale that starts at 1 is not a step on it.
        apart = len(counted) > 3 and counted.index[0] == -1 and counted.index[1] > 0
        unrated = (-1.0,) if apart else ()
    counted = counted.drop(list(unrated), errors="ignore")
    if counted.empty:
        raise InputError(f"{file}: column {column!r} holds no ratings. Choose another column.")

    feedback, threshold = spec.feedback, spec.relevant_from
    if feedback is None:
        feedback = "implicit" if _is_behaviour(column, counted) else "explicit"
    low, high = counted.index[0], counted.index[-1]
    mostly_zero = low == 0 and high > 4 and counted.iloc[0] > counted.iloc[1:].max()
    answered = spec.unrated is not None or spec.reading.get(file, Reading()).zero_is_rating
    if feedback == "explicit" and mostly_zero and not answered:
        raise Question(
            f"{file}: the most common value of column {column!r} is 0 ({counted.max():,} rows), on "
            f'a scale up to {high:g}. Does 0 mean "not rated", or is it the lowest rating?',
            "unrated",
            "Under [data], set unrated = [0] for the first, or unrated = [] for the second.",
        )
    if feedback == "explicit" and threshold is None:
        threshold = _threshold(file, column, counted)
    if not column:
        source = Note("there is no rating column")
    elif feedback == "explicit":
        source = Note(
            "column {!r} runs from {:g} to {:g}", Public(column), Figure(low), Figure(high)
        )
    else:
        source = Note("column {!r} is not a rating scale", Public(column))
    rule = "above 0" if threshold is None else f"of {threshold:g} or more"
    relevant = f"values {rule} are" if column or threshold else "every row is"
    note = Note(
        "{}; read as {} feedback, where {} relevant.", source, Public(feedback), Public(relevant)
    )
    notes.append(note.about(file))
    kept = unrated or spec.unrated
    return spec.model_copy(
        update={"feedback": feedback, "relevant_from": threshold, "unrated": kept}
    )


def _counted(ratings: Floats) -> pd.Series:
    """How often each value occurs, in rising order."""
    values, counts = np.unique(ratings, return_counts=True)
    return pd.Series(counts, values)[~np.isnan(values)]


def _is_behaviour(column: str, counted: pd.Series) -> bool:
    """Counts have a telling name, or a long tail far above their median."""
    values = counted.index.to_numpy()
    if values[0] < 0:
        return False
    if not column or values.tolist() == [1] or names.matching(names.COUNTS, [column]):
        return True
    median = values[np.searchsorted(counted.cumsum(), counted.sum() / 2)]
    return bool((values > 10).sum() > 5 and median <= values[-1] / 5)


def _threshold(file: str, column: str, counted: pd.Series) -> float:
    values = counted.index.to_numpy()
    low, high = values[0], values[-1]
    top = min((top for top in _THRESHOLDS if top >= high), default=None)
    threshold = float(_THRESHOLDS[top]) if top else np.inf
    if top and low < -top / 2 and len(values) > 3:
        threshold = top / 2
    elif top == 1 and len(values) > 3:
        threshold = 0.75
    stray = len(values) > 2 and high > 5 and high - values[-2] > max(2, (high - low) / 2)
    rare = len(values) > 2 and counted[values >= threshold].sum() < _RARE_SHARE * counted.sum()
    if stray or rare or top is None or low < -top:
        raise Question(
            f"{file}: column {column!r} runs from {low:g} to {high:g}, which does not fit a usual "
            "rating scale.",
            "scale",
            'Set relevant_from; or feedback = "implicit" if these are counts; or unrated = […] for '
            'values that mean "not rated".',
        )
    return threshold
