"""The current visit. The address bar is the truth; the session only remembers it."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from fairrec.audit.spec import Spec
from fairrec.hosting import web
from fairrec.hosting.visit import Visit
from fairrec.reading.tables import Table
from fairrec.ui import identity

KEYS = ("audit", "demo")
"""The query parameters that name an audit. The others choose what to look at."""

TRIAL_VIEWS = ("eta",)
"""Views that stand in for a setting of a system. When the systems change, the setting counts."""

T = TypeVar("T")


def has_cookie() -> bool:
    """True if the server will recognise this visitor after a reload."""
    return bool(identity.account() or identity.browser())


def begin() -> Visit:
    """Open what the address names. A page switch can drop it, and then it is put back."""
    named = {key: st.query_params[key] for key in KEYS if key in st.query_params}
    st.session_state.address = named or st.session_state.get("address", {})
    st.session_state.visit = None
    _arrive(web.service().open(st.session_state.address, identity.visitor()))
    return visit()


def visit() -> Visit:
    return st.session_state.visit


def _arrive(new: Visit) -> None:
    """Make this the session's visit, and put its address in the address bar."""
    if (old := st.session_state.get("visit")) and old.spec.systems != new.spec.systems:
        for key in TRIAL_VIEWS:
            st.query_params.pop(key, None)
    st.session_state.visit, st.session_state.address = new, new.address
    for key in KEYS:
        if key not in new.address:
            st.query_params.pop(key, None)
        elif st.query_params.get(key) != new.address[key]:
            st.query_params[key] = new.address[key]


def go(new: Visit) -> NoReturn:
    """Move to another link, and draw the page again."""
    _arrive(new)
    st.rerun()


def change(spec: Spec, tables: Mapping[str, Table] | None = None) -> NoReturn:
    """Move to a link for these settings."""
    go(web.service().change(visit(), spec, tables))


def edit(**tables: Any) -> NoReturn:
    """Move to a link with some of the spec's top-level tables replaced."""
    change(visit().spec.replace(**tables))


def release_uploads() -> None:
    """Free Streamlit's copy of every file that this session has uploaded.

    Streamlit keeps them until the session ends, even when their uploader is gone. Give the
    uploader a new key as well, or it will list files that no longer exist.
    """
    context = get_script_run_ctx()
    assert context is not None
    context.uploaded_file_mgr.remove_session_files(context.session_id)


def link(page: str, label: str, icon: str | None = None, **view: str) -> None:
    """Draw a link to another page of this audit. It keeps the choices in the address."""
    target = st.session_state.pages[page]
    st.page_link(target, label=label, icon=icon, query_params=st.query_params.to_dict() | view)


def remembered(produce: Callable[[], T], *key: object) -> T:
    """Compute something from this link's results once, for all visitors with equal rights."""
    return web.service().views.make((*visit().key, visit().guest, *key), produce)
