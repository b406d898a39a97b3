"""What surrounds every page: sign-in, the link, navigation, and errors as messages."""

from collections.abc import Mapping
from pathlib import Path

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from fairrec import text
from fairrec.base import InputError
from fairrec.hosting import web
from fairrec.hosting.visit import Visit
from fairrec.ui import audits, identity, inbox, session

Icons = Mapping[str, Mapping[str, str]]
"""For each section of the sidebar, its pages' names and icons."""


def run(pages: Mapping[str, StreamlitPage], icons: Icons) -> None:
    st.session_state.pages = pages
    page = st.navigation(list(pages.values()), position="hidden")
    st.set_page_config(f"{page.title} · fairrec", layout="wide", initial_sidebar_state=220)
    try:
        if not identity.admit(page):
            return
        if audits.KEY in st.query_params:
            audits.claim(st.query_params[audits.KEY])
            return
        visit = session.begin()
    except InputError as error:
        _dead_end(error)
        return
    st.session_state.page = next(name for name in pages if pages[name] is page)
    if st.session_state.page != "share":
        st.session_state.page_to_share = st.session_state.page
    _sidebar(pages, icons, visit)
    st.title(page.title, anchor=False)
    if trouble := web.service().trouble:
        st.warning(text.markdown(trouble))
    try:
        page.run()
    except InputError as error:
        st.error(text.markdown(error), icon=":material/error:")


def _sidebar(pages: Mapping[str, StreamlitPage], icons: Icons, visit: Visit) -> None:
    with st.sidebar:
        st.header("fairrec", anchor=False)
        with st.container(gap="xsmall"):
            for heading, section in icons.items():
                st.caption(heading)
                for name, icon in section.items():
                    session.link(name, pages[name].title, icon)
        if visit.saved is None:
            st.caption("This is the demo, on synthetic data. Upload yours on the Data page.")
        elif visit.guest:
            st.caption("You are a guest of this audit, and see aggregates only.")
        else:
            owner = "Your account" if identity.account() else "This browser"
            st.caption(
                f"**{text.markdown(visit.saved.name)}**  \n"
                f"{owner} owns this audit. Others who get its link see aggregates only."
            )
        if identity.account():
            st.button("Sign out", on_click=st.logout, type="tertiary")
        for name in ("style.css", "phones.html"):
            st.html(Path(__file__).with_name(name), unsafe_allow_javascript=True)


def _dead_end(error: InputError) -> None:
    inbox.clear()  # the audit may have been deleted in another tab
    st.title("This link does not open", anchor=False)
    st.error(text.markdown(error), icon=":material/link_off:")
    if st.button("Go to the demo, or upload data"):
        st.query_params.clear()
        session.go(web.service().open({}, identity.visitor()))
    audits.listing()
