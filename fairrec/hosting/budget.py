"""The memory that jobs and uploads may use together."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fairrec.base import InputError
from fairrec.store.config import MB

Reserve = Callable[[int], None]
"""Told how many bytes the work needs at its peak. A later call can raise that, never lower it."""

POLL_SECONDS = 0.2


class MemoryBudget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._reserved = 0
        self._freed = threading.Condition()

    def check(self, needed: int) -> None:
        """Refuse work that can never fit."""
        if needed > self.limit:
            raise InputError(
                f"This needs about {needed / MB:,.0f} MB of memory, and the server allows "
                f"{self.limit / MB:,.0f} MB. Use fewer ratings, systems or groups, run it from "
                "the command line, or ask the operator to raise FAIRREC_MEMORY_MB."
            )

    @contextmanager
    def reservation(self, while_waiting: Callable[[], None]) -> Iterator[Reserve]:
        """Memory that is held until the block ends.

        Until a request fits beside the others, `while_waiting` is called a few times a second.
        It gives up by raising.
        """
        held = 0

        def reserve(needed: int) -> None:
            nonlocal held
            self.check(needed)
            with self._freed:
                while self._reserved - held + needed > self.limit:
                    while_waiting()
                    self._freed.wait(POLL_SECONDS)
                self._reserved += max(needed - held, 0)
                held = max(needed, held)

        try:
            yield reserve
        finally:
            with self._freed:
                self._reserved -= held
                self._freed.notify_all()
