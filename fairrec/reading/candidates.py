"""Read the files for a reranker as an audit would, and name their columns by their roles."""

from pathlib import Path

import pandas as pd

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.coded import as_text
from fairrec.data.frame import Frame
from fairrec.data.lists import without_markers
from fairrec.data.outputs import check_one_list_each
from fairrec.data.spec import OutputKind, Reading
from fairrec.reading import frames
from fairrec.reading.columns import Role, guess_columns
from fairrec.reading.doubts import settle
from fairrec.reading.layouts import long_table
from fairrec.reading.tables import Table, read_table

_NO_LOG = Reading(time="", click="")


def read_candidates(path: Path, kind: OutputKind, also: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read the column item, and those of user, request, rank and score that the file has.

    `also` lists names for one more column. If the file has any of them, that column is returned
    under the first name.
    """
    table = long_table(read_table(path, str(path)), kind)
    has_requests = bool(guess_columns(table, "lists", _NO_LOG)["request"])
    role: Role = "lists" if has_requests else kind
    frame = frames.output_frame(table, role, settle(table, role, _NO_LOG), [])
    if not has_requests:
        check_one_list_each(frame := frame.identified([]), kind)
    rows = _by_role(frame)
    if "rank" in rows:
        rows["rank"] = without_markers(rows["rank"].to_numpy())
    if has_requests:
        rows["request"] = _column(table, (frame.roles["request"],))
    if (column := _column(table, also)) is not None:
        rows[also[0]] = column
    return rows


def read_pairs(path: Path) -> pd.DataFrame:
    """Read the user and item of each row of a ratings file."""
    table = long_table(read_table(path, str(path)), "ratings")
    reading = settle(table, "ratings", Reading(rating="", time=""))
    return _by_role(frames.role_columns(table, "ratings", reading))


def read_users(path: Path, wanted: tuple[str, ...]) -> pd.Series:
    """Read the first of the `wanted` columns that a file of users has, indexed by user."""
    table = read_table(path, str(path))
    users = _by_role(frames.role_columns(table, "users", settle(table, "users", Reading())))["user"]
    if (column := _column(table, wanted)) is None:
        raise InputError(f"{path} has no column {' or '.join(map(repr, wanted))}.")
    return column.set_axis(users)[~users.duplicated(keep="last").to_numpy()]


def _by_role(frame: Frame) -> pd.DataFrame:
    def column(role: str) -> object:
        if role in ("rank", "score"):
            return frame.numbers(role)
        ids = frame.ids(role)
        return pd.Categorical.from_codes(ids.codes, ids.distinct.to_pandas())

    roles = [role for role in ("user", "item", "rank", "score") if role in frame.roles]
    return pd.DataFrame({role: column(role) for role in roles}, frame.rows.index)


def _column(table: Table, wanted: tuple[str, ...]) -> pd.Series | None:
    found = (names.find(name, table.cells.column_names) for name in wanted if name)
    if (name := next(filter(None, found), None)) is None:
        return None
    cells = as_text(table.cells[name]).to_pandas().str.strip()
    return cells.where(cells != "")
