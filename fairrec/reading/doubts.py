"""Check the guessed columns. Where a guess would be absurd, ask instead.

A column that the reading names is never doubted: naming it is how the question is answered.
"""

from collections.abc import Iterator

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.question import Question
from fairrec.data.spec import Reading
from fairrec.reading import contents, values
from fairrec.reading.columns import PROFILES, Guesses, Role, guess_columns, is_needed
from fairrec.reading.tables import Table

_ENOUGH_ROWS = {"user": 50, "item": 10}
"""With fewer rows than this, ids that are small numbers are no reason for doubt."""
_LISTED_COLUMNS = 20


def checked_columns(table: Table, role: Role, reading: Reading) -> tuple[Guesses, dict[str, str]]:
    """Return the guessed columns, with None for those in doubt, and the reason for each doubt."""
    guesses, reasons = guess_columns(table, role, reading), {}
    if role not in PROFILES and guesses["user"] and guesses["item"]:
        doubts = [*_of_ids(table, guesses), *(_of_order(table, guesses) if role == "lists" else ())]
        reasons = {field: why for field, why in doubts if getattr(reading, field) is None}
    return guesses | dict.fromkeys(reasons), reasons


def settle(table: Table, role: Role, reading: Reading) -> Reading:
    """Fill every guess into the reading. A doubt raises a question that names the setting."""
    guesses, reasons = checked_columns(table, role, reading)
    for field, column in guesses.items():
        if column is None:
            raise _question(table, role, field, getattr(reading, field), reasons.get(field, ""))
    if (
        role == "lists"
        and guesses["user"]
        and not (reading.layout or table.reading.layout)
        and _may_be_packed(table, guesses)
    ):
        raise Question(
            f"{table.name} has one row for each user. Is a cell of column {guesses['item']!r} one "
            "item, or a list of them?",
            "layout",
            f'Under [data.reading."{table.name}"], set layout = "rows" or layout = "per_user".',
        )
    chosen = [column for column in guesses.values() if column]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{table.name}: one column was chosen for two roles. Choose one for each.")
    found = table.reading.model_dump(exclude_none=True) | guesses
    decimal = reading.decimal or values.guess_decimal(table)
    return reading.model_copy(update=found | {"decimal": decimal})


def _may_be_packed(table: Table, guesses: Guesses) -> bool:
    user, item = (table.cells[guesses[side]] for side in ("user", "item"))
    spaced = contents.share(item, r"\S[\s,;|]+\S") > 0.5
    return spaced and not guesses["rank"] and contents.is_distinct(user)


def _of_ids(table: Table, guesses: Guesses) -> Iterator[tuple[str, str]]:
    user, item = (table.cells[guesses[side]] for side in ("user", "item"))
    if _is_one_item(table, guesses):
        yield "item", f"Column {guesses['item']!r} would give every user the same one item."
    for side in ("user", "item"):
        if _holds_stars(table, guesses, side):
            yield side, f"Column {guesses[side]!r} holds only small numbers, like stars or ranks."
    isbns = table.is_unnamed and contents.share(user, r"^0[1-9]\d{7}[\dX]$") > 0.5
    if isbns and not contents.is_product(item):
        yield "user", f"Column {guesses['user']!r} looks like ISBNs, which would be items."


def _is_one_item(table: Table, guesses: Guesses) -> bool:
    """True if every user has the same one item, though another column could hold the items."""
    cells = table.cells
    user, item = cells[guesses["user"]], cells[guesses["item"]]
    if contents.varies(item) or len(item.unique()) > 1 or len(user.unique()) < 3:
        return False
    return table.is_unnamed or len(cells) > len(user.unique()) or cells.num_columns > 2


def _holds_stars(table: Table, guesses: Guesses, side: str) -> bool:
    """True if the only column that looks like a rating scale was taken for ids."""
    cells, column = table.cells, table.cells[guesses[side]]
    if len(cells) < _ENOUGH_ROWS[side] or not contents.varies(column):
        return False
    if table.is_unnamed:
        rest = cells.drop_columns([guesses["user"], guesses["item"]]).columns
        measured = (contents.is_scale(other) or contents.is_fractional(other) for other in rest)
        return contents.is_scale(column) and not any(measured)
    rating = guesses.get("rating")  # A header in the wrong order puts the ids there.
    if not rating or names.matching(names.COUNTS, [rating]) or not contents.is_scale(column, top=5):
        return False
    return not (contents.is_scale(cells[rating], top=100) or contents.is_fractional(cells[rating]))


def _of_order(table: Table, guesses: Guesses) -> Iterator[tuple[str, str]]:
    """Doubt a rank or score that runs the wrong way, which would put the worst items first."""
    cells, rank, score = table.cells, guesses["rank"], guesses["score"]
    user = cells[guesses.get("request") or guesses["user"]]
    logged = guesses.get("click") or guesses.get("time")
    if logged and names.matching("position|pos|slot", [rank or ""]):  # It may be newest first.
        return
    choice = "It is the rank if its lowest value is best, and the score if its highest is."
    if rank:
        trend = contents.trend(cells[rank], user)
        confirmed = score and not contents.move_together(cells[rank], cells[score], user)
        if trend < 0 and not confirmed:
            yield "rank", f"Column {rank!r} falls down each user's rows, as a score would. {choice}"
        elif not trend and not confirmed and contents.is_fractional(cells[rank]):
            yield "rank", f"Column {rank!r} holds fractions, as a score would. {choice}"
    elif rank == "" and score and contents.trend(cells[score], user) > 0:
        yield "score", f"Column {score!r} rises down each user's rows, as a rank would. {choice}"


def _question(table: Table, role: Role, field: str, given: str | None, reason: str) -> Question:
    columns = table.cells.column_names
    is_wide = len(columns) > _LISTED_COLUMNS
    offer = ", ".join(columns[:_LISTED_COLUMNS]) + (", …" if is_wide else "")
    fault = (
        f"has no column {given!r}" if given else f"does not make clear which column is the {field}"
    )
    is_matrix = is_wide or len(names.matching(r"(item)?\d+", columns)) > 2
    if len(columns) == 1:
        reason = "It has only one, so its separator may be wrong."
    elif is_matrix and role not in PROFILES and not reason:
        reason = "A matrix with a column for each item must first become one row for each pair."
    elif (role, field) == ("ratings", "user") and names.named("rank", columns) and not reason:
        reason = "If it is a log of what was shown, it is a system's lists, and needs no users."
    none = "" if is_needed(field, role) else ' ("" if there is none)'
    return Question(
        " ".join(filter(None, [f"{table.name} {fault}.", reason, f"Its columns are: {offer}."])),
        field,
        f'Set {field} = "…"{none} under [data.reading."{table.name}"].',
    )
