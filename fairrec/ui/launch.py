"""Start the dashboard exactly as `streamlit run app.py` does, and so with the same defaults."""

from collections.abc import Sequence

from streamlit.web.cli import main as streamlit

from fairrec.paths import DASHBOARD


def serve(options: Sequence[str]) -> None:
    streamlit(["run", str(DASHBOARD / "app.py"), *options], prog_name="streamlit")
