"""Guess which column plays which role: as given, else by its name, else by its contents."""

from typing import Literal

from fairrec.data import names
from fairrec.data.spec import Reading
from fairrec.reading import contents
from fairrec.reading.tables import Table

Role = Literal["ratings", "heldout", "users", "items", "lists", "scores"]
"""What a file is for."""
Guesses = dict[str, str | None]
"""The column for each field: "" if there is none, None if that is in doubt."""

COLUMNS: dict[Role, tuple[str, ...]] = {
    "ratings": ("user", "item", "rating", "time"),
    "heldout": ("user", "item", "rating", "time"),
    "users": ("user",),
    "items": ("item", "title"),
    "lists": ("user", "item", "rank", "score", "request", "time", "click"),
    "scores": ("user", "item", "score"),
}
"""For each kind of file, the fields of a `Reading` that name its columns."""

PROFILES: tuple[Role, ...] = ("users", "items")
"""The files with a row for each user or item. All others hold pairs."""

LOG_ROLES = ("request", "time", "click")
"""The columns of lists that only a log has."""

_PEOPLE = 30
"""In a log, a column with more values than this could hold the users."""


def guess_columns(table: Table, role: Role, reading: Reading | None = None) -> Guesses:
    """Guess the column of a long table for each of the fields in `COLUMNS[role]`.

    >>> from fairrec.reading.tables import read_table
    >>> guess_columns(read_table(b"Stars,ISBN,Reader\\n5,0451,ann\\n", "f"), "ratings")
    {'user': 'Reader', 'item': 'ISBN', 'rating': 'Stars', 'time': ''}
    """
    guesses: Guesses = {}
    columns = table.cells.column_names
    fields = COLUMNS[role]
    if role == "lists" and reading and reading.log is False:
        fields = tuple(field for field in fields if field not in LOG_ROLES)
    for field in fields:
        if (given := getattr(reading, field, None)) is not None:
            guesses[field] = given and names.find(given, columns)
    if table.is_unnamed:  # Doubled separators leave empty columns.
        columns = [name for name in columns if len(contents.numbers(table.cells[name]))]

    def free() -> list[str]:
        return [name for name in columns if name not in guesses.values()]

    for field in fields:
        if field not in guesses and (found := _by_name(field, role, table, free())):
            guesses[field] = found[0] if len(found) == 1 or field in (*LOG_ROLES, "title") else None
    is_log = role == "lists" and any(map(guesses.get, LOG_ROLES))
    if is_log and "user" not in guesses and guesses.get("item"):
        guesses["user"] = _user_of_log(table, free(), table.cells[guesses["item"]])
    is_propensity = names.matching(names.PROPENSITIES, [guesses.get("score") or ""])
    if is_propensity and guesses.get("click") and not (reading and reading.score):
        guesses["score"] = ""
    for field, by_content in _BY_CONTENT.items():
        if field in fields and field not in guesses:
            guess = _key if role in PROFILES and field != "title" else by_content
            guesses[field] = guess(table, free(), guesses, role)
    plain = "click" not in fields
    return {
        field: guesses[field] or (None if is_needed(field, role, plain) else guesses[field])
        for field in fields
    }


def is_needed(field: str, role: Role, plain: bool = False) -> bool:
    """True if a file of this role must have the field. Logs need no user, but `plain` lists do."""
    if field == "user":
        return role != "lists" or plain
    return field == "item" or (field, role) == ("score", "scores")


def without_log_roles(reading: Reading) -> Reading:
    return reading.model_copy(update=dict.fromkeys(LOG_ROLES, ""))


def _by_name(field: str, role: Role, table: Table, free: list[str]) -> list[str]:
    if field == "time":  # A "time" that holds "weekend" is an attribute.
        kinds = ("time", "log time") if role == "lists" else ("time",)
        named = [n for n in free if any(names.named(kind, [n]) for kind in kinds)]
        free = [name for name in named if contents.can_be_time(table.cells[name])]
        if role == "lists":  # A "watch time" is no moment.
            free = [name for name in free if contents.is_time(table.cells[name])] or free
        return next(filter(None, (names.named(kind, free) for kind in kinds)), [])
    found = names.named(field, free)
    if field == "request" and names.matching("impression.*", found):  # It may number the rows.
        return [n for n in found if not contents.is_distinct(table.cells[n][: contents.HEAD_ROWS])]
    if (field, role) in (("user", "users"), ("item", "items")):
        first = [name for name in found if name == free[0]]
        sure = names.matching(".+(id|idx|key)|user|item|asin|isbn|sku", found)
        return [n for n in sure if n in first] or sure or names.matching("id", free) or first
    return found


def _user_of_log(table: Table, free: list[str], item: contents.Column) -> str | None:
    """Guess a log's user when no column is named so: the only id that could be one, if any.

    A column of many values that says nothing by its name is asked about.
    """
    head = table.cells[: contents.HEAD_ROWS]
    aside = names.matching(f"{names.TRAITS}|{names.LIST_KEYS}|(row|event|log)?(id|uuid)", free)
    ids, found = names.matching(".+id", free), []
    for name in (name for name in free if name not in aside):
        least = min(_PEOPLE, len(head) / 20) if name in ids else _PEOPLE
        if (
            len(head[name].unique()) > least
            and contents.can_be_ids(head[name])
            and not contents.depends_on(head[name], item)
        ):
            found.append(name)
    if not found:
        return ""
    return found[0] if len(found) == 1 and found[0] in ids else None


def _key(table: Table, free: list[str], known: Guesses, role: Role) -> str | None:
    """Guess the id in a file of users or items, unless it is named like the other side's."""
    key = (names.matching(".*id", free) or free)[:1]
    return key[0] if key and not names.named("item" if role == "users" else "user", key) else None


def _id(table: Table, free: list[str], known: Guesses, role: Role) -> str | None:
    """Guess the user, and then the item: by the usual order, or as the only id that is left."""
    if not table.is_unnamed:
        events = names.matching("(row|review|rating|order|transaction|event|log)?id", free)
        ids = [name for name in names.matching(".+id", free) if name not in events]
        return ids[0] if len(ids) == 1 and (known.get("user") or known.get("item")) else None
    if not free or not _starts_with_ids(table) or known.get("user", "") is None:
        return None
    if "user" in known or "item" in known:
        return free[0]
    first, second = (table.cells[name] for name in free[:2])
    if contents.is_reviewer(second) and not contents.is_reviewer(first):
        return free[1]
    return free[1] if contents.is_product(first) and not contents.is_product(second) else free[0]


def _starts_with_ids(table: Table) -> bool:
    """True if a table with no header can be in the usual order: user, item, then the rest."""
    columns = [column for column in table.cells.columns if len(contents.numbers(column))]
    if not 2 <= len(columns) < contents.WIDE:
        return False
    rest = [column for column in columns[2:] if contents.varies(column)]
    if not all(contents.can_be_ids(column, beside_others=bool(rest)) for column in columns[:2]):
        return False
    third_id = rest and contents.can_be_ids(rest[0]) and not contents.is_scale(rest[0], top=5)
    return not (third_id and contents.counts_rows(columns[0]))


def _time(table: Table, free: list[str], known: Guesses, role: Role) -> str:
    """Guess the time. Under a header, it is the only date column of neither user nor item."""
    if table.is_unnamed:
        times = [name for name in free if contents.is_time(table.cells[name])]
        if role == "lists":  # Scores can be as large as that.
            is_sure = contents.is_dates, contents.is_unix_time
            times = [name for name in times if any(test(table.cells[name]) for test in is_sure)]
        return next(iter(times), "")
    owners = [table.cells[known[side]] for side in ("user", "item") if known[side]]
    dates = [
        name
        for name in free
        if contents.is_dates(table.cells[name])
        and not any(contents.depends_on(table.cells[name], owner) for owner in owners)
    ]
    return dates[0] if len(dates) == 1 else ""


def _title(table: Table, free: list[str], known: Guesses, role: Role) -> str:
    dated = (name for name in free if contents.share(table.cells[name], r".\(\d{4}\)$"))
    return next(dated, "") if table.is_unnamed else ""


def _rank(table: Table, free: list[str], known: Guesses, role: Role) -> str | None:
    """Guess the rank with no header: whole numbers that rise down each list. Scores fall."""
    if not (table.is_unnamed and known["user"]):
        return ""
    user = table.cells[known["user"]]
    for name in (name for name in free if contents.is_place(table.cells[name], user)):
        trend = contents.trend(table.cells[name], user)
        if trend >= 0:
            scored = any(contents.is_fractional(table.cells[other]) for other in free)
            return name if trend or scored or known.get("score") else None
    return ""


def _measure(table: Table, free: list[str], known: Guesses, role: Role) -> str | None:
    """Guess the rating or the score. If a header does not name it, the guess is in doubt."""
    aside = names.matching(f"{names.TRAITS}|{names.LIST_KEYS}|.*id|split", free)
    found = [
        n for n in free if n not in aside and "." not in n and contents.is_measure(table.cells[n])
    ]
    if role == "scores" and len(found) > 1:
        found = [name for name in found if contents.is_fractional(table.cells[name])] or found
    ranked = names.named("rank", table.cells.column_names)
    if not found or (role == "lists" and (ranked or known.get("click") or known["user"] == "")):
        return ""
    return found[0] if len(found) == 1 and (table.is_unnamed or role == "scores") else None


def _request(table: Table, free: list[str], known: Guesses, role: Role) -> str:
    """A session holds many lists, so it only stands in where there is no time of day."""
    return "" if known["time"] else next(iter(names.matching("(session|visit)(id)?", free)), "")


_BY_CONTENT = {
    "user": _id,
    "item": _id,
    "time": _time,
    "title": _title,
    "rank": _rank,
    "rating": _measure,
    "score": _measure,
    "request": _request,
    "click": lambda *_: "",
}
