import streamlit as st

from fairrec.charts import tables
from fairrec.text import markdown
from fairrec.ui import rows, session, shipping, systems, waiting, widgets

result = waiting.result()
if not (remedies := result.assessment.remedies):
    st.info(
        "No remedy has been measured. One appears here when a finding has one, or when you add a "
        "step to a system on the Models or Rerank page."
    )
    st.stop()

st.caption("What a remedy achieves, what it costs in accuracy, and what else it makes worse.")
key = widgets.view(
    "Remedy", list(remedies), "remedy", format_func=lambda key: remedies[key].name, width=360
)
remedy = remedies[key]
st.subheader(markdown(remedy.name), anchor=False)
st.text(f"{remedy.system.describe()}\n\n{remedy.sentence}")

for finding in (*result.findings, *result.concentration):
    if finding.remedy_key == key:
        with widgets.card():
            widgets.statement(finding.sentence, finding.remedy.removesuffix(remedy.side_effects))

pair = {remedy.base: result.summaries[remedy.base], remedy.name: remedy.summary}
widgets.estimates(session.remembered(lambda: tables.of_systems(pair), "remedy", key))
st.caption(tables.LEGEND)

with st.container(horizontal=True):
    if not remedy.in_audit and st.button("Add to the audit", icon=":material/add:"):
        systems.add_remedy(remedy)
    if not session.visit().guest and "listed" in remedy.summary.people:
        rows.lists_csv("Its lists", {remedy.name: remedy.system}, "remedy.csv")
if remedy.system.file and remedy.in_audit:
    shipping.section(remedy.name, remedy.name, None)
elif remedy.system.file:  # one that was tried is its base and one more step
    shipping.section(remedy.base, remedy.name, remedy.system.steps[-1])
