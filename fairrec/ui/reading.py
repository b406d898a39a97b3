"""How the files were understood, with a control for each guess."""

from typing import Any, get_args

import streamlit as st

from fairrec import text
from fairrec.audit.spec import Spec, parse
from fairrec.data.dataset import Dataset
from fairrec.data.spec import DataSpec, Reading, Repeats
from fairrec.hosting import intake, web
from fairrec.reading.columns import Role, guess_columns
from fairrec.reading.tables import Table
from fairrec.ui import session, widgets

TITLES = {
    "ratings": "Ratings",
    "heldout": "Held-out ratings",
    "users": "User attributes",
    "items": "Item attributes",
    "lists": "My system's lists",
    "scores": "My system's scores",
    "unused": "Not used",
}
PREVIEW_ROWS, PREVIEW_COLUMNS = 5, 30


def _edit_data(**changes: Any) -> None:
    session.edit(data=parse(DataSpec, dict(session.visit().spec.data) | changes))


def files() -> None:
    """A row for each file: its role, and the column for each part of that role."""
    visit = session.visit()
    for name in visit.files:
        table, part = web.service().table(visit, name), intake.part_of(visit.spec, name)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            label = f"**{text.markdown(name)}** :gray[{table.cells.num_rows:,} rows]"
            chosen = widgets.pick(
                label, intake.PARTS, part, f"part {name}", format_func=TITLES.get, width=215
            )
            if chosen and chosen != part:
                session.change(intake.assign(visit.spec, name, chosen))
            if part != "unused":
                _columns(name, table, part)
            _preview(name, table)
    unused()


def unused() -> None:
    visit = session.visit()
    if (
        visit.saved
        and not visit.guest
        and (names := [n for n in visit.files if n not in visit.spec.files()])
    ):
        st.info(
            text.markdown(
                f"Not used: {', '.join(names)}. To use a file, say on the Data page what it holds."
            )
        )


def _edit_reading(name: str, **changes: Any) -> None:
    data = session.visit().spec.data
    reading = data.reading.get(name, Reading()).model_copy(update=changes)
    # Another rating column has another scale, which is then guessed afresh.
    void = dict.fromkeys(["relevant_from", "feedback", "unrated"] if "rating" in changes else [])
    _edit_data(reading=data.reading | {name: reading}, **void)


def _columns(name: str, table: Table, role: Role) -> None:
    reading = session.visit().spec.data.reading.get(name, Reading())
    for part, guess in session.remembered(
        lambda: guess_columns(table, role, reading), "guess", name
    ).items():
        options = table.cells.column_names + ([] if part in ("user", "item") else [""])
        chosen = widgets.pick(
            f"{part.capitalize()} column",
            options,
            guess,
            f"{name} {part}",
            format_func=lambda column: column or "(none)",
            placeholder="Which one?",
            width=130,
        )
        if chosen is not None and chosen != guess:
            _edit_reading(name, **{part: chosen})


def _preview(name: str, table: Table) -> None:
    popover = st.popover("More", key=widgets.keyed("more", name), on_change="rerun")
    if not popover.open:
        return
    with popover:
        found = table.reading.model_dump(exclude_none=True)
        st.text(
            "Read with " + (", ".join(f"{k} = {v!r}" for k, v in found.items()) or "its own types")
        )
        widgets.table(table.cells.slice(0, PREVIEW_ROWS).to_pandas().iloc[:, :PREVIEW_COLUMNS])
        reading = session.visit().spec.data.reading.get(name, Reading())
        choices: dict[str, tuple[str, dict[Any, str]]] = {
            "decimal": ("Decimal mark", {None: "guess", ".": "1.5", ",": "1,5"}),
            "day_first": ("Dates", {None: "guess", True: "day first", False: "month first"}),
        }
        for key, (label, titles) in choices.items():
            current = getattr(reading, key)
            chosen = widgets.pick(
                label, list(titles), current, f"{name} {key}", format_func=titles.get
            )
            if chosen != current:
                _edit_reading(name, **{key: chosen})


def meaning(filled: Spec | None, dataset: Dataset | None) -> None:
    """What the rating column means. It shows even if loading failed, since it may be the cause."""
    data = (filled or session.visit().spec).data
    changes: dict[str, Any] = {}
    if not (data.ratings or data.heldout):
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        kinds = {"explicit": "Explicit: ratings", "implicit": "Implicit: clicks, plays"}
        changes["feedback"] = widgets.pick(
            "Feedback", list(kinds), data.feedback, "feedback", format_func=kinds.get, width=215
        )
        changes["relevant_from"] = st.number_input(
            "Relevant from",
            value=data.relevant_from,
            step=1.0,
            format="%g",
            key=widgets.keyed("relevant", data.relevant_from),
            help="A rating of this or more counts as a good recommendation.",
            width=130,
        )
        changes["repeats"] = widgets.pick(
            "Repeated pairs", get_args(Repeats), data.repeats, "repeats", width=130
        )
        with st.popover("More"):
            changes["min_match"] = st.slider(
                "Stop if a join matches less than",
                0.0,
                1.0,
                data.min_match,
                key=widgets.keyed("match", data.min_match),
            )
            unrated = widgets.numbers("Values that mean “not rated”", data.unrated, "unrated")
    if unrated != tuple(data.unrated or ()):
        _edit_data(unrated=unrated)
    if changed := {key: value for key, value in changes.items() if value != getattr(data, key)}:
        _edit_data(**changed)
    if dataset and dataset.scale and len(dataset.user):
        scale, share = dataset.scale, dataset.relevant.mean()
        st.caption(
            f"Values run from {scale.low:g} to {scale.high:g}, and {share:.1%} are relevant."
        )


def as_toml() -> None:
    """The whole spec, for what has no control of its own: limits, target shares."""
    current = session.visit().spec.to_toml()
    with st.expander("Edit the spec as TOML"), st.form("toml", border=False):
        typed = st.text_area(
            "Spec", current, 320, key=widgets.keyed("toml", current), label_visibility="collapsed"
        )
        apply = st.form_submit_button("Apply")
    if apply:
        session.change(Spec.from_toml(typed))
