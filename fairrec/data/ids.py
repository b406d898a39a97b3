"""Turn ids into indices, and check that two files speak of the same users or items."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Ints
from fairrec.data.coded import Coded
from fairrec.data.frame import Frame
from fairrec.data.notes import Figure, File, Note, Public
from fairrec.data.question import Question
from fairrec.data.spec import Side
from fairrec.data.wording import some

_WOULD_MATCH = 0.8
"""The share of ids that another column must hold to be suggested."""
_INT64_DIGITS = 18


def union(parts: Iterable[pa.Array]) -> pa.Array:
    """Return the distinct ids, sorted as text, and first by length if all are digits.

    >>> union([pa.array(["10", "9"]), pa.array(["09", "9"])]).to_pylist()
    ['9', '09', '10']
    """
    ids = pa.chunked_array(list(parts), pa.string()).combine_chunks()
    if not pc.all(pc.ascii_is_decimal(ids)).as_py():
        return ids.unique().sort()
    length = pc.binary_length(ids)
    if pc.max(length).as_py() > _INT64_DIGITS:
        ids = ids.unique().sort()
        return ids.take(pc.sort_indices(pc.binary_length(ids)))
    # A leading 1 keeps the zeros of 007, and numbers sort several times faster than text.
    keys = pc.binary_join_element_wise("1", ids, "").cast(pa.int64()).to_numpy()
    order = np.argsort(keys)
    return ids.take(order[np.diff(keys[order], prepend=0) > 0])


def extended(ids: pa.Array, parts: Iterable[pa.Array]) -> pa.Array:
    """Append to `ids` those of `parts` that it lacks."""
    more = union(parts)
    if not len(ids):
        return more
    return pa.concat_arrays([ids, more.filter(pc.invert(pc.is_in(more, ids)))])


def indices(column: Coded, ids: pa.Array) -> Ints:
    """Return each row's index into `ids`, or -1."""
    return column.spread(pc.index_in(column.distinct, ids).fill_null(-1).to_numpy(), -1)


class Ids(NamedTuple):
    """The distinct ids of one side, in no order, and the frames that they are from."""

    distinct: pa.Array
    frames: Sequence[Frame]

    @classmethod
    def of(cls, frames: Sequence[Frame], side: Side) -> Self:
        used = [frame.ids(side).used() for frame in frames]
        distinct = used[0] if len(used) == 1 else pa.chunked_array(used, pa.string()).unique()
        return cls(distinct, frames)

    @property
    def source(self) -> File:
        return File(*(frame.name for frame in self.frames))


def match(ids: Ids, among: Ids, side: Side, least: float) -> Note:
    """Return a note on how many of `ids` are `among` the others. Too few is an error."""
    found = pc.is_in(ids.distinct, among.distinct)
    matched, total = pc.sum(found).as_py() or 0, len(ids.distinct)
    figures = Figure(matched), Figure(total)
    note = Note(
        "{:,} of the {:,} {}s in {} are in {}", *figures, Public(side), ids.source, among.source
    )
    if matched >= least * total and (matched or not least or not total):
        return Note("{}.", note)
    lacking = some(union([ids.distinct.filter(pc.invert(found))])[:4].to_pylist(), 3)
    present = some(union([among.distinct])[:4].to_pylist(), 3)
    cause = f"Only {note}, which lacks {lacking} and has {present or 'none'}."
    if _share(_bare(ids.distinct), _bare(among.distinct)) > max(least, matched / total):
        cause += " Ids are compared as text, so 007 is not 7."
    elif better := _better_column(ids, among, side):
        cause += f" {better} would match. Check the user and item columns: they may be swapped."
    else:
        cause += f" Check the {side} column of both files."
    raise Question(
        cause, "min_match", "To go on with those that match, lower min_match under [data]."
    )


def _better_column(ids: Ids, among: Ids, side: Side) -> str | None:
    """Look for another column, in the frames of either side, with which the ids would match."""
    for frame in among.frames:
        for name in frame.other_columns:
            if _share(ids.distinct, Coded.of(frame.rows[name]).used()) > _WOULD_MATCH:
                return f"Column {name!r} of {frame.name}"
    other = "item" if side == "user" else "user"
    for frame in ids.frames:
        for name in filter(None, [frame.roles.get(other), *frame.other_columns]):
            values = Coded.of(frame.rows[name]).used()
            # A few small numbers, such as ages, are among any ids that count from 1.
            many = name == frame.roles.get(other) or 2 * len(values) > len(ids.distinct)
            if many and _share(values, among.distinct) > _WOULD_MATCH:
                return f"Column {name!r} of {frame.name}"
    return None


def _share(ids: pa.Array, among: pa.Array) -> float:
    return pc.mean(pc.is_in(ids, among)).as_py() or 0


def _bare(ids: pa.Array) -> pa.Array:
    """Strip case and leading zeros from ids."""
    return pc.utf8_ltrim(pc.utf8_lower(ids), "0")
