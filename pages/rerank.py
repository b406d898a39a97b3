from functools import partial

import streamlit as st

from fairrec import text
from fairrec.charts import diversity, tables
from fairrec.hosting.service import Task
from fairrec.steps import STEPS
from fairrec.ui import rows, session, systems, widgets

result = session.result()
st.caption(
    "Spread recommendations over more items, and see what it costs. Dividing by popularity is "
    "RP³β's reranker; diversifying optimises MIL itself. Neither retrains anything."
)
controls = st.container(horizontal=True, vertical_alignment="bottom", gap="medium")
with controls:
    name = widgets.view("System", list(result.summaries), "rerank", result.main_system, width=200)
if (frontier := session.wait_for(Task("frontier", name))) is None:
    st.stop()

before = systems.current()[name]
offered, applied = list(frontier.table["step"].unique()), {step.kind for step in before.steps}
if twice := [f"“{STEPS[kind].title}”" for kind in offered if kind in applied]:
    st.info(
        text.markdown(
            f"“{name}” already has {' and '.join(twice)}, so that is not applied again. "
            "To try another setting of it, choose the system without it."
        )
    )
if not (kinds := [kind for kind in offered if kind not in applied]):
    st.stop()

with controls:
    kind = widgets.view("Reranker", kinds, "step", format_func=lambda k: STEPS[k].title, width=200)
    grid = frontier.table[frontier.table["step"] == kind]
    values, setting = list(grid["value"]), grid["setting"].iloc[0]
    label = "β, the power on popularity" if setting == "beta" else setting.capitalize()
    value = widgets.slider(label, values, setting, values[2])
row = grid.index[values.index(value)]
after = before.then(step) if (step := frontier.steps[row]) else before

for column, change in zip(st.columns(4), tables.changes(grid.iloc[0], grid.loc[row]), strict=False):
    column.metric(**change, border=True)

if lines := tables.beside_the_cost(result, frontier, row):
    widgets.lines(lines)

has_accuracy = "ndcg" in frontier.table
axes = (
    [("mil", "ndcg"), ("coverage", "ndcg")]
    if has_accuracy
    else [("mil", "coverage"), ("mil", "gini")]
)
widgets.grid(
    [partial(diversity.trade_off, frontier, x, y, row) for x, y in axes], 2, "frontier", name, row
)

kept = systems.name_of(after)
title = kept or f"{name} + {kind} {value:g}"
with st.container(horizontal=True, vertical_alignment="center"):
    if st.button("Add to the audit", icon=":material/add:", disabled=bool(kept)) and not kept:
        st.query_params["rerank"] = name  # the new audit may have another main system
        systems.add(title, after)
    if not session.visit().guest:
        rows.lists_csv("Reranked lists", {title: after}, "reranked.csv")
    if kept and step:
        st.markdown(f":green[:material/check: In the audit as “{text.markdown(kept)}”]")
if not session.visit().guest:
    st.subheader("One user's list", anchor=False)
    rows.one_user(name, {"Before": before, "After": after})
