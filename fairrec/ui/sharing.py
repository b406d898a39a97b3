"""The links on the Share page."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

import streamlit as st


def root() -> str:
    """Return the dashboard's address, as this browser reached it."""
    return (st.context.url or "").removesuffix("/").removesuffix("share")


def link() -> None:
    """Return a link to the page that the visitor came from, with her choices on it."""
    pages = {name: page for name, page in st.session_state.pages.items() if name != "share"}
    last = list(pages).index(st.session_state.get("page_to_share", "overview"))
    name = st.selectbox("Opens at", list(pages), last, lambda name: pages[name].title, width=200)
    query = urlencode(st.query_params.to_dict())
    st.code(f"{root()}{pages[name].url_path}?{query}", None, wrap_lines=True)
    if is_local(root()):
        st.info(
            "This address works on this machine only. Send others the report, or run fairrec on "
            "a server that they can reach.",
            icon=":material/computer:",
        )


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host.rpartition(".")[2] == "localhost"
