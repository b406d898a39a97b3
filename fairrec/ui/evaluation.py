"""The audit's `[evaluation]` table as a form."""

from typing import Any

import streamlit as st

from fairrec import text
from fairrec.audit.columns import control_options, diversity_options
from fairrec.audit.spec import Evaluation, parse
from fairrec.base import InputError
from fairrec.data.dataset import Dataset
from fairrec.data.names import find
from fairrec.disclosure import guest_settings
from fairrec.hosting import web
from fairrec.ui import forms, session, waiting, widgets


def form() -> None:
    visit = session.visit()
    now = visit.spec.evaluation
    dataset = None if visit.guest else web.service().dataset(visit)[1]
    with st.form("evaluation", border=False):
        if dataset is None:
            values = forms.fields(Evaluation, now, "evaluation", only=guest_settings(visit.spec))
            st.caption("The other settings decide who is counted. Only the owner changes them.")
        else:
            values = forms.fields(Evaluation, now, "evaluation") | _columns(now, dataset)
        apply = st.form_submit_button("Apply")
    if apply:
        try:
            waiting.attempt(evaluation=parse(Evaluation, dict(now) | values))
        except InputError as error:
            st.error(text.markdown(error))


def _columns(now: Evaluation, dataset: Dataset) -> dict[str, Any]:
    of_users, of_items = control_options(dataset), diversity_options(dataset)
    with st.container(horizontal=True):
        controls = widgets.pick_columns(
            "Compare at equal",
            of_users,
            now.controls,
            key=widgets.keyed("controls", (now.controls, of_users)),
            placeholder="Activity alone",
            help="A difference that goes away at equal values of these columns is explained.",
            width=320,
        )
        diversity_by = widgets.pick(
            "Intra-list diversity over",
            [None, *of_items],
            now.diversity_by and find(now.diversity_by, of_items),
            "diversity by",
            format_func=lambda name: name or "auto",
            width=220,
        )
    return {"controls": controls, "diversity_by": diversity_by}
