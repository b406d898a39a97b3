from functools import partial

import streamlit as st

from fairrec.charts import omissions
from fairrec.charts import scan as charts
from fairrec.registry import TOPICS
from fairrec.text import markdown
from fairrec.ui import scan, session, waiting, widgets

visit = session.visit()
st.caption(
    "Who is served differently? The scan checks every attribute of users and items, and every "
    "pair of them. Where all are served alike, at most one audit in twenty has a finding."
)
if visit.spec.scan is None:
    scan.offer()
    st.stop()

result = waiting.result()
assert result.scan is not None
if scanned := session.remembered(lambda: charts.systems(result), "scanned systems"):
    system = scanned[0]
    if len(scanned) > 1:
        system = widgets.view("System", scanned, "scanned", result.main_system, width=240)
    widgets.chart(partial(charts.ranking, result, system), "scan", system)
    scan.ranking(session.remembered(lambda: charts.rows(result, system), "scan rows", system))
else:
    st.info(markdown(result.conclusion))

st.header("What was checked", anchor=False)
coverage = result.scan
widgets.bullets(
    [
        coverage.sentence,
        *(f"Of {side}s: {', '.join(names)}." for side, names in coverage.columns.items()),
        *(
            ["The attribute's groups keep the verdicts that they have without a scan."]
            * bool(result.level)
        ),
        "An intersection has a row only if it shows more than its two groups do.",
        *(
            ["Guests see only the findings of the scan, with rounded figures."]
            if visit.guest
            else []
        ),
        f"For {', '.join(name for name, topic in TOPICS.items() if topic.is_slow)} and changes, "
        "only single groups are screened, and only one that stands out has a row.",
        *map(str, coverage.notes),
        *(f"Untested: {line}" for line in omissions.untested(result)),
    ]
)
if not visit.guest:
    scan.settings()
