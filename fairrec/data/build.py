"""Build a `Dataset` from typed frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import attributes, ids, log_frame, names, outputs, profiles, ratings
from fairrec.data.attributes import AttributeColumn
from fairrec.data.dataset import Attribute, Dataset, Output
from fairrec.data.frame import Frame
from fairrec.data.ids import Ids
from fairrec.data.log_frame import LogFrame
from fairrec.data.notes import Count, Note
from fairrec.data.repeats import pair_order
from fairrec.data.spec import DataSpec, OutputKind, OutputSpec, Side

SIDES: tuple[Side, Side] = ("user", "item")
_ANY_OVERLAP = 1e-9


@dataclass(frozen=True)
class Frames:
    """All the input of one audit. It needs ratings, held-out rows or a system's output."""

    ratings: Frame | None = None
    heldout: Frame | None = None
    users: Sequence[Frame] = ()
    items: Sequence[Frame] = ()
    outputs: Mapping[OutputSpec, Frame] = field(default_factory=dict)
    logs: Mapping[OutputSpec, LogFrame] = field(default_factory=dict)

    def profiles(self, side: Side) -> Sequence[Frame]:
        return self.users if side == "user" else self.items


def build_dataset(frames: Frames, spec: DataSpec | None = None) -> tuple[Dataset, DataSpec]:
    """Build the dataset, and return it with a spec in which the ratings' meaning is filled in.

    Of `spec`, only the settings count; the names of its files play no part.

    >>> rows = pd.DataFrame({"user": [2, 1, 1], "item": ["a", "a", "b"], "rating": [5, 2, 4]})
    >>> people = pd.DataFrame({"user": [1, 2], "age": [31, 58]})
    >>> frames = Frames(Frame.of("ratings", rows), users=[Frame.of("people", people)])
    >>> dataset, spec = build_dataset(frames)
    >>> dataset.user.tolist(), dataset.relevant.tolist(), spec.relevant_from
    ([0, 0, 1], [False, True, True], 4.0)
    >>> dataset.attributes["age"].values.tolist()
    [31.0, 58.0]
    """
    notes: list[Note] = []
    given = {"ratings": frames.ratings, "heldout": frames.heldout}
    rated = {role: frame for role, frame in given.items() if frame is not None}
    if not rated and not frames.outputs and not frames.logs:
        raise InputError("There are no ratings. Give a ratings file, or a recommender's own lists.")
    systems = {
        output: outputs.select(frame, output, notes).identified(notes)
        for output, frame in frames.outputs.items()
    }
    for output, frame in systems.items():
        outputs.check_one_list_each(frame, output.kind)
    spec, rated = ratings.clean(spec or DataSpec(), rated, notes)
    frames = replace(
        frames, ratings=rated.get("ratings"), heldout=rated.get("heldout"), outputs=systems
    )

    (users, n_users), (items, n_items) = (_index(s, frames, spec.min_match, notes) for s in SIDES)
    index: dict[Side, pa.Array] = {"user": users, "item": items}
    rows = ratings.combine(spec, rated, index, notes)
    logs, everyone, of_logs = log_frame.join([*frames.logs.values()], index, notes)
    found = [
        column
        for side in SIDES
        for frame in frames.profiles(side)
        for column in profiles.attributes(frame, side, index[side], notes)
    ]
    found = [_padded(column, len(everyone)) for column in (*found, *rows.attributes)] + of_logs
    titles = _titles(found, [*frames.items, *rated.values()])
    found += _years(titles, found)
    if "ratings" in rated:
        found.append(AttributeColumn("", "popularity", Attribute("item", "popularity", None)))
        found.append(AttributeColumn("", "activity", Attribute("user", "activity", None)))
    named = attributes.by_name(found, notes)
    if events := rows.events:
        of_ratings = {n: c.name for n, c in named.items() if c.attribute.level == "rating"}
        events = replace(
            events, attributes={n: events.attributes[c] for n, c in of_ratings.items()}
        )

    item_ids = pd.Index(items.to_pandas())
    dataset = Dataset(
        user_ids=pd.Index(everyone.to_pandas()),
        item_ids=item_ids,
        item_names=_item_names(titles, item_ids),
        n_users=n_users,
        n_items=n_items,
        user=rows.user,
        item=rows.item,
        relevant=rows.relevant,
        time=rows.time,
        heldout=rows.heldout,
        feedback=spec.feedback or "implicit",
        attributes={name: column.attribute for name, column in named.items()},
        outputs={output: _output(frame, output.kind, index) for output, frame in systems.items()},
        notes=tuple(dict.fromkeys(notes)),
        hashes={},
        scale=rows.scale,
        events=events,
        rating=rows.rating,
        logs=dict(zip(frames.logs, logs, strict=True)),
    )
    return dataset, spec


def _index(side: Side, frames: Frames, least: float, notes: list[Note]) -> tuple[pa.Array, int]:
    """Return all ids of users or of items, and how many come first as rated or catalogued.

    Each join gets a note, and must find the share `least` of its ids.
    """
    rated = [frame for frame in (frames.ratings, frames.heldout) if frame is not None]
    logs = [log.id_frame(side) for log in frames.logs.values() if len(log.ids[side])]
    systems = [*frames.outputs.values(), *logs]
    if not rated and not systems and frames.profiles(side):
        raise InputError(
            f"{frames.profiles(side)[0].name} describes users, but no log names any. Choose the "
            "log's user column, or do without that file."
        )
    audited = own = Ids.of(rated, side)
    if len(rated) == 2:
        notes.append(ids.match(Ids.of(rated[1:], side), Ids.of(rated[:1], side), side, least))
    for frame in systems if rated else ():
        # A held-out file alone has only a part of the users and items, so any overlap will do.
        enough = min(least, _ANY_OVERLAP) if frames.ratings is None else least
        notes.append(ids.match(Ids.of([frame], side), own, side, enough))

    catalogued = frames.items if frames.ratings is None and side == "item" else ()
    core = ids.union([own.distinct, *(frame.ids(side).used() for frame in catalogued)])
    if frames.ratings is None:
        audited = Ids.of([*rated, *systems], side)
    for frame in frames.profiles(side):
        notes.append(ids.match(audited, Ids.of([frame], side), side, least))
    everyone = ids.extended(core, [frame.ids(side).used() for frame in systems])
    if side == "item" and frames.ratings is not None and frames.items:
        described = Ids.of(frames.items, side)
        if unseen := len(ids.extended(everyone, [described.distinct])) - len(everyone):
            notes.append(
                Note(
                    "{} in {} had neither a rating nor a recommendation. Such items are outside "
                    "the catalogue, so a group that has no others is not audited.",
                    Count(unseen, "item"),
                    described.source,
                )
            )
    return everyone, len(core)


def _padded(column: AttributeColumn, users: int) -> AttributeColumn:
    """Extend a column to all `users`. A log's anonymous users come last, and have no value."""
    attribute = column.attribute
    if attribute.level != "user" or attribute.values is None or len(attribute.values) == users:
        return column
    return column._replace(
        attribute=replace(attribute, values=attribute.values.reindex(range(users)))
    )


def _output(frame: Frame, kind: OutputKind, index: dict[Side, pa.Array]) -> Output:
    user, item = (ids.indices(frame.ids(side), index[side]) for side in SIDES)
    output = Output(user, item, frame.numbers("rank"), frame.numbers("score"))
    # The order of scores says nothing. In this one, an audit can use them without a copy.
    return output.at(pair_order(user, item)) if kind == "scores" else output


def _titles(found: list[AttributeColumn], frames: list[Frame]) -> list[AttributeColumn]:
    """Pick the item attributes that are titles."""
    titles = {(frame.name, frame.roles.get("title")) for frame in frames}
    return [c for c in found if c.attribute.level == "item" and (c.file, c.name) in titles]


def _years(titles: list[AttributeColumn], found: list[AttributeColumn]) -> list[AttributeColumn]:
    """Make an attribute of the years in titles, unless the items already have a year."""
    if names.find("year", (column.name for column in found if column.attribute.level == "item")):
        return []
    dated = ((title.file, attributes.years_in_titles(title.attribute)) for title in titles)
    return [AttributeColumn(file, "year", years) for file, years in dated if years][:1]


def _item_names(titles: list[AttributeColumn], item_ids: pd.Index) -> pd.Index:
    """Return each item's title, or its id if no frame gives one."""
    shown = pd.Series(item_ids)
    for _, _, title in reversed(titles):
        if title.values is not None and title.kind in ("category", "labels"):
            shown = title.values.astype("str").fillna(shown)
    return pd.Index(shown)
