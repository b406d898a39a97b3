"""The data of one audit, after reading: plain arrays that speak in indices, never in ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from fairrec.base import Flags, Floats, Ints, Level
from fairrec.data.log import Log
from fairrec.data.notes import Note
from fairrec.data.scale import Scale
from fairrec.data.spec import OutputSpec, Repeats

AttributeKind = Literal["category", "labels", "number", "year", "popularity", "activity"]


@dataclass(frozen=True)
class Attribute:
    """A column that groups can be made from, with one value per user, item or rating.

    `values` is categorical for "category" and "labels" (several labels in a cell), and float for
    "number" and "year". Missing values are NaN. It is None for "popularity" and "activity",
    which are counted from each fold's training rows.
    """

    level: Level
    kind: AttributeKind
    values: pd.Series | None
    suggested: bool = True
    """False for ids, titles, free text and constants, which make no useful groups."""
    merged_away: int = 0
    """How many repeated pairs have no value, because their rows disagree."""


@dataclass(frozen=True)
class Output:
    """The rows of an uploaded system's plain lists or scores, with repeats and gaps included.

    Lists are in file order, and scores in that of user and item.
    """

    user: Ints
    item: Ints
    rank: Floats | None
    score: Floats | None

    def at(self, rows: Ints) -> "Output":
        rank, score = (None if c is None else c[rows] for c in (self.rank, self.score))
        return Output(self.user[rows], self.item[rows], rank, score)


@dataclass(frozen=True)
class Events:
    """Timed ratings before their repeated pairs were merged, for a split by time to start from."""

    pair: Ints
    """For each event, the row of the `Dataset` that it was merged into."""
    rating: Floats
    time: Floats
    attributes: Mapping[str, Attribute]
    """The attributes of ratings, with a value for each event."""
    rule: Repeats
    relevant_from: float | None


@dataclass(frozen=True)
class Dataset:
    """Ratings sorted by user and then item, one row per pair. `build_dataset` makes one.

    Indices follow the sorted ids, so the order of a file's rows changes nothing. The first
    `n_users` users and `n_items` items (the catalogue) have a rating; those after them appear
    only in `outputs`. With no ratings at all, the catalogue is the item file's items, if any.
    """

    user_ids: pd.Index
    item_ids: pd.Index
    item_names: pd.Index
    n_users: int
    n_items: int

    user: Ints
    item: Ints
    relevant: Flags
    time: Floats | None
    heldout: Flags | None
    """The rows that came from a held-out file."""

    feedback: Literal["explicit", "implicit"]
    attributes: Mapping[str, Attribute]
    outputs: Mapping[OutputSpec, Output]

    notes: tuple[Note, ...]
    """All that was merged, dropped or assumed. The disclosure policy says who reads which."""

    hashes: Mapping[str, str]
    """The SHA-256 of each input, by file name."""

    scale: Scale | None = None
    """The values of the rating column, if there is one, before repeated pairs are merged."""

    events: Events | None = None
    """It is set only for timed ratings with repeated pairs and no held-out file."""

    cutoff: float | None = None
    """The last time of training, once `splits.merged_by_side` has fixed it."""

    rating: Floats | None = None
    """Each row's value, for a user's own model. With no rating column, each row counted as 1."""

    logs: Mapping[OutputSpec, Log] = field(default_factory=dict)
    """The files of lists that are logs. They are not among `outputs`."""

    def contents_of(self, output: OutputSpec) -> tuple[object, ...]:
        """Return everything that decides an uploaded system's results, for a cache key."""
        if log := self.logs.get(output):
            return (log.key,)
        return tuple(vars(self.outputs[output]).values())
