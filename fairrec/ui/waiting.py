"""Wait for the server's work with a progress bar, and take back a change whose audit fails."""

from typing import Any, NamedTuple, NoReturn

import streamlit as st

from fairrec import text
from fairrec.audit.result import Result
from fairrec.base import InputError
from fairrec.hosting import web
from fairrec.hosting.jobs import Busy, Job
from fairrec.hosting.service import Task
from fairrec.hosting.visit import Visit
from fairrec.ui import session

PATIENCE_SECONDS = 0.25
"""Work that ends this soon shows no progress bar."""


class Attempt(NamedTuple):
    """A change of settings whose audit may yet fail."""

    before: Visit
    after: Visit


class TakenBack(NamedTuple):
    """The reason why an attempt failed, and the link and page that show it."""

    cause: str
    link: object
    page: str


def attempt(**tables: Any) -> NoReturn:
    """Edit the spec like `session.edit`, but return to this working audit if the new one fails."""
    service, here = web.service(), session.visit()
    new = service.change(here, here.spec.replace(**tables))
    if new.key != here.key and not isinstance(service.finished(here, Task()), InputError):
        st.session_state.attempt = Attempt(before=here, after=new)
    session.go(new)


def _take_back(error: InputError) -> None:
    """If this link is an attempt, return to the one before it."""
    tried = st.session_state.pop("attempt", None)
    if tried and tried.after.key == session.visit().key:
        st.session_state.taken_back = TakenBack(str(error), tried.before.key, st.session_state.page)
        web.service().withdraw(tried.after)
        session.go(tried.before)


def _say_what_was_taken_back() -> None:
    """Say why the last change was taken back, until she moves to another link or page."""
    last = st.session_state.get("taken_back")
    if last and (last.link, last.page) == (session.visit().key, st.session_state.page):
        st.error(text.markdown(f"That change was not kept. {last.cause}"), icon=":material/undo:")
    else:
        st.session_state.pop("taken_back", None)


def wait_for(task: Task) -> Any:
    """Return the task's value. Until there is one, show progress or the error, and return None."""
    service, here = web.service(), session.visit()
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
            session.link("data", "Check the data")
            session.link("models", "Change the systems")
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


NOTHING_TO_SHOW = (
    "This audit has too few users for anything to be shown. Its owner has the figures."
)


def result() -> Result:
    """Return the finished audit. Until there is one, the page ends here."""
    if (found := wait_for(Task())) is None:
        st.stop()
    if not found.summaries:
        st.info(NOTHING_TO_SHOW)
        st.stop()
    return found
