from functools import partial

import streamlit as st

from fairrec import charts
from fairrec.audit.result import Result
from fairrec.charts import groups, tables, topk
from fairrec.charts.clicks import have_clicks
from fairrec.registry import FURTHER_CHARTED, LIST_METRICS, METRICS
from fairrec.ui import clicks, session, waiting, widgets

BY_GROUP = [*(metric.name for metric in LIST_METRICS), "mil_within", *FURTHER_CHARTED]


def pooled(result: Result) -> None:
    st.caption(
        "All held-out user–item pairs are ranked together, and k counts pairs from the top, as in "
        "Figures 4 and 5 of Kamishima and Akaho. It is not the length of anyone's list."
    )
    if not (labels := session.remembered(lambda: topk.large_groups(result), "scored groups")):
        st.info(
            "This view needs scores for groups that are large enough to judge. Add a model, upload "
            "your system's scores, or merge groups."
        )
        return
    default = session.remembered(lambda: topk.default_group(result), "default group")
    group = widgets.view("Group", labels, "group", default, width=240)
    widgets.chart(partial(topk.share, result, group), "share", group)
    drawings = [partial(draw, result, group) for draw in (topk.mutual_information, topk.cvs)]
    widgets.grid(drawings, 2, "top k", group)
    st.caption("MI and CVS shrink toward 0 at small k whatever the bias. The share above does not.")


def measured_by_group(result: Result) -> set[str]:
    return set(result.metrics.query("group != ''")["metric"])


def own_lists(result: Result) -> None:
    st.caption(
        f"A list counts up to its first {result.spec.evaluation.list_size} items. "
        "Bars are 95% intervals."
    )
    measured = measured_by_group(result)
    options = [
        name
        for name in tables.worth_showing(BY_GROUP, result.summaries.values())
        if name in measured and name in BY_GROUP
    ]
    if "ndcg" not in options and result.level == "user":
        st.info(f"Accuracy by group {tables.NEEDS_HELDOUT}.")
    if not options:
        return
    metric = widgets.view(
        "Metric", options, "metric", format_func=lambda m: METRICS[m].label, width=240
    )
    both = [name for name in (metric, f"{metric}_equal_activity") if name in measured]
    widgets.grid([partial(groups.quality, result, name) for name in both], 2, "quality", metric)
    shown = [name + end for name in both for end in ("", "_gap", "_ratio") if name + end in METRICS]
    widgets.table(session.remembered(lambda: tables.by_group(result, shown), "gaps", metric))
    st.caption(
        "A gap or ratio compares the group with everyone else. The Overview has the verdicts."
    )
    widgets.table(
        session.remembered(lambda: tables.by_group(result, tables.group_metrics(result)), "groups")
    )


result = waiting.result()
if result.level is None:
    widgets.needs_attribute(result)

views = {"Among all pairs": pooled}
if result.level == "user" or measured_by_group(result) & {*FURTHER_CHARTED}:
    views["In users' own lists"] = own_lists
if have_clicks(result):
    views["Clicks"] = clicks.by_group
if not charts.scored(result):  # the first view has nothing to show
    views = dict(reversed(views.items()))
widgets.views({title: partial(draw, result) for title, draw in views.items()}, "top")
if result.level != "user":
    session.link("exposure", "See what users' own lists hold", ":material/arrow_forward:")
widgets.ungrouped(result)
widgets.remarks(result, [name for name, system in result.spec.systems.items() if system.steps])
