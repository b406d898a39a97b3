"""Join logs to an audit: their ids to its indices, and their other columns to its attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Ints
from fairrec.compute import kernel
from fairrec.data import ids
from fairrec.data.attributes import AttributeColumn, Values, gather
from fairrec.data.coded import Coded
from fairrec.data.frame import Frame
from fairrec.data.log import Log
from fairrec.data.notes import Count, File, Note, Public
from fairrec.data.spec import Side
from fairrec.data.wording import some

VARYING_SHARE = 0.05
"""A column describes users, or items, unless it varies for more than this share of them."""


class Described(NamedTuple):
    """Some rows of a log's other columns, and the user or item that each row is about."""

    owner: Ints
    rows: pd.DataFrame


@dataclass(frozen=True)
class LogFrame:
    """A log that still has its own codes for users and items, which index into `ids`.

    User codes from `len(ids["user"])` on stand for requests with no user id.
    """

    name: str
    log: Log
    ids: Mapping[Side, pa.Array]
    described: Mapping[Side, Described]

    def id_frame(self, side: Side) -> Frame:
        column = Coded(self.ids[side], np.arange(len(self.ids[side]), dtype=np.int32)).for_pandas()
        return Frame(self.name, pd.DataFrame({side: column}), {side: side})


def join(
    frames: Sequence[LogFrame], index: Mapping[Side, pa.Array], notes: list[Note]
) -> tuple[list[Log], pa.Array, list[AttributeColumn]]:
    """Recode the logs to an audit's indices, and find their attributes.

    Returns the logs, the ids of the audit's users followed by those with no id, and the attributes.
    The frames' arrays are too large to copy, so they are changed in place.
    """
    logs, users = [], len(index["user"])
    described: dict[Side, list[Described]] = {"user": [], "item": []}
    for frame in frames:
        place = {
            side: ids.indices(frame.id_frame(side).ids(side), index[side]) for side in described
        }
        own = np.arange(users, users := users + frame.log.anonymous, dtype=np.int32)
        place["user"] = np.append(place["user"], own).astype(np.int32)
        for side, (owner, rows) in frame.described.items():
            described[side].append(Described(np.append(place[side], -1)[owner], rows))
        _recode(frame.log.items, place["item"])
        logs.append(replace(frame.log, user=place["user"][frame.log.user]))
    numbers = pa.array(np.arange(1, users - len(index["user"]) + 1)).cast(pa.string())
    everyone = pa.concat_arrays([index["user"], pc.binary_join_element_wise("no id", numbers, " ")])
    source = File(*(frame.name for frame in frames))
    found = [
        *_attributes(source, "user", described["user"], users, notes),
        *_attributes(source, "item", described["item"], len(index["item"]), notes),
    ]
    return logs, everyone, found


def _attributes(
    source: File, side: Side, parts: list[Described], size: int, notes: list[Note]
) -> list[AttributeColumn]:
    found, varying = [], []
    for name in dict.fromkeys(name for part in parts for name in part.rows):
        holding = [part for part in parts if name in part.rows]
        values = Values.of(name, _stacked([part.rows[name] for part in holding]))
        owner = np.concatenate([part.owner for part in holding])
        codes, conflicting = gather(owner, values.codes, size)
        if len(conflicting) > VARYING_SHARE * (np.count_nonzero(codes >= 0) + len(conflicting)):
            varying.append(name)
            continue
        if len(conflicting):
            who = Count(len(conflicting), side)
            notes.append(
                Note("{}: {!r} is missing for {} whose rows disagree.", source, Public(name), who)
            )
        found.append(AttributeColumn(str(source), name, values.attribute(name, side, codes)))
    if varying:
        notes.append(varying_note(source, varying))
    return found


def varying_note(source: File, columns: Sequence[str]) -> Note:
    return Note(
        "{}: not offered as attributes, since they vary for one user and for one item: {}.",
        source,
        Public(some(columns, 8)),
    )


def _stacked(columns: list[pd.Series]) -> pd.Series:
    """Concatenate the columns, as text unless all hold numbers or all hold dates."""
    if len(columns) == 1:
        return columns[0]
    if {column.dtype.kind for column in columns} in ({"f"}, {"M"}):
        return pd.concat(columns, ignore_index=True)
    coded = map(Coded.of, columns)
    text = pa.chunked_array([pa.array(each.for_pandas()) for each in coded])
    return pd.Series(pd.arrays.ArrowExtensionArray(text))


@kernel()
def _recode(items: Ints, codes: Ints) -> None:
    for request in range(len(items)):
        for slot in range(items.shape[1]):
            if items[request, slot] >= 0:
                items[request, slot] = codes[np.uint32(items[request, slot])]
