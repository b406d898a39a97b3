"""Findings as cards, each with a link to its evidence and to the remedy that it names."""

from collections.abc import Mapping, Sequence

import streamlit as st

from fairrec.audit.assessment import subjects
from fairrec.audit.findings import Finding
from fairrec.data.wording import count
from fairrec.topics.topic import Evidence
from fairrec.ui import session, waiting, widgets

SHOWN_AT_FIRST = 3


def cards(first: Sequence[Finding], everything: Sequence[Finding], noun: str) -> None:
    """Show the `first` findings as cards, and the rest of `everything` on request."""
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
            if evidence := finding.evidence:
                view = _view(finding, evidence)
                session.link(evidence.page, evidence.link, ":material/arrow_forward:", **view)
            if finding.remedy_key:
                session.link(
                    "remedies", "See the remedy", ":material/healing:", remedy=finding.remedy_key
                )


def _view(finding: Finding, evidence: Evidence) -> Mapping[str, str]:
    """The Scores page draws a remedy beside its base, so a link there has to choose the base."""
    if evidence.page != "scores":
        return evidence.view
    systems = waiting.result().spec.systems
    bases = (name for name in subjects(systems) if systems[finding.system].remedies(systems[name]))
    return {"system": next(bases, finding.system)}
