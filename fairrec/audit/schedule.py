"""Runs an audit's jobs on this machine's threads or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import joblib

from fairrec.audit.memory import jobs_at_once
from fairrec.audit.predictions import FoldJob, FoldResult, run_job
from fairrec.audit.study import Study
from fairrec.base import InputError
from fairrec.compute import serial_blas
from fairrec.progress import Progress, checked, checkpoint
from fairrec.reading.logs import Runner, in_order, on_threads

CONNECT_SECONDS = 5

POLL_SECONDS = 0.1
"""The time between two checkpoints while waiting. A job on a cluster cannot reach one itself."""


@contextmanager
def _client(address: str | None) -> Iterator[Any]:
    """Connect to a Dask scheduler, and wait until it has a worker."""
    try:
        from distributed import Client  # an optional dependency
    except ImportError:
        raise InputError("A scheduler needs Dask. Install fairrec's dask extra.") from None
    with ExitStack() as resources:
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            resources.enter_context(client)
            client.wait_for_workers(1, timeout=2 * CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler with a worker answers at {address} ({error}). "
                "Check the address and the workers, or leave it out to run on this machine."
            ) from None
        yield client


class _Polled(NamedTuple):
    """A Dask future whose timeout covers the wait for the job, but not the download of its result.

    Dask's own timeout abandons the download, so a slow one would start again at every poll.
    """

    future: Any

    def done(self) -> bool:
        return bool(self.future.done())

    def result(self, timeout: float | None = None) -> Any:
        self.future.exception(timeout)  # only waits
        return self.future.result()


def runner(address: str | None) -> Runner:
    """Return the `Runner` that reads a log's parts, on a Dask cluster if an address is given.

    Each job carries its part of the log, so workers need no access to the files.
    """

    def on_cluster(work: Callable[..., Any], inputs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        with _client(address) as client:
            ahead = 2 * sum(client.nthreads().values())
            futures = (_Polled(client.submit(work, *each, pure=False)) for each in inputs)
            yield from in_order(futures, ahead)

    return on_cluster if address else on_threads


def _as_completed(futures: Iterable[Any]) -> Iterator[Any]:
    """Yield the results of Dask's or Python's futures as they finish, with checkpoints between.

    If a job fails or the caller stops early, the futures that remain are cancelled.
    """
    pending = set(futures)
    finished: SimpleQueue[Any] = SimpleQueue()
    for future in pending:
        future.add_done_callback(finished.put)
    try:
        while pending:
            checkpoint()
            try:
                future = finished.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            pending.remove(future)
            yield future.result()
    finally:
        for future in pending:
            future.cancel()


class Scheduler:
    """Runs one study's jobs. Close it to release a cluster's copy of the data.

    Args:
        study: The data and folds that all jobs share.
        address: The address of a Dask scheduler, or None to use this machine's threads.
        sharing: Returns how many audits share this machine's cores just now, this one included.
    """

    def __init__(self, study: Study, address: str | None, sharing: Callable[[], int]) -> None:
        self.study, self.address, self._sharing = study, address, sharing
        self._resources = ExitStack()
        self._cluster: tuple[Any, Any] | None = None

    @property
    def cores(self) -> int:
        """This audit's share of the cores.

        With more threads than cores, the thread that holds the GIL may have to wait for a core.
        """
        return max(joblib.cpu_count() // self._sharing(), 1)

    @property
    def jobs_at_once(self) -> int:
        """The number of jobs that this machine's memory and this audit's cores allow together."""
        return min(jobs_at_once(self.study.dataset), self.cores)

    def close(self) -> None:
        self._resources.close()
        self._cluster = None

    def run(self, jobs: Sequence[FoldJob], progress: Progress) -> Iterator[FoldResult]:
        """Yield each job's result as it finishes, and tell `progress` the share that is done."""
        if jobs:
            with serial_blas:
                yield from (self._on_cluster if self.address else self._on_threads)(jobs, progress)

    def _on_threads(self, jobs: Sequence[FoldJob], progress: Progress) -> Iterator[FoldResult]:
        at_once = min(self.jobs_at_once, len(jobs))
        threads_per_job = max(self.cores // at_once, 1)
        shares, abandoned = [0.0] * len(jobs), threading.Event()

        def stop_if_abandoned() -> None:
            if abandoned.is_set():
                raise CancelledError

        def report(index: int, share: float) -> None:
            stop_if_abandoned()
            shares[index] = max(shares[index], share)
            progress(sum(shares) / len(jobs))

        def run(index: int) -> FoldResult:
            return run_job(self.study, jobs[index], threads_per_job, partial(report, index))

        task = checked(run, also=stop_if_abandoned)
        if at_once == 1:
            yield from map(task, range(len(jobs)))
            return
        pool = ThreadPoolExecutor(at_once, "fairrec")
        try:
            yield from _as_completed(pool.submit(task, index) for index in range(len(jobs)))
        finally:
            # Python waits for these threads before it exits. So after Ctrl-C or a failed job,
            # the other jobs stop at their next checkpoint.
            abandoned.set()
            pool.shutdown(wait=False)

    def _on_cluster(self, jobs: Sequence[FoldJob], progress: Progress) -> Iterator[FoldResult]:
        client, study = self._connect()
        futures = (client.submit(run_job, study, job, pure=False) for job in jobs)
        for count, result in enumerate(_as_completed(futures), 1):
            progress(count / len(jobs))
            yield result

    def _connect(self) -> tuple[Any, Any]:
        """Return the Dask client, and a future of the study, which is sent once to each worker."""
        if self._cluster is None:
            client = self._resources.enter_context(_client(self.address))
            self._cluster = client, client.scatter(self.study, broadcast=True, hash=False)
        return self._cluster
