"""Join the ratings and the held-out rows into one sorted set of pairs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fairrec.base import Flags, Floats, InputError, Ints
from fairrec.data import ids
from fairrec.data.attributes import Column, Offer, Owners, gather, read_column, years_of_times
from fairrec.data.scale import Scale, interpret
from fairrec.data.spec import DataSpec
from fairrec.data.wording import count
from fairrec.reading.pairs import RULES, Merged, PairFile, merge


@dataclass(frozen=True)
class Ratings:
    user: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    item: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int32))
    relevant: Flags = field(default_factory=lambda: np.empty(0, dtype=bool))
    time: Floats | None = None
    heldout: Flags | None = None
    scale: Scale | None = None
    attributes: list[Offer] = field(default_factory=list)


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
    pick = _overlay(spec, **parts, notes=notes) if len(parts) == 2 else None

    def stack(columns: Iterable[np.ndarray]) -> np.ndarray:
        return next(iter(columns)) if pick is None else np.concatenate(list(columns))[pick]

    key = stack(part.key for part in parts.values())
    user, item = (key // len(items)).astype(np.int32), (key % len(items)).astype(np.int32)
    relevant = stack(_relevant(spec, role, files, part, notes) for role, part in parts.items())
    heldout = time = None
    if "heldout" in parts:
        heldout = stack(np.full(len(part.key), role == "heldout") for role, part in parts.items())
    if any(part.time is not None for part in parts.values()):
        time = stack(p.key * np.nan if p.time is None else p.time for p in parts.values())

    first = next(iter(files.values()))
    found = []
    for name in first.other_columns:
        column, codes = _column(name, files, parts, spec.repeats == "latest", notes)
        owners: Owners = {"user": (user, len(users)), "item": (item, len(items))}
        found.append(Offer(first.name, name, column.owned(name, stack(codes), owners)))
    if time is not None and (years := years_of_times(time)):
        found.append(Offer(first.name, first.reading.time or "time", years))
    scale = Scale.of(first.ratings) if first.reading.rating else None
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
            f"{file.name}: merged {count(extra, 'row')} of repeated user–item pairs, "
            f"by {RULES[rule]}."
        )
    return merged


def _overlay(spec: DataSpec, ratings: Merged, heldout: Merged, notes: list[str]) -> Ints:
    """Which of the two files' pairs, laid end to end, make the sorted whole."""
    both = np.isin(ratings.key, heldout.key, assume_unique=True)
    if both.all():
        raise InputError(
            f"Every pair in {spec.ratings} is also in {spec.heldout}, which leaves nothing to "
            "train on. Give a held-out file with other rows, or none."
        )
    if both.any():
        notes.append(
            f"{both.sum():,} pairs of {spec.ratings} are also in {spec.heldout}, "
            "and are held out only."
        )
    order = np.argsort(np.append(ratings.key, heldout.key), kind="stable")
    return order[np.append(~both, np.ones(len(heldout.key), dtype=bool))[order]]


def _relevant(
    spec: DataSpec, role: str, files: dict[str, PairFile], part: Merged, notes: list[str]
) -> Flags:
    file, threshold = files[role], spec.relevant_from
    any_rated = any(other.reading.rating for other in files.values())
    if not file.reading.rating and (role == "heldout" or any_rated):
        notes.append(f"{file.name}: with no rating column, every row is relevant.")
        return np.ones(len(part.key), dtype=bool)
    relevant = part.rating > 0 if threshold is None else part.rating >= threshold
    if not relevant.any():
        raise InputError(
            f"No rating in {file.name} is relevant: the highest is {part.rating.max():g}. "
            "Lower relevant_from, or choose another rating column."
        )
    return relevant


def _column(
    name: str, files: dict[str, PairFile], parts: dict[str, Merged], latest: bool, notes: list[str]
) -> tuple[Column, list[Ints]]:
    """A further column, read over both files as one, and its code for each pair of each."""
    first = next(iter(files.values()))
    texts = [file.text(name) for file in files.values()]
    cells = pa.chunked_array([chunk for text in texts for chunk in text.chunks])
    column = read_column(first.table, name, cells, first.reading, notes)
    merged = []
    for role, codes in zip(files, np.split(column.codes, [len(texts[0])]), strict=False):
        file, part = files[role], parts[role]
        rows, pair = part.sources(latest)
        codes, torn = gather(pair, codes[file.rows[rows]], len(part.key))
        merged.append(codes)
        if len(torn):
            notes.append(
                f"{file.name}: {name!r} is missing for {count(len(torn), 'pair')} "
                "whose rows disagree."
            )
    return column, merged
