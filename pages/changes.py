from functools import partial

import streamlit as st

from fairrec.ui import changes, waiting, widgets

result = waiting.result()
with st.container(horizontal=True, vertical_alignment="center"):
    st.caption("Did the new version, or last week, make anything worse?")
    changes.offer_the_demo()

views = {
    changes.VERSIONS: partial(changes.between_versions, result),
    changes.OVER_TIME: partial(changes.over_time, result),
}
if result.trends and len(result.summaries) < 2:
    views = dict(reversed(views.items()))
widgets.views(views, "changes")
