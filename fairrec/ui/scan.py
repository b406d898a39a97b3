"""The Scan page's ranking and controls."""

from collections.abc import Sequence
from typing import NoReturn

import streamlit as st

from fairrec.audit.spec import Scan
from fairrec.charts import scan as charts
from fairrec.hosting import intake, web
from fairrec.scan.conditions import options
from fairrec.scan.rulings import Row
from fairrec.ui import session, waiting, widgets

CARDS = 5


def offer() -> None:
    """For an audit that has no scan yet."""
    if session.visit().guest:
        st.info("This audit has no scan. Only its owner can add one.")
    elif st.button("Scan all attributes", type="primary", icon=":material/radar:"):
        waiting.attempt(scan=Scan())
    else:
        st.caption("It joins this audit, whose findings then have to stand out among more checks.")


def ranking(rows: Sequence[Row]) -> None:
    """The first findings as cards, and every row in a table. The owner can open any of them."""
    owner = not session.visit().guest
    found = [row for row in rows if row.check.verdict == "finding"]
    for n, row in enumerate(found[:CARDS] if owner else found):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container(gap="xsmall"):
                widgets.statement(row.check.sentence, row.check.detail)
            if owner and st.button(
                "Audit this group", key=widgets.keyed(f"open {n}", row.check.sentence)
            ):
                _open(row)
    if owner and (more := widgets.opened(f"Pick a group from all {len(rows):,} rows", "scan rows")):
        with more:
            st.caption("Tick a row to make its group the audit's attribute.")
            picked = st.dataframe(
                charts.table(rows),
                hide_index=True,
                column_config={"Size (%)": st.column_config.NumberColumn(format="%+.1f")},
                key=widgets.keyed("scan table", (session.visit().key, rows[0].check.system)),
                on_select="rerun",
                selection_mode="single-row",
            )
        if picked.selection.rows:
            _open(rows[picked.selection.rows[0]])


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


def _open(row: Row) -> NoReturn:
    """Make this group the attribute, and go to its findings and their remedies."""
    assert row.subgroup is not None
    service, visit = web.service(), session.visit()
    spec = intake.with_attribute(visit.spec, service.dataset(visit)[1], row.subgroup.specs)
    st.switch_page(
        st.session_state.pages["overview"], query_params=service.change(visit, spec).address
    )
