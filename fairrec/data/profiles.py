"""Attributes from a frame with a row for each user, or for each item."""

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Ints
from fairrec.data import ids
from fairrec.data.attributes import AttributeColumn, Values, gather
from fairrec.data.coded import Coded
from fairrec.data.frame import Frame
from fairrec.data.notes import Count, Note, Public
from fairrec.data.spec import Side

_LABELS_FROM_IDS, _LABELS_FROM_SHARE = 3, 0.05


def attributes(
    frame: Frame, side: Side, index: pa.Array, notes: list[Note]
) -> list[AttributeColumn]:
    """Every column but the id, with a value for each id of `index`.

    Where many ids have several values, these are labels. Where few do, they are conflicts.
    """
    key, file = frame.ids(side), frame.name
    if blank := (key.codes < 0).sum():
        notes.append(Note("left out {} with no {}.", Count(blank, "row"), Public(side)).about(file))
    if repeats := len(frame) - blank - len(key.used()):
        notes.append(Note("merged {} of repeated ids.", Count(repeats, "row")).about(file))
    owner, found = ids.indices(key, index), []
    for name in frame.rows.columns.drop(frame.roles[side]):
        values = Values.of(name, frame.rows[name])
        codes, conflicting = gather(owner, values.codes, len(index))
        many = len(conflicting) >= max(_LABELS_FROM_IDS, _LABELS_FROM_SHARE * (codes >= 0).sum())
        who, column = Count(len(conflicting), side), Public(name)
        if many and values.kind in ("category", "labels"):
            notes.append(
                Note("{} have several values of {!r}, as labels.", who, column).about(file)
            )
            values = _as_labels(values, owner, codes)
            codes = values.codes
        elif len(conflicting):
            notes.append(
                Note("{!r} is missing for {} whose rows disagree.", column, who).about(file)
            )
        found.append(AttributeColumn(file, name, values.attribute(name, side, codes)))
    return found


def _as_labels(values: Values, owner: Ints, codes: Ints) -> Values:
    """Each owner's distinct values, joined by `|`."""
    known = (owner >= 0) & (values.codes >= 0)
    rows = pa.table({"owner": owner[known], "text": values.meanings[values.codes[known]]})
    sets = rows.group_by(["owner", "text"]).aggregate([]).sort_by("text")
    cells = sets.group_by("owner", use_threads=False).aggregate([("text", "list")])
    text, codes = Coded.of(pc.binary_join(cells["text_list"], "|")), codes.copy()
    codes[cells["owner"].to_numpy()] = text.codes
    return Values("labels", codes, text.distinct.to_numpy(zero_copy_only=False))
