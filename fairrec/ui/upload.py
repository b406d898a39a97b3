"""Getting files in: uploads, MovieLens from its publisher, and templates."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import streamlit as st

from fairrec import text
from fairrec.base import InputError
from fairrec.hosting import bundle, intake, web
from fairrec.hosting.intake import NothingRead, Refusal
from fairrec.paths import DASHBOARD
from fairrec.reading import movielens
from fairrec.ui import arrivals, inbox, session, widgets
from fairrec.ui.inbox import Arrivals


def uploader() -> None:
    visit = session.visit()
    number = st.session_state.setdefault("uploads", 0)  # in the keys, so that each starts afresh
    adding = visit.saved is not None and not visit.guest
    if adding:
        modes = ["Add to this audit", "Start a new audit"]
        mode = st.radio(
            "New files", modes, key=f"mode {number}", horizontal=True, label_visibility="collapsed"
        )
        adding = mode == modes[0]
    files = st.file_uploader(
        "Ratings, user and item attributes, a held-out file, your recommender's log, lists or "
        "scores, or a saved audit. Text, Excel, Parquet, JSON, gzip or zip.",
        accept_multiple_files=True,
        key=f"files {number}",
    )
    days = web.service().config.keep_days
    kept = f"for {days:g} days, or until you delete them" if days else "until you delete them"
    st.caption(
        f"Uploads are kept on this server {kept}: one file with “Remove”, or all of an audit under "
        "“Your audits” on the Share page. Only the audit's owner sees their rows."
    )
    if not session.has_cookie():
        st.warning("No cookie reaches the server, so a reload makes you a guest of your upload.")

    with st.container(horizontal=True):
        fetched = _movielens()
        _templates()
    if fetched:
        try:
            with st.spinner("Downloading…"):
                content = movielens.fetch(fetched)
        except InputError as error:
            st.error(text.markdown(error), icon=":material/error:")
        else:
            _receive([(f"{fetched}.zip", content)], adding=False)
    if files:
        _receive([(file.name, file.getvalue()) for file in files], adding)
    arrivals.show()


def _receive(uploads: Sequence[tuple[str, bytes]], adding: bool) -> NoReturn:
    """Take what can be read. The uploader is emptied either way, so no file blocks the next."""
    files: dict[str, bytes] = {}
    for name, content in uploads:
        files[intake.free_name(name, files)] = content
    here = inbox.current()
    here.refused, here.notices, here.waiting, here.adding = {}, [], None, adding
    try:
        with st.spinner("Reading…"):
            _take(files)
    except NothingRead as error:
        arrivals.report(here, error.receipt)
    except InputError as error:
        here.refused = {next(iter(files)): (Refusal.of(error), None)}
    finally:
        st.session_state.uploads += 1
        session.release_uploads()
    st.rerun()


def _take(files: Mapping[str, bytes]) -> NoReturn:
    service = web.service()
    for name, content in files.items():
        if bundle.is_bundle(name, content):
            if len(files) > 1:
                raise InputError(f"{name} is a whole audit. Upload it alone.")
            with service.reading() as reserve:
                new = service.create(
                    session.visit().visitor, *bundle.unpack(name, content, reserve)
                )
            session.go(new)
    with service.reading() as reserve:
        tables, receipt = intake.read_files(files, None, reserve)
    arrivals.report(inbox.current(), receipt)
    arrivals.admit(Arrivals(tables, {name: receipt.originals[name] for name in tables}))


def _movielens() -> str | None:
    with st.popover("Fetch MovieLens", icon=":material/cloud_download:"):
        st.text(movielens.TERMS)
        edition = st.radio(
            "Edition", list(movielens.EDITIONS), format_func=movielens.EDITIONS.__getitem__
        )
        return edition if st.button("Accept the terms and download") else None


def _templates() -> None:
    popover = st.popover(
        "Templates", icon=":material/description:", key="templates", on_change="rerun"
    )
    if popover.open:
        with popover:
            st.caption("Small synthetic examples of each shape that is accepted.")
            with st.container(horizontal=True):
                for path in sorted((DASHBOARD / "data").iterdir()):
                    if path.suffix != ".md":
                        widgets.file(path.name, path.read_bytes, path.name, type="tertiary")
