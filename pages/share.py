import streamlit as st

from fairrec import report, text
from fairrec.audit.explore import sweepable
from fairrec.data.groups import MIN_USERS
from fairrec.disclosure import PublicSweep
from fairrec.hosting import bundle, web
from fairrec.hosting.service import Task
from fairrec.ui import audits, rows, session, sharing, waiting, widgets

visit, service = session.visit(), web.service()

st.header("Link", anchor=False)
sharing.link()
st.caption(
    "It carries the demo's settings, so it works on any fairrec server."
    if visit.saved is None
    else "Whoever has it sees aggregates: no rows, no user ids, no single user's list, and "
    f"no group of fewer than {MIN_USERS} users. The address bar on any page is one too."
)

st.header("Downloads", anchor=False)
if (result := waiting.wait_for(Task())) is not None:
    public = service.finished(visit, Task(), public=True)
    swept = [service.finished(visit, Task("sweep", n), public=True) for n in sweepable(result.spec)]
    sweep = next((found for found in swept if isinstance(found, PublicSweep)), None)
    with st.container(horizontal=True):
        widgets.file("Report", lambda: report.render(public, sweep), "report.html", type="primary")
        widgets.file("Checks", lambda: text.csv(result.checks), "checks.csv")
        widgets.file("Metrics", lambda: text.csv(result.metrics), "metrics.csv")
        widgets.file("Curves", lambda: text.csv(result.curves), "curves.csv")
        widgets.file("Spec", result.spec.to_toml, "audit.toml")
    others = " The other files hold small groups too." if visit.owner else ""
    st.caption(
        "The report is one file that opens offline and prints. It is made for passing on, "
        f"and holds what a guest sees.{others}"
    )
    if not visit.guest:
        with st.container(horizontal=True):
            rows.parquet("lists", "Every list")
            if any(system.model or system.scores for system in result.spec.systems.values()):
                rows.parquet("scores", "Every score")
            rows.parquet("users", "Every user's values")
if visit.saved and visit.owner:
    widgets.file("The whole audit", lambda: service.pack(visit), f"audit{bundle.SUFFIX}")
    st.caption("It holds all the rows. Upload it on any fairrec server's Data page to go on there.")
    st.header("Your key", anchor=False)
    audits.key_link(visit.saved, sharing.root())

audits.listing()
