"""From a `[data]` table to a Dataset: open the files, settle their columns, and type them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairrec.base import InputError
from fairrec.data.build import Frames, build_dataset
from fairrec.data.dataset import Dataset
from fairrec.data.frame import Frame
from fairrec.data.spec import DataSpec, OutputSpec, Reading
from fairrec.reading import frames
from fairrec.reading.columns import COLUMNS, Role
from fairrec.reading.doubts import settle
from fairrec.reading.layouts import long_table
from fairrec.reading.propose import has_role_in_name, more_of, propose
from fairrec.reading.sources import SeveralFiles
from fairrec.reading.tables import Table, read_table

Opener = Callable[[str, Reading], Table]
"""Finds a table by the name that the spec gives it. Nothing is opened in any other way."""


def open_paths(base: Path) -> Opener:
    """Open files by their paths from `base`."""
    return lambda name, reading: read_table(base / name, name, reading)


def load(
    spec: DataSpec, opener: Opener, outputs: Iterable[OutputSpec] = ()
) -> tuple[Dataset, DataSpec]:
    """The dataset, and the spec with every guess filled in.

    >>> text = b"Customer;ISBN;Stars\\nann;0451;4,5\\nbo;0451;2\\nbo;0316;5\\n"
    >>> dataset, spec = load(DataSpec(ratings="r.csv"), lambda name, how: read_table(text, name))
    >>> list(dataset.item_ids), spec.reading["r.csv"].rating, spec.relevant_from
    (['0316', '0451'], 'Stars', 4.0)
    """
    files = _Files(opener, dict(spec.reading))
    spec = files.expand(spec)
    rated = files.rated(spec)
    typed = Frames(
        rated.get("ratings"),
        rated.get("heldout"),
        [files.profiles(name, "users") for name in spec.attribute_files("user")],
        [files.profiles(name, "items") for name in spec.attribute_files("item")],
        files.outputs(list(outputs)),
    )
    dataset, spec = build_dataset(typed, spec)
    notes = [*files.notes, *dataset.notes]
    if idle := [name for name in files.readings if name not in files.tables]:
        notes.append(f"Reading settings name a file that is not used: {', '.join(idle)}.")
    hashes = {name: table.sha256 for name, table in files.tables.items()}
    dataset = replace(dataset, notes=tuple(dict.fromkeys(notes)), hashes=hashes)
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
            table = self.opener(name, self.readings.get(name, Reading()))
            self.tables[name] = table.renamed(name)
        return self.tables[name]

    def settled(self, name: str, role: Role) -> tuple[Table, Reading]:
        """The file's table, and its reading with the columns of this role filled in."""
        given = self.readings.get(name, Reading())
        table = long_table(self.open(name), role, given)
        reading = self.readings[name] = settle(table, role, given)
        self.notes += table.notes
        if role not in ("users", "items") and table.is_unnamed and not (given.user and given.item):
            chosen = ((part, getattr(reading, part)) for part in COLUMNS[role])
            roles = ", ".join(f"{part} = {column!r}" for part, column in chosen if column)
            self.notes.append(f"{name}: with no header, the columns were taken as {roles}.")
        return table, reading

    def rated(self, spec: DataSpec) -> dict[Role, Frame]:
        given: dict[Role, str | None] = {"ratings": spec.ratings, "heldout": spec.heldout}
        files = {role: self.settled(name, role) for role, name in given.items() if name}
        return dict(zip(files, frames.rating_frames([*files.values()], self.notes), strict=True))

    def profiles(self, name: str, role: Role) -> Frame:
        table, reading = self.settled(name, role)
        return frames.profile_frame(table, role, reading, self.notes)

    def outputs(self, outputs: list[OutputSpec]) -> dict[OutputSpec, Frame]:
        """Scores are settled first, so that a file that is both reads alike in any order."""
        typed = {}
        for name, kind, _ in sorted(outputs, key=lambda output: output.kind == "lists"):
            if (name, kind) not in typed:
                table, reading = self.settled(name, kind)
                typed[name, kind] = frames.output_frame(table, kind, reading, self.notes)
        return {output: typed[output.file, output.kind] for output in outputs}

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
                if has_role_in_name(name):
                    raise
                problems.append(str(error))
        found = propose(self.tables)
        if not found.ratings:
            raise InputError(" ".join([f"{spec.ratings} holds no file of ratings.", *problems[:1]]))
        if more := more_of(found, self.tables):
            raise InputError(
                f"{spec.ratings} holds {found.ratings}, and other rows of that kind in {more[0]}. "
                "Name the file to use. If they are parts of one table, call them part-1, part-2 "
                "and so on."
            )
        parts = {p: getattr(spec, p) or getattr(found, p) for p in ("users", "items", "heldout")}
        spec = spec.model_copy(update=parts | {"ratings": found.ratings})
        if unread := [name for name in members if name not in self.tables]:
            self.notes.append(f"Could not be read, and so not used: {', '.join(unread)}.")
        if unused := [name for name in self.tables if name not in spec.files()]:
            self.notes.append(f"Not used: {', '.join(unused)}.")
        self.tables = {name: table for name, table in self.tables.items() if name not in unused}
        return spec
