"""Long work, outside any page script: a bounded queue of shared jobs that can be cancelled."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fairrec.base import InputError
from fairrec.hosting.budget import MemoryBudget

JOBS_PER_VISITOR = 3
"""Past this, a visitor has moved on from her oldest request, and stops waiting for it."""


class Cancelled(Exception):
    pass


@dataclass(eq=False)
class Job:
    key: Hashable
    work: Callable[["Job"], None]
    """It stores its own outcome."""
    waiting: set[str] = field(default_factory=set)
    """The visitors who want it. It stops when the last one leaves."""
    stage: str = "Waiting for a free worker"
    share: float = 0
    finished: threading.Event = field(default_factory=threading.Event)

    def progress(self, stage: str, share: float) -> None:
        """The work's progress callback, which ends it once nobody waits."""
        if not self.waiting:
            raise Cancelled
        self.stage, self.share = stage, min(max(share, 0), 1)


class Queue:
    def __init__(self, workers: int, length: int, memory: int) -> None:
        self.workers, self.length, self.memory = workers, length, MemoryBudget(memory)
        self._jobs: dict[Hashable, Job] = {}
        self._pending: deque[Job] = deque()
        self._running: set[Job] = set()
        self._lock = threading.RLock()

    def submit(self, key: Hashable, work: Callable[[Job], None], visitor: str) -> Job:
        """The job for this key, which is started only if there is none."""
        with self._lock:
            if (job := self._jobs.get(key)) is None:
                if len(self._pending) >= self.length:
                    raise InputError(
                        "The server is busy and its queue is full. Try again in a minute."
                    )
                job = self._jobs[key] = Job(key, work)
                self._pending.append(job)
            job.waiting.add(visitor)
            others = [j for j in self._jobs.values() if visitor in j.waiting and j is not job]
            for stale in others[: max(len(others) + 1 - JOBS_PER_VISITOR, 0)]:
                self.leave(stale.key, visitor)
            self._start()
            return job

    def leave(self, key: Hashable, visitor: str) -> None:
        with self._lock:
            if job := self._jobs.get(key):
                job.waiting.discard(visitor)
                if not job.waiting:
                    self._drop(job)

    def cancel_all(self, chosen: Callable[[Any], bool] = lambda key: True) -> None:
        with self._lock:
            for job in [job for key, job in self._jobs.items() if chosen(key)]:
                self._drop(job)

    def check_memory(self, needed: int) -> None:
        self.memory.check(needed)

    def _drop(self, job: Job) -> None:
        job.waiting.clear()
        del self._jobs[job.key]
        if job in self._pending:
            self._pending.remove(job)
            job.finished.set()

    def _start(self) -> None:
        while self._pending and len(self._running) < self.workers:
            self._running.add(job := self._pending.popleft())
            threading.Thread(target=self._run, args=(job,), name="fairrec-job", daemon=True).start()

    def _run(self, job: Job) -> None:
        if sys.platform == "linux":  # where priority is per thread: pages come first
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        try:
            with suppress(Cancelled):
                job.work(job)
        finally:
            self._finish(job)

    def _finish(self, job: Job) -> None:
        with self._lock:
            self._running.discard(job)
            if self._jobs.get(job.key) is job:
                del self._jobs[job.key]
            job.finished.set()
            self._start()
