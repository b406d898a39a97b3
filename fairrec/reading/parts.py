"""Part files and partitions: tell which files make one table, and stack them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.coded import as_text
from fairrec.data.notes import Count, Note
from fairrec.data.wording import some
from fairrec.reading import grids
from fairrec.reading.parsed import Parsed

_PARTITION = re.compile(r"[^=]+=.*|[\d-]+")
_PART = re.compile(
    r"(?i)(.*?(?<![a-z])(?:part|chunk|shard|batch|data)[-_. ]?(?:[mr]-)?)\d+(?![\da-z]).*"
    r"|((?:.*?[-_. ])?)0\d{2,}(?![\da-z]).*"
)
"""`part-00000-….csv`, `ratings.part2.csv`, `train-00001-of-00004.parquet`, `000000_0`."""
_DATE = re.compile(
    r"(?<!\d)(20\d\d)([-_./]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?:[-_T]?\d\d)?(?!\d)"
)
"""A day in a name, perhaps with an hour."""
_DAY = re.compile(r"(?i)(?<![a-z])((?:day|week)[-_ ]?)\d+")
_VARIANT = re.compile(r"(?i)(fold|split|train|test|val(id)?|\bu|(?<![a-z])v|\()[-_ ]?\d")
"""Numbers that tell apart folds, versions or copies, which must not be stacked."""


def holds_parts(folder: Path) -> bool:
    """Whether a folder inside the one that was named belongs to it."""
    return bool(_PARTITION.fullmatch(folder.name)) or any(
        _PARTITION.fullmatch(path.name) if path.is_dir() else _PART.fullmatch(path.name)
        for path in folder.glob("*")
    )


def group(paths: Iterable[str]) -> dict[str, list[str]]:
    """The files of each table, in order. A table of several has a `*` in its name.

    >>> group(["r/day=1/a.csv", "r/day=2/b.csv", "part-10.csv", "part-9.csv", "users.csv"])
    {'part-*': ['part-9.csv', 'part-10.csv'], 'r/*': ['r/day=1/a.csv', 'r/day=2/b.csv'], \
'users.csv': ['users.csv']}
    """
    tables = defaultdict(list)
    for path in sorted(paths, key=_in_counting_order):
        *folders, file = path.split("/")
        plain = [folder for folder in folders if not _PARTITION.fullmatch(folder)]
        if any(_PARTITION.fullmatch(folder) and "=" in folder for folder in folders):
            file = "*"
        elif part := _PART.fullmatch(file):
            file = f"{part[1] or part[2]}*"
        elif _DATE.search(path) or _DAY.search(file):
            *plain, file = _DAY.sub(r"\1*", _DATE.sub("*", path)).split("/")
            file = file if "*" in file else f"* {file}"
        else:
            plain = folders
        tables["/".join([*plain, file])].append(path)
    return {paths[0] if len(paths) == 1 else name: paths for name, paths in tables.items()}


def are_numbered(paths: Iterable[str]) -> bool:
    """Whether names differ only in their numbers, as those of daily exports do."""
    paths = list(paths)
    alike = len({re.sub(r"\d+", "0", path) for path in paths}) == 1
    return alike and not _VARIANT.search(PurePosixPath(paths[0]).name)


def stack(name: str, parts: Mapping[str, Parsed]) -> Parsed:
    """One table, with a column for each `key=value` folder in the parts' paths."""
    if not parts:
        raise grids.NoRows(name)
    first = next(iter(parts.values()))
    if len(parts) == 1 and "=" not in next(iter(parts)).rpartition("/")[0]:
        return first
    columns = max((part.cells.column_names for part in parts.values()), key=len)
    tables = []
    for path, part in parts.items():
        cells = part.cells
        if part.found.get("header") is False and cells.num_columns == len(columns):
            cells = cells.rename_columns(columns)  # Only the first part has the header.
        if not set(cells.column_names) <= set(columns):
            raise InputError(
                f"{name} is not one table: {path} has the columns {some(cells.column_names, 8)}, "
                f"and another part has {some(columns, 8)}."
            )
        cells = dated(path, cells) if len(parts) > 1 else cells
        for key, value in re.findall(r"([^/=]+)=([^/]*)/", path):
            if key not in cells.column_names:
                value = unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
                cells = cells.append_column(key, pa.repeat(value, cells.num_rows))
        tables.append(cells)
    if any(table.schema != tables[0].schema for table in tables):
        tables = [pa.table(list(map(as_text, t.columns)), names=t.column_names) for t in tables]
        stacked = pa.concat_tables(tables, promote_options="default")
        tables = [pa.table([c.fill_null("") for c in stacked.columns], names=stacked.column_names)]
    said = Counter(note for part in parts.values() for note in part.notes)
    notes = [Note("{}, in {}", note, Count(times, "part")) for note, times in said.items()]
    notes[:0] = [Note("read {} as one table", Count(len(parts), "file"))] * (len(parts) > 1)
    found = {
        key: value
        for key, value in first.found.items()
        if all(part.found.get(key) == value for part in parts.values())
    }
    return Parsed(pa.concat_tables(tables), found, notes)


def dated(path: str, cells: pa.Table) -> pa.Table:
    """Daily lists with no time of their own get a column for the date in their file's name."""
    columns = [*cells.column_names, *re.findall(r"([^/=]+)=", path)]
    listed = any(names.named(role, columns) for role in ("rank", "request", "click"))
    timed = any(names.named(role, columns) for role in ("time", "log time"))
    if timed or not listed or not (found := _DATE.search(path)):
        return cells
    return cells.append_column("date", pa.repeat("-".join(found.group(1, 3, 4)), len(cells)))


def _in_counting_order(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path)
