from functools import partial

import streamlit as st

from fairrec.charts import diversity, tables
from fairrec.ui import session, waiting, widgets

result = waiting.result()
st.caption(
    "Does everyone get the same few items? MIL is the share of a list "
    "that another user's list lacks."
)
widgets.estimates(
    session.remembered(lambda: tables.of_systems(result.summaries, tables.DIVERSITY), "diversity")
)
st.caption(f"{tables.LEGEND} Short lists are left out of MIL, Herfindahl and Hamming.")


def by_size(*metrics: str) -> None:
    widgets.grid([partial(diversity.by_size, result, metric) for metric in metrics], 3, *metrics)


views = {
    "Herfindahl, MIL and coverage": partial(by_size, "herfindahl", "mil", "coverage"),
    "Hamming, Gini and entropy": partial(by_size, "hamming", "gini", "entropy"),
    "Lorenz curve": partial(widgets.chart, partial(diversity.lorenz, result), "lorenz"),
    "Why Herfindahl and MIL are one": partial(
        widgets.chart, partial(diversity.identity, result), "identity"
    ),
}
widgets.views(views, "diversity")
