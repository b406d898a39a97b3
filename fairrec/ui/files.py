"""A card for each file: its role, its columns, and its first rows as they were understood."""

from dataclasses import replace
from typing import Any, NoReturn

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fairrec import text
from fairrec.data.spec import Reading
from fairrec.data.wording import count
from fairrec.hosting import intake, web
from fairrec.hosting.intake import FileRole
from fairrec.reading.preview import Preview, preview
from fairrec.reading.tables import Table
from fairrec.ui import inbox, options, session, widgets

TITLES = {
    "ratings": "Ratings",
    "heldout": "Held-out ratings",
    "users": "User attributes",
    "items": "Item attributes",
    "lists": "My system's lists or log",
    "scores": "My system's scores",
    "unused": "Not used",
}
_CHOICES: dict[str, tuple[str, dict[Any, str]]] = {
    "decimal": ("Decimal mark", {None: "guess", ".": "1.5", ",": "1,5"}),
    "day_first": ("Dates", {None: "guess", True: "day first", False: "month first"}),
    "log": ("A log", {None: "guess", True: "yes", False: "no"}),
}


def cards() -> None:
    visit = session.visit()
    for name in visit.files:
        with st.container(border=True, gap="xsmall", key=f"file-{widgets.keyed('card', name)}"):
            _card(name, web.service().table(visit, name), intake.role_of(visit.spec, name))


def _card(name: str, table: Table, holds: FileRole) -> None:
    visit, role = session.visit(), None if holds == "unused" else holds
    seen = session.remembered(lambda: preview(table, role, _reading(name)), "preview", name)
    in_doubt = None in seen.guesses.values()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{text.markdown(name)}** :gray[{count(seen.rows, 'row')}]", width="stretch")
        current = _role(name, holds)
        if popover := _popover("Columns", name, disabled=in_doubt or not role):
            with popover:
                _columns(name, seen)
        if popover := _popover("Options", name):
            with popover:
                _options(name, table)
        if visit.saved:
            _remove(name)
    if in_doubt:
        _columns(name, seen)
    elif role:
        roles = (f"{part.capitalize()}: {c or '(none)'}" for part, c in seen.guesses.items())
        st.text("  ·  ".join(roles))
    if visit.saved and current != "unused":
        widgets.cells(seen.head)


def _popover(label: str, name: str, disabled: bool = False) -> DeltaGenerator | None:
    """Draw one of a file's popovers, and return it if it is open."""
    key = widgets.keyed(label, name)
    popover = st.popover(label, type="tertiary", disabled=disabled, key=key, on_change="rerun")
    return popover if popover.open and not disabled else None


def _role(name: str, holds: FileRole) -> FileRole | None:
    """Ask what the file holds. Return the answer, or None if there is none yet."""
    undecided = inbox.current().undecided
    current = None if holds == "unused" and name in undecided else holds
    chosen = widgets.pick(
        "Holds",
        intake.FILE_ROLES,
        current,
        f"role {name}",
        format_func=TITLES.get,
        placeholder="What does it hold?",
        label_visibility="collapsed",
        width=215,
    )
    if chosen and chosen != current:
        undecided.discard(name)
        inbox.change(intake.assign(session.visit().spec, name, chosen))
    return current


def _columns(name: str, seen: Preview) -> None:
    may_be_a_log = "click" in seen.guesses  # which need not name its users
    required = ("item",) if may_be_a_log else ("user", "item")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for part, guess in seen.guesses.items():
            chosen = widgets.pick(
                f"{part.capitalize()} column",
                seen.columns if part in required else [*seen.columns, ""],
                guess,
                f"{name} {part}",
                format_func=lambda column: column or "(none)",
                placeholder="Which?",
                width=150,
            )
            if chosen is not None and chosen != guess:
                # If another part has that column, the two trade places.
                traded = {p: guess for p, column in seen.guesses.items() if column == chosen != ""}
                _edit_reading(name, **traded | {part: chosen})
        user, item = seen.guesses.get("user"), seen.guesses.get("item")
        can_swap = user and item and not seen.per_user
        if can_swap and st.button("Swap user and item", f"swap {name}"):
            _edit_reading(name, user=item, item=user)


def _options(name: str, table: Table) -> None:
    with st.container(horizontal=True):
        for key, (label, titles) in _CHOICES.items():
            if key == "log" and intake.role_of(session.visit().spec, name) != "lists":
                continue
            current = getattr(_reading(name), key)
            chosen = widgets.pick(
                label, list(titles), current, f"{name} {key}", format_func=titles.get, width=150
            )
            if chosen != current:
                _edit_reading(name, **{key: chosen})
    if session.visit().saved is None:
        widgets.cells(preview(table, None, Reading()).head)
        return
    found = table.reading.model_dump(exclude_none=True)
    how = ", ".join(f"{key.replace('_', ' ')} {value!r}" for key, value in found.items())
    st.caption(text.markdown(f"Read with {how or 'its own types'}."))
    if again := options.read_again(name, inbox.current().originals.get(name)):
        _put(name, again)


def _put(name: str, table: Table) -> NoReturn:
    """Replace a file's table after reading it again. The old one goes, or Remove would miss it."""
    service, before = web.service(), session.visit()
    spec = before.spec
    if table.cells.column_names != service.table(before, name).cells.column_names:
        spec = intake.without_reading(spec, name)
    after = service.change(before, spec, {name: table})
    service.withdraw(service.remove_file(before, name))
    session.release_uploads()
    session.go(after)


def _remove(name: str) -> None:
    with st.popover("Remove", type="tertiary", key=widgets.keyed("remove", name)):
        st.text("This deletes the file from the server. Links that use it will no longer open.")
        if st.button("Remove for good", key=widgets.keyed("confirm", name), type="primary"):
            visit, here = session.visit(), inbox.current()
            forgotten = replace(visit, spec=intake.without_reading(visit.spec, name))
            after = web.service().remove_file(forgotten, name)
            here.forget(name)
            session.go(after)


def _reading(name: str) -> Reading:
    return session.visit().spec.data.reading.get(name, Reading())


def _edit_reading(name: str, **changes: Any) -> NoReturn:
    reading = _reading(name).model_copy(update=changes)
    inbox.edit_data(reading=session.visit().spec.data.reading | {name: reading})
