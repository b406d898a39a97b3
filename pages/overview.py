import streamlit as st

from fairrec.audit.findings import CAVEATS, Finding
from fairrec.audit.limits import broken_limits
from fairrec.charts import tables
from fairrec.hosting import web
from fairrec.hosting.service import Task
from fairrec.metrics import METRICS
from fairrec.text import markdown
from fairrec.ui import grouping, reading, session, widgets

OWN_LISTS = {"top": "In users' own lists"}


def show(finding: Finding) -> None:
    page, label, view = {
        "scores": ("scores", "See the scores", {"system": finding.system}),
        "accuracy": ("top_k", "See accuracy by group", OWN_LISTS | {"metric": "ndcg"}),
        "popularity": ("top_k", "See popularity by group", OWN_LISTS | {"metric": "popularity"}),
        "exposure": ("top_k", "See the exposure", OWN_LISTS),
        "concentration": ("rerank", "See what diversity costs", {"rerank": finding.system}),
    }[finding.topic]
    with st.container(border=True, gap="xsmall"):
        st.markdown(f"**{markdown(finding.sentence)}**")
        st.text(f"{finding.detail} {finding.remedy}")
        session.link(page, label, ":material/arrow_forward:", **view)


visit = session.visit()
if (result := session.wait_for(Task())) is None:
    if visit.saved is None:
        grouping.sizes(web.service().dataset(visit)[1])
    st.stop()

st.text(result.headline)
reading.unused()
st.header("Findings", anchor=False)
if result.verdict:
    st.info(result.verdict)
for finding in result.findings:
    show(finding)
widgets.ungrouped(result)

st.header("All systems", anchor=False)
widgets.estimates(session.remembered(lambda: tables.overview(result), "overview"))
with st.container(horizontal=True, vertical_alignment="center"):
    glossary = "\n\n".join(f"**{m.label}**: {m.about}" for m in METRICS.values() if m.headline)
    st.caption(tables.LEGEND, help=glossary)
    widgets.download(result.metrics, "metrics")

if result.concentration:
    st.header("Concentration", anchor=False)
for finding in result.concentration:
    show(finding)

with st.expander("What this audit cannot show"):
    widgets.lines(CAVEATS)
with st.expander("What was missing, left out or assumed"):
    widgets.lines(tables.notes(result))
for line in broken_limits(result):
    st.warning(markdown(f"Limit broken: {line}"))
