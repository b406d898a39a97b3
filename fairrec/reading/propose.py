"""Decide which of a heap of files holds the ratings, and which describe users or items."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.spec import DataSpec
from fairrec.reading.columns import Role, guess_columns, is_unnamed
from fairrec.reading.tables import Table
from fairrec.reading.values import read_ids

_ROLES: dict[str, Role] = {"user": "users", "item": "items"}
_HELDOUT = r"(?<![a-z])(test|held[-_ ]?out|hold[-_ ]?out)"
_RATINGS = r"rating|inter|review|train|u\.data"
_NEITHER = r"(?<![a-z])(tags?|links?|friends?|trust|genome)(?![a-z])|\.(kg|link|net)$"
_OUTPUT = r"(?<![a-z])(lists?|recs|recommend\w*|scores|predict\w*)(?![a-z])"


def propose(names_and_tables: Mapping[str, Table]) -> DataSpec:
    """A spec for the files that belong together. Those that it does not name are unrelated."""
    tables = dict(sorted(names_and_tables.items()))
    pairs = {name: table for name, table in tables.items() if _holds_pairs(table)}
    candidates = [name for name in pairs if not _is_output(name, pairs[name])]
    if not candidates:  # Loading then asks for the columns.
        unclear = (name for name in tables if name not in pairs and not _side(name))
        candidates = [name for name in unclear if not pairs or _repeats(tables[name].cells[0])]
    ratings = max(candidates, key=lambda name: _merit(name, tables[name]), default=None)
    tests = [name for name in candidates if name != ratings and _says(_HELDOUT, name)]

    chosen: dict[str, list[str]] = {"user": [], "item": []}
    anchor = tables.get(ratings or next(iter(pairs), ""))
    known = {level: _ids(anchor, "ratings", level) for level in chosen} if anchor else {}
    for name, table in tables.items():
        if name == ratings or name in pairs or _says(_NEITHER, name) or table.cells.num_columns < 2:
            continue
        if level := _describes(name, table, known):
            chosen[level].append(name)
    users, items = (
        files[0] if len(files) == 1 else tuple(files) or None for files in chosen.values()
    )
    return DataSpec(
        ratings=ratings, users=users, items=items, heldout=tests[0] if len(tests) == 1 else None
    )


def propose_outputs(names_and_tables: Mapping[str, Table]) -> dict[str, Literal["lists", "scores"]]:
    """The files that look like what a recommender produced."""
    return {
        name: "scores" if _is_scores(name, table) else "lists"
        for name, table in names_and_tables.items()
        if _holds_pairs(table) and _is_output(name, table)
    }


def _is_scores(name: str, table: Table) -> bool:
    guesses = guess_columns(table, "lists")
    return bool(guesses["score"]) and not guesses["rank"] and not _says("list|rec|top", name)


def _says(pattern: str, name: str) -> bool:
    return bool(re.search(pattern, PurePath(name).name.lower()))


def _side(name: str) -> str | None:
    """The level that a file's name suggests."""
    stem = re.sub(r"\.(csv|tsv|txt|dat|jsonl?|parquet|xlsx?|gz)", "", PurePath(name).name.lower())
    words = [word.removesuffix("s") for word in re.findall("[a-z]+", stem)]
    levels = [level for level in ("user", "item") if names.named(level, words)]
    return levels[0] if len(levels) == 1 and not _says(_RATINGS, name) else None


def _holds_pairs(table: Table) -> bool:
    """Whether the table has users and items, and is not just a list of either."""
    guesses = guess_columns(table, "ratings")
    if not (guesses["user"] and guesses["item"]):
        return False
    if names.matching("rating", table.cells.column_names) and not _side(table.name):
        return True
    if table.cells.num_rows > 100_000 and not _side(table.name):
        return True
    users, items = (_repeats(table.cells[guesses[part]]) for part in ("user", "item"))
    return users and (items or not _side(table.name))


def _repeats(column: pa.ChunkedArray) -> bool:
    return len(column.unique()) < len(column)


def _is_output(name: str, table: Table) -> bool:
    columns = table.cells.column_names
    ranked = names.matching("rank", columns) and not names.matching("rating", columns)
    return bool(ranked) or (_says(_OUTPUT, name) and not guess_columns(table, "ratings")["time"])


def _merit(name: str, table: Table) -> tuple[bool, bool, bool, int]:
    rated = bool(guess_columns(table, "ratings")["rating"])
    aside = _says(_NEITHER, name) or _says(_HELDOUT, name)
    return not aside, rated, _says(_RATINGS, name), table.cells.num_rows


def _ids(table: Table, role: Role, level: str) -> pa.Array | None:
    column = guess_columns(table, role)[level]
    try:
        return read_ids(table, column).distinct if column else None
    except InputError:
        return None


def _describes(name: str, table: Table, known: Mapping[str, pa.Array | None]) -> str | None:
    """The level that the names of the columns or the file point to, or else that the ids prove."""
    first = [] if is_unnamed(table) else table.cells.column_names[:1]
    keyed = [level for level in ("user", "item") if names.named(level, first)]
    ids = names.matching(".+id|user|item|asin|isbn", table.cells.column_names)
    named = keyed or [level for level in ("user", "item") if names.named(level, ids)]
    hinted = named[0] if len(named) == 1 else _side(name)
    if hinted and hinted == _side(name):
        return hinted  # If its ids do not match, loading says so.
    shares = {}
    for level, role in _ROLES.items():
        wanted, held = known.get(level), _ids(table, role, level)
        if wanted is None or held is None or not len(wanted):
            shares[level] = float(level == hinted)
        elif level == hinted or not pc.all(pc.utf8_is_digit(wanted)).as_py():
            shares[level] = pc.mean(pc.is_in(wanted, held)).as_py()
        else:  # Any two lists of small numbers overlap, so only the very same list counts.
            shares[level] = float(
                len(held) == len(wanted) and pc.all(pc.is_in(held, wanted)).as_py()
            )
    good = [level for level, share in shares.items() if share >= 0.5]
    return hinted if hinted in good else good[0] if len(good) == 1 else None
