"""The current visit. The address bar is the truth; the session only remembers it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from fairrec import text
from fairrec.audit.result import Result
from fairrec.audit.spec import Spec
from fairrec.base import InputError
from fairrec.hosting import web
from fairrec.hosting.jobs import Busy, Job
from fairrec.hosting.service import Task
from fairrec.hosting.visit import Visit
from fairrec.reading.tables import Table
from fairrec.ui import identity

KEYS = ("audit", "demo")
"""The query parameters that name an audit. The others choose what to look at."""

TRIAL_VIEWS = ("eta",)
"""Views that stand in for a setting of a system. When the systems change, the setting counts."""

PATIENCE_SECONDS = 0.25
"""Work that ends this soon shows no progress bar."""

T = TypeVar("T")


class Attempt(NamedTuple):
    """A change of settings whose audit may yet fail."""

    before: Visit
    after: Visit


class TakenBack(NamedTuple):
    """Why an attempt failed, and the link and page at which that is said."""

    cause: str
    link: object
    page: str


def has_cookie() -> bool:
    """Whether the server will know this visitor after a reload."""
    return bool(identity.account() or identity.browser())


def begin() -> Visit:
    """Open what the address names. A page switch can drop it, and then it is put back."""
    named = {key: st.query_params[key] for key in KEYS if key in st.query_params}
    st.session_state.address = named or st.session_state.get("address", {})
    st.session_state.visit = None
    _arrive(web.service().open(st.session_state.address, identity.visitor()))
    return visit()


def visit() -> Visit:
    return st.session_state.visit


def _arrive(new: Visit) -> None:
    """Make this the session's visit, and put its address in the address bar."""
    if (old := st.session_state.get("visit")) and old.spec.systems != new.spec.systems:
        for key in TRIAL_VIEWS:
            st.query_params.pop(key, None)
    st.session_state.visit, st.session_state.address = new, new.address
    for key in KEYS:
        if key not in new.address:
            st.query_params.pop(key, None)
        elif st.query_params.get(key) != new.address[key]:
            st.query_params[key] = new.address[key]


def go(new: Visit) -> NoReturn:
    """Move to another link, and draw the page again."""
    _arrive(new)
    st.rerun()


def change(spec: Spec, tables: Mapping[str, Table] | None = None) -> NoReturn:
    """Move to a link for these settings."""
    go(web.service().change(visit(), spec, tables))


def edit(**tables: Any) -> NoReturn:
    """Move to a link with some of the spec's top-level tables replaced."""
    change(visit().spec.replace(**tables))


def attempt(**tables: Any) -> NoReturn:
    """Like `edit`, but if the new audit fails where this one has not, she is brought back here."""
    service, here = web.service(), visit()
    new = service.change(here, here.spec.replace(**tables))
    if new.key != here.key and not isinstance(service.finished(here, Task()), InputError):
        st.session_state.attempt = Attempt(before=here, after=new)
    go(new)


def _take_back(error: InputError) -> None:
    """If this link is an attempt, return to the one before it."""
    tried = st.session_state.pop("attempt", None)
    if tried and tried.after.key == visit().key:
        st.session_state.taken_back = TakenBack(str(error), tried.before.key, st.session_state.page)
        web.service().withdraw(tried.after)
        go(tried.before)


def _say_what_was_taken_back() -> None:
    """Say why the last change was taken back, until she moves to another link or page."""
    last = st.session_state.get("taken_back")
    if last and (last.link, last.page) == (visit().key, st.session_state.page):
        st.error(text.markdown(f"That change was not kept. {last.cause}"), icon=":material/undo:")
    else:
        st.session_state.pop("taken_back", None)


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
    if task == Task():
        _say_what_was_taken_back()
    try:
        answer = service.ask(here, task)
        if isinstance(answer, Job) and answer.finished.wait(PATIENCE_SECONDS):
            answer = service.ask(here, task)
    except InputError as error:
        if task == Task() and not isinstance(error, Busy):
            _take_back(error)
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
    what = {
        "result": "The audit",
        "sweep": "The sweep of η",
        "frontier": "The rerankers",
        "shipment": "The remedy's file",
    }[task.kind]
    web.service().queue.watch(job, here.visitor)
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
