from functools import partial

import streamlit as st

from fairrec import charts
from fairrec.audit.assessment import subjects
from fairrec.audit.explore import sweepable
from fairrec.charts import scores
from fairrec.charts.sweep import own_eta
from fairrec.hosting.service import Task
from fairrec.ui import waiting, widgets

result = waiting.result()
if result.level is None:
    widgets.needs_attribute(result)
if not (scored := charts.scored(result)):
    st.info("There are no scores to compare. Add a model, or upload your system's scores.")
    st.stop()

st.caption(
    "If scores are independent of the group, all groups have the same distribution. "
    "This is Figure 1 of Kamishima and Akaho, on held-out ratings."
)
systems = result.spec.systems
controls = st.container(horizontal=True, vertical_alignment="bottom", gap="large")
with controls:
    bases = [name for name in subjects(systems) if name in scored] or list(scored)
    base = widgets.view("System, beside its remedies", bases, "system", width=240)
panels = {n: s for n, s in scored.items() if n == base or systems[n].remedies(systems[base])}

if swept := next((name for name in sweepable(result.spec) if name in panels), None):
    with controls:
        sweep = waiting.wait_for(Task("sweep", swept))
        if sweep is not None:
            own = own_eta(result, sweep)
            etas = sorted({own, *sweep.summaries})
            eta = widgets.slider("η, the weight of independence", etas, "eta", own)
            if eta != own:
                panels = dict(
                    (f"η = {eta:g}", sweep.summaries[eta]) if n == swept else (n, s)
                    for n, s in panels.items()
                )

drawings = {"Histograms": scores.histograms, "Cumulative": scores.cdfs}
widgets.views(
    {
        title: partial(widgets.chart, partial(draw, result, panels), title, base, *panels)
        for title, draw in drawings.items()
    },
    "as",
)
widgets.ungrouped(result)
widgets.remarks(result, [name for name in scored if name in panels])
