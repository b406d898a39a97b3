"""The view of a log's clicks."""

from functools import partial

import streamlit as st

from fairrec.audit.result import Result
from fairrec.charts import clicks, tables
from fairrec.ui import session, widgets


def by_group(result: Result) -> None:
    st.caption(
        "Clicks over impressions, with 95% intervals. People click the top of a list more whatever "
        "is there, so verdicts compare groups at equal position. Clicks are not held-out accuracy: "
        "nobody can click what was never shown."
    )
    if result.level == "rating":
        st.info("Clicks are compared between groups of users, or groups of items.")
        return
    widgets.grid([partial(clicks.rates, result, metric) for metric in clicks.RATES], 1, "clicks")
    shown = [*clicks.RATES, "click_rate_equal_position_ratio"]
    widgets.table(session.remembered(lambda: tables.by_group(result, shown), "click rates"))
    st.caption("The ratio compares a group with everyone else.")
