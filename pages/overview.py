import streamlit as st

from fairrec.audit.findings import CAVEATS
from fairrec.audit.limits import broken_limits
from fairrec.charts import brief, checks, omissions, scan, tables
from fairrec.checks.check import MEANINGS
from fairrec.hosting import web
from fairrec.hosting.service import Task
from fairrec.registry import METRICS
from fairrec.text import markdown
from fairrec.ui import audits, findings, grouping, reading, session, waiting, widgets

audits.above_the_demo()
visit = session.visit()
if visit.saved is None:
    session.link("data", "This is a demo on synthetic data. Audit your own", ":material/upload:")
if waiting.wait_for(Task()) is None:
    if visit.saved is None:
        grouping.sizes(web.service().dataset(visit)[1])
    st.stop()
result = waiting.result()

st.text(result.headline)
reading.unused()
if result.scan and result.level is None and scan.rows(result, result.main_system):
    widgets.chart(lambda: scan.ranking(result, result.main_system), "scan", result.main_system)
else:
    widgets.chart(lambda: checks.picture(result), "checks")

st.header("Findings", anchor=False)
legend = "\n\n".join(f"**{verdict}**: {meaning}" for verdict, meaning in MEANINGS.items())
st.markdown(markdown(result.conclusion), help=legend)
shown, left_out = brief.findings(result)
findings.cards(result.leading_findings(findings.SHOWN_AT_FIRST), shown, "finding")
untested = session.remembered(lambda: omissions.untested(result), "untested")
notices = [left_out, *result.below_popular, *omissions.unserved(result)]
widgets.bullets([*filter(None, notices), *(f"Untested: {line}" for line in untested)])
widgets.ungrouped(result)
title = "Every check in words" + (", apart from the scan's" if result.scan else "")
if result.named_checks and (every := widgets.opened(title, "every check")):
    every.table(tables.checks(result).map(markdown), hide_index=True, border="horizontal")
    every.caption(brief.checks(result, result.named_checks).note)

st.header("All systems", anchor=False)
widgets.estimates(
    *session.remembered(
        lambda: (tables.overview(result), tables.overview_verdicts(result)), "overview"
    )
)
with st.container(horizontal=True, vertical_alignment="center"):
    glossary = "\n\n".join(f"**{m.label}**: {m.about}" for m in METRICS.values() if m.headline)
    st.caption(
        f"{tables.LEGEND} {tables.BADGES}",
        help=glossary,
    )
    widgets.download(result.metrics, "metrics")
widgets.bullets([r.sentence for r in result.assessment.remedies.values() if r.in_audit])

if alike := result.concentration:
    st.header("Concentration", anchor=False)
    findings.cards([f for f in alike if f.system == result.main_system], alike, "system")

with st.expander("What this audit cannot show"):
    widgets.bullets(CAVEATS)
with st.expander("What was missing, left out or assumed"):
    widgets.bullets(session.remembered(lambda: omissions.notes(result), "notes"))
for line in [] if visit.guest else broken_limits(result):
    st.warning(markdown(f"Limit broken: {line}"))
