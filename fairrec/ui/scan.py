"""The Scan page's ranking and controls."""

from collections.abc import Sequence
from typing import NoReturn

import streamlit as st

from fairrec.audit.spec import Scan
from fairrec.charts import scan as charts
from fairrec.checks.check import Check
from fairrec.hosting import intake, web
from fairrec.scan.conditions import options
from fairrec.ui import session, waiting, widgets
from fairrec.words.checks import describe

CARDS = 5


def offer() -> None:
    """Offer to add a scan to an audit that has none."""
    if session.visit().guest:
        st.info("This audit has no scan. Only its owner can add one.")
    elif st.button("Scan all attributes", type="primary", icon=":material/radar:"):
        waiting.attempt(scan=Scan())
    else:
        st.caption("It joins this audit, and leaves the verdicts that it has as they are.")


def ranking(rows: Sequence[Check]) -> None:
    """Show the first findings as cards, and for the owner every row in a table.

    Only a finding can be made the attribute from here. Any other row may be the worst of a thousand
    by chance, and would look like a finding once it is tested alone.
    """
    owner = not session.visit().guest
    found = [check for check in rows if check.verdict == "finding"]
    for check in found[:CARDS] if owner else found:
        _card(check, owner)
    if owner and (more := widgets.opened(f"All {len(rows):,} rows", "scan rows")):
        with more:
            for check in found[CARDS:]:
                _card(check, owner)
            sizes = {"Size (%)": st.column_config.NumberColumn(format="%+.1f")}
            st.dataframe(charts.table(rows), hide_index=True, column_config=sizes)


def _card(check: Check, owner: bool) -> None:
    words = describe(check)
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container(gap="xsmall"):
            widgets.statement(*words)
        if not check.is_scanned:
            st.caption("In the audit's attribute", width="content")
        elif owner and st.button("Audit this group", key=widgets.keyed("open", words)):
            _open(check)


def settings() -> None:
    if not (box := widgets.opened("Choose the columns", "scan settings")):
        return
    visit = session.visit()
    now, offered = visit.spec.scan or Scan(), options(web.service().dataset(visit)[1])
    with box, st.form("scan", border=False):
        columns = widgets.pick_columns(
            "Columns", offered, now.columns or (), placeholder="Every usable one"
        )
        pairs = st.checkbox("Intersections of two attributes too", now.depth == 2)
        with st.container(horizontal=True):
            if st.form_submit_button("Apply"):
                waiting.attempt(scan=Scan(columns=tuple(columns) or None, depth=2 if pairs else 1))
            if visit.spec.attribute and st.form_submit_button("Remove the scan"):
                session.edit(scan=None)


def _open(check: Check) -> NoReturn:
    """Make this group the attribute, and go to its findings and their remedies."""
    service, visit = web.service(), session.visit()
    spec = intake.with_attribute(visit.spec, service.dataset(visit)[1], check.group.specs)
    st.switch_page(
        st.session_state.pages["overview"], query_params=service.change(visit, spec).address
    )
