"""Decide which of several files holds the ratings, and which describe users or items."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.coded import as_text
from fairrec.data.spec import DataSpec, OutputKind
from fairrec.reading import contents
from fairrec.reading.columns import LOG_ROLES, Guesses, Role, guess_columns
from fairrec.reading.layouts import long_table
from fairrec.reading.tables import Table
from fairrec.reading.values import read_ids

_PROFILE_OF: dict[str, Role] = {"user": "users", "item": "items"}
_HELDOUT = r"(?<![a-z])(test|held[-_ ]?out|hold[-_ ]?out|qrels?)"
_VALIDATION = r"(?<![a-z])(val(id(ation)?)?|dev)(?![a-z])"
_RATINGS = r"rating|inter|review|train|u\.data"
_NEITHER = r"(?<![a-z])(tags?|links?|friends?|trust|genome)(?![a-z])|\.(kg|link|net)$"
_FOR_TRAINING = r"^(test|train|ratings)\b|qrels?"
_LOG = r"(?<![a-z])(impressions?|exposures?|served|shown)(?![a-z])"
_OUTPUT = r"(?<![a-z])(lists?|recs|recommend\w*|scores|pred(ict\w*|s)?|run|submission)(?![a-z])"
_SURELY_PAIRS_ROWS = 100_000


def propose(tables: Mapping[str, Table]) -> DataSpec:
    """A spec for the files that belong together. Those that it does not name are unrelated."""
    tables = dict(sorted(tables.items()))
    pairs = _pair_tables(tables)
    outputs = _outputs(tables, pairs)
    candidates = {name: table for name, table in pairs.items() if name not in outputs}
    if all(_says(_HELDOUT, name) for name in candidates):  # Loading then asks for the columns.
        unclear = {
            n: table for n, table in tables.items() if n not in pairs and not _side_in_name(n)
        }
        candidates |= {n: t for n, t in unclear.items() if not pairs or _repeats(t.cells[0])}
    tests = [name for name in candidates if _says(_HELDOUT, name) and not _says("train", name)]
    trainable = (name for name in candidates if name not in tests)
    ratings = max(
        trainable, key=lambda name: _likeness_to_ratings(name, candidates[name]), default=None
    )

    chosen: dict[str, list[str]] = {"user": [], "item": []}
    anchor = (candidates | pairs).get(ratings or next(iter(pairs), ""))
    known = cache(lambda side: _ids(anchor, "ratings", side) if anchor else None)
    for name, table in tables.items():
        if (
            name in (ratings, *tests, *pairs)
            or _says(_NEITHER, name)
            or table.cells.num_columns < 2
        ):
            continue
        if side := _describes(name, table, known):
            chosen[side].append(name)
    users, items = (
        files[0] if len(files) == 1 else tuple(files) or None for files in chosen.values()
    )
    return DataSpec(
        ratings=ratings, users=users, items=items, heldout=tests[0] if len(tests) == 1 else None
    )


def propose_outputs(tables: Mapping[str, Table]) -> dict[str, OutputKind]:
    """The files that look like what a recommender produced."""
    return _outputs(tables, _pair_tables(tables))


def is_log(name: str, table: Table) -> bool:
    """Whether it records what was shown at each request. Clicks alone are implicit ratings."""
    with suppress(InputError):
        return not _side_in_name(name) and _is_log(name, long_table(table, "lists"))
    return False


def _is_log(name: str, long: Table) -> bool:
    columns = long.cells.column_names
    placed = names.matching("(item|rec|list)?(rank|position)|pos|slot", columns)
    said = _says(_LOG, name) and names.named("click", columns)
    if names.matching("ratings?", columns) or _says(_FOR_TRAINING, name):
        return False
    if not (placed or said or names.named("request", columns)):
        return False
    guesses = guess_columns(long, "lists")
    return bool(guesses["item"]) and any(guesses[role] for role in LOG_ROLES)


def holds_pairs(name: str, table: Table) -> bool:
    """Whether the table has users and items, in any layout, and is not just a list of either."""
    return bool(_pair_tables({name: table}))


def has_role_in_name(name: str) -> bool:
    """Whether the file's name says that it holds ratings, held-out rows or attributes."""
    said = _side_in_name(name) or _says(f"{_RATINGS}|{_HELDOUT}", name)
    return bool(said) and not _says(_NEITHER, name)


def more_of(spec: DataSpec, tables: Mapping[str, Table]) -> list[str]:
    """The unused files that have the ratings' columns, and pairs that the ratings lack."""
    ratings = tables[spec.ratings or ""]
    alike = {
        name: table
        for name, table in tables.items()
        if name not in spec.files()
        and table.cells.column_names == ratings.cells.column_names
        and not _says(f"{_HELDOUT}|{_VALIDATION}|{_NEITHER}|{_OUTPUT}", name)
    }
    ratings = long_table(ratings, "ratings")
    guesses = guess_columns(ratings, "ratings")
    if not (alike and guesses["user"] and guesses["item"]):
        return []
    known = _pairs(ratings.cells, guesses)
    return [
        name
        for name, table in _pair_tables(alike).items()
        if not pc.all(pc.is_in(_pairs(table.cells[: contents.HEAD_ROWS], guesses), known)).as_py()
    ]


def _pairs(cells: pa.Table, guesses: Guesses) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(
        *(as_text(cells[guesses[side]]) for side in _PROFILE_OF), "\0"
    )


def _pair_tables(tables: Mapping[str, Table]) -> dict[str, Table]:
    """The long form of each table that holds pairs."""
    found = {}
    for name, table in tables.items():
        if is_log(name, table):
            found[name] = long_table(table, "lists")
            continue
        with suppress(InputError):
            long = (
                table
                if _side_in_name(name)
                else long_table(table, "lists" if _says(_OUTPUT, name) else "ratings")
            )
            if _has_pairs(name, long):
                found[name] = long
    return found


def _outputs(tables: Mapping[str, Table], pairs: Mapping[str, Table]) -> dict[str, OutputKind]:
    rated = any(_is_plainly_rated(name, long) for name, long in pairs.items())
    return {
        name: "scores" if _is_scores(name, tables[name]) else "lists"
        for name, long in pairs.items()
        if _is_output(name, tables[name], long, rated)
    }


def _is_plainly_rated(name: str, long: Table) -> bool:
    return bool(names.matching("ratings?", long.cells.column_names)) or _says(_RATINGS, name)


def _is_output(name: str, table: Table, long: Table, beside_ratings: bool) -> bool:
    """By a rank, by the file's name, by a list for each user, or by scores that are no ratings."""
    columns, guesses = long.cells.column_names, guess_columns(long, "ratings")
    rated = names.matching("ratings?", columns)
    if _is_log(name, long):
        return True
    if names.matching("rank", columns) and not rated:
        return True
    if _says(_OUTPUT, name) and not guesses["time"]:
        return True
    if _says(f"{_RATINGS}|{_HELDOUT}", name) or guesses["time"] or "relevant" in columns:
        return False
    if long is not table:  # With no header, a line of items is more often a history.
        return not table.is_unnamed and table.reading.layout is None
    score = [] if rated else names.named("score", columns)
    if not score or names.matching(names.COUNTS, score):
        return False
    numbers = contents.numbers(long.cells[score[0]])
    return beside_ratings or not names.named("rating", score) or bool((numbers * 2 % 1 > 0).any())


def _is_scores(name: str, table: Table) -> bool:
    guesses = guess_columns(long_table(table, "lists"), "lists")
    shown = guesses["rank"] or is_log(name, table)
    return bool(guesses["score"]) and not shown and not _says("list|rec|top", name)


def _says(pattern: str, name: str) -> bool:
    return bool(re.search(pattern, _title(name)))


def _title(name: str) -> str:
    """The file's own name; for a table of parts, with that of its folder."""
    return " ".join(PurePath(name).parts[-2 if "*" in name else -1 :]).lower()


def _side_in_name(name: str) -> str | None:
    """The side that a file's name suggests."""
    stem = re.sub(r"\.(csv|tsv|txt|dat|jsonl?|parquet|xlsx?|gz)", "", _title(name))
    words = [word.removesuffix("s") for word in re.findall("[a-z]+", stem)]
    sides = [side for side in ("user", "item") if names.named(side, words)]
    return sides[0] if len(sides) == 1 and not _says(f"{_RATINGS}|{_OUTPUT}", name) else None


def _has_pairs(name: str, table: Table) -> bool:
    guesses = guess_columns(table, "ratings")
    if not (guesses["user"] and guesses["item"]):
        return False
    plain = (
        names.matching("rating|rank", table.cells.column_names)
        or len(table.cells) > _SURELY_PAIRS_ROWS
    )
    if (plain or _says(f"{_HELDOUT}|{_OUTPUT}", name)) and not _side_in_name(name):
        return True
    users, items = (_repeats(table.cells[guesses[side]]) for side in ("user", "item"))
    return users and (items or not _side_in_name(name))


def _repeats(column: pa.ChunkedArray) -> bool:
    return not contents.is_distinct(column)


def _likeness_to_ratings(name: str, table: Table) -> tuple[bool, bool, bool, int]:
    """A sort key: not set aside by its name, with a rating column, named so, and then long."""
    rated = bool(guess_columns(table, "ratings")["rating"])
    aside = _says(f"{_NEITHER}|{_VALIDATION}", name)
    return not aside, rated, _says(_RATINGS, name), table.cells.num_rows


def _ids(table: Table, role: Role, side: str) -> pa.Array | None:
    column = guess_columns(table, role)[side]
    try:
        return read_ids(table, column).distinct if column else None
    except InputError:
        return None


def _describes(name: str, table: Table, known: Callable[[str], pa.Array | None]) -> str | None:
    """Whether a table describes users or items: by its names, or else by the `known` ids."""
    first = [] if table.is_unnamed else table.cells.column_names[:1]
    keyed = [side for side in ("user", "item") if names.named(side, first)]
    ids = names.matching(".+id|user|item|asin|isbn", table.cells.column_names)
    named = keyed or [side for side in ("user", "item") if names.named(side, ids)]
    hinted = named[0] if len(named) == 1 else _side_in_name(name)
    if hinted and hinted == _side_in_name(name):
        return hinted  # If its ids do not match, loading says so.
    shares = {}
    for side, role in _PROFILE_OF.items():
        wanted, held = known(side), _ids(table, role, side)
        if wanted is None or held is None or not len(wanted):
            shares[side] = float(side == hinted)
        elif side == hinted or not pc.all(pc.utf8_is_digit(wanted)).as_py():
            shares[side] = pc.mean(pc.is_in(wanted, held)).as_py()
        else:  # Any two lists of small numbers overlap, so only the very same list counts.
            shares[side] = float(
                len(held) == len(wanted) and pc.all(pc.is_in(held, wanted)).as_py()
            )
    good = [side for side, share in shares.items() if share >= 0.5]
    return hinted if hinted in good else good[0] if len(good) == 1 else None
