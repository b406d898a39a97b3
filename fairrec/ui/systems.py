"""Adding, changing and removing the audit's systems."""

from typing import Any

import streamlit as st

from fairrec import text
from fairrec.audit.remedies import Remedy
from fairrec.audit.spec import Evaluation, System, parse
from fairrec.base import InputError
from fairrec.models import MODELS
from fairrec.steps import STEPS
from fairrec.ui import forms, session, widgets


def current() -> dict[str, System]:
    return session.visit().spec.with_systems().systems


def add(name: str, system: System) -> None:
    """Add a system under a name that is free."""
    systems = current()
    names = (name[:76], *(f"{name[:76]} {n}" for n in range(2, len(systems) + 2)))
    session.edit(systems=systems | {next(n for n in names if n not in systems): system})


def add_remedy(remedy: Remedy) -> None:
    """A guest's copy of a system may lack some settings, so start from the link's own."""
    base = current()[remedy.base]
    steps = (*base.steps, *remedy.system.steps[len(base.steps) :])
    add(remedy.name, base.model_copy(update={"model": remedy.system.model, "steps": steps}))


def listing() -> None:
    systems, spec = current(), session.visit().spec
    shown = {name: system.describe() for name, system in systems.items()}
    with st.container(border=True, gap="xxsmall"):
        for name, description in shown.items():
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(
                    f"**{text.markdown(name)}** :gray[{text.markdown(description)}]",
                    width="stretch",
                )
                key = widgets.keyed("remove", name)
                if st.button("Remove", key=key, type="tertiary", disabled=len(systems) == 1):
                    limits = [limit for limit in spec.limits if limit.system != name]
                    session.edit(
                        systems={n: s for n, s in systems.items() if n != name}, limits=limits
                    )


def editor() -> None:
    systems = current()
    has_ratings = bool(session.visit().spec.data.ratings)
    sources = [("model", name) for name in MODELS if has_ratings] + [
        ("system", name) for name in systems
    ]
    kind, chosen = st.selectbox(
        "Start from",
        sources,
        format_func=lambda s: MODELS[s[1]].title if s[0] == "model" else f"The system “{s[1]}”",
        width=360,
    )
    start = systems[chosen] if kind == "system" else parse(System, {"model": chosen})
    table: dict[str, Any] = start.model_dump(exclude_none=True)
    if start.model:
        table |= forms.fields(type(start.model), start.model, chosen)

    before = {step.kind: step for step in start.steps}
    kinds = st.multiselect(
        "Steps, in order",
        list(STEPS),
        list(before),
        format_func=lambda step: STEPS[step].title,
        key=widgets.keyed(f"steps {kind} {chosen}", list(before)),
        placeholder="None",
    )
    table["steps"] = [{"kind": k} | forms.fields(STEPS[k], before.get(k), chosen) for k in kinds]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        suggestion = chosen if kind == "system" else " + ".join([chosen, *kinds])
        name = st.text_input(
            "Name", suggestion, 80, help="An existing name replaces that system.", width=240
        )
        save = st.button("Save and train", type="primary")
    if save:
        try:
            session.edit(systems=systems | {name.strip(): parse(System, table)})
        except InputError as error:
            st.error(text.markdown(error))


def evaluation() -> None:
    with st.form("evaluation", border=False):
        values = forms.fields(Evaluation, session.visit().spec.evaluation, "evaluation")
        apply = st.form_submit_button("Apply")
    if apply:
        try:
            session.edit(evaluation=parse(Evaluation, values))
        except InputError as error:
            st.error(text.markdown(error))
