"""Join the ratings and the held-out rows into one sorted set of pairs."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fairrec.base import Flags, Floats, InputError, Ints, Level
from fairrec.data import ids, names
from fairrec.data.attributes import Column, gather, read_column, years_of_times
from fairrec.data.dataset import Attribute
from fairrec.data.pairs import RULES, Merged, PairFile, merge
from fairrec.data.scale import Scale, interpret
from fairrec.data.spec import DataSpec


@dataclass(frozen=True)
class Ratings:
    user: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    item: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    relevant: Flags = field(default_factory=lambda: np.empty(0, dtype=bool))
    time: Floats | None = None
    heldout: Flags | None = None
    scale: Scale | None = None
    attributes: list[tuple[str, str, Attribute]] = field(default_factory=list)


def clean(
    spec: DataSpec, files: dict[str, PairFile], notes: list[str]
) -> tuple[DataSpec, dict[str, PairFile]]:
    """Settle what the values mean, from the first file, and leave out the rows that have none."""
    if not files:
        return spec, files
    first = next(iter(files.values()))
    spec = interpret(spec, first.name, first.reading.rating or "", first.ratings, notes)
    timed = "time" in first.numbers
    if spec.repeats == "latest" and not timed:
        raise InputError(
            f'repeats = "latest" needs times, and {first.name} has none. Choose its time column, '
            'or set repeats to "mean", "max" or "sum".'
        )
    usual = "sum" if spec.feedback == "implicit" else "latest" if timed else "mean"
    spec = spec.model_copy(update={"repeats": spec.repeats or usual})
    for role, file in files.items():
        file = file.without(np.isnan(file.ratings), "no rating", notes)
        if spec.unrated and file.reading.rating:
            marks = " or ".join(f"{value:g}" for value in spec.unrated)
            reason = f'{marks}, taken to mean "not rated" (see the unrated setting)'
            file = file.without(np.isin(file.ratings, spec.unrated), reason, notes)
        files = files | {role: file}
    return spec, files


def combine(
    spec: DataSpec, files: dict[str, PairFile], users: pa.Array, items: pa.Array, notes: list[str]
) -> Ratings:
    """`files` has "ratings", "heldout" or both. A pair that is in both is held out only."""
    if not files:
        return Ratings()
    parts = {role: _merge(spec, file, users, items, notes) for role, file in files.items()}
    sizes = [len(part.key) for part in parts.values()]
    pick: Ints | slice = slice(None)
    if len(parts) == 2:
        both = np.isin(parts["ratings"].key, parts["heldout"].key, assume_unique=True)
        if both.all():
            raise InputError(
                f"Every pair in {spec.ratings} is also in {spec.heldout}, which leaves nothing to "
                "train on. Give a held-out file with other rows, or none."
            )
        if both.any():
            notes.append(f"{both.sum():,} pairs are in both files, and are held out only.")
        order = np.argsort(np.concatenate([part.key for part in parts.values()]), kind="stable")
        pick = order[np.append(~both, np.ones(sizes[1], dtype=bool))[order]]

    def stack(columns: list[np.ndarray]) -> np.ndarray:
        return columns[0] if len(columns) == 1 else np.concatenate(columns)[pick]

    key = stack([part.key for part in parts.values()])
    user, item = (key // len(items)).astype(np.int32), (key % len(items)).astype(np.int32)
    relevant = stack([_relevant(spec, role, files[role], part) for role, part in parts.items()])
    heldout = None
    if "heldout" in parts:
        heldout = stack([np.full(len(p.key), role == "heldout") for role, p in parts.items()])
    time = None
    if any(part.time is not None for part in parts.values()):
        time = stack(
            [np.full(len(p.key), np.nan) if p.time is None else p.time for p in parts.values()]
        )

    first, part = next(iter(files.values())), next(iter(parts.values()))
    found = _attributes(spec, files, parts, pick, (user, len(users)), (item, len(items)), notes)
    if time is not None and (years := years_of_times(time)):
        found.append((first.name, first.reading.time or "time", years))
    scale = Scale.of(part.rating) if first.reading.rating else None
    return Ratings(user, item, relevant, time, heldout, scale, found)


def _merge(
    spec: DataSpec, file: PairFile, users: pa.Array, items: pa.Array, notes: list[str]
) -> Merged:
    key = ids.indices(file.user, users).astype(np.int64)
    key *= len(items)
    key += ids.indices(file.item, items)
    time = file.numbers.get("time")
    rule = "mean" if spec.repeats == "latest" and time is None else spec.repeats or "mean"
    merged = merge(key, file.ratings, time, rule)
    if extra := len(key) - len(merged.key):
        notes.append(
            f"{file.name}: merged {extra:,} rows that repeat a user–item pair, by {RULES[rule]}."
        )
    return merged


def _relevant(spec: DataSpec, role: str, file: PairFile, part: Merged) -> Flags:
    if not file.reading.rating and (role == "heldout" or spec.feedback == "explicit"):
        return np.ones(len(part.key), dtype=bool)
    threshold = spec.relevant_from
    relevant = part.rating > 0 if threshold is None else part.rating >= threshold
    if not relevant.any():
        raise InputError(
            f"No rating in {file.name} is relevant: the highest is {part.rating.max():g}. "
            "Lower relevant_from, or choose another rating column."
        )
    return relevant


def _attributes(
    spec: DataSpec,
    files: dict[str, PairFile],
    parts: dict[str, Merged],
    pick: Ints | slice,
    users: tuple[Ints, int],
    items: tuple[Ints, int],
    notes: list[str],
) -> list[tuple[str, str, Attribute]]:
    """The first file's other columns. One that is constant for each user, or item, is theirs."""
    first = next(iter(files.values()))
    roles = {getattr(first.reading, part) for part in ("user", "item", "rating", "time")}
    found = []
    for name in first.table.cells.column_names:
        if name in roles:
            continue
        texts = [_text(file, name) for file in files.values()]
        cells = pa.chunked_array([chunk for text in texts for chunk in text.chunks])
        column = read_column(first.table, name, cells, first.reading, notes)
        merged, start, disputes = [], 0, 0
        for role, part in parts.items():
            codes = column.codes[start : start + files[role].table.cells.num_rows]
            start, codes = start + len(codes), codes[files[role].rows]
            others, into = part.others
            merged.append(codes[part.row])
            if spec.repeats != "latest":
                owner = np.append(np.arange(len(part.row)), into)
                merged[-1], disputed = gather(
                    owner, np.append(merged[-1], codes[others]), len(part.row)
                )
                disputes += len(disputed)
        codes = np.concatenate(merged)[pick]
        if disputes:
            notes.append(
                f"{first.name}: {name!r} is missing for {disputes:,} pairs whose rows disagree."
            )
        found += owned(first.name, name, column, codes, users, items)
    return found


def _text(file: PairFile, name: str) -> pa.ChunkedArray:
    cells = file.table.cells
    own = names.find(name, cells.column_names)
    return cells[own] if own else pa.chunked_array([pa.repeat("", cells.num_rows)])


def owned(
    file: str,
    name: str,
    column: Column,
    codes: Ints,
    users: tuple[Ints, int],
    items: tuple[Ints, int],
) -> list[tuple[str, str, Attribute]]:
    """The column as an attribute of users if each has one value, else of items, else of ratings."""
    level: Level
    owners: dict[Level, tuple[Ints, int]] = {"user": users, "item": items}
    for level, (owner, size) in owners.items():
        gathered, torn = gather(owner, codes, size)
        if not len(torn) and (gathered >= 0).sum() < (codes >= 0).sum():
            return [(file, name, column.attribute(name, level, gathered))]
    return [(file, name, column.attribute(name, "rating", codes))]
