from urllib.parse import urlencode

import streamlit as st

from fairrec import report, text
from fairrec.audit.explore import sweepable
from fairrec.data.groups import MIN_USERS
from fairrec.disclosure import PublicSweep
from fairrec.hosting import bundle, web
from fairrec.hosting.service import Task
from fairrec.ui import rows, session, widgets

visit, service = session.visit(), web.service()
owner = visit.saved is not None and not visit.guest

st.header("Link", anchor=False)
home = (st.context.url or "").removesuffix("share")
st.code(f"{home}?{urlencode(visit.address)}", None, wrap_lines=True)
st.caption(
    "It carries the demo's settings, so it works on any fairrec server."
    if visit.saved is None
    else "Whoever has it sees aggregates: no rows, no user ids, no single user's list, and "
    f"no group of fewer than {MIN_USERS} users. The address bar on any page is one too."
)

st.header("Downloads", anchor=False)
if (result := session.wait_for(Task())) is not None:
    public = service.finished(visit, Task(), public=True)
    swept = [service.finished(visit, Task("sweep", n), public=True) for n in sweepable(result.spec)]
    sweep = next((found for found in swept if isinstance(found, PublicSweep)), None)
    with st.container(horizontal=True):
        widgets.file("Report", lambda: report.render(public, sweep), "report.html", type="primary")
        widgets.file("Checks", lambda: text.csv(result.checks), "checks.csv")
        widgets.file("Metrics", lambda: text.csv(result.metrics), "metrics.csv")
        widgets.file("Curves", lambda: text.csv(result.curves), "curves.csv")
        widgets.file("Spec", result.spec.to_toml, "audit.toml")
    st.caption(
        "The report is one file that opens offline and prints. It is made for passing on, "
        "and holds what a guest sees." + " The other files hold small groups too." * owner
    )
    if not visit.guest:
        with st.container(horizontal=True):
            rows.parquet("lists", "Every list")
            rows.parquet("scores", "Every score")
if owner:
    widgets.file("The whole audit", lambda: service.pack(visit), f"audit{bundle.SUFFIX}")
    st.caption("It holds all the rows. Upload it on any fairrec server's Data page to go on there.")

st.header("Your audits", anchor=False)
if not (mine := service.uploads.owned_by(visit.visitor)):
    st.caption("This browser has uploaded nothing yet.")
for saved in mine:
    other = service.open({"audit": saved.token}, visit.visitor)
    expiry = f", expires {saved.record.expires:%Y-%m-%d}" if saved.record.expires else ""
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        files = ", ".join(saved.spec.files() or saved.tables)
        st.text(
            f"{files}\nUploaded {saved.record.created:%Y-%m-%d %H:%M} UTC{expiry}", width="stretch"
        )
        st.page_link(st.session_state.pages["overview"], label="Open", query_params=other.address)
        with st.popover("Delete", key=f"delete {saved.upload}"):
            st.text("This removes the files, every link to them and all results.")
            if st.button("Delete for good", key=f"confirm {saved.upload}", type="primary"):
                service.delete(other)
                st.rerun()
