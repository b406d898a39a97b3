"""The dashboard's pages under Streamlit's AppTest."""

import html
import time
from pathlib import Path

from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash


def settle(at):
    for _ in range(400):
        assert not at.run().exception, at.exception[0].stack_trace
        if not at.get("progress"):
            return at
        time.sleep(0.3)
    raise TimeoutError


def visit(page, address=None, visitor="owner", **view):
    at = AppTest.from_file(str(Path(__file__).with_name("entry.py")), default_timeout=60)
    at.session_state.visitor = visitor
    at.query_params.update((address or {}) | view)
    at._page_hash = calc_hash(page)
    assert settle(at).title
    return at


def says(at):
    kinds = (
        at.title,
        at.header,
        at.subheader,
        at.text,
        at.markdown,
        at.caption,
        at.info,
        at.error,
        at.warning,
    )
    said = [element.value for kind in kinds for element in kind]
    said += [html.unescape(element.proto.body) for element in at.main.get("html")]
    return " ".join(said).replace("\\", "").replace("\u2060", "")


def labelled(widgets, label):
    return next(widget for widget in widgets if label in widget.label)
