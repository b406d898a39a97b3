"""fairrec's dashboard. Start it with `streamlit run app.py`."""

from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from fairrec.hosting.web import OwnerCookie, lifespan
from fairrec.ui import launch, shell

SECTIONS = {
    "Set up": {"data": ("Data", "upload_file"), "models": ("Models", "tune")},
    "Results": {
        "overview": ("Overview", "summarize"),
        "scan": ("Scan", "radar"),
        "scores": ("Scores", "bar_chart"),
        "top_k": ("Top-k", "format_list_numbered"),
        "exposure": ("Exposure", "visibility"),
        "diversity": ("Diversity", "scatter_plot"),
        "changes": ("Changes", "timeline"),
    },
    "Act": {
        "rerank": ("Rerank", "swap_vert"),
        "remedies": ("Remedies", "healing"),
        "share": ("Share", "share"),
    },
}
PAGES = {name: page for section in SECTIONS.values() for name, page in section.items()}


def main() -> None:
    folder = Path(__file__).parent / "pages"
    pages = {
        name: st.Page(folder / f"{name}.py", title=title, default=name == "overview")
        for name, (title, _) in PAGES.items()
    }
    # A page's own icon would become the favicon, which Streamlit fetches from Google.
    icons = {
        heading: {name: f":material/{icon}:" for name, (_, icon) in section.items()}
        for heading, section in SECTIONS.items()
    }
    shell.run(pages, icons)


launch.prepare()
app = st.App(main, middleware=[Middleware(OwnerCookie)], lifespan=lifespan)
