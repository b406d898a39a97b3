"""The current visit. The address bar is the truth; the session only remembers it."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from fairrec import text
from fairrec.audit.result import Result
from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.hosting import web
from fairrec.hosting.jobs import Job
from fairrec.hosting.service import Task, Visit
from fairrec.reading.tables import Table

KEYS = ("audit", "demo")
PATIENCE_SECONDS = 0.25
"""Work that ends this soon shows no progress bar."""

T = TypeVar("T")


def has_cookie() -> bool:
    return web.visitor_id(st.context.cookies.get(web.COOKIE)) is not None


def visitor() -> str:
    """The browser's secret; without cookies, one that lasts as long as the tab's connection."""
    cookie = web.visitor_id(st.context.cookies.get(web.COOKIE))
    return cookie or st.session_state.setdefault("visitor", web.new_visitor())


def begin() -> Visit:
    """Open what the address names. A page switch can drop it, and then it is put back."""
    named = {key: st.query_params[key] for key in KEYS if key in st.query_params}
    st.session_state.address = named or st.session_state.get("address", {})
    st.session_state.visit = None
    _arrive(web.service().open(st.session_state.address, visitor()))
    return visit()


def visit() -> Visit:
    return st.session_state.visit


def _arrive(new: Visit) -> None:
    st.session_state.visit, st.session_state.address = new, new.address
    for key in KEYS:
        if key not in new.address:
            st.query_params.pop(key, None)
        elif st.query_params.get(key) != new.address[key]:
            st.query_params[key] = new.address[key]


def go(new: Visit) -> NoReturn:
    _arrive(new)
    st.rerun()


def change(spec: Spec, tables: Mapping[str, Table] | None = None) -> NoReturn:
    """Move to a link for these settings."""
    go(web.service().change(visit(), spec, tables))


def edit(**tables: Any) -> NoReturn:
    """Move to a link with some of the spec's top-level tables replaced."""
    change(visit().spec.replace(**tables))


def release_uploads() -> None:
    """Free Streamlit's copy of every file that this session has uploaded.

    Streamlit keeps them until the session ends, even when their uploader is gone. Give the
    uploader a new key as well, or it will list files that no longer exist.
    """
    context = get_script_run_ctx()
    assert context is not None
    context.uploaded_file_mgr.remove_session_files(context.session_id)


def link(page: str, label: str, icon: str | None = None, **view: str) -> None:
    """A link to another page of this audit. It keeps what has been chosen to look at."""
    target = st.session_state.pages[page]
    st.page_link(target, label=label, icon=icon, query_params=st.query_params.to_dict() | view)


def remembered(produce: Callable[[], T], *key: object) -> T:
    """Something derived from this link's results, made once for all visitors with equal rights."""
    return web.service().views.make((*visit().key, visit().guest, *key), produce)


def wait_for(task: Task) -> Any:
    """The task's value. Until there is one, this shows progress or the cause, and returns None."""
    service, here = web.service(), visit()
    try:
        answer = service.ask(here, task)
        if isinstance(answer, Job) and answer.finished.wait(PATIENCE_SECONDS):
            answer = service.ask(here, task)
    except InputError as error:
        st.error(text.markdown(error), icon=":material/error:")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button("Try again", key=f"again {task}", on_click=service.retry, args=(here, task))
            link("data", "Check the data")
            link("models", "Change the systems")
        return None
    if answer is None:
        st.info("You cancelled this. What had been trained is kept.", icon=":material/pause:")
        st.button("Resume", key=f"resume {task}", on_click=service.retry, args=(here, task))
    elif isinstance(answer, Job):
        _progress(answer, here, task)
        return None
    return answer


@st.fragment(run_every=0.4)
def _progress(job: Job, here: Visit, task: Task) -> None:
    what = {"result": "The audit", "sweep": "The sweep of η", "frontier": "The rerankers"}[
        task.kind
    ]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(job.share, f"{what}: {job.stage.lower()}…")
        cancel = st.button("Cancel", key=f"cancel {task}")
    if cancel:
        web.service().cancel(here, task)
    if cancel or job.finished.is_set():
        st.rerun()


def result() -> Result:
    """The finished audit. Until there is one, the page ends here."""
    if (found := wait_for(Task())) is None:
        st.stop()
    return found
