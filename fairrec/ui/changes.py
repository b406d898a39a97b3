"""The two halves of the Changes page."""

from functools import partial
from typing import Any, get_args

import streamlit as st

from fairrec import text
from fairrec.audit.result import Result
from fairrec.charts import trend, versions
from fairrec.data.groups import MIN_USERS
from fairrec.data.wording import count
from fairrec.hosting import demo
from fairrec.metrics.periods import Period
from fairrec.registry import METRICS
from fairrec.ui import session, waiting, widgets
from fairrec.words.changes import pairing
from fairrec.words.checks import describe

VERSIONS, OVER_TIME = "Between versions", "Over time"
TRAFFIC = "traffic"


def between_versions(result: Result) -> None:
    names, compared = list(result.summaries), result.assessment.versions
    if len(names) < 2:
        st.info(
            "There is only one system. Upload another version's lists or log on the Data page, or "
            "add a system on the Models page."
        )
        return
    with st.container(horizontal=True):
        hint = "The system that the others are compared with, such as the one in production."
        _setting("Baseline", "baseline", names, "(none)", help=hint)
        name = next(iter(compared), "")
        if len(compared) > 1:
            name = widgets.view("Compared with it", list(compared), "version", width=240)
    if not name:
        st.info("Choose a baseline, to see where each other system is better or worse than it.")
        return

    widgets.chart(partial(versions.picture, result, name), "version", name)
    margin = f"{100 * result.spec.evaluation.margin:g}%"
    st.caption(f"The band is the margin of {margin}. {pairing(compared[name])}")
    every = list(compared[name].changes.values())
    if st.toggle(f"All {len(every):,} metrics, gaps and groups"):
        shown = every
        widgets.table(versions.table(shown))
    else:
        shown = session.remembered(lambda: versions.main_changes(result, name), "changes", name)
        table = partial(versions.table, shown)
        widgets.estimates(session.remembered(table, "table of changes", name))
    st.caption(text.markdown(" ".join([versions.LEGEND, *versions.remarks(shown)])))
    _no_groups(result)


def over_time(result: Result) -> None:
    trends = {name: found for name, found in result.trends.items() if len(found.traffic)}
    if not trends:
        needs = f"A period needs {MIN_USERS} users to be shown, and none has as many."
        if not result.trends:
            needs = "This needs a log with times. Upload one on the Data page, as a system's lists."
        st.info(needs)
        return
    with st.container(horizontal=True):
        changed = (f.system for f in result.findings if f.period)
        system = next(changed, next(iter(trends)))
        if len(trends) > 1:
            system = widgets.view("Log", list(trends), "log", system, width=240)
        labels = {metric: METRICS[metric].label for metric in trend.metrics_of(result, system)}
        labels[TRAFFIC] = "Users"
        metric = widgets.view("Metric", list(labels), "followed", format_func=labels.get, width=240)
        if not session.visit().guest:
            _setting("Period", "period", list(get_args(Period)), "auto")
    if metric == TRAFFIC:
        widgets.chart(partial(trend.traffic, result), TRAFFIC)
    else:
        widgets.chart(partial(trend.over_time, result, system, metric), "trend", system, metric)
        st.caption("Bands are 95% intervals for one period. A finding allows for all of them.")
    _no_groups(result)
    _checks_over_time(result, system, metric)


def _checks_over_time(result: Result, system: str, charted: str) -> None:
    """Show the checks over time, except the one that the chart's own sentence gives."""
    for finding in (f for f in versions.scan_findings(result, system) if f.period):
        with widgets.card():
            widgets.statement(finding.sentence, f"{finding.detail} The scan found it.")
            session.link("scan", "See the scan", ":material/arrow_forward:", scanned=system)
    checks = [check for check in trend.checks_over_time(result, system) if not check.is_mirror]
    in_the_chart = next((check for check in checks if check.metric == charted), None)
    rest = []
    for check in checks:
        if check.verdict not in ("finding", "untested"):
            rest.append(" ".join(describe(check)))
        elif check is not in_the_chart:
            with widgets.card():
                widgets.statement(*describe(check))
    if rest and (more := widgets.opened(f"{count(len(rest), 'check')} with no finding", "steady")):
        with more:
            widgets.bullets(rest)


def offer_the_demo() -> None:
    """The demo's log is made only on request, so that its first screen does not wait for it."""
    visit = session.visit()
    if visit.saved is None and demo.LOG not in visit.spec.files():
        hint = (
            "A synthetic A/B test over 12 weeks, with one change between its arms and one in time."
        )
        if st.button("Open the demo's log", icon=":material/timeline:", help=hint):
            session.change(demo.with_log(visit.spec))


def _no_groups(result: Result) -> None:
    if result.level is None and not session.visit().guest:
        st.caption("The chart is for everyone. For groups, choose an attribute on the Data page.")


def _setting(label: str, key: str, options: list[str], unset: str, **more: Any) -> None:
    """Draw a control for one key of `[evaluation]`."""
    now = session.visit().spec.evaluation
    current = value if (value := getattr(now, key)) in options else None  # a guest may not see it
    # Streamlit shows an option that is None as no choice at all.
    chosen = widgets.pick(
        label,
        ["", *options],
        current or "",
        key,
        format_func=lambda x: x or unset,
        width=240,
        **more,
    )
    if (chosen or None) != current:
        waiting.attempt(evaluation=now.model_copy(update={key: chosen or None}))
