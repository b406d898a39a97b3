"""The ways in which pairs are exported. Each layout yields the long table: a row for each pair.

A layout is a function that gives None for a table that is not of its kind. The columns of the
long table are guessed afterwards, like those of any other.
"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.data import limits, names
from fairrec.data.coded import as_text, matches
from fairrec.data.notes import Note, Public
from fairrec.data.spec import Reading
from fairrec.reading import contents, packing
from fairrec.reading.columns import PROFILES, Role
from fairrec.reading.grids import NoRows
from fairrec.reading.tables import Table

Series = dict[str, list[str]]
"""The columns that hold the items, in order, and perhaps those that hold their scores."""

_PER_ITEM = "(values?|ranks?|positions?|ratings?|scores?|timestamps?|.+scores?|click(s|ed))"
"""Columns that can hold a value for each item of a list."""


def long_table(table: Table, role: Role, reading: Reading | None = None) -> Table:
    """The table with a row for each user–item pair.

    >>> from fairrec.reading.tables import read_table
    >>> table = read_table(b"user,top_1,top_2\\nann,a7,b3\\n", "f")
    >>> long_table(table, "lists").cells.to_pydict()
    {'user': ['ann', 'ann'], 'item': ['a7', 'b3'], 'rank': [1, 2]}
    """
    reading = reading or Reading()
    reading = reading.model_copy(update={"layout": reading.layout or table.reading.layout})
    if role in PROFILES or reading.layout == "rows":
        return table
    for layout, note in _LAYOUTS.items():
        if (cells := layout(table, role, reading)) is not None:
            if not cells.num_rows:
                raise NoRows(table.name)
            notes = (*table.notes, Note("read as {}", Public(note)))
            return replace(table, cells=cells, notes=notes, first_line=None)
    return table


def trec_run(table: Table, role: Role, reading: Reading) -> pa.Table | None:
    """`query Q0 document rank score run`. Some tools leave the rank at 0."""
    if not _is_trec(table, 6, reading):
        return None
    cells = table.cells.rename_columns(["user", "Q0", "item", "rank", "score", "run"])
    return cells.drop_columns(["Q0"] if contents.varies(cells["rank"]) else ["Q0", "rank"])


def trec_qrels(table: Table, role: Role, reading: Reading) -> pa.Table | None:
    """`query 0 document grade`. Any grade above 0 is relevant."""
    if not _is_trec(table, 4, reading) or contents.share(table.cells[3], r"^-?\d$") < 1:
        return None
    user, _, item, grade = table.cells.columns
    relevant = matches(as_text(grade), r"^\s*[1-9]").astype(np.int8)
    return pa.table({"user": user, "item": item, "relevant": relevant})


def packed(table: Table, role: Role, reading: Reading) -> pa.Table | None:
    """A user's items in one cell, perhaps with their scores in the same cell or in another."""
    cells, name = table.cells, _list_column(table, reading)
    if name is None:
        return None
    others = [other for other in cells.column_names if other != name]
    user = names.find(reading.user or "", others) or (names.named("user", others) or others)[0]
    if reading.layout is None and not packing.is_packed(name, cells[name], cells[user]):
        return None
    items, scores = packing.unpaired(packing.split(table.name, cells[name]))
    lists = {name if reading.item and names.find(reading.item, [name]) else "item": items}
    if scores is not None:
        lists["score"] = scores
    for other in list(others):
        if role == "lists" and contents.is_dates(cells[other]):  # The time of the whole list.
            continue
        if names.matching(_PER_ITEM, [names.leaf(other)]):
            members = packing.split(table.name, cells[other])
            lengths = pc.list_value_length(members)
            if lengths.equals(pc.list_value_length(items)):
                lists[other] = members
                others.remove(other)
            elif role == "lists" and pc.max(lengths).as_py() > 1:  # The order ranks them anyway.
                others.remove(other)
    return _exploded(table, role, reading, others, lists)


def wide(table: Table, role: Role, reading: Reading) -> pa.Table | None:
    """A column for each rank, as in `item_1, item_2, …`, perhaps beside `score_1, score_2, …`."""
    cells = table.cells
    if reading.item in cells.column_names and reading.layout is None:
        return None
    series = _unnamed_series(table, role) if table.is_unnamed else _named_series(table, role)
    if reading.layout and not series and cells.num_columns > 2:
        listed = not table.is_unnamed and _list_column(table, reading)
        series = {} if listed else {"item": cells.column_names[1:]}
    if "item" not in series:
        return None
    lists = {name: _side_by_side([cells[c] for c in columns]) for name, columns in series.items()}
    taken = {column for columns in series.values() for column in columns}
    others = [name for name in cells.column_names if name not in taken]
    long = _exploded(table, role, reading, others, lists)
    return long.filter(pc.not_equal(pc.utf8_trim_whitespace(long["item"]), ""))


_LAYOUTS = {
    trec_run: "a TREC run",
    trec_qrels: "TREC judgements, where a grade above 0 is relevant",
    wide: "a column for each of a user's items",
    packed: "a user's items in one cell",
}


def _is_trec(table: Table, width: int, reading: Reading) -> bool:
    fits = table.is_unnamed and table.cells.num_columns == width
    chosen = reading.item in table.cells.column_names
    return fits and not chosen and contents.share(table.cells[1], "^Q?0$") == 1


def _list_column(table: Table, reading: Reading) -> str | None:
    """The column that would hold the items."""
    columns = table.cells.column_names
    if len(columns) < 2:
        return None
    lists = [name for name in columns if names.matching(names.LISTS, [names.leaf(name)])]
    fields = [name for name in columns if name.endswith(".id") and not names.named("user", [name])]
    found = (
        list(filter(None, [names.find(reading.item or "", columns)]))
        or names.named("item", columns)
        or names.matching(".*(rec|pred).*", lists)
        or lists
        or fields
        or (columns[1:2] if len(columns) == 2 or table.is_unnamed else [])
    )
    return found[0] if len(found) == 1 and not names.matching(names.TRAITS, found) else None


def _named_series(table: Table, role: Role) -> Series:
    """The columns of items and of scores whose names count up from 0 or 1."""
    numbered: dict[str, dict[int, str]] = defaultdict(dict)
    for name in table.cells.column_names:
        if found := re.fullmatch(r"(\D*)(\d+)(?:st|nd|rd|th)?(\D*)", names.plain(name)):
            numbered[found[1] + found[3]][int(found[2])] = name
    series: Series = {}
    for stem, columns in numbered.items():
        first, last = min(columns), max(columns)
        if first > 1 or not 1 < len(columns) == last - first + 1:
            continue
        ordered = [columns[number] for number in sorted(columns)]
        if names.named("score", [stem]):
            series.setdefault("score", ordered)
        elif re.fullmatch(f"{names.RANKS}?({names.ITEMS}|{names.RANKS}|i)", stem):
            cells = [table.cells[name] for name in ordered]
            stars = role != "lists" and all(map(contents.is_scale, cells))
            if not (stars or any(map(contents.is_fractional, cells)) or contents.is_matrix(cells)):
                series.setdefault("item", ordered)
    if names.named("item", table.cells.column_names):
        return {}
    return {name: c for name, c in series.items() if len(c) == len(series.get("item", ()))}


def _unnamed_series(table: Table, role: Role) -> Series:
    """With no header: every column after the user if they are all alike, or every other one."""
    cells = table.cells
    user, *rest = cells.column_names
    rest = [name for name in rest if len(contents.numbers(cells[name]))]
    long = len(rest) + 1 >= contents.WIDE
    if len(rest) < (2 if role == "lists" else 3):
        return {}
    if not (long and role == "lists") and not contents.is_distinct(cells[user]):
        return {}
    series = {"item": rest}
    if len(rest) % 2 == 0 and all(contents.is_fractional(cells[name]) for name in rest[1::2]):
        series = {"item": rest[::2], "score": rest[1::2]}
    columns = [cells[name] for name in series["item"]]
    small = role == "lists" and all(contents.is_scale(c) and contents.varies(c) for c in columns)
    fits = contents.are_ids(columns, few_will_do=long or small) and not contents.is_matrix(columns)
    return series if fits else {}


def _side_by_side(columns: list[pa.ChunkedArray]) -> pa.ListArray:
    """For each row, the list of its cells."""
    rows, width = len(columns[0]), len(columns)
    chunks = [chunk for column in columns for chunk in as_text(column).fill_null("").chunks]
    by_row = pa.concat_arrays(chunks).take(np.arange(rows * width).reshape(width, rows).T.ravel())
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, by_row)


def _exploded(
    table: Table, role: Role, reading: Reading, others: list[str], lists: dict[str, pa.ListArray]
) -> pa.Table:
    """A row for each member of the lists. In a recommender's list, its place is its rank."""
    items = next(iter(lists.values()))
    limits.check_shape(table.name, len(items.flatten()), len(others) + len(lists))
    row = items.value_parent_indices().to_numpy()
    columns = {name: table.cells[name].take(row) for name in others}
    only = len(others) == 1 or (table.is_unnamed and others)
    if only and not names.named("user", others) and not names.find(reading.user or "", others):
        columns = {"user": columns.pop(others[0])} | columns
    columns |= {name: members.flatten() for name, members in lists.items()}
    if role == "lists" and not names.named("rank", list(lists)):
        columns["rank"] = np.arange(len(row)) - items.offsets.to_numpy()[row] + 1
    return pa.table(columns)
