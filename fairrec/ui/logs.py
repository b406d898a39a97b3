"""What the Data page says and offers about logs."""

import streamlit as st

from fairrec import text
from fairrec.audit import logs
from fairrec.data.dataset import Dataset
from fairrec.data.wording import count, some
from fairrec.hosting import intake
from fairrec.ui import inbox, session, widgets


def contents(dataset: Dataset) -> str:
    """Describe what the files hold, in a few counts."""
    logged = sum(log.impressions for log in dataset.logs.values())
    users = len(dataset.user_ids) - sum(log.anonymous for log in dataset.logs.values())
    counts = {"rating": len(dataset.user), "impression": logged, "user": users}
    counts["item"] = len(dataset.item_ids)
    return ", ".join(count(number, what) for what, number in counts.items() if number)


def offers(dataset: Dataset) -> None:
    """Offer to split a log into its systems, and to count positions beyond the list size."""
    spec, here = session.visit().spec, inbox.current()
    if here.has_new_files:
        here.has_new_files = False
        if (sized := intake.sized_for_logs(spec, dataset)) != spec:
            inbox.follow(sized)
    found = {(o.file, *arm) for o, log in dataset.logs.items() for arm in log.arms.items()}
    for file, column, values in sorted(found):
        st.info(
            text.markdown(
                f"Column {column!r} of {file} seems to tell systems apart: {some(values, 8)}. "
                "As it is, they are audited as one."
            ),
            icon=":material/call_split:",
        )
        label = text.markdown(f"Make a system of each {column}")
        if st.button(label, widgets.keyed("split", (file, column)), type="primary"):
            inbox.change(intake.split_systems(spec, file, column, values))
    if (depth := logs.depth(dataset)) > (size := spec.evaluation.list_size):
        st.info(f"A log has {depth} positions, and only the first {size} are counted.")
        if st.button(f"Count all {depth}"):
            inbox.change(intake.with_list_size(spec, depth))
