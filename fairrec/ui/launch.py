"""Starting the dashboard: whose Streamlit settings count, and what stops a start."""

import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from streamlit import config
from streamlit.web.cli import main as streamlit

from fairrec.base import InputError
from fairrec.paths import DASHBOARD
from fairrec.store.config import MB, Config
from fairrec.ui import identity

_OURS = (DASHBOARD / ".streamlit" / "config.toml").resolve()


def serve(options: Sequence[str]) -> None:
    """Run `streamlit run app.py`, with the operator's settings in force before it listens."""
    config.on_config_parsed(_prefer_the_operators, force_connect=True)
    streamlit(["run", str(DASHBOARD / "app.py"), *options], prog_name="streamlit")


@cache
def prepare() -> None:
    """Settle the configuration before `app.py` serves. A mistake in it ends the process."""

    def settle() -> None:
        _prefer_the_operators()
        _fit_uploads_to_memory()

    try:
        _prefer_the_operators()  # she may name other files of secrets
        identity.sign_in_at_start()  # this also puts secrets that are variables in the environment
        _fit_uploads_to_memory()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    config.on_config_parsed(settle, force_connect=True)


def _prefer_the_operators() -> None:
    """Let the operator's config.toml override ours, which Streamlit would otherwise prefer."""
    files = [
        path for name in config.get_config_files("config.toml") if (path := Path(name)).is_file()
    ]
    hers: dict[str, tuple[Any, str]] = {}
    for path in files:
        with suppress(tomllib.TOMLDecodeError):  # Streamlit has logged it
            if path.resolve() != _OURS:
                settings = _flat(tomllib.loads(path.read_text(encoding="utf-8")))
                hers |= {key: (value, str(path)) for key, value in settings}
    for key in config.get_config_options():
        for_both_themes = key.replace(".light.", ".").replace(".dark.", ".")
        if _is_ours(key) and (found := hers.get(key) or hers.get(for_both_themes)):
            config.set_option(key, *found)


def _fit_uploads_to_memory() -> None:
    """Cap the size of uploads, since Streamlit holds one twice before a page can refuse it."""
    key, fits = "server.maxUploadSize", max(Config.from_environment().memory // MB // 2, 1)
    if _is_ours(key):
        config.set_option(key, min(config.get_option(key), fits), str(_OURS))


def _is_ours(key: str) -> bool:
    return Path(config.get_where_defined(key)).resolve() == _OURS


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
