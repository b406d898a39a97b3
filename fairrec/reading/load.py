"""From a `[data]` table to a Dataset: open the files, settle their columns, and type them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.build import Frames, build_dataset
from fairrec.data.dataset import Dataset
from fairrec.data.frame import Frame
from fairrec.data.log_frame import LogFrame
from fairrec.data.notes import Count, Note, Public
from fairrec.data.spec import DataSpec, OutputSpec, Reading
from fairrec.reading import frames, log_files
from fairrec.reading.archives import Files, sha256_of
from fairrec.reading.blocks import ReadWhole
from fairrec.reading.columns import COLUMNS, PROFILES, Role, without_log_roles
from fairrec.reading.doubts import settle
from fairrec.reading.layouts import long_table
from fairrec.reading.log_parts import slices
from fairrec.reading.logs import LogFile, Runner, on_threads, read_log
from fairrec.reading.propose import has_role_in_name, is_log, more_of, propose
from fairrec.reading.sources import SeveralFiles, locate
from fairrec.reading.tables import Table, read_blocks, read_table

Opener = Callable[[str, Reading], Table]
"""Finds a table by the name that the spec gives it. Nothing is opened in any other way."""

_OF_ONE_FILE = ("encoding", "separator", "header", "skip_rows", "sheet", "layout")


@dataclass(frozen=True)
class Paths:
    """An `Opener` that finds files by their paths from `base`, and DataFrames by their names.

    Through it alone, a log is read a part at a time.
    """

    base: Path
    frames: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def __call__(self, name: str, reading: Reading) -> Table:
        return read_table(self.frames.get(name, self.base / name), name, reading)


def load(
    spec: DataSpec,
    opener: Opener,
    outputs: Iterable[OutputSpec] = (),
    run: Runner = on_threads,
    reranked: Collection[str] = (),
) -> tuple[Dataset, DataSpec]:
    """Read the spec's files, and return the dataset and the spec with every guess filled in.

    Args:
        spec: The `[data]` table, which names the ratings and the files of attributes.
        opener: Finds a table by its name.
        outputs: The uploaded systems' lists and scores.
        run: Runs the job for each part of a log.
        reranked: The files of the systems that have steps. In doubt, they are no logs.

    >>> text = b"Customer;ISBN;Stars\\nann;0451;4,5\\nbo;0451;2\\nbo;0316;5\\n"
    >>> dataset, spec = load(DataSpec(ratings="r.csv"), lambda name, how: read_table(text, name))
    >>> list(dataset.item_ids), spec.reading["r.csv"].rating, spec.relevant_from
    (['0316', '0451'], 'Stars', 4.0)
    """
    return _load(_Files(opener, dict(spec.reading), reranked), spec, list(outputs), run)


def load_any(spec: DataSpec, opener: Opener) -> Dataset:
    """Load like `load`, but let `ratings` also name a log, or a zip or folder of logs."""
    files = _Files(opener, dict(spec.reading))
    spec, logs = files.find_logs(spec)
    return _load(files, spec, [OutputSpec(name, "lists") for name in logs], on_threads)[0]


def _load(
    files: "_Files", spec: DataSpec, outputs: list[OutputSpec], run: Runner
) -> tuple[Dataset, DataSpec]:
    spec = files.expand(spec)
    rated = files.rated(spec)
    users = [files.profiles(name, "users") for name in spec.attribute_files("user")]
    items = [files.profiles(name, "items") for name in spec.attribute_files("item")]
    taken = {names.plain(c) for frame in (*rated.values(), *users, *items) for c in frame.rows}
    logs = files.logs(outputs, taken, run, judged=bool(spec.heldout))
    plain = files.outputs([output for output in outputs if output not in logs])
    typed = Frames(rated.get("ratings"), rated.get("heldout"), users, items, plain, logs)
    hashes = files.hashes
    files.tables.clear()  # Their cells can be as large as all that is still to be made.
    dataset, spec = build_dataset(typed, spec)
    notes = [*files.notes, *dataset.notes]
    if idle := [name for name in files.readings if name not in hashes]:
        notes.append(Note("Reading settings name a file that is not used: {}.", ", ".join(idle)))
    dataset = replace(dataset, notes=tuple(dict.fromkeys(notes)), hashes=hashes)
    return dataset, spec.model_copy(update={"reading": files.readings})


def describe(dataset: Dataset) -> dict[str, Any]:
    """Summarise a dataset for `fairrec inspect`."""
    scale = dataset.scale
    logs = {output.file: log.describe() for output, log in dataset.logs.items()}
    return {
        "ratings": len(dataset.user),
        "users": dataset.n_users or len(dataset.user_ids),
        "items": int(np.count_nonzero(np.bincount(dataset.item))) or len(dataset.item_ids),
        "relevant": int(dataset.relevant.sum()),
        "feedback": dataset.feedback,
        "scale": scale and {"low": scale.low, "high": scale.high},
        "attributes": {name: attribute.level for name, attribute in dataset.attributes.items()},
        **({"logs": logs} if logs else {}),
        "notes": [str(note) for note in dataset.notes],
    }


@dataclass
class _Files:
    """Opens each file once, and collects what was guessed and noted about it."""

    opener: Opener
    readings: dict[str, Reading]
    reranked: Collection[str] = ()
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that is used."""

    def open(self, name: str) -> Table:
        if name not in self.tables:
            table = self.opener(name, self.readings.get(name, Reading()))
            self.tables[name], self.hashes[name] = table.renamed(name), table.sha256
        return self.tables[name]

    def settled(self, name: str, role: Role) -> tuple[Table, Reading]:
        """Return the file's table, and its reading with the columns of this role filled in."""
        given = self.readings.get(name, Reading())
        table = long_table(self.open(name), role, given)
        reading = self.readings[name] = settle(table, role, given)
        self.notes += table.file_notes
        if role not in PROFILES and table.is_unnamed and not (given.user and given.item):
            chosen = ((key, getattr(reading, key)) for key in COLUMNS[role])
            roles = ", ".join(f"{key} = {column!r}" for key, column in chosen if column)
            note = Note("with no header, the columns were taken as {}.", Public(roles))
            self.notes.append(note.about(name))
        return table, reading

    def rated(self, spec: DataSpec) -> dict[Role, Frame]:
        given: dict[Role, str | None] = {"ratings": spec.ratings, "heldout": spec.heldout}
        files = {role: self.settled(name, role) for role, name in given.items() if name}
        return dict(zip(files, frames.rating_frames([*files.values()], self.notes), strict=True))

    def profiles(self, name: str, role: Role) -> Frame:
        table, reading = self.settled(name, role)
        return frames.profile_frame(table, role, reading, self.notes)

    def logs(
        self, outputs: list[OutputSpec], taken: Collection[str], run: Runner, judged: bool
    ) -> dict[OutputSpec, LogFrame]:
        """Read the files of lists that are logs. `judged` is true if there is a held-out file."""
        found: dict[OutputSpec, LogFrame] = {}
        for name in dict.fromkeys(output.file for output in outputs if output.kind == "lists"):
            own = [output for output in outputs if (output.file, output.kind) == (name, "lists")]
            with suppress(ReadWhole):
                found |= self._large_log(name, own, taken, run)
                continue
            with self._parts(name) as parts:
                log = self._log(name, parts, own, judged or name in self.reranked)
                given = log.reading if log else self.readings.get(name, Reading())
                self.readings[name] = given.model_copy(update={"log": bool(log)})
                if log:
                    logs, sha256 = read_log(log, own, taken, run, self.notes)
                    found |= logs
                    self.hashes |= {name: sha256} if parts else {}
        return found

    def _large_log(
        self, name: str, outputs: list[OutputSpec], taken: Collection[str], run: Runner
    ) -> dict[OutputSpec, LogFrame]:
        """Stream a log from one large file. Raises `ReadWhole` if the file cannot stream."""
        given = self.readings.get(name, Reading())
        if (path := self._path(name)) is None or given.log is False:
            raise ReadWhole
        log = log_files.in_blocks(path, name, given, outputs)
        with ThreadPoolExecutor(1) as beside:
            sha256 = beside.submit(sha256_of, path)
            logs, _ = read_log(log, outputs, taken, run, self.notes)
        self.readings[name] = log.reading.model_copy(update={"log": True})
        self.hashes[name] = sha256.result()
        return logs

    def _path(self, name: str) -> Path | None:
        """Return the path of a table that lies on disk and is not in memory yet, or else None."""
        opener = self.opener
        if not isinstance(opener, Paths) or name in opener.frames or name in self.tables:
            return None
        return opener.base / name

    @contextmanager
    def _parts(self, name: str) -> Iterator[Files]:
        """Open the files of a table that lies on disk in several parts. Other tables have none."""
        if (path := self._path(name)) is None:
            yield {}
        else:
            with locate(path, name) as source:
                yield source.files if len(source.files) > 1 else {}

    def _log(
        self, name: str, parts: Files, outputs: list[OutputSpec], rather_plain: bool
    ) -> LogFile | None:
        """Prepare a file as a log if it has clicks, no users, or several lists for a user.

        One list for each user, made over days, can be either. It stays plain wherever that matters:
        with steps, held-out rows, or candidates beyond the usual list size.
        """
        given = self.readings.get(name, Reading())
        if given.log is False:
            return None

        def whole() -> Table:
            return long_table(self.open(name), "lists", given)

        stored = (
            log_files.first_table(name, parts, given).renamed(name) if parts else self.open(name)
        )
        table = long_table(stored, "lists", given)
        reading, head = settle(table, "lists", given), next(slices(table))
        if not log_files.may_be_log(reading):
            return None
        if not log_files.is_surely_log(reading):
            last = (
                log_files.first_table(name, dict(reversed(parts.items())), given)
                if parts
                else table
            )
            timed = log_files.spans_days([table, last], reading)
            is_all = not parts and len(head.cells) == len(table.cells)
            several = partial(log_files.has_several_lists, reading=reading, systems=outputs)
            if not (
                (timed and not rather_plain and not log_files.holds_candidates(head, reading))
                or several(log_files.together(head, last) if parts else head)
                or (not is_all and several(whole()))
            ):
                self.notes += [log_files.READ_AS_PLAIN.about(name)] * timed
                return None
        if not parts:
            self.notes += table.file_notes
            return LogFile(name, head, reading, slices(table))
        # Each file may have its own separator, encoding and header.
        reading = reading.model_copy(update={key: getattr(given, key) for key in _OF_ONE_FILE})
        self.notes.append(Note("read {} as one table.", Count(len(parts), "file")).about(name))
        alike = given.model_copy(update={"layout": "rows"} if table is stored else {})
        return LogFile(name, head, reading, log_files.stored(name, parts, alike))

    def outputs(self, outputs: list[OutputSpec]) -> dict[OutputSpec, Frame]:
        """Read plain lists and scores. Scores go first, so a file that is both reads alike."""
        ordered = sorted(outputs, key=lambda output: output.kind == "lists")
        uses = list(dict.fromkeys((output.file, output.kind) for output in ordered))
        last_use, typed = dict(uses), {}
        for name, kind in uses:
            table, reading = self.settled(name, kind)
            if kind == last_use[name]:
                del self.tables[name]
            # One at a time, so that the text of each is freed before more memory is taken.
            for column in filter(None, (reading.user, reading.item)):
                table = table.encoded(column)
            plain = without_log_roles(reading)
            typed[name, kind] = frames.output_frame(table, kind, plain, self.notes)
        return {output: typed[output.file, output.kind] for output in outputs}

    def find_logs(self, spec: DataSpec) -> tuple[DataSpec, list[str]]:
        """If `ratings` names only logs, return the spec without it, and the logs' names."""
        name = spec.ratings or ""
        try:
            logs, found = [name] * is_log(name, self._first_part(name)), spec
        except SeveralFiles as several:
            for member in several.members:
                with suppress(InputError):
                    self.open(f"{name.rstrip('/')}/{member}")
            found = propose(self.tables)
            logs = [n for n, table in self.tables.items() if is_log(n, table) and not found.ratings]
        if not logs:
            return spec, []
        profiles = {role: getattr(spec, role) or getattr(found, role) for role in PROFILES}
        return spec.model_copy(update=profiles | {"ratings": None}), logs

    def _first_part(self, name: str) -> Table:
        with suppress(ReadWhole):
            if path := self._path(name):
                return next(read_blocks(path, name, Reading()))
        with self._parts(name) as parts:
            return log_files.first_table(name, parts, Reading()) if parts else self.open(name)

    def expand(self, spec: DataSpec) -> DataSpec:
        """If `ratings` is a zip or a folder, name the files in it that belong together."""
        try:
            if spec.ratings:
                self.open(spec.ratings)
            return spec
        except SeveralFiles as several:
            members = [f"{(spec.ratings or '').rstrip('/')}/{member}" for member in several.members]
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
            logs = (n for n, table in self.tables.items() if is_log(n, table))
            problems[:0] = [f"{log} is a log: give it as a system's lists." for log in logs]
            raise InputError(" ".join([f"{spec.ratings} holds no file of ratings.", *problems[:1]]))
        if more := more_of(found, self.tables):
            raise InputError(
                f"{spec.ratings} holds {found.ratings}, and other rows of that kind in {more[0]}. "
                "Name the file to use. If they are parts of one table, call them part-1, part-2 "
                "and so on."
            )
        others = {
            role: getattr(spec, role) or getattr(found, role) for role in (*PROFILES, "heldout")
        }
        spec = spec.model_copy(update=others | {"ratings": found.ratings})
        if unread := [name for name in members if name not in self.tables]:
            self.notes.append(Note("Could not be read, and so not used: {}.", ", ".join(unread)))
        if unused := [name for name in self.tables if name not in spec.files()]:
            self.notes.append(Note("Not used: {}.", ", ".join(unused)))
        for name in unused:
            del self.tables[name], self.hashes[name]
        return spec
