"""Callbacks through which slow work says how far it is. One that raises cancels the work.

Loops too deep to know their share, such as tuning, steps and resampling, call `checkpoint`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

Progress = Callable[[float], None]
"""Told the share of the work that is done."""

StageProgress = Callable[[str, float], None]
"""Told the name of the current stage, and the share of it that is done."""


def no_progress(*_: object) -> None:
    """A progress callback that does nothing."""


_check: ContextVar[Callable[[], None]] = ContextVar("check", default=no_progress)


def checkpoint() -> None:
    """A place where work may be cancelled. Every slow loop passes one about once a second."""
    _check.get()()


@contextmanager
def cancellable(check: Callable[[], None]) -> Iterator[None]:
    """Within this block each checkpoint calls `check`, which cancels the work by raising."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def checked(work: Callable[P, T]) -> Callable[P, T]:
    """`work` for another thread: it starts at a checkpoint, and is cancelled with this one."""
    check = _check.get()

    def run(*args: P.args, **named: P.kwargs) -> T:
        with cancellable(check):
            check()
            return work(*args, **named)

    return run
