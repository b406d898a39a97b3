"""A card for each file: its role, its columns, and its first rows as they were understood."""

from dataclasses import replace
from typing import Any, NoReturn

import streamlit as st

from fairrec import text
from fairrec.data.spec import Reading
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


def _card(name: str, table: Table, part: FileRole) -> None:
    visit, undecided = session.visit(), inbox.current().undecided
    role = None if part == "unused" else part
    seen = session.remembered(lambda: preview(table, role, _reading(name)), "preview", name)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{text.markdown(name)}** :gray[{seen.rows:,} rows]", width="stretch")
        _options(name, table)
        if visit.saved:
            _remove(name)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        current = None if role is None and name in undecided else part
        chosen = widgets.pick(
            "Holds",
            intake.FILE_ROLES,
            current,
            f"part {name}",
            format_func=TITLES.get,
            placeholder="What does it hold?",
            label_visibility="visible" if role else "collapsed",
            width=215,
        )
        if chosen and chosen != current:
            undecided.discard(name)
            inbox.change(intake.assign(visit.spec, name, chosen))
        _columns(name, seen)
    if visit.saved and current != "unused":
        widgets.cells(seen.head)


def _columns(name: str, seen: Preview) -> None:
    is_log = "click" in seen.guesses  # It may be one, and so may have no users.
    for part, guess in seen.guesses.items():
        chosen = widgets.pick(
            f"{part.capitalize()} column",
            seen.columns + [""] * (part not in ("user", "item") or (part == "user" and is_log)),
            guess,
            f"{name} {part}",
            format_func=lambda column: column or "(none)",
            placeholder="Which?",
            width=130,
        )
        if chosen is not None and chosen != guess:
            # If another part has that column, the two trade places.
            others = {p: guess for p, column in seen.guesses.items() if chosen and column == chosen}
            _edit_reading(name, **others | {part: chosen})
    user, item = seen.guesses.get("user"), seen.guesses.get("item")
    hint = "Swap the user and item columns"
    if (
        user
        and item
        and not seen.per_user
        and st.button("Swap", f"swap {name}", hint, icon=":material/swap_horiz:")
    ):
        _edit_reading(name, user=item, item=user)


def _options(name: str, table: Table) -> None:
    popover = st.popover(
        "Options", type="tertiary", key=widgets.keyed("more", name), on_change="rerun"
    )
    if not popover.open:
        return
    with popover:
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
    """Use a file as it was read again. The earlier table is deleted, or Remove would miss it."""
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
