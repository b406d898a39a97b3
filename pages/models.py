import streamlit as st

from fairrec.audit.explore import sweepable
from fairrec.charts import sweep as charts
from fairrec.hosting.service import Task
from fairrec.ui import evaluation, systems, waiting, widgets

systems.listing()
for title, controls in {
    "Add or change a system": systems.editor,
    "Split, list size, margin and controls": evaluation.form,
}.items():
    if expander := widgets.opened(title, title):
        with expander:
            controls()

result = waiting.result()
if not result.spec.data.ratings:  # no model can be trained
    st.stop()
st.header("What independence costs", anchor=False)
if not (choices := sweepable(result.spec)):
    st.info("Add an independence-enhanced PMF above, to see accuracy and independence against η.")
    st.stop()

st.caption(
    "η weighs independence against accuracy in training. Parameters per group, as in the paper, "
    "cost accuracy even at small η; shared ones do not. These are Figures 2 and 3 "
    "of Kamishima and Akaho, on your data."
)
name = widgets.view("System", choices, "swept", width=240) if len(choices) > 1 else choices[0]
if (sweep := waiting.wait_for(Task("sweep", name))) is not None:
    widgets.grid(charts.drawings(result, sweep), 2, "sweep", name)
    widgets.ungrouped(result)
