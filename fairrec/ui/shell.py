"""What surrounds every page: sign-in, the link, navigation, and errors as messages."""

from collections.abc import Mapping

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from fairrec import text
from fairrec.base import InputError
from fairrec.hosting import web
from fairrec.hosting.service import Visit
from fairrec.ui import session


def run(pages: Mapping[str, StreamlitPage], icons: Mapping[str, str]) -> None:
    st.session_state.pages = pages
    page = st.navigation(list(pages.values()), position="hidden")
    st.set_page_config(f"{page.title} · fairrec", layout="wide", initial_sidebar_state=220)
    if st.user.get("is_logged_in") is False:  # the key exists only where [auth] is set up
        st.title("fairrec")
        st.button("Sign in", on_click=st.login, type="primary")
        return
    try:
        visit = session.begin()
    except InputError as error:
        _dead_end(error)
        return
    _sidebar(pages, icons, visit)
    st.title(page.title, anchor=False)
    if trouble := web.service().trouble:
        st.warning(text.markdown(trouble))
    try:
        page.run()
    except InputError as error:
        st.error(text.markdown(error), icon=":material/error:")


def _sidebar(pages: Mapping[str, StreamlitPage], icons: Mapping[str, str], visit: Visit) -> None:
    with st.sidebar:
        st.header("fairrec", anchor=False)
        with st.container(gap="xsmall"):
            for name, page in pages.items():
                session.link(name, page.title, icons[name])
        if visit.saved is None:
            st.caption("This is the demo, on synthetic data. Upload yours on the Data page.")
        elif visit.guest:
            st.caption("You are a guest of this audit, and see aggregates only.")
        else:
            st.caption("This browser owns this audit. Others who get its link see aggregates only.")
        if st.user.get("is_logged_in"):
            st.button("Sign out", on_click=st.logout, type="tertiary")


def _dead_end(error: InputError) -> None:
    st.title("This link does not open", anchor=False)
    st.error(text.markdown(error), icon=":material/link_off:")
    if st.button("Go to the demo, or upload data"):
        session.go(web.service().open({}, session.visitor()))
