"""Adding, changing and removing the audit's systems."""

from typing import NoReturn

import streamlit as st

from fairrec import text
from fairrec.audit.remedies import Remedy
from fairrec.audit.spec import System, parse
from fairrec.base import InputError
from fairrec.data.wording import MAX_NAME, free_name
from fairrec.disclosure import PublicResult
from fairrec.hosting import intake, web
from fairrec.hosting.service import Task
from fairrec.models import MODELS
from fairrec.steps import STEPS
from fairrec.ui import forms, session, waiting, widgets


def current() -> dict[str, System]:
    return session.visit().spec.with_systems().systems


def visible() -> dict[str, System]:
    """Return the systems that this visitor may see. One with few users is hidden from guests.

    Which those are is known once the audit has run, so until then she sees no uploaded system.
    """
    if not (visit := session.visit()).guest:
        return current()
    public = web.service().finished(visit, Task())
    named = public.spec.systems if isinstance(public, PublicResult) else ()
    return {name: system for name, system in current().items() if not system.file or name in named}


def name_of(system: System) -> str | None:
    """Return the name under which the audit has this exact system, or None."""
    return next((name for name, other in current().items() if other == system), None)


def add(name: str, system: System) -> NoReturn:
    """Add a system under a name that is free."""
    _save(free_name(name, current()), system)


def _save(name: str, system: System) -> NoReturn:
    waiting.attempt(systems=current() | {name: system})


def add_remedy(remedy: Remedy) -> None:
    """Add a remedy to the audit. It starts from the saved system, as a guest's lacks settings."""
    base = current()[remedy.base]
    steps = (*base.steps, *remedy.system.steps[len(base.steps) :])
    add(remedy.name, base.model_copy(update={"model": remedy.system.model, "steps": steps}))


def listing() -> None:
    systems, visit = current(), session.visit()
    with st.container(border=True, gap="xxsmall"):
        for name, system in visible().items():
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                st.markdown(
                    f"**{text.markdown(name)}** :gray[{text.markdown(system.describe())}]",
                    width="stretch",
                )
                # It asks, or a double click would also remove the row that moves up.
                key = widgets.keyed(f"remove {name}", list(systems))
                stays = len(systems) == 1 or bool(visit.guest and system.file and not system.steps)
                with st.popover("Remove", key=key, type="tertiary", disabled=stays):
                    if st.button(text.markdown(f"Remove “{name}”"), key=f"confirm {key}"):
                        others = {n: s for n, s in systems.items() if n != name}
                        session.change(intake.with_systems(visit.spec, others))


def editor() -> None:
    systems = visible()
    models = MODELS if session.visit().spec.data.ratings else {}
    origin, chosen = st.selectbox(
        "Start from",
        [("model", name) for name in models] + [("system", name) for name in systems],
        format_func=lambda s: MODELS[s[1]].title if s[0] == "model" else f"The system “{s[1]}”",
        key="start from",
        width=360,
    )
    start = systems[chosen] if origin == "system" else parse(System, {"model": chosen})
    settings = forms.fields(type(start.model), start.model, chosen) if start.model else {}

    before = {step.kind: step for step in start.steps}
    kinds = st.multiselect(
        "Steps, in order",
        list(STEPS),
        list(before),
        format_func=lambda step: STEPS[step].title,
        key=widgets.keyed(f"steps {origin} {chosen}", list(before)),
        placeholder="None",
    )
    steps = {kind: forms.fields(STEPS[kind], before.get(kind), chosen) for kind in kinds}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        suggestion = " + ".join([chosen, *(kind for kind in kinds if kind not in before)])
        typed = st.text_input("Name", "", MAX_NAME, key="name", placeholder=suggestion, width=240)
        save = st.button("Save and train", type="primary")
    try:
        if save:
            table = start.model_dump(exclude_none=True) | settings
            table["steps"] = [parse(STEPS[kind], values) for kind, values in steps.items()]
            _save_or_ask(typed.strip() or suggestion[:MAX_NAME], parse(System, table))
    except InputError as error:
        st.error(text.markdown(error))
    # Kept in the session, or the end of a progress bar would close the question.
    if (clash := st.session_state.get("clash")) and clash[0] in systems:
        _ask_before_replacing(*clash)


def _save_or_ask(name: str, system: System) -> None:
    if name not in current():
        _save(name, system)
    elif current()[name] == system:
        st.success(text.markdown(f"“{name}” is in the audit, with these settings."))
    else:
        st.session_state.clash = name, system


@st.dialog("That name is taken", dismissible=False)  # or a double click would dismiss it
def _ask_before_replacing(name: str, system: System) -> None:
    st.text(f"“{name}” is now: {current()[name].describe()}\nYours is: {system.describe()}")
    other = free_name(name, current())
    with st.container(horizontal=True):
        keep = st.button("Keep both", type="primary", help=text.markdown(f"As “{other}”"))
        replace, back = st.button("Replace it"), st.button("Go back", type="tertiary")
    if keep or replace or back:
        st.session_state.pop("clash", None)
    if back:
        st.rerun()
    try:
        if keep or replace:
            _save(name if replace else other, system)
    except InputError as error:
        st.error(text.markdown(error))
