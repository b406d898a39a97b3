from functools import partial

import streamlit as st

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

with controls:
    kinds = list(frontier.table["step"].unique())
    kind = widgets.view("Reranker", kinds, "step", format_func=lambda k: STEPS[k].title, width=200)
    grid = frontier.table[frontier.table["step"] == kind]
    values, setting = list(grid["value"]), grid["setting"].iloc[0]
    label = "β, the power on popularity" if setting == "beta" else setting.capitalize()
    value = widgets.slider(label, values, setting, values[2])
row = grid.index[values.index(value)]
before, step = result.spec.systems[name], frontier.steps[row]
after = before.then(step) if step else before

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

title = f"{name} + {kind}"
with st.container(horizontal=True):
    if st.button("Add to the audit", icon=":material/add:", disabled=step is None):
        systems.add(title, systems.current()[name].then(step) if step else before)
    if not session.visit().guest:
        rows.lists_csv("Reranked lists", {title: after}, "reranked.csv")
if not session.visit().guest:
    st.subheader("One user's list", anchor=False)
    rows.one_user(name, {"Before": before, "After": after})
