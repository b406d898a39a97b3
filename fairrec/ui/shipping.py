"""A remedy's download, beside what it does for users whom its fit never saw. For owners only."""

import streamlit as st

from fairrec import text
from fairrec.audit.shipment import Shipment
from fairrec.hosting.service import Task
from fairrec.shipping.file import file_names
from fairrec.steps.step import Step
from fairrec.ui import session, systems, waiting, widgets


def section(name: str, title: str, step: Step | None) -> None:
    """Offer the remedy file of system `name` with one more `step`. `title` names the file."""
    system = systems.current()[name]
    if session.visit().guest or not (step or system.steps):
        return
    if not system.file:
        st.caption(
            "A remedy can be downloaded for your own recommender. Upload its lists or scores, say "
            "100 for each user, on the Data page."
        )
        return
    with st.container(border=True):
        st.subheader("Ship this remedy", anchor=False)
        if (made := waiting.wait_for(Task("shipment", name, step))) is not None:
            _offer(made, file_names([title])[title])


def _offer(made: Shipment, file: str) -> None:
    st.text(" ".join(made.sentences))
    if len(made.table):
        widgets.estimates(made.for_people())
        st.caption(
            "The file is fitted to all your users. For the last column, it was fitted again to "
            "each half of them, and served the other half."
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        widgets.file("Remedy (JSON)", lambda: made.json, file, type="primary")
        command = f"fairrec rerank {file} CANDIDATES.csv"
        if made.user_attribute:
            command += " --users USERS.csv"
        if not made.reorders:
            command += " --scores"
        st.code(f"{command} --out lists.csv", language=None)
    about = (
        "It holds item ids and figures for each item, and no user's rows. Leave out of the "
        "candidates what a user has had, or add `--seen RATINGS.csv`."
    )
    if made.user_attribute:
        about += f" It needs each user's group by {text.markdown(made.user_attribute)}."
    st.caption(about)
