"""The options for reading one file's bytes, with a button that reads it again."""

import streamlit as st

from fairrec.audit.spec import parse
from fairrec.base import InputError
from fairrec.data.spec import Reading
from fairrec.hosting import originals, web
from fairrec.hosting.intake import Refusal
from fairrec.hosting.originals import Original
from fairrec.reading.tables import Table
from fairrec.ui import reading, session, widgets

_HEADERS = {None: "guess", True: "yes", False: "no"}
_LAYOUTS = {None: "guess", "rows": "a row of a table", "per_user": "a user and her items"}


def read_again(name: str, original: Original | None) -> Table | None:
    """Read the table again if new reading options have just been submitted, and return it.

    They hold for this file alone. Without its `original`, she is asked for the file too.
    """
    with st.form(widgets.keyed("read again", (session.visit().scope, name)), border=False):
        upload = None if original else st.file_uploader("The file, as it is no longer at hand")
        with st.container(horizontal=True):
            given = {
                "header": st.selectbox(
                    "Header row", _HEADERS, format_func=_HEADERS.__getitem__, width=110
                ),
                "skip_rows": st.number_input(
                    "Rows to skip", 0, value=None, placeholder="guess", width=110
                ),
                "separator": _text("Separator", r"\\t is a tab").replace(r"\t", "\t") or None,
                "encoding": _text("Encoding").strip() or None,
                "sheet": _text("Sheet") or None,
                "layout": st.selectbox(
                    "Each line is", _LAYOUTS, format_func=_LAYOUTS.__getitem__, width=200
                ),
            }
        bad_rows = st.checkbox("Leave out, and count, lines with the wrong number of cells")
        sent = st.form_submit_button("Read again")
    if upload:
        original = Original({upload.name: upload.getvalue()})
    if not (sent and original):
        return None
    try:
        how = parse(Reading, given | {"skip_bad_rows": bad_rows or None})
        with web.service().reading() as reserve:
            return originals.read_like(name, original, how, reserve)
    except InputError as error:
        st.error(reading.worded(*Refusal.of(error)))
        return None


def _text(label: str, hint: str | None = None) -> str:
    return st.text_input(label, placeholder="guess", help=hint, width=110)
