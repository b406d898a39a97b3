"""What the Data page remembers for the length of a session, about the audit that is open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import streamlit as st

from fairrec.audit.spec import Spec, parse
from fairrec.data.spec import DataSpec
from fairrec.hosting import web
from fairrec.hosting.intake import Refusal
from fairrec.hosting.originals import Original
from fairrec.reading.tables import Table
from fairrec.store.config import MB
from fairrec.ui import session

KEPT_BYTES = 100 * MB
"""Past this, the oldest uploads must be chosen again to be read with other options."""


@dataclass
class Arrivals:
    """Tables that have been read, and are not yet a part of any audit."""

    tables: dict[str, Table]
    originals: dict[str, Original]

    def renamed(self, names: Mapping[str, str]) -> "Arrivals":
        tables = {names[name]: table.renamed(names[name]) for name, table in self.tables.items()}
        return Arrivals(tables, {names[name]: kept for name, kept in self.originals.items()})


@dataclass
class Inbox:
    scope: str
    originals: dict[str, Original] = field(default_factory=dict)
    """What the audit's tables were read from."""
    refused: dict[str, tuple[Refusal, Original | None]] = field(default_factory=dict)
    waiting: Arrivals | None = None
    """Until she says whether they replace files that the audit has."""
    adding: bool = False
    """Whether the last upload, with what was refused of it, is meant for this audit."""
    undecided: set[str] = field(default_factory=set)
    """Files for which no role could be guessed."""
    has_new_files: bool = False
    """Until they have first been read together with the others."""
    notices: list[str] = field(default_factory=list)
    earlier: list[Spec] = field(default_factory=list)
    """The settings before each change that can be undone."""
    latest: Spec | None = None
    """The settings after the last of those changes."""

    def record(self, before: Spec, after: Spec) -> None:
        self.undoable(before).append(before)
        self.latest = after

    def undoable(self, spec: Spec) -> list[Spec]:
        """Return `earlier`, unless undoing would lose a change to `spec` made elsewhere."""
        if spec != self.latest:
            self.earlier.clear()
        return self.earlier

    def keep(self, originals: dict[str, Original]) -> None:
        self.originals |= originals
        while self._kept_bytes() > KEPT_BYTES:
            del self.originals[next(iter(self.originals))]

    def forget(self, name: str) -> None:
        """Let go of a removed file, and of any zip or workbook that it came in."""
        gone = self.originals.get(name)
        self.originals = {
            other: kept
            for other, kept in self.originals.items()
            if gone is None or kept.uploads is not gone.uploads
        }
        self.undecided.discard(name)
        self.earlier.clear()

    def _kept_bytes(self) -> int:
        uploads = (content for kept in self.originals.values() for content in kept.uploads.values())
        return sum({id(content): len(content) for content in uploads}.values())


def current(scope: str | None = None) -> Inbox:
    """Return the inbox of the open audit, or of `scope`. Moving to another audit empties it."""
    scope = scope or session.visit().scope
    if "inbox" not in st.session_state or st.session_state.inbox.scope != scope:
        st.session_state.inbox = Inbox(scope)
    return st.session_state.inbox


def clear() -> None:
    """Let go of all uploaded bytes, as when an audit is deleted."""
    st.session_state.pop("inbox", None)


def change(spec: Spec) -> NoReturn:
    """Move to a link for these settings, in a way that `undo` takes back."""
    before = session.visit()
    after = web.service().change(before, spec)
    current().record(before.spec, after.spec)
    session.go(after)


def follow(spec: Spec) -> NoReturn:
    """Move to settings that complete the last change, and are undone together with it."""
    after = web.service().change(session.visit(), spec)
    current().undoable(session.visit().spec)
    current().latest = after.spec
    session.go(after)


def edit(**tables: Any) -> NoReturn:
    change(session.visit().spec.replace(**tables))


def edit_data(**changes: Any) -> NoReturn:
    edit(data=parse(DataSpec, dict(session.visit().spec.data) | changes))


def header(title: str) -> None:
    """Draw a section's title, beside a button that takes back the last change on this page."""
    earlier = current().undoable(session.visit().spec)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header(title, anchor=False)
        style: dict[str, Any] = {"icon": ":material/undo:", "type": "tertiary"}
        if earlier and st.button("Undo", f"undo {title}", **style):
            current().latest = earlier[-1]
            session.change(earlier.pop())
