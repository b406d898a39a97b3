"""Join the ratings and the held-out rows into one sorted set of pairs."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data import ids, names
from fairrec.data.attributes import AttributeColumn, Values, gather, years_of_times
from fairrec.data.dataset import Attribute, Events
from fairrec.data.frame import Frame
from fairrec.data.notes import Count, File, Note, Public
from fairrec.data.question import Question
from fairrec.data.repeats import RULES, Merged, merge
from fairrec.data.scale import Scale, interpret, is_relevant
from fairrec.data.spec import DataSpec, Side


@dataclass(frozen=True)
class Ratings:
    """The fields of a `Dataset` that come from its ratings and held-out rows."""

    user: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    item: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    relevant: Flags = field(default_factory=lambda: np.empty(0, dtype=bool))
    time: Floats | None = None
    heldout: Flags | None = None
    scale: Scale | None = None
    attributes: list[AttributeColumn] = field(default_factory=list)
    events: Events | None = None
    """Its attributes are still keyed by the names of their columns."""
    rating: Floats | None = None


def clean(
    spec: DataSpec, frames: dict[str, Frame], notes: list[Note]
) -> tuple[DataSpec, dict[str, Frame]]:
    """Settle from the first frame what the ratings mean, and leave out rows with none."""
    frames = {role: _timed(frame, notes).identified(notes) for role, frame in frames.items()}
    if not frames:
        return spec, frames
    first = next(iter(frames.values()))
    spec = interpret(spec, first.name, first.roles.get("rating", ""), _ratings(first), notes)
    timed = "time" in first.roles
    if spec.repeats == "latest" and not timed:
        raise Question(
            f"Keeping the latest of repeated pairs needs times, and {first.name} has none.",
            "repeats",
            'Choose its time column, or set repeats to "mean", "max" or "sum".',
        )
    usual = "sum" if spec.feedback == "implicit" else "latest" if timed else "mean"
    spec = spec.model_copy(update={"repeats": spec.repeats or usual})
    return spec, {role: _rated(spec, frame, notes) for role, frame in frames.items()}


def combine(
    spec: DataSpec, frames: dict[str, Frame], index: dict[Side, pa.Array], notes: list[Note]
) -> Ratings:
    """Join the frames "ratings" and "heldout", of which either may be absent.

    A pair that is in both is held out only.
    """
    if not frames:
        return Ratings()
    parts = {role: _merge(spec, frame, index, notes) for role, frame in frames.items()}
    pick = _overlay(frames, parts, notes) if len(parts) == 2 else None

    def stack(columns: Iterable[np.ndarray]) -> np.ndarray:
        return next(iter(columns)) if pick is None else np.concatenate(list(columns))[pick]

    key, width = stack(part.key for part in parts.values()), len(index["item"])
    user, item = (key // width).astype(np.int32), (key % width).astype(np.int32)
    relevant = stack(_relevant(spec, role, frames, part, notes) for role, part in parts.items())
    heldout = time = None
    if "heldout" in parts:
        heldout = stack(np.full(len(part.key), role == "heldout") for role, part in parts.items())
    if any(part.time is not None for part in parts.values()):
        time = stack(p.key * np.nan if p.time is None else p.time for p in parts.values())

    first, found = next(iter(frames.values())), []
    for name in first.other_columns:
        values, by_part = _values(name, frames)
        attribute = _of_users_or_items(name, values, by_part, parts, index)
        if attribute is None:
            codes, conflicts = zip(*(parts[r].codes(by_part[r]) for r in parts), strict=True)
            attribute = values.attribute(name, "rating", stack(codes))
            if lost := sum(conflicts):
                attribute = replace(attribute, merged_away=lost)
                note = Note(
                    "merging removed {!r} from {} whose rows disagree.",
                    Public(name),
                    Count(lost, "pair"),
                )
                notes.append(note.about(first.name))
        found.append(AttributeColumn(first.name, name, attribute))
    if time is not None and (years := years_of_times(time)):
        found.append(AttributeColumn(first.name, first.roles.get("time", "time"), years))
    scale = Scale.of(_ratings(first)) if "rating" in first.roles else None
    events = None if "heldout" in parts else _events(spec, first, parts["ratings"], found)
    return Ratings(
        user=user,
        item=item,
        relevant=relevant,
        time=time,
        heldout=heldout,
        scale=scale,
        attributes=found,
        events=events,
        rating=_compact(stack(part.rating for part in parts.values())),
    )


def _compact(values: Floats) -> Floats:
    """Cast values to the narrowest float that changes none of them."""
    for kind in (np.float16, np.float32):
        with np.errstate(over="ignore"):
            if np.array_equal(narrow := values.astype(kind), values):
                return narrow
    return values


def _ratings(frame: Frame) -> Floats:
    """Return each row's rating, which is 1 if there is no rating column."""
    ratings = frame.numbers("rating")
    return np.ones(len(frame)) if ratings is None else ratings


def _timed(frame: Frame, notes: list[Note]) -> Frame:
    """Drop the frame's time column if it never varies."""
    times = frame.numbers("time")
    if times is None or np.fmin.reduce(times) < np.fmax.reduce(times):
        return frame
    roles = dict(frame.roles)
    column = roles.pop("time")
    note = Note("column {!r} never varies, so it gives no times.", Public(column))
    notes.append(note.about(frame.name))
    return Frame(frame.name, frame.rows.drop(columns=column), roles)


def _rated(spec: DataSpec, frame: Frame, notes: list[Note]) -> Frame:
    """Keep the rows that have a rating."""
    if "rating" not in frame.roles:
        return frame
    frame = frame.without(np.isnan(_ratings(frame)), "no rating", notes)
    if not spec.unrated:
        return frame
    marks = " or ".join(f"{value:g}" for value in spec.unrated)
    reason = f'{marks}, taken to mean "not rated"'
    return frame.without(np.isin(_ratings(frame), spec.unrated), reason, notes)


def _merge(spec: DataSpec, frame: Frame, index: dict[Side, pa.Array], notes: list[Note]) -> Merged:
    key = ids.indices(frame.ids("user"), index["user"]).astype(np.int64)
    key *= len(index["item"])
    key += ids.indices(frame.ids("item"), index["item"])
    time = frame.numbers("time")
    rule = "mean" if spec.repeats == "latest" and time is None else spec.repeats or "mean"
    merged = merge(key, _ratings(frame), time, rule)
    if extra := len(key) - len(merged.key):
        note = Note(
            "merged {} of repeated user–item pairs, by {}.",
            Count(extra, "row"),
            Public(RULES[rule]),
        )
        notes.append(note.about(frame.name))
    return merged


def _overlay(frames: dict[str, Frame], parts: dict[str, Merged], notes: list[Note]) -> Ints:
    """Pick, from the two frames' pairs laid end to end, those that make the sorted whole."""
    train, test = frames["ratings"].name, frames["heldout"].name
    ratings, heldout = parts["ratings"].key, parts["heldout"].key
    both = np.isin(ratings, heldout, assume_unique=True)
    if both.all():
        raise InputError(
            f"Every pair in {train} is also in {test}, which leaves nothing to train on. "
            "Give a held-out file with other rows, or none."
        )
    if both.any():
        shared = Count(both.sum(), "pair")
        notes.append(
            Note(
                "{} shares {} with {}. Such pairs are held out only.",
                File(train),
                shared,
                File(test),
            )
        )
    order = np.argsort(np.append(ratings, heldout), kind="stable")
    return order[np.append(~both, np.ones(len(heldout), dtype=bool))[order]]


def _relevant(
    spec: DataSpec, role: str, frames: dict[str, Frame], part: Merged, notes: list[Note]
) -> Flags:
    frame, threshold = frames[role], spec.relevant_from
    any_rated = any("rating" in other.roles for other in frames.values())
    if "rating" not in frame.roles and (role == "heldout" or any_rated):
        notes.append(Note("with no rating column, every row is relevant.").about(frame.name))
        return np.ones(len(part.key), dtype=bool)
    judged = role == "heldout" and names.plain(frame.roles["rating"]) == "relevant"
    if judged and np.isin(part.rating, (0, 1)).all():  # Yes or no, whatever the ratings' scale.
        threshold = None
    relevant = is_relevant(part.rating, threshold)
    if not relevant.any():
        raise Question(
            f"No rating in {frame.name} is relevant: the highest is {part.rating.max():g}.",
            "relevant_from",
            "Lower relevant_from, or choose another rating column.",
        )
    return relevant


def _values(name: str, frames: dict[str, Frame]) -> tuple[Values, dict[str, Ints]]:
    """Type a further column over both frames, and return it with each frame's row codes."""
    having = {role: frame.rows[name] for role, frame in frames.items() if name in frame.rows}
    values = Values.of(name, pd.concat(having.values(), ignore_index=True))
    ends = np.cumsum([len(column) for column in having.values()])
    codes = dict(zip(having, np.split(values.codes, ends[:-1]), strict=True))
    return values, {r: codes.get(r, np.full(len(f), -1, np.int32)) for r, f in frames.items()}


def _of_users_or_items(
    name: str,
    values: Values,
    codes: dict[str, Ints],
    parts: dict[str, Merged],
    index: dict[Side, pa.Array],
) -> Attribute | None:
    """Make a column an attribute of users if it is constant for each, or else of items."""
    rows = {role: part.deciding_rows() for role, part in parts.items()}
    key = np.concatenate([part.key[part.pairs()[rows[role]]] for role, part in parts.items()])
    deciding = np.concatenate([codes[role][rows[role]] for role in parts])
    for side, owner in zip(index, np.divmod(key, len(index["item"])), strict=True):
        gathered, conflicting = gather(owner, deciding, len(index[side]))
        if not len(conflicting) and (gathered >= 0).sum() < (deciding >= 0).sum():
            return values.attribute(name, side, gathered)
    return None


def _events(
    spec: DataSpec, frame: Frame, merged: Merged, found: list[AttributeColumn]
) -> Events | None:
    time = frame.numbers("time")
    if time is None or len(merged.key) == len(frame):
        return None
    attributes = {}
    for _, name, attribute in found:
        if name == frame.roles["time"]:
            attributes[name] = years_of_times(time) or attribute
        elif attribute.level == "rating":
            values = Values.of(name, frame.rows[name])
            of_rows = values.attribute(name, "rating", values.codes)
            attributes[name] = replace(attribute, values=of_rows.values)
    rating = _ratings(frame)
    return Events(merged.pairs(), rating, time, attributes, merged.rule, spec.relevant_from)
