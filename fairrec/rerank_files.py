"""`fairrec rerank`: a remedy, applied from files to a file."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from fairrec import text
from fairrec.base import InputError
from fairrec.data.wording import count, some
from fairrec.reading.candidates import read_candidates, read_pairs, read_users
from fairrec.shipping.reranker import USER_GROUP, Reranker
from fairrec.store.files import atomically, make_folder


def rerank_files(
    remedy: Path,
    candidates: Path,
    out: Path,
    *,
    seen: Path | None = None,
    users: Path | None = None,
    scores: bool = False,
) -> list[str]:
    """Apply a remedy to a file of candidates, write the lists, and return lines to print.

    Args:
        remedy: The JSON file that an audit saved.
        candidates: Rows of user or request, item, and rank or score, in any format an audit reads.
        out: Where the lists go: Parquet if the name ends so, and otherwise CSV.
        seen: A file of user–item pairs to leave out, as the audit leaves out rated ones.
        users: A file with each user's group, for a remedy that needs it.
        scores: Whether to write each item's new score too.
    """
    if out.resolve() in [path.resolve() for path in (remedy, candidates, seen, users) if path]:
        raise InputError(f"The lists would overwrite the input {out}. Choose another file.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file for the lists, such as lists.csv.")
    reranker = Reranker.load(remedy)
    fitted, group = reranker.remedy, (USER_GROUP, reranker.remedy.user_attribute)
    rows = read_candidates(candidates, fitted.input.kind, group)
    if users and fitted.user_groups and "user" in rows:
        rows[USER_GROUP] = read_users(users, group).reindex(rows["user"]).to_numpy()
    elif reranker.needs_user_group(scores) and USER_GROUP not in rows:
        raise InputError(
            f"This remedy needs each user's group by {fitted.user_attribute}: one of "
            f"{some(fitted.user_groups)}. Give a file of users with --users, or the candidates a "
            f"column {USER_GROUP}."
        )
    new = ~rows["item"].isin(fitted.items) & rows["item"].notna()
    if new.all():
        raise InputError(
            f"The remedy knows none of the items in {candidates}, such as "
            f"{rows['item'].iloc[0]!r}. Its ids look like {fitted.items[0]!r}. Check the item "
            "column, and that this is the right remedy."
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # said below
        lists = reranker.rerank(rows, seen=read_pairs(seen) if seen else None, scores=scores)
    _write(lists, out)

    made = count((lists["rank"] == 1).sum(), "list")
    lines = [f"Wrote {made} of up to {fitted.list_size} items to {out}."]
    needed = ["rank", "score"] if fitted.input.scored or "rank" not in rows else ["rank"]
    if gaps := (~np.isfinite(rows.filter(needed))).any(axis=1).sum():
        lines.append(f"Left out {count(gaps, 'candidate')} with no rank or score.")
    if new.any():
        lines.append(
            f"{new.sum():,} of {len(rows):,} candidates are items that the remedy has never seen. "
            "They have no group, no ratings and no price."
        )
    if fitted.user_groups and USER_GROUP in rows and (lacking := rows[USER_GROUP].isna()).any():
        lines.append(
            f"{lacking.sum():,} of {len(rows):,} candidates are for users with no "
            f"{fitted.user_attribute}. Steps that go by it leave those as they are."
        )
    return lines


def _write(lists: pd.DataFrame, out: Path) -> None:
    make_folder(out.parent)
    lists = lists.astype(dict.fromkeys(lists.select_dtypes("category"), "str"))
    with atomically(out, private=False) as file:
        if out.suffix.lower() == ".parquet":
            lists.to_parquet(file, index=False)
        else:
            file.write(text.csv(lists).encode())
