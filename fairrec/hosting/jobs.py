"""Long work, outside any page script: a bounded queue of shared jobs that can be cancelled.

A job that an audit's owner asked for runs until it is done or she cancels it. Any other is
*public*: guests' and the demo's. Public jobs get one worker and half the queue between them,
and end when nobody watches.
"""

import os
import sys
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

from fairrec.base import InputError
from fairrec.hosting.budget import MemoryBudget
from fairrec.progress import StageProgress

JOBS_PER_VISITOR = 3
"""Past this, a visitor has moved on from her oldest request, and stops waiting for it."""

WATCH_SECONDS = 5
"""A visitor watches a job for this long after she last asked for it: enough for a reload."""

TURN_SECONDS = 60
"""A public job that has run for this long lets a waiting one go first, and goes on afterwards."""

LOWEST_PRIORITY = 19
WAITING = "Waiting for a free worker"


class Busy(InputError):
    """The queue is full. It is no fault of the request."""


class Cancelled(Exception):
    """Ends a job's work, from inside its progress callback."""


@dataclass(eq=False)
class Job:
    key: Hashable
    work: Callable[["Job", StageProgress], None]
    """It stores its own outcome, and calls the callback at least every second or so."""
    asked: dict[str, float] = field(default_factory=dict)
    """When each visitor who wants it last said so."""
    owners: set[str] = field(default_factory=set)
    """Those of them who own the audit."""
    stage: str = WAITING
    share: float = 0
    started: float = 0
    giving_way: bool = False
    """It is to stop and queue again. What it has cached by then is kept."""
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def public(self) -> bool:
        return not self.owners

    @property
    def watched(self) -> bool:
        return any(monotonic() - last < WATCH_SECONDS for last in self.asked.values())

    @property
    def wanted(self) -> bool:
        return not self.public or self.watched


class Queue:
    def __init__(self, workers: int, length: int, memory: int) -> None:
        self.workers, self.length, self.memory = workers, length, MemoryBudget(memory)
        self._jobs: dict[Hashable, Job] = {}
        self._pending: list[Job] = []
        self._running: list[Job] = []
        self._lock = threading.RLock()

    def submit(
        self, key: Hashable, work: Callable[[Job, StageProgress], None], visitor: str, owner: bool
    ) -> Job:
        """The job for this key, which is started only if there is none."""
        with self._lock:
            is_new = key not in self._jobs
            job = self._jobs.setdefault(key, Job(key, work))
            job.asked[visitor] = monotonic()
            if owner:
                job.owners.add(visitor)
            if is_new:
                self._pending.append(job)
            others = [j for j in self._jobs.values() if visitor in j.asked and j is not job]
            for stale in others[: max(len(others) + 1 - JOBS_PER_VISITOR, 0)]:
                self.leave(stale.key, visitor)
            self._schedule()
            if is_new and self._overflows(job):
                self._drop(job)
                raise Busy("The server is busy and its queue is full. Try again in a minute.")
            return job

    def running(self) -> int:
        return len(self._running)

    def watch(self, job: Job, visitor: str) -> None:
        """Say that she still waits. Submitting again says so too."""
        with self._lock:
            if visitor in job.asked:
                job.asked[visitor] = monotonic()
            self._schedule()

    def leave(self, key: Hashable, visitor: str) -> None:
        with self._lock:
            if job := self._jobs.get(key):
                job.asked.pop(visitor, None)
                job.owners.discard(visitor)
                self._schedule()

    def cancel_all(self, chosen: Callable[[Any], bool] = lambda key: True) -> None:
        with self._lock:
            for job in [job for key, job in self._jobs.items() if chosen(key)]:
                self._drop(job)

    def _overflows(self, job: Job) -> bool:
        public = sum(other.public for other in self._pending)
        full = len(self._pending) > self.length or (job.public and public > self.length // 2)
        return full and job in self._pending

    def _drop(self, job: Job) -> None:
        job.asked.clear()
        job.owners.clear()
        del self._jobs[job.key]
        if job in self._pending:
            self._pending.remove(job)
            job.finished.set()

    def _schedule(self) -> None:
        """Drop what nobody wants, and start what may start: watched jobs first, oldest first."""
        for job in [job for job in self._jobs.values() if not job.wanted]:
            self._drop(job)
        for job in sorted(self._pending, key=lambda job: not job.watched):
            if job.public and (public := [other for other in self._running if other.public]):
                public[0].giving_way |= monotonic() - public[0].started > TURN_SECONDS
            elif len(self._running) < self.workers:
                job.started = monotonic()
                self._pending.remove(job)
                self._running.append(job)
                threading.Thread(target=self._run, args=[job], name="job", daemon=True).start()
            elif job.watched and self.workers > 1 and not any(j.watched for j in self._running):
                # Owners who have left cannot hold every worker: the last to start goes on later.
                self._running[-1].giving_way = True

    def _progress(self, job: Job, stage: str, share: float) -> None:
        with self._lock:
            if not job.wanted:
                self._schedule()
            if not job.wanted or job.giving_way:
                raise Cancelled
            job.stage, job.share = stage, min(max(share, 0), 1)

    def _run(self, job: Job) -> None:
        if sys.platform == "linux":  # where priority is per thread: pages come first
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), LOWEST_PRIORITY)
        interrupted = False
        try:
            job.work(job, partial(self._progress, job))
        except Cancelled:
            interrupted = True
        finally:
            self._finish(job, interrupted)

    def _finish(self, job: Job, interrupted: bool) -> None:
        with self._lock:
            self._running.remove(job)
            if interrupted and job.wanted:
                job.giving_way, job.stage, job.share = False, WAITING, 0
                self._pending.append(job)
            else:
                if self._jobs.get(job.key) is job:
                    del self._jobs[job.key]
                job.finished.set()
            self._schedule()
