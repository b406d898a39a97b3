"""Decide which column plays which role, from names first and contents second."""

from typing import Literal

import numpy as np
import pyarrow as pa

from fairrec.base import Floats, InputError
from fairrec.data import names
from fairrec.data.coded import as_text, matches
from fairrec.data.spec import Reading
from fairrec.reading import values
from fairrec.reading.tables import Table

Role = Literal["ratings", "heldout", "users", "items", "lists", "scores"]
Guesses = dict[str, str | None]

COLUMNS: dict[Role, tuple[str, ...]] = {
    "ratings": ("user", "item", "rating", "time"),
    "heldout": ("user", "item", "rating", "time"),
    "users": ("user",),
    "items": ("item", "title"),
    "lists": ("user", "item", "rank", "score"),
    "scores": ("user", "item", "score"),
}
"""The columns that each kind of file can have."""

_WIDEST_UNNAMED = 6


def guess_columns(table: Table, role: Role, reading: Reading | None = None) -> Guesses:
    """The column for each of `COLUMNS[role]`: "" if there is none, None if that is in doubt."""
    guesses: Guesses = {}
    columns = _in_use(table)
    for part in COLUMNS[role]:
        if (given := getattr(reading, part, None)) is not None:
            guesses[part] = given and names.find(given, table.cells.column_names)

    def free() -> list[str]:
        return [name for name in columns if name not in guesses.values()]

    for part in COLUMNS[role]:
        if part not in guesses and (found := _by_name(part, role, table, free())):
            guesses[part] = found[0] if len(found) == 1 or part in ("time", "title") else None
    for part in ("user", "item", "time", "title", "rank", "rating", "score"):
        if part in COLUMNS[role] and part not in guesses:
            guesses[part] = _by_content(part, role, table, free())
    return {
        part: guesses[part] or (None if _is_needed(part, role) else guesses[part])
        for part in COLUMNS[role]
    }


def settle(table: Table, role: Role, reading: Reading) -> Reading:
    """The reading with every guess filled in. A doubt is an error that asks for the setting."""
    guesses = guess_columns(table, role, reading)
    for part, column in guesses.items():
        if column is None:
            raise InputError(_question(table, part, getattr(reading, part), role))
    chosen = [column for column in guesses.values() if column]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{table.name}: one column was chosen for two roles. Choose one for each.")
    found = table.reading.model_dump(exclude_none=True) | guesses
    decimal = reading.decimal or values.guess_decimal(table)
    return reading.model_copy(update=found | {"decimal": decimal})


def is_unnamed(table: Table) -> bool:
    return len(names.matching(r"(column)?\d+", table.cells.column_names)) == table.cells.num_columns


def _in_use(table: Table) -> list[str]:
    """The columns, less the empty ones that doubled separators leave in a file with no header."""
    columns = table.cells.column_names
    return [name for name in columns if len(_sample(table, name))] if is_unnamed(table) else columns


def _is_needed(part: str, role: Role) -> bool:
    return part in ("user", "item") or (part, role) == ("score", "scores")


def _by_name(part: str, role: Role, table: Table, free: list[str]) -> list[str]:
    if part == "time":  # A "time" that holds "weekend" is an attribute.
        free = [name for name in free if names.named(part, [name]) and _can_be_time(table, name)]
    found = names.named(part, free)
    if (part, role) in (("user", "users"), ("item", "items")):
        first = [name for name in found if name == free[0]]
        sure = names.matching(".+(id|idx|key)|user|item|asin|isbn|sku", found)
        return [n for n in sure if n in first] or sure or names.matching("id", free) or first
    return found


def _by_content(part: str, role: Role, table: Table, free: list[str]) -> str | None:
    unnamed = is_unnamed(table)
    if part in ("user", "item"):
        if role in ("users", "items"):  # Small numbers match by chance, so beware of a swap.
            key = (names.matching(".*id", free) or free)[:1]
            swapped = names.named("item" if part == "user" else "user", key)
            return key[0] if key and not swapped else None
        if unnamed:
            # Users come first, unless their column is plainly one of products.
            ids = (
                sorted(free[:2], key=lambda name: _is_product(table, name))
                if part == "user"
                else free
            )
            return ids[0] if ids and _starts_with_ids(table) else None
        has_user = part == "item" and names.named("user", table.cells.column_names)
        has_item = part == "user" and names.named("item", table.cells.column_names)
        events = names.matching("(row|review|rating|order|transaction|event|log)?id", free)
        ids = [name for name in names.matching(".+id", free) if name not in events]
        return ids[0] if len(ids) == 1 and (has_user or has_item) else None
    if part == "title":
        dated = (n for n in free if matches(_sample(table, n), r".\(\d{4}\)$").any())
        return next(dated, "") if unnamed else ""
    if part == "time":
        return next((name for name in free if _is_time(table, name)), "") if unnamed else ""
    if part == "rank":
        return next((name for name in free if _is_rank(table, name)), "") if unnamed else ""

    others = set(free) - set(names.matching(f"{names.TRAITS}|.*id|fold|split", free))
    measures = [name for name in free if name in others and _is_measure(table, name)]
    ranked = role == "lists" and names.named("rank", table.cells.column_names)
    if not measures or ranked:
        return ""
    return measures[0] if len(measures) == 1 and (unnamed or role == "scores") else None


def _starts_with_ids(table: Table) -> bool:
    """Whether a table with no header can be in the usual order: user, item, then the rest."""
    columns = _in_use(table)
    if not 2 <= len(columns) <= _WIDEST_UNNAMED:
        return False
    for name in columns[:2]:
        numbers, head = _numbers(table, name), as_text(table.cells[name][:1000])
        if (numbers % 1 > 0).any() or matches(_sample(table, name), values.DATE).any():
            return False
        unix = matches(head, r"^([89]\d{8}|1\d{9})(\d{3})?$").all()
        if unix and len(columns) > 2 and len(head.unique()) > len(head) / 2:
            return False
    first = values.parse_numbers(as_text(table.cells[0][:1000].combine_chunks()), ".")
    if len(columns) > 2 and len(first) >= 10 and (np.diff(first) == 1).all():
        return False  # Row numbers.
    if len(columns) == 2 or len(first) < 50:
        return True
    scales = [_is_scale(table, name) for name in columns]
    return any(scales[2:]) or not any(scales[:2])


def _sample(table: Table, name: str) -> pa.Array:
    return values.sample(table.cells[name])


def _numbers(table: Table, name: str) -> Floats:
    """A sample of the column's distinct values, with NaN for those that are not numbers."""
    text = _sample(table, name)
    return np.fmin(values.parse_numbers(text, "."), values.parse_numbers(text, ","))


def _is_product(table: Table, name: str) -> bool:
    """Whether the ids are mostly ASINs or IMDb titles."""
    known = matches(_sample(table, name), r"^(B0[0-9A-Z]{8}|tt\d{7,8})$")
    return len(known) > 0 and bool(known.mean() > 0.5)


def _is_scale(table: Table, name: str) -> bool:
    return bool((np.abs(_numbers(table, name)) <= 10).all())


def _is_measure(table: Table, name: str) -> bool:
    """Whether the column could be a rating or a score: numbers or thumbs that vary."""
    numbers = _numbers(table, name)
    thumbs = matches(_sample(table, name), f"(?i)^({values.UP}|{values.DOWN})$")
    return len(numbers) > 1 and (np.isfinite(numbers) | thumbs).mean() >= 0.5


def _can_be_time(table: Table, name: str) -> bool:
    dates = matches(_sample(table, name), values.DATE)
    return bool(dates.any() or np.isfinite(_numbers(table, name)).any())


def _is_time(table: Table, name: str) -> bool:
    dates = matches(_sample(table, name), values.DATE)
    return len(dates) > 0 and bool(dates.all() or (_numbers(table, name) > 3e8).all())


def _is_rank(table: Table, name: str) -> bool:
    """Whole numbers from 0 or 1 upward, of which no user has the same one twice."""
    numbers = np.sort(_numbers(table, name))
    if len(numbers) < 2 or numbers[0] not in (0, 1) or (numbers % 1 != 0).any():
        return False
    head = table.cells.slice(0, 2000)
    return head.group_by([head.column_names[0], name]).aggregate([]).num_rows == head.num_rows


def _question(table: Table, part: str, given: str | None, role: Role) -> str:
    columns = table.cells.column_names
    offer = ", ".join(columns[:20]) + (", …" if len(columns) > 20 else "")
    cause = (
        f"has no column {given!r}" if given else f"does not make clear which column is the {part}"
    )
    none = "" if _is_needed(part, role) else ' ("" if there is none)'
    advice = ""
    if len(columns) == 1:
        advice = " If it should have more, set its separator."
    elif len(columns) > 20 and role not in ("users", "items"):
        advice = " A matrix with a column for each item must first become one row for each pair."
    return (
        f"{table.name} {cause}. Its columns are: {offer}. Choose one on the Data page, or set "
        f'{part} = "…"{none} under [data.reading."{table.name}"].{advice}'
    )
