"""Who is visiting: an account where sign-in is set up, and otherwise a browser."""

import logging
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

import streamlit as st
from streamlit.errors import StreamlitAuthError, StreamlitSecretNotFoundError
from streamlit.navigation.page import StreamlitPage

from fairrec.base import InputError
from fairrec.hosting import web
from fairrec.hosting.recent import Recent

_SIGN_IN_KEYS = {"cookie_secret", "server_metadata_url"}

_destinations = Recent[tuple[str, dict[str, str]]](1024)
"""Where each browser was going when it left to sign in. Streamlit brings it back to the root."""


def sign_in_is_set_up() -> bool:
    """True if the secrets ask for sign-in. A typo raises, where Streamlit would turn it off."""
    try:
        secrets = st.secrets.to_dict()
    except (StreamlitSecretNotFoundError, OSError, ValueError) as error:
        if getattr(error, "error_id", None) == "no-secrets-found":
            return False
        raise InputError(f"The secrets cannot be read, and may ask for sign-in. {error}") from None
    if secrets.get("auth") and isinstance(secrets["auth"], Mapping):
        return True
    if _look_like_sign_in(secrets):
        raise InputError(
            "secrets.toml seems to ask for sign-in, but has no [auth] table with settings in it. "
            "Check the spelling of that line."
        )
    return False


def _look_like_sign_in(table: Mapping[str, Any]) -> bool:
    names = [name.lower() for name in table]
    if _SIGN_IN_KEYS.intersection(names) or get_close_matches("auth", names, cutoff=0.9):
        return True
    return any(_SIGN_IN_KEYS.intersection(v) for v in table.values() if isinstance(v, Mapping))


@cache
def sign_in_at_start() -> bool:
    """Streamlit rereads the secrets when they change. Only a restart may turn sign-in off."""
    return sign_in_is_set_up()


def browser() -> str | None:
    """Return the secret in this browser's cookie, if one reaches the server."""
    return web.visitor_id(st.context.cookies.get(web.COOKIE))


def account() -> str | None:
    """Identify the signed-in account, in a form that no cookie can imitate."""
    return f"{st.user['iss']} {st.user['sub']}" if st.user.get("is_logged_in") else None


def visitor() -> str:
    """Identify the visitor by her account or cookie, or else by a secret for this connection."""
    return account() or browser() or st.session_state.setdefault("visitor", web.new_visitor())


def admit(page: StreamlitPage) -> bool:
    """Return whether this visitor may see the pages. If not, draw what she sees instead."""
    if signed_in := account():
        _welcome(signed_in)
        return True
    try:
        if not (sign_in_is_set_up() or sign_in_at_start()):
            return True
        st.title("fairrec", anchor=False)
        if st.button("Sign in", type="primary"):
            if cookie := browser():
                _destinations.put((cookie,), (page.url_path, st.query_params.to_dict()))
            st.login()
    except (InputError, StreamlitAuthError) as error:
        logging.getLogger(__name__).error("Nobody can sign in. %s", error)
        st.title("Nobody can sign in", anchor=False)
        st.error("Sign-in is not set up correctly. The server's log has the cause.")
    return False


def _welcome(account: str) -> None:
    """Once in a session, give the account its browser's audits and open the requested link."""
    if "welcomed" in st.session_state or not (cookie := browser()):
        return
    st.session_state.welcomed = True
    web.service().owned(account).take_over(cookie)
    if destination := _destinations.get((cookie,)):
        _destinations.forget((cookie,))
        path, query = destination
        page = next(page for page in st.session_state.pages.values() if page.url_path == path)
        st.switch_page(page, query_params=query)
