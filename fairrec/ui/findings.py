"""Findings as cards, each with a link to its evidence and to the remedy that it names."""

from collections.abc import Sequence

import streamlit as st

from fairrec.audit.findings import Finding, subjects
from fairrec.data.wording import count
from fairrec.metrics import LIST_METRICS
from fairrec.ui import session, waiting, widgets

SHOWN_AT_FIRST = 3


def cards(first: Sequence[Finding], everything: Sequence[Finding], noun: str) -> None:
    """The `first` few, and the rest on request."""
    for finding in first:
        _card(finding)
    rest = [finding for finding in everything if finding not in first]
    if rest and (more := widgets.opened(count(len(rest), f"more {noun}"), f"more {noun}")):
        with more:
            for finding in rest:
                _card(finding)


def _card(finding: Finding) -> None:
    with widgets.card():
        widgets.statement(finding.sentence, f"{finding.detail} {finding.remedy}")
        with st.container(horizontal=True):
            page, label, view = _evidence(finding)
            session.link(page, label, ":material/arrow_forward:", **view)
            if finding.remedy_key:
                session.link(
                    "remedies", "See the remedy", ":material/healing:", remedy=finding.remedy_key
                )


def _evidence(finding: Finding) -> tuple[str, str, dict[str, str]]:
    """The page that shows it, the link's text, and the view."""
    if finding.attribute:
        return "scan", "See the scan", {"scanned": finding.system}
    if finding.period:
        view = {"changes": "Over time", "log": finding.system, "followed": finding.metric}
        return "changes", "See it over time", view
    if finding.topic == "change":
        view = {"changes": "Between versions", "version": finding.system}
        return "changes", "See it beside the baseline", view
    if finding.topic == "scores":
        systems = session.visit().spec.with_systems().systems  # a remedy is drawn beside its base
        bases = (n for n in subjects(systems) if systems[finding.system].remedies(systems[n]))
        return "scores", "See the scores", {"system": next(bases, finding.system)}
    if finding.topic == "exposure":
        groups = waiting.result().groups
        of_band = "providers" in groups and finding.group in set(groups["group"])
        view = {"exposure": "Providers by size" if of_band else "Providers"}
        return "exposure", "See the exposure", view | {"exposed": finding.system}
    if finding.topic == "content":
        view = {"exposure": "What groups are shown", "exposed": finding.system}
        return "exposure", "See what groups are shown", view
    if finding.topic == "clicks":
        return "top_k", "See clicks by group", {"top": "Clicks"}
    if finding.topic == "leakage":
        return "exposure", "See what lists reveal", {"exposure": "What lists reveal"}
    if finding.topic == "concentration" and waiting.result().summaries[finding.system].is_log:
        return "diversity", "See how concentrated it is", {}
    if finding.topic == "concentration":
        return "rerank", "See what diversity costs", {"rerank": finding.system, "step": "diversify"}
    checked = (m.name for m in LIST_METRICS if m.check and m.check.topic == finding.topic)
    metric = next(checked, finding.topic)
    return (
        "top_k",
        f"See {finding.topic} by group",
        {"top": "In users' own lists", "metric": metric},
    )
