"""The first rows of a table, as they are understood in some role."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from fairrec.base import InputError
from fairrec.data.frame import UNIX_SECONDS
from fairrec.data.spec import Reading
from fairrec.reading import frames, log_cells, times
from fairrec.reading.columns import Guesses, Role, without_log_roles
from fairrec.reading.doubts import checked_columns, settle
from fairrec.reading.layouts import long_table
from fairrec.reading.tables import Table

ROWS, COLUMNS = 3, 30
_TYPED_ROWS = 2000
"""Enough rows to tell the day from the month."""


@dataclass(frozen=True)
class Preview:
    rows: int
    columns: list[str]
    guesses: Guesses
    head: pd.DataFrame
    """The first rows as text. The columns with a role come first, under the role's name."""
    per_user: bool = False
    """Whether the file has a row for each user, from which these rows were unpacked."""


def preview(table: Table, role: Role | None, reading: Reading) -> Preview:
    """Show how a table's first rows are understood. What is not understood stays as spelled."""
    long, guesses = table, {}
    if role:
        with suppress(InputError):
            long = long_table(table, role, reading)
        guesses = checked_columns(long, role, reading)[0]
    top = replace(long, cells=long.cells[:_TYPED_ROWS])
    head = top.text()[:ROWS].to_pandas()
    fields = {column: field for field, column in guesses.items() if column}
    with suppress(InputError):
        typed = _typed(top, role, settle(long, role, reading)) if role else {}
        for column, values in typed.items():
            head[column] = _shown(fields[column], values[:ROWS])
    ordered = [*fields, *(column for column in head if column not in fields)][:COLUMNS]
    titles = {column: _title(field, column) for column, field in fields.items()}
    head = head[ordered].rename(columns=titles)
    per_user = len(long.cells) != len(table.cells)
    return Preview(len(long.cells), long.cells.column_names, guesses, head, per_user)


def _typed(table: Table, role: Role, reading: Reading) -> dict[str, pd.Series]:
    if role != "lists":
        return {str(n): c for n, c in frames.role_columns(table, role, reading).rows.items()}
    rows = frames.role_columns(table, role, without_log_roles(reading)).rows
    typed = {str(name): column for name, column in rows.items()}
    if reading.log is not False and reading.time:
        typed[reading.time] = pd.Series(times.read_times(table, reading.time, reading))
    if reading.log is not False and reading.click:
        typed[reading.click] = pd.Series(log_cells.read_clicks(table, reading.click, reading))
    return typed


def _title(field: str, column: str) -> str:
    return column if column.casefold() == field else f"{field.capitalize()} ({column})"


def _shown(field: str, values: pd.Series) -> pd.Series:
    if field in ("user", "item"):
        return pd.Series(values.tolist(), dtype="str")
    if field == "click":
        return values.map({True: "yes", False: "no"})
    if field == "time" and values.between(*UNIX_SECONDS).all():
        return pd.to_datetime(values, unit="s").dt.strftime("%Y-%m-%d %H:%M")
    return values.map("{:.15g}".format, na_action="ignore")
