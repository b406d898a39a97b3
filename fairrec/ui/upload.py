"""Getting files in: uploads, MovieLens from its publisher, and templates."""

from collections.abc import Mapping

import streamlit as st

from fairrec import text
from fairrec.audit.spec import Spec, parse
from fairrec.base import InputError
from fairrec.data.spec import Reading
from fairrec.hosting import bundle, intake, web
from fairrec.paths import DASHBOARD
from fairrec.reading import movielens
from fairrec.ui import session, widgets


def uploader() -> None:
    visit, service = session.visit(), web.service()
    adding = visit.saved is not None and not visit.guest
    if adding:
        modes = ["Add to this audit", "Start a new audit"]
        adding = (
            st.radio("New files", modes, horizontal=True, label_visibility="collapsed") == modes[0]
        )
    drop = st.session_state.setdefault("drop", 0)
    files = st.file_uploader(
        "Ratings, user and item attributes, a held-out file, your recommender's lists or scores, "
        "or a saved audit. Text, Excel, Parquet, JSON lines, gzip or zip.",
        accept_multiple_files=True,
        key=f"files {drop}",
    )
    days = service.config.keep_days
    kept = f"for {days:g} days, or until you delete them" if days else "until you delete them"
    st.caption(
        f"Uploads are kept on this server {kept} (Share page). Only this browser sees their rows."
    )
    if not session.has_cookie():
        st.warning("No cookie reaches the server, so a reload makes you a guest of your upload.")

    with st.container(horizontal=True):
        reading = _reading_options()
        fetched = _movielens()
        _templates()
    for line in st.session_state.get("notices", {}).get(visit.scope, ()):
        st.warning(text.markdown(line))
    try:
        if fetched:
            with st.spinner("Downloading…"):
                _take({f"{fetched}.zip": movielens.fetch(fetched)}, Reading(), adding=False)
        if files:
            with st.spinner("Reading…"):
                _take(
                    {file.name: file.getvalue() for file in files}, parse(Reading, reading), adding
                )
    except InputError as error:
        st.error(text.markdown(error), icon=":material/error:")


def _take(files: Mapping[str, bytes], reading: Reading, adding: bool) -> None:
    visit, service = session.visit(), web.service()
    if saved := next(
        (name for name, content in files.items() if bundle.is_bundle(name, content)), None
    ):
        if len(files) > 1:
            raise InputError(f"{saved} is a whole audit. Upload it alone.")
        new = service.create(visit.visitor, *bundle.unpack(saved, files[saved]))
    else:
        tables, skipped = intake.read_files(files, reading, service.queue.check_memory)
        notices = [f"Passed over: {line}" for line in skipped]
        if adding:
            old = {name: service.table(visit, name) for name in visit.files}
            spec = intake.with_files(visit.spec, old, tables)
            if intake.is_another_data_set(spec, tables):
                notices.append(
                    "These files are a data set of their own, so they start a new audit."
                )
                adding = False
        if adding:
            new = service.change(visit, spec, tables)
        else:
            new = service.create(visit.visitor, intake.with_files(Spec(), {}, tables), tables)
        st.session_state.notices = {new.scope: notices}
    st.session_state.drop += 1
    session.go(new)


def _reading_options() -> dict[str, object]:
    with st.popover("Reading options", icon=":material/settings:"):
        st.caption("For the next files that you upload. To read a file again, upload it again.")
        header = st.selectbox("Header row", ["guess", "yes", "no"])
        return {
            "header": {"yes": True, "no": False}.get(header),
            "encoding": st.text_input("Encoding", placeholder="guess") or None,
            "separator": st.text_input(
                "Separator", placeholder="guess", help=r"\\t is a tab"
            ).replace(r"\t", "\t")
            or None,
            "skip_rows": st.number_input("Rows to skip", 0, value=None, placeholder="guess"),
            "sheet": st.text_input("Sheet of a workbook", placeholder="guess") or None,
            "skip_bad_rows": st.checkbox(
                "Leave out, and count, lines with the wrong number of cells"
            )
            or None,
        }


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
