"""From a `[data]` table to a Dataset."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import attributes, ids, names, ratings
from fairrec.data.attributes import Offer
from fairrec.data.dataset import Attribute, Dataset, Output
from fairrec.data.spec import DataSpec, Reading
from fairrec.reading.archives import SeveralFiles
from fairrec.reading.columns import Role
from fairrec.reading.pairs import PairFile
from fairrec.reading.profiles import ProfileFile, Side
from fairrec.reading.propose import propose
from fairrec.reading.tables import Table, read_table

Opener = Callable[[str, Reading], Table]
"""Finds a table by the name that the spec gives it. Nothing is opened in any other way."""

SIDES: tuple[Side, Side] = ("user", "item")


def open_paths(base: Path) -> Opener:
    """Open files by their paths from `base`."""
    return lambda name, reading: read_table(base / name, name, reading)


def load(
    spec: DataSpec, opener: Opener, outputs: Mapping[str, Literal["lists", "scores"]] | None = None
) -> tuple[Dataset, DataSpec]:
    """The dataset, and the spec with every guess filled in. `outputs` names lists and scores."""
    files = _Files(opener, dict(spec.reading))
    spec = files.expand(spec)
    notes = files.notes
    given: dict[Role, str | None] = {"ratings": spec.ratings, "heldout": spec.heldout}
    rated: dict[str, PairFile] = {r: files.pairs(name, r) for r, name in given.items() if name}
    systems = {name: files.pairs(name, role) for name, role in (outputs or {}).items()}
    if not rated and not systems:
        raise InputError("There are no ratings. Give a ratings file, or a recommender's own lists.")
    spec, rated = ratings.clean(spec, rated, notes)
    described = {s: [files.profiles(name, s) for name in spec.attribute_files(s)] for s in SIDES}

    users, n_users = _index("user", spec, rated, systems, described["user"], notes)
    items, n_items = _index("item", spec, rated, systems, described["item"], notes)
    rows = ratings.combine(spec, rated, users, items, notes)
    found = [
        *(offer for file in described["user"] for offer in file.offers(users, notes)),
        *(offer for file in described["item"] for offer in file.offers(items, notes)),
        *rows.attributes,
    ]
    titles = _titles(found, files.readings)
    found += _years(titles, found)
    if spec.ratings:
        found.append(Offer("", "popularity", Attribute("item", "popularity", None)))
        found.append(Offer("", "activity", Attribute("user", "activity", None)))
    offered = attributes.by_name(found, notes)
    if idle := [name for name in files.readings if name not in files.tables]:
        notes.append(f"No file has the name of these reading settings: {', '.join(idle)}.")

    item_ids = pd.Index(items.to_pandas())
    dataset = Dataset(
        user_ids=pd.Index(users.to_pandas()),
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
        attributes=offered,
        outputs={
            name: Output(
                ids.indices(file.user, users),
                ids.indices(file.item, items),
                file.numbers.get("rank"),
                file.numbers.get("score"),
            )
            for name, file in systems.items()
        },
        notes=tuple(dict.fromkeys(notes)),
        hashes={name: table.sha256 for name, table in files.tables.items()},
        scale=rows.scale,
    )
    return dataset, spec.model_copy(update={"reading": files.readings})


def describe(dataset: Dataset) -> dict[str, Any]:
    """What `fairrec inspect` prints."""
    scale = dataset.scale
    return {
        "ratings": len(dataset.user),
        "users": dataset.n_users,
        "items": int(np.count_nonzero(np.bincount(dataset.item))),
        "relevant": int(dataset.relevant.sum()),
        "feedback": dataset.feedback,
        "scale": scale and {"low": scale.low, "high": scale.high},
        "attributes": {name: attribute.level for name, attribute in dataset.attributes.items()},
        "notes": list(dataset.notes),
    }


@dataclass
class _Files:
    """Opens each file once, and collects what was guessed and noted about it."""

    opener: Opener
    readings: dict[str, Reading]
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def open(self, name: str) -> Table:
        if name not in self.tables:
            self.tables[name] = self.opener(name, self.readings.get(name, Reading()))
        return self.tables[name]

    def pairs(self, name: str, role: Role) -> PairFile:
        table = self.open(name)
        self.notes += table.notes
        file = PairFile.read(name, table, role, self.readings.get(name, Reading()), self.notes)
        self.readings[name] = file.reading
        return file

    def profiles(self, name: str, side: Side) -> ProfileFile:
        table = self.open(name)
        self.notes += table.notes
        file = ProfileFile.read(name, table, side, self.readings.get(name, Reading()), self.notes)
        self.readings[name] = file.reading
        return file

    def expand(self, spec: DataSpec) -> DataSpec:
        """If `ratings` is a zip or a folder, name the files in it that belong together."""
        try:
            if spec.ratings:
                self.open(spec.ratings)
            return spec
        except SeveralFiles as heap:
            members = [f"{(spec.ratings or '').rstrip('/')}/{member}" for member in heap.members]
        problems = []
        for name in members:
            try:
                self.open(name)
            except InputError as error:
                problems.append(str(error))
        found = propose(self.tables)
        if not found.ratings:
            raise InputError(" ".join([f"{spec.ratings} holds no file of ratings.", *problems[:1]]))
        parts = {p: getattr(spec, p) or getattr(found, p) for p in ("users", "items", "heldout")}
        spec = spec.model_copy(update=parts | {"ratings": found.ratings})
        if unread := [name for name in members if name not in self.tables]:
            self.notes.append(f"Could not be read, and so not used: {', '.join(unread)}.")
        if unused := [name for name in self.tables if name not in spec.files()]:
            self.notes.append(f"Not used: {', '.join(unused)}.")
        self.tables = {name: table for name, table in self.tables.items() if name not in unused}
        return spec


def _index(
    side: Side,
    spec: DataSpec,
    rated: dict[str, PairFile],
    systems: dict[str, PairFile],
    described: list[ProfileFile],
    notes: list[str],
) -> tuple[pa.Array, int]:
    """All ids of one side, and how many of them come first as the core. Reports every join."""
    own = {file.name: ids.used(getattr(file, side)) for file in rated.values()}
    listed = {name: ids.used(getattr(file, side)) for name, file in systems.items()}
    core = ids.union(own.values())
    source, least = " and ".join(own), spec.min_match
    if spec.ratings and spec.heldout:
        test, train = own[spec.heldout], own[spec.ratings]
        notes.append(ids.match(test, spec.heldout, train, spec.ratings, side, least))
    for name, some in listed.items() if own else ():
        # A held-out file alone has only a part of the users and items, so any overlap will do.
        enough = least if spec.ratings else min(least, 1e-9)
        notes.append(ids.match(some, name, core, source, side, enough))

    audited = core
    if not spec.ratings:
        audited, source = ids.extended(core, listed.values()), " and ".join(own | listed)
        if side == "item":
            core = ids.union([core, *(file.key.distinct for file in described)])
    for file in described:
        notes.append(ids.match(audited, source, file.key.distinct, file.name, side, least))
    return ids.extended(core, listed.values()), len(core)


def _titles(found: list[Offer], readings: dict[str, Reading]) -> list[Offer]:
    """The item attributes that are titles: as chosen, or in a ratings file as named."""

    def is_title(file: str, name: str) -> bool:
        chosen = readings[file].title
        return bool(names.named("title", [name])) if chosen is None else name == chosen

    return [o for o in found if o.attribute.level == "item" and is_title(o.file, o.name)]


def _years(titles: list[Offer], found: list[Offer]) -> list[Offer]:
    """The year in the titles, unless the items have a column of that name."""
    if names.find("year", (offer.name for offer in found if offer.attribute.level == "item")):
        return []
    dated = ((title.file, attributes.years_in_titles(title.attribute)) for title in titles)
    return [Offer(file, "year", years) for file, years in dated if years][:1]


def _item_names(titles: list[Offer], item_ids: pd.Index) -> pd.Index:
    """Each item's title, or its id where no file gives one."""
    shown = pd.Series(item_ids)
    for _, _, title in reversed(titles):
        if title.values is not None and title.kind in ("category", "labels"):
            shown = title.values.astype("str").fillna(shown)
    return pd.Index(shown)
