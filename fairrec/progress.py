"""Callbacks through which slow work says how far it is. One that raises cancels the work."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Told the share of the work that is done."""

StageProgress = Callable[[str, float], None]
"""Told the name of the current stage, and the share of it that is done."""


def no_progress(*_: object) -> None:
    """A progress callback that does nothing."""
