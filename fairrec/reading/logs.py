"""Read a log as a stream: reduce each part by itself, and then put the parts together."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Flags, InputError, Ints
from fairrec.data import limits
from fairrec.data.coded import Coded, as_text, fold
from fairrec.data.impressions import Collector, days
from fairrec.data.lists import Shown
from fairrec.data.log import NO_DAY, Log
from fairrec.data.log_frame import Described, LogFrame
from fairrec.data.notes import Count, Note, Public
from fairrec.data.outputs import MAX_SYSTEMS, REPEATED_SHARE, NoSuchRows, note_on_where
from fairrec.data.question import SeveralSystems
from fairrec.data.spec import OutputSpec, Reading, Side
from fairrec.data.wording import some
from fairrec.progress import checked, checkpoint
from fairrec.reading import frames, values
from fairrec.reading.log_digest import SystemRows, digest
from fairrec.reading.log_parts import Stored
from fairrec.reading.log_plan import Plan, plan_from
from fairrec.reading.padding import is_padding_item
from fairrec.reading.tables import Table

Runner = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterator[Any]]
"""Calls a function with each tuple of arguments. It keeps their order, and takes few ahead."""

MAX_THREADS = 8
"""Each holds a part in memory."""


def on_threads(work: Callable[..., Any], inputs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    """Run the work on this machine's threads. This is the default `Runner`."""
    threads = min(joblib.cpu_count(), MAX_THREADS)
    with ThreadPoolExecutor(threads, "fairrec") as pool:
        yield from in_order((pool.submit(checked(work), *each) for each in inputs), threads + 1)


def in_order(futures: Iterator[Any], ahead: int) -> Iterator[Any]:
    """Yield the futures' results in order. At most `ahead` futures, and so parts, exist at once."""
    waiting = deque(islice(futures, ahead))
    while waiting:
        checkpoint()
        with suppress(TimeoutError):  # If it is the job's own, it is raised again below.
            waiting[0].result(timeout=1)
        if waiting[0].done():
            yield waiting.popleft().result()
            waiting.extend(islice(futures, 1))


class LogFile(NamedTuple):
    """A log that is about to be read."""

    name: str
    head: Table
    """Its first part."""
    reading: Reading
    parts: Iterable[Stored | Table]


def read_log(
    file: LogFile,
    outputs: Sequence[OutputSpec],
    taken: Collection[str],
    run: Runner,
    notes: list[Note],
) -> tuple[dict[OutputSpec, LogFrame], str]:
    """Read a log, and return each system's rows and a hash of the parts' hashes.

    Args:
        file: The log's parts, and how to read them.
        outputs: The systems in it, each with the `where` that picks its rows.
        taken: The names of other files' attributes, which the log's columns do not replace.
        run: Runs the job for each part, on threads or on a cluster.
        notes: Gets a note on everything that was left out or assumed.
    """
    plan = plan_from(file.head.renamed(file.name), file.reading, outputs, taken, notes)
    gatherers = {output: _Gatherer(file, output, plan) for output in outputs}
    sha256, rows, said = hashlib.sha256(), 0, Counter[Note]()
    offered: dict[str, dict[str, None]] = defaultdict(dict)
    for done in run(digest, ((part, plan) for part in file.parts)):
        sha256.update(done.sha256.encode())
        rows += done.rows
        said.update(done.notes)
        for column, seen in done.offered.items():
            offered[column] |= dict.fromkeys(seen)
        for output, own in done.systems.items():
            gatherers[output].add(own)
    notes += [
        Note("{}, in {}.", note, Count(n, "part")).about(file.name) for note, n in said.items()
    ]
    for output, gatherer in gatherers.items():
        if not gatherer.collector.rows:
            unknown = ((c, v) for c, v in output.where if v not in offered[c])
            column, value = next(unknown, output.where[-1])
            raise NoSuchRows(file.name, column, value, offered[column])
        if output.where:
            notes.append(note_on_where(file.name, gatherer.collector.rows, rows))
    return {output: gatherers.pop(output).finish(notes) for output in outputs}, sha256.hexdigest()


class _Gatherer:
    """Holds one system's rows until the last part of the log has been read."""

    def __init__(self, file: LogFile, output: OutputSpec, plan: Plan) -> None:
        self.pads_with_zero = plan.pads_with_zero
        self.file, self.output, self.collector = file, output, Collector(file.name)
        self.described: dict[Side, list[tuple[Ints, pa.Table]]] = defaultdict(list)
        self.arms: dict[str, set[str]] = defaultdict(set)
        self.cells = 0

    def add(self, own: SystemRows) -> None:
        request, item = self.collector.add(own.part, own.keys)
        for side, (about, rows) in own.described.items():
            self.described[side].append(((request if side == "user" else item)[about], rows))
            self.cells += rows.num_rows * rows.num_columns
        if self.cells > limits.MAX_CELLS:
            raise InputError(
                f"{self.file.name} has more than {limits.MAX_CELLS:,} cells of attributes. Keep "
                "only the columns that the audit needs, or put them in a file of users."
            )
        for column, seen in own.arms.items():
            if len(self.arms[column]) <= MAX_SYSTEMS:
                self.arms[column].update(seen)

    def finish(self, notes: list[Note]) -> LogFrame:
        name, reading = self.file.name, self.file.reading
        item = self._ids(self.collector.items.text, reading.item)
        padding = is_padding_item(item.distinct, self.pads_with_zero)
        item = item.renamed(pc.if_else(padding, None, item.distinct))
        user = self._ids(self.collector.users.text, reading.user)
        requests, shown = self.collector.finish(item.codes, user.codes, notes)
        of_request = requests.user
        shown = _without_empty(shown, of_request < 0)
        listed = np.zeros(len(of_request), dtype=bool)
        listed[shown.request] = True
        nobody = np.flatnonzero((of_request < 0) & listed)
        # By time, so that the order of the rows does not decide who gets which resampling weight.
        nobody = nobody[_in_order(requests.time[nobody], requests.key[nobody])]
        of_request[nobody] = len(user.distinct) + np.arange(len(nobody))
        day = days(requests.time)[shown.request]
        dated = bool((day != NO_DAY).any())
        arms = self._arms(shown)
        log = Log(
            of_request[shown.request],
            shown.items,
            day if dated else None,
            shown.clicked,
            len(nobody),
            arms,
        )
        notes += (note.about(name) for note in _notes(log, reading, shown))
        owners: dict[Side, Ints] = {"user": of_request, "item": item.codes}
        described = {
            side: self._described(parts, owners[side], notes)
            for side, parts in self.described.items()
        }
        return LogFrame(name, log, {"user": user.distinct, "item": item.distinct}, described)

    def _ids(self, text: pa.ChunkedArray, column: str | None) -> Coded:
        """Apply the rules for ids to the log's distinct ids, so that each is cleaned only once."""
        if not column or not len(text):
            return Coded(pa.array([], pa.string()), np.empty(0, np.int32))
        if pc.all(pc.ascii_is_decimal(text)).as_py():  # No rule changes these.
            return Coded(text.combine_chunks(), np.arange(len(text), dtype=np.int32))
        name = f"{self.file.name} (among its distinct ids)"
        cells = pa.table({column: text})
        return values.read_ids(
            replace(self.file.head, name=name, cells=cells, first_line=None), column
        )

    def _arms(self, shown: Shown) -> dict[str, tuple[str, ...]]:
        """Return the values of each column that seems to tell systems apart.

        Raises if those systems answered the same requests, since nobody was shown both lists.
        """
        arms = {}
        for column, seen in self.arms.items():
            text = sorted(value for value in seen if value.strip())
            spelled = dict(zip(fold(pa.array(text, pa.string())).to_pylist(), text, strict=True))
            if len(spelled) > 1 and len(seen) <= MAX_SYSTEMS:
                arms[column] = tuple(spelled.values())
        name, exact = self.file.name, self.file.reading.request or not self.file.reading.click
        if arms and exact and shown.spilled > REPEATED_SHARE * self.collector.rows:
            column, found = next(iter(arms.items()))
            cause = (
                f"{name} holds more than one list for a request. "
                f"Column {column!r} tells them apart: {some(found, 8)}."
            )
            raise SeveralSystems(cause, name, column, found)
        return arms

    def _described(
        self, parts: list[tuple[Ints, pa.Table]], owners: Ints, notes: list[Note]
    ) -> Described:
        head, tables = self.file.head.renamed(self.file.name), [rows for _, rows in parts]
        typed = {
            name: frames.attribute(head, name, _stacked(name, tables), self.file.reading, notes)
            for name in dict.fromkeys(name for table in tables for name in table.column_names)
        }
        owner = np.append(owners, np.int32(-1))[np.concatenate([owner for owner, _ in parts])]
        return Described(owner, pd.DataFrame(typed, copy=False))


def _without_empty(shown: Shown, anonymous: Flags) -> Shown:
    """Drop the empty lists that have no user: they come from a row of totals or units.

    A user's empty list stays, because it says that she got no recommendations.
    """
    if (
        not anonymous.any()
        or (kept := ~anonymous[shown.request] | (shown.items.max(axis=1) >= 0)).all()
    ):
        return shown
    clicked = None if shown.clicked is None else shown.clicked[kept]
    return shown._replace(request=shown.request[kept], items=shown.items[kept], clicked=clicked)


def _in_order(time: np.ndarray, key: np.ndarray) -> Ints | slice:
    return slice(None) if (time[1:] > time[:-1]).all() else np.lexsort((key, time))


def _stacked(name: str, tables: Sequence[pa.Table]) -> pa.ChunkedArray:
    """Concatenate one column of all parts, with blanks for the parts that lack it."""
    kinds = {table[name].type for table in tables if name in table.column_names}
    columns = [
        table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table))])
        for table in tables
    ]
    columns = list(map(as_text, columns)) if len(kinds) > 1 else [c.cast(*kinds) for c in columns]
    return pa.chunked_array(
        [chunk for column in columns for chunk in column.chunks], columns[0].type
    )


def _notes(log: Log, reading: Reading, shown: Shown) -> Iterator[Note]:
    size = Note("{}", Count(log.impressions, "impression"))
    if log.clicked is not None:
        size = Note("{} and {}", size, Count(np.count_nonzero(log.clicked), "click"))
    yield Note("read as a log of {} in {}.", size, Count(len(log.user), "list"))
    if not reading.user:
        yield Note(
            "with no user column, each {} counts as a user. If one person is behind many, the "
            "intervals are too narrow.",
            Public("request" if reading.request else "row"),
        )
    elif log.anonymous:
        yield Note(
            "no user is named in {}. Each counts as a user.", Count(log.anonymous, "request")
        )
    if not reading.rank and log.depth > 1:
        order = "scores" if reading.score else "order of the rows"
        yield Note("with no rank column, positions follow the {}.", Public(order))
    if shown.spilled:
        yield Note(
            "another row of the same request has the position of {}. They count as further lists.",
            Count(shown.spilled, "row"),
        )
    if reading.time and log.day is None:
        yield Note("column {!r} holds no dates, so there are no periods.", Public(reading.time))
    elif log.day is not None and (undated := np.count_nonzero(log.day == NO_DAY)):
        yield Note("no date is known for {}. They count, but in no period.", Count(undated, "list"))
    for column in log.arms:
        yield Note(
            "column {!r} seems to tell systems apart. Here they are audited as one.", Public(column)
        )
