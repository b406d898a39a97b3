from functools import partial

import streamlit as st

from fairrec.audit.result import Result
from fairrec.charts import content, groups, providers, tables
from fairrec.registry import METRICS
from fairrec.ui import session, waiting, widgets


def choose_system(result: Result, names: list[str]) -> str:
    return widgets.view("System", names, "exposed", result.main_system, width=240)


def of_providers(result: Result) -> None:
    system = choose_system(result, list(result.table("provider_lorenz")["system"].unique()))
    widgets.chart(partial(providers.worst_served, result, system), "worst served", system)
    st.caption(
        "Exposure is a finding only outside the range between demand and the catalogue, and "
        "further than a random set of as many items would be."
    )
    widgets.chart(partial(providers.lorenz, result), "provider lorenz")
    widgets.estimates(tables.of_systems(result.summaries, providers.SPREAD))
    about = (f"**{METRICS[name].label}**: {METRICS[name].about}" for name in providers.SPREAD)
    st.caption(" ".join([*about, tables.LEGEND]))
    ranking = session.remembered(lambda: providers.ranking(result, system), "providers", system)
    if len(ranking):
        st.subheader(f"The {len(ranking):,} largest providers", anchor=False)
        shown = providers.for_people(ranking)
        formats = dict.fromkeys(shown.select_dtypes("number"), "%.3f%%")
        formats |= {name: "%.0f%%" for name in formats if str(name).startswith("Exposure for")}
        columns = {name: st.column_config.NumberColumn(format=f) for name, f in formats.items()}
        st.dataframe(shown, hide_index=True, column_config=columns)


def of_item_groups(result: Result) -> None:
    drawings = [partial(groups.exposure, result), partial(groups.amplification, result)]
    widgets.grid(drawings, 1, "lists")
    widgets.table(
        session.remembered(lambda: tables.by_group(result, tables.group_metrics(result)), "groups")
    )


def shown_to_groups(result: Result) -> None:
    if not (names := content.systems(result)):
        st.info(
            "To see what each group of users is shown, choose an attribute of users on the Data "
            "page, and under “Intersect with” one of items, such as genres."
        )
        return
    system = choose_system(result, names)
    widgets.chart(partial(content.heat_map, result, system), "content", system)
    rated = result.content["history_share"].notna().any()
    colours = "Orange is more than in her ratings, and blue less. " if rated else ""
    st.caption(
        f"A cell is the mean share of a user's list, in per cent. {colours}"
        "Point at a cell for its 95% intervals. An item with several labels counts for each."
    )
    widgets.chart(partial(content.miscalibration, result), "miscalibration")


def revealed(result: Result) -> None:
    if not any(summary.get("leakage") for summary in result.summaries.values()):
        st.info(
            "This view needs the lists of two groups that are large enough to judge. A log also "
            "needs ratings, to tell what its lists add to what users reveal themselves."
        )
    widgets.chart(partial(groups.leakage, result), "leakage")


result = waiting.result()
if not any("listed" in summary.people for summary in result.summaries.values()):
    st.info("Exposure is about lists. Add a model on the Models page, or upload your own lists.")
    st.stop()
if result.level is None:
    widgets.needs_attribute(result)

views = {}
if result.level == "item":
    if providers.applies(result):
        views["Providers"] = of_providers
    views["Item groups"] = of_item_groups
else:
    views["What groups are shown"] = shown_to_groups
if result.level == "user":
    views["What lists reveal"] = revealed
    if not content.systems(result):  # the other view has nothing to show yet
        views = dict(reversed(views.items()))

widgets.views({title: partial(draw, result) for title, draw in views.items()}, "exposure")
widgets.ungrouped(result)
widgets.remarks(result, [name for name, system in result.spec.systems.items() if system.steps])
