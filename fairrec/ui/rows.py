"""Row-level views, for the owner alone. The service refuses them to anyone else."""

import io
from collections.abc import Mapping
from functools import partial

import streamlit as st

from fairrec import text
from fairrec.audit import rows
from fairrec.audit.predictions import folds_of
from fairrec.audit.spec import System
from fairrec.hosting import web
from fairrec.ui import session, widgets

MAX_USER_OPTIONS = 50


def one_user(name: str, systems: Mapping[str, System]) -> None:
    """Show one user's list under each system, side by side."""
    auditor = web.service().auditor(session.visit())
    dataset = auditor.study.dataset
    lists = {
        title: session.remembered(partial(rows.first_lists, auditor, system), "lists", repr(system))
        for title, system in systems.items()
    }
    listed = session.remembered(
        lambda: rows.listed_users(dataset, next(iter(lists.values())), MAX_USER_OPTIONS),
        "users",
        name,
    )
    if (folds := len(folds_of(next(iter(systems.values())), auditor.study))) > 1:
        st.caption(
            f"The figures above rest on {folds} lists for each user, one for each fold of the "
            "ratings. This and the download show the first. “Every list” on the Share page has "
            f"all {folds}, for each system in the audit."
        )
    # Not kept in the address: a link must not carry a user's id to guests.
    user = st.selectbox(
        "User", listed, accept_new_options=True, help="Pick one, or type any id.", width=240
    )
    if user is not None:
        widgets.cells(rows.side_by_side(dataset, user, lists))


def lists_csv(label: str, systems: Mapping[str, System], name: str) -> None:
    """Offer every user's lists under these systems as a download."""
    visit = session.visit()

    def produce() -> str:
        lists = rows.to_frame("lists", web.service().auditor(visit), systems)
        return text.csv(lists[lists["fold"] == lists["fold"].min()])

    widgets.file(label, produce, name)


def parquet(kind: str, label: str) -> None:
    visit = session.visit()

    def produce() -> bytes:
        auditor, buffer = web.service().auditor(visit), io.BytesIO()
        rows.write_parquet(kind, auditor, buffer)
        return buffer.getvalue()

    widgets.file(label, produce, f"{kind}.parquet")
