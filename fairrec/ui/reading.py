"""What the files mean together, and the questions that they leave open."""

from typing import Any, get_args

import streamlit as st

from fairrec import text
from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.data.dataset import Dataset
from fairrec.data.question import Question, SeveralSystems
from fairrec.data.spec import DataSpec, Repeats
from fairrec.hosting import intake
from fairrec.ui import inbox, session, typed, widgets

_ADVICE = {
    **{
        part: f"Choose its “{part.capitalize()} column” under “Columns”."
        for part in ("user", "item", "rating", "time", "rank", "score", "title", "click")
    },
    "log": "Under “Columns”, choose that as its “Request column”; under “Options”, “A log” must "
    "not be “no”.",
    "decimal": "Set “Decimal mark” under the file's “Options”.",
    "number": "Or change the file's “Columns”, or the “Decimal mark” under its “Options”.",
    "day_first": "Set “Dates” under the file's “Options”.",
    "encoding": "Or set “Encoding” under “Options”.",
    "sheet": "Correct “Sheet” under “Options”.",
    "layout": "Under “Options”, set “Each line is” or “Separator”, and read it again.",
    "skip_bad_rows": "Or, under “Options”, set “Separator” or leave out such lines.",
    "scale": "Type “Relevant from”; or if these are counts, set “Feedback” to implicit; or give "
    "the values that mean “not rated” under “More settings”.",
    "relevant_from": "Lower “Relevant from”, or choose another “Rating column” under “Columns”.",
    "repeats": "Choose its “Time column” under “Columns”, or another rule for “Repeated pairs”.",
    "min_match": "To go on with those that match, lower the least match under “More settings”.",
}
"""For each setting that a `Question` asks for, the page's own way to give it."""


def worded(cause: str, setting: str) -> str:
    """Word a question with the names of this page's controls, as Markdown."""
    return text.markdown(f"{cause} {_ADVICE.get(setting, '')}")


def problem(error: InputError) -> None:
    """Say why the files cannot be used yet. If there are few answers, each gets a button."""
    if not isinstance(error, Question):
        st.error(text.markdown(error), icon=":material/error:")
        return
    st.error(worded(error.cause, error.setting), icon=":material/help:")
    spec = session.visit().spec
    if isinstance(error, SeveralSystems):
        if st.button(text.markdown(f"Make a system of each {error.column}"), type="primary"):
            inbox.change(intake.split_systems(spec, error.file, error.column, error.values))
    elif error.setting == "unrated":
        with st.container(horizontal=True):
            if st.button("0 means “not rated”"):
                inbox.edit_data(unrated=(0,))
            if st.button("0 is the lowest rating"):
                inbox.edit_data(unrated=())


def unused() -> None:
    """Tell the owner of any file that has no role."""
    visit = session.visit()
    names = [name for name in visit.files if name not in visit.spec.files()]
    if visit.saved and not visit.guest and names:
        st.info(
            text.markdown(
                f"Not used: {', '.join(names)}. To use a file, say on the Data page what it holds."
            )
        )


def obstacle() -> str | None:
    """Say why the audit should not be run yet, although its files can be read."""
    spec = session.visit().spec
    if undecided := sorted(inbox.current().undecided - set(spec.files())):
        return f"Say what {undecided[0]} holds, or that it is not used."
    if not spec.data.ratings and not spec.outputs:
        return (
            f"{spec.data.heldout} is taken as held-out ratings, so there is nothing to audit yet. "
            "Upload the training ratings, or your system's lists or scores."
        )
    return None


def meaning(filled: Spec | None, dataset: Dataset | None) -> None:
    """Ask what the rating column means, even if loading failed, since that may be the cause."""
    data = (filled or session.visit().spec).data
    if not (data.ratings or data.heldout or session.visit().spec.outputs):
        return
    changes: dict[str, Any] = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if data.ratings or data.heldout:
            changes = _scale(data)
        with st.popover("More settings"):
            changes["min_match"] = st.slider(
                "Stop if a join matches less than",
                0.0,
                1.0,
                data.min_match,
                key=widgets.keyed("match", data.min_match),
            )
            label = "Values that mean “not rated”"
            unrated = typed.numbers(label, data.unrated, "unrated", _are_whole)
    if set(unrated) != set(data.unrated or ()):
        inbox.edit_data(unrated=unrated)
    if changed := {key: value for key, value in changes.items() if value != getattr(data, key)}:
        own = session.visit().spec.data
        if any(value != getattr(own, key) for key, value in changed.items()):
            inbox.edit_data(**changed)
    if dataset and dataset.scale and len(dataset.user):
        scale, share = dataset.scale, dataset.relevant.mean()
        st.caption(
            f"Values run from {scale.low:g} to {scale.high:g}, and {share:.1%} are relevant."
        )


def _scale(data: DataSpec) -> dict[str, Any]:
    kinds = {"explicit": "Explicit: ratings", "implicit": "Implicit: clicks, plays"}
    return {
        "feedback": widgets.pick(
            "Feedback", list(kinds), data.feedback, "feedback", format_func=kinds.get, width=215
        ),
        "relevant_from": typed.number(
            "Relevant from",
            data.relevant_from,
            "relevant",
            help="A rating of this or more counts as a good recommendation.",
            placeholder="guess",
            width=130,
        ),
        "repeats": widgets.pick(
            "Repeated pairs", get_args(Repeats), data.repeats, "repeats", width=130
        ),
    }


def _are_whole(numbers: typed.Numbers) -> bool:
    return all(number % 1 == 0 for number in numbers)


def as_toml() -> None:
    """Offer the whole spec as text, for settings that have no control, such as limits."""
    if not (expander := widgets.opened("Edit the spec as TOML", "spec as toml")):
        return
    current = session.visit().spec.to_toml()
    with expander, st.form("toml", border=False):
        edited = st.text_area(
            "Spec", current, 320, key=widgets.keyed("toml", current), label_visibility="collapsed"
        )
        apply = st.form_submit_button("Apply")
    if apply:
        inbox.change(Spec.from_toml(edited))
