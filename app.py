"""fairrec's dashboard. Start it with `streamlit run app.py`."""

from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from fairrec.hosting.web import OwnerCookie, lifespan
from fairrec.ui import launch, shell

PAGES = {
    "overview": ("Overview", "summarize"),
    "data": ("Data", "upload_file"),
    "models": ("Models", "tune"),
    "scores": ("Scores", "bar_chart"),
    "top_k": ("Top-k", "format_list_numbered"),
    "diversity": ("Diversity", "scatter_plot"),
    "rerank": ("Rerank", "swap_vert"),
    "remedies": ("Remedies", "healing"),
    "share": ("Share", "share"),
}


def main() -> None:
    folder = Path(__file__).parent / "pages"
    pages = {
        name: st.Page(folder / f"{name}.py", title=title) for name, (title, _) in PAGES.items()
    }
    # A page's own icon would become the favicon, which Streamlit fetches from Google.
    shell.run(pages, icons={name: f":material/{icon}:" for name, (_, icon) in PAGES.items()})


launch.prepare()
app = st.App(main, middleware=[Middleware(OwnerCookie)], lifespan=lifespan)
