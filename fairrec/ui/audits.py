"""The visitor's own audits: a card for each, and the page that a key link opens."""

from itertools import islice
from urllib.parse import urlencode

import streamlit as st

from fairrec import text
from fairrec.data.wording import MAX_NAME
from fairrec.hosting import variants, web
from fairrec.hosting.owned import OwnedAudit, OwnedAudits, Variant
from fairrec.hosting.uploads import Saved
from fairrec.ui import identity, inbox, session

KEY = "key"
"""The query parameter of a key link."""

SHOWN_AT_FIRST, MAX_VARIANTS = 3, 50


def _owned() -> OwnedAudits:
    return web.service().owned(identity.visitor())


def above_the_demo() -> None:
    """List the visitor's own audits, if she has any, above the demo's first screen."""
    if session.visit().saved is None and listing():
        st.header("The demo", anchor=False)


def listing() -> bool:
    """List the visitor's audits under a heading, and return whether there are any."""
    if not (audits := _owned().all()):
        return False
    st.header("Your audits", anchor=False)
    with st.container(gap="xsmall"):
        for audit in audits[:SHOWN_AT_FIRST]:
            _card(audit)
        if (rest := audits[SHOWN_AT_FIRST:]) and st.toggle(
            f"Show {len(rest)} more", key="more audits"
        ):
            for audit in rest:
                _card(audit)
    return True


def _card(audit: OwnedAudit) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        about = _about(audit.latest) if audit.latest else audit.problem
        st.markdown(
            f"**{text.markdown(audit.name)}**  \n:small[:gray[{text.markdown(about)}]]",
            width="stretch",
        )
        with st.container(horizontal=True, vertical_alignment="center", width="content"):
            if audit.latest:
                _open(audit.latest.saved, "Open", ":material/arrow_forward:")
                _earlier(audit.latest.saved)
                _rename(audit)
            with st.popover("Delete", key=f"delete {audit.upload}", type="tertiary"):
                st.text(f"This removes the files of “{audit.name}”, every link and all results.")
                if st.button("Delete for good", key=f"confirm {audit.upload}", type="primary"):
                    _owned().delete(audit.upload)
                    inbox.clear()
                    st.rerun()


def _about(latest: Variant) -> str:
    expires = latest.saved.record.expires
    about = f"{variants.summary(latest.saved)} · changed {latest.made:%Y-%m-%d %H:%M} UTC"
    return about + (f" · expires {expires:%Y-%m-%d}" if expires else "")


def _open(saved: Saved, label: str, icon: str | None = None) -> None:
    overview = st.session_state.pages["overview"]
    st.page_link(overview, label=label, icon=icon, query_params={"audit": saved.token})


def _earlier(latest: Saved) -> None:
    key = f"variants {latest.upload}"
    popover = st.popover("Earlier variants", key=key, on_change="rerun", type="tertiary")
    if not popover.open:
        return
    earlier = list(islice(_owned().variants(latest.upload), 1, MAX_VARIANTS + 1))
    with popover, st.container(gap="xxsmall"):
        st.caption(
            "Each change of a setting made one. They differ from the latest like this:"
            if earlier
            else "There are none yet. Each change of a setting makes one."
        )
        for variant in earlier:
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                _open(variant.saved, f"{variant.made:%Y-%m-%d %H:%M}")
                st.text(variants.difference(variant.saved, latest), width="stretch")


def _rename(audit: OwnedAudit) -> None:
    key = f"rename {audit.upload} {audit.name}"  # a new name closes it
    with st.popover("Rename", key=key, type="tertiary"), st.form(f"form {key}", border=False):
        name = st.text_input("Name of the audit", audit.name, MAX_NAME)
        if st.form_submit_button("Save the name") and name.strip():
            _owned().rename(audit.upload, name)
            st.rerun()


def key_link(saved: Saved, root: str) -> None:
    """Show the private link that makes its holder an owner, but only when she asks for it."""
    with st.popover("Show the key link", icon=":material/key:"):
        st.code(f"{root}?{urlencode({KEY: _owned().key(saved.upload)})}", None, wrap_lines=True)
    st.caption(
        "Keep it private, as you would a password. It makes whoever opens it an owner, who sees "
        "every row and can delete the audit. You need it in another browser, or if this one loses "
        "its cookie."
    )


def claim(key: str) -> None:
    """Draw the page of a key link. It asks first, since the sender would see what she adds."""
    owned = _owned()
    if not owned.owns(owned.unlocked_by(key)):
        st.title("This is a key link", anchor=False)
        st.write(
            "It makes you an owner of an audit. Its other owners stay, and see every file that "
            "you add to it. Go on if the audit is yours, or if you trust whoever sent the link."
        )
        if not st.button("Become an owner", type="primary"):
            return
    latest = owned.claim(key).latest
    address = {"audit": latest.saved.token} if latest else {}
    st.switch_page(st.session_state.pages["overview"], query_params=address)
