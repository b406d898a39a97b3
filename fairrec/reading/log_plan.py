"""Judge from a log's first rows which of its columns to read, and which are attributes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from fairrec.base import InputError, Ints
from fairrec.data import names
from fairrec.data.attributes import gather
from fairrec.data.coded import Coded
from fairrec.data.log_frame import VARYING_SHARE, varying_note
from fairrec.data.notes import File, Note
from fairrec.data.spec import OutputSpec, Reading, Side
from fairrec.reading import contents, padding, times, values
from fairrec.reading.cells import sample
from fairrec.reading.columns import COLUMNS
from fairrec.reading.tables import Table

_SAMPLE_ROWS = 20_000
_OF_THE_EVENT = "|".join([names.TIMES, names.REQUESTS, names.PROPENSITIES])


@dataclass(frozen=True)
class Plan:
    """How to read every part of a log. The first part decides it."""

    reading: Reading
    header: Sequence[str]
    outputs: Sequence[OutputSpec]
    described: Mapping[Side, Sequence[str]]
    """The columns that seem to be attributes."""
    arms: Sequence[str]
    """The columns whose names suggest that they tell systems apart."""
    pads_with_zero: bool
    """True if item 0 only fills up short lists."""
    reads_scores: bool
    """True if the scores order the lists, or mark their padding."""

    @property
    def needed(self) -> set[str]:
        """The names of the columns that have to be read."""
        unused = [] if self.reads_scores else ["score"]
        roles = (getattr(self.reading, role) for role in COLUMNS["lists"] if role not in unused)
        picking = (
            names.find(name, self.header) or name for o in self.outputs for name, _ in o.where
        )
        return set(filter(None, chain(roles, picking, self.arms, *self.described.values())))


def plan_from(
    head: Table,
    reading: Reading,
    outputs: Sequence[OutputSpec],
    taken: Collection[str],
    notes: list[Note],
) -> Plan:
    """Make the plan from a log's first part, `head`.

    A column is no attribute if its name is `taken` by an attribute of another file.
    """
    cells = head.cells[:_SAMPLE_ROWS]
    values.refuse_packed(head, reading.item or "")
    roles = {getattr(reading, role) for role in COLUMNS["lists"]}
    others = [name for name in cells.column_names if name not in roles]
    asker, item = reading.user or reading.request, Coded.of(cells[reading.item]).codes
    user = Coded.of(cells[asker]).codes if asker else np.arange(len(cells))
    # If no user has two rows, any column is constant for each user, and that tells nothing.
    one_row_each = user.max() + 1 == len(cells) > 2 * item.max()
    described: dict[Side, list[str]] = {"user": [], "item": []}
    varying = []
    for name in others:
        if names.plain(name) in taken or names.matching(_OF_THE_EVENT, [name]):
            continue
        column = Coded.of(cells[name])
        of_users = _varies(user, column.codes) <= VARYING_SHARE
        rather_of_items = (
            one_row_each and len(column.distinct) > 1 and not names.matching(names.OF_USERS, [name])
        )
        if not _varies(item, column.codes) and (not of_users or rather_of_items):
            described["item"].append(name)
        elif contents.is_serial(cells[name]):
            continue
        elif of_users:
            described["user"].append(name)
        elif not names.matching(names.SYSTEMS, [name]):
            varying.append(name)
    if varying:
        notes.append(varying_note(File(head.name), varying))
    if reading.time and reading.day_first is None and head.cells[reading.time].type == pa.string():
        # A later part may hold only days up to the 12th.
        day_first = times.is_day_first(sample(head.cells[reading.time]))
        reading = reading.model_copy(update={"day_first": day_first})
    arms = names.matching(names.SYSTEMS, others)
    zero, has_padded_scores = _padding(replace(head, cells=cells), reading)
    reads_scores = bool(reading.score) and (has_padded_scores or not reading.rank)
    return Plan(reading, cells.column_names, outputs, described, arms, zero, reads_scores)


def _padding(head: Table, reading: Reading) -> tuple[bool, bool]:
    """Tell whether short lists are filled up with item 0, and whether with padding scores."""
    score, by_score = None, False
    if reading.score:
        with suppress(InputError):  # Beside ranks, a log's scores need not be numbers.
            score = values.read_numbers(head, reading.score, reading)
            by_score = bool(padding.is_padding_score(score, head.cells[reading.score]).any())
    if not (owner := reading.request or reading.user):
        return False, by_score
    request, item = Coded.of(head.cells[owner]).codes, Coded.of(head.cells[reading.item])
    return padding.pads_with_zero(request, item, score), by_score


def _varies(owner: Ints, codes: Ints) -> float:
    """Among the owners that have several rows, return the share whose rows differ."""
    several = int(np.count_nonzero(np.bincount(owner[owner >= 0]) > 1))
    return len(gather(owner, codes, int(owner.max()) + 1)[1]) / max(several, 1)
