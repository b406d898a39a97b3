"""Layouts of text whose lines differ in length. Each is read as a table, or gives None."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.coded import matches
from fairrec.data.notes import Note
from fairrec.data.spec import Reading
from fairrec.reading import contents, grids
from fairrec.reading.parsed import Parsed

_BLOCK = r"^\d+:$"


def blocks(name: str, text: bytes) -> Parsed | None:
    """The Netflix Prize's: a line `ITEM:`, then a line `user,rating,date` for each rating."""
    if not re.match(rb"\s*(\d+:[ \t]*\n\s*)+\d+[ \t]*[,\n]", text):
        return None
    lines = _lines(text)
    heads = matches(lines, _BLOCK)
    items = pc.utf8_rtrim(lines.filter(heads), ":").take(np.cumsum(heads)[~heads] - 1)
    cells = pc.split_pattern(lines.filter(~heads), ",")
    widths = pc.list_value_length(cells).to_numpy()
    if len(odd := np.flatnonzero(widths != widths[0])):
        raise InputError(
            f"{name}: under item {items[odd[0]]}, a line has {widths[odd[0]]} cells where the "
            f"first has {widths[0]}. The file may be truncated; otherwise correct the line."
        )
    columns = {"user": pc.list_element(cells, 0), "item": items}
    for n in range(1, min(widths[0], 3)):
        column = pc.list_element(cells, n)
        columns["date" if contents.is_time(pa.chunked_array([column])) else "rating"] = column
    table = pa.table(columns).cast(pa.schema(dict.fromkeys(columns, pa.string())))
    return Parsed(table, notes=[Note("read as blocks of ratings, each under its item")])


def adjacency(name: str, text: bytes, delimiter: str, rows: Sequence[grids.Row]) -> Parsed:
    """A line for each user, with her items after her id. They are packed into one cell."""
    mark = f"\\x{ord(delimiter):02x}"
    lines = pc.replace_substring_regex(_lines(text), f'[{mark}]+$|"', "")
    found = pc.extract_regex(lines, f"^(?P<user>[^{mark}]*?):?(?:{mark}(?P<items>.*))?$")
    items = pc.replace_substring(pc.struct_field(found, "items"), delimiter, "|")
    limits.check_shape(name, text.count(delimiter.encode()), 2)
    users = np.arange(len(items)) if _are_counted(rows) else pc.struct_field(found, "user")
    table = pa.table({"user": users, "items": items})
    return Parsed(table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string()))))


def is_adjacency(rows: Sequence[grids.Row], reading: Reading) -> bool:
    """Whether the first rows are lists of several lengths."""
    rows = [row for row in rows if "".join(row).strip()]
    widths = Counter(len(row) for row in rows[:-1])  # The last line may be cut off.
    if reading.layout == "per_user":
        return max(widths, default=0) > 2
    odd = widths.total() - max(widths.values(), default=0)
    return not (reading.layout or reading.skip_bad_rows) and odd > 0 and holds_lists(rows)


def holds_lists(rows: Sequence[grids.Row]) -> bool:
    """Whether each row holds another user, and then nothing but items."""
    rows = [row for row in rows if grids.filled(row)]
    if len({row[0] for row in rows}) < len(rows) and not _are_counted(rows):
        return False
    cells = zip_longest(*(row[1 : contents.WIDE] for row in rows), fillvalue="")
    columns = [pa.chunked_array([column], pa.string()) for column in cells]
    widths = {len(row) for row in rows}
    if len(widths) > 2 and contents.are_ids(columns, few_will_do=len(widths) > 3):
        return True  # A history may hold an item twice.
    long = max(widths) >= contents.WIDE
    return contents.are_ids(columns, few_will_do=long) and not contents.is_matrix(columns)


def _are_counted(rows: Sequence[grids.Row]) -> bool:
    """Whether each line starts with its number of items, as CiteULike's do, and has no id."""
    return len(rows) > 2 and all(row[0] == str(len(row) - 1) for row in rows if row)


def _lines(text: bytes) -> pa.Array:
    """The lines that are not blank, trimmed."""
    whole = pa.array([text], pa.large_binary()).cast(pa.large_string())
    lines = pc.utf8_trim_whitespace(pc.split_pattern(whole, "\n").flatten())
    return lines.filter(pc.not_equal(lines, ""))
