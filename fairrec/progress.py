"""Callbacks through which slow work reports its progress. One that raises cancels the work.

Loops that do not know their share of the whole, such as tuning, steps and resampling, call
`checkpoint` instead.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

Progress = Callable[[float], None]
"""A callback that receives the share of the work that is done, from 0 to 1."""

StageProgress = Callable[[str, float], None]
"""A callback that receives the current stage's name, and the share of that stage that is done."""


def no_progress(*_: object) -> None:
    """A progress callback that does nothing."""


_check: ContextVar[Callable[[], None]] = ContextVar("check", default=no_progress)


def checkpoint() -> None:
    """Raise if the work has been cancelled. Every slow loop calls this about once a second."""
    _check.get()()


@contextmanager
def cancellable(check: Callable[[], None]) -> Iterator[None]:
    """Within this block each checkpoint calls `check`, which cancels the work by raising."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def checked(work: Callable[P, T], also: Callable[[], None] = no_progress) -> Callable[P, T]:
    """Wrap a function for another thread, so that cancelling this thread's work cancels it too.

    Args:
        work: The function. Each call of the wrapper passes a checkpoint before it starts.
        also: A further check for its checkpoints, which cancels it by raising.
    """
    inherited = _check.get()

    def check() -> None:
        inherited()
        also()

    def run(*args: P.args, **named: P.kwargs) -> T:
        with cancellable(check):
            check()
            return work(*args, **named)

    return run
