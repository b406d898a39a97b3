"""Turn ids into indices, and check that two files speak of the same users or items."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Ints
from fairrec.data.coded import Coded
from fairrec.data.question import Question
from fairrec.data.wording import some


def union(parts: Iterable[pa.Array]) -> pa.Array:
    """The distinct ids, sorted: as numbers if all are digits, and otherwise as text."""
    ids = pa.chunked_array(list(parts), pa.string()).unique()
    keys = {"text": ids}
    if pc.all(pc.ascii_is_decimal(ids)).as_py():
        keys = {"length": pc.binary_length(ids)} | keys
    return ids.take(pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]))


def extended(ids: pa.Array, parts: Iterable[pa.Array]) -> pa.Array:
    """`ids`, followed by those of `parts` that it lacks."""
    more = union(parts)
    return pa.concat_arrays([ids, more.filter(pc.invert(pc.is_in(more, ids)))])


def indices(column: Coded, ids: pa.Array) -> Ints:
    """Each row's place in `ids`, or -1."""
    return column.spread(pc.index_in(column.distinct, ids).fill_null(-1).to_numpy(), -1)


def match(ids: pa.Array, source: str, among: pa.Array, target: str, noun: str, least: float) -> str:
    """A note on how many of one file's ids the other file has. Too few is an error."""
    found = pc.is_in(ids, among)
    matched = pc.sum(found).as_py() or 0
    note = f"{matched:,} of the {len(ids):,} {noun}s in {source} are in {target}"
    if matched < least * len(ids) or (least and len(ids) and not matched):
        lacking = some(ids.filter(pc.invert(found))[:4].to_pylist(), 3)
        present = some(among[:4].to_pylist(), 3)
        raise Question(
            f"Only {note}, which lacks {lacking} and has {present or 'none'}. Check the {noun} "
            "column of both files. Ids are compared as text, so 007 is not 7.",
            "min_match",
            "To go on with those that match, lower min_match under [data].",
        )
    return f"{note}."
