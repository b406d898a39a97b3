"""From files that have been read into an audit. Nothing that is there gives way unasked."""

from collections.abc import Mapping
from typing import NoReturn

import streamlit as st

from fairrec import text
from fairrec.audit.spec import Spec
from fairrec.hosting import intake, web
from fairrec.hosting.intake import Receipt, Refusal
from fairrec.hosting.originals import Original
from fairrec.reading.propose import holds_pairs
from fairrec.reading.tables import Table
from fairrec.ui import inbox, options, reading, session
from fairrec.ui.inbox import Arrivals, Inbox


def report(here: Inbox, receipt: Receipt) -> None:
    """Keep what was refused or passed over, for `show`."""
    here.refused = {n: (why, receipt.originals.get(n)) for n, why in receipt.refusals.items()}
    if receipt.passed_over:
        here.notices.append(f"Passed over, as holding no data: {', '.join(receipt.passed_over)}.")


def admit(new: Arrivals) -> NoReturn:
    """Start an audit or add to this one. Ask before a new file replaces an existing one."""
    here = inbox.current()
    if not here.adding:
        _start(new)
    old = _tables()
    for name, table in list(new.tables.items()):
        if twin := next((n for n, other in old.items() if other.has_cells_of(table)), None):
            here.notices.append(f"{name} is here already, as {twin}. Nothing has changed.")
            del new.tables[name], new.originals[name]
    spec = session.visit().spec
    if intake.rivals(spec, old, new.tables) or (
        spec.data.ratings and intake.is_a_data_set(new.tables)
    ):
        here.waiting = new
    elif new.tables:
        _add(new, {}, replace=False)
    st.rerun()


def show() -> None:
    """Say what became of the last upload, and ask any open question about it."""
    here = inbox.current()
    for notice in here.notices:
        st.info(text.markdown(notice))
    for name, (refusal, original) in here.refused.items():
        _refused(name, refusal, original)
    if here.waiting:
        _ask(here.waiting)


def _refused(name: str, refusal: Refusal, original: Original | None) -> None:
    here = inbox.current()
    cause = refusal.cause if name in refusal.cause else f"{name}: {refusal.cause}"
    st.error(reading.worded(cause, refusal.setting), icon=":material/error:")
    with st.container(horizontal=True):
        table = None
        if original and not here.waiting:
            with st.popover("Options", key=f"refused {name}"):
                table = options.read_again(name, original)
        if st.button("Dismiss", key=f"dismiss {name}", type="tertiary"):
            del here.refused[name]
            st.rerun()
    if table and original:
        del here.refused[name]
        admit(Arrivals({name: table}, {name: original}))


def _ask(new: Arrivals) -> None:
    here = inbox.current()
    rivals = intake.rivals(session.visit().spec, _tables(), new.tables)
    questions = [
        f"This audit has a file {old} already. Is the new one to replace it?"
        if name == old
        else f"Is {name} to replace {old}?"
        for name, old in rivals.items()
    ]
    with st.container(border=True):
        question = " ".join(questions) or "These files bring ratings and attributes of their own."
        st.warning(text.markdown(f"{question} Nothing has changed yet."), icon=":material/help:")
        with st.container(horizontal=True):
            hint = "The new file gets the old one's role and settings. The old one stays, unused."
            if rivals and st.button("Replace", type="primary", help=hint):
                _add(new, rivals, replace=True)
            if st.button("Keep both"):
                _add(new, rivals, replace=False)
            if st.button("Use in a new audit"):
                _start(new)
            if st.button("Discard the upload", type="tertiary"):
                here.waiting = None
                st.rerun()


def _start(new: Arrivals) -> NoReturn:
    before, spec = inbox.current(), intake.with_files(Spec(), {}, new.tables)
    visit = web.service().create(session.visit().visitor, spec, new.tables)
    here = inbox.current(visit.scope)
    here.refused, here.notices, here.adding = before.refused, before.notices, True
    _note(here, visit.spec, new)
    session.go(visit)


def _add(new: Arrivals, rivals: Mapping[str, str], replace: bool) -> NoReturn:
    """Save each table under a name that is free, so that no old one is lost."""
    visit, here, old = session.visit(), inbox.current(), _tables()
    saved_as: dict[str, str] = {}
    for name in new.tables:
        saved_as[name] = intake.free_name(name, [*old, *saved_as.values()])
    new = new.renamed(saved_as)
    rivals = {saved_as[name]: rival for name, rival in rivals.items()}
    if replace:
        spec, apart = intake.in_place_of(visit.spec, rivals), set(rivals)
    else:  # A second system can stand beside the first; a second file of ages cannot.
        spec, apart = visit.spec, {n for n in rivals if rivals[n] in visit.spec.data.files()}
    spec = intake.with_files(spec, old, {n: t for n, t in new.tables.items() if n not in apart})
    after = web.service().change(visit, spec, new.tables)
    here.waiting = None
    here.record(visit.spec, after.spec)
    _note(here, after.spec, new)
    session.go(after)


def _note(here: Inbox, spec: Spec, new: Arrivals) -> None:
    """Keep the originals, and mark files of pairs with no role. A zip may hold spare ones."""
    here.keep(new.originals)
    here.has_new_files = True
    here.undecided |= {
        name
        for name, table in new.tables.items()
        if name not in spec.files() and not new.originals[name].member and holds_pairs(name, table)
    }


def _tables() -> dict[str, Table]:
    visit = session.visit()
    return {name: web.service().table(visit, name) for name in visit.files}
