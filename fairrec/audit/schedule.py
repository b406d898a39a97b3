"""Where jobs run: this machine's threads, or a Dask cluster. joblib drives both."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import joblib

from fairrec.audit.memory import jobs_at_once
from fairrec.audit.predictions import FoldJob, FoldResult, run_job
from fairrec.audit.study import Study
from fairrec.base import InputError
from fairrec.compute import serial_blas
from fairrec.progress import Progress, checked, checkpoint
from fairrec.reading.logs import Runner, in_order, on_threads

CONNECT_SECONDS = 5


class _Parallel(joblib.Parallel):
    """Passes a checkpoint while it waits, since a job on a cluster cannot reach one of ours."""

    def _wait_retrieval(self) -> bool:
        checkpoint()
        return super()._wait_retrieval()


@contextmanager
def _client(address: str | None) -> Iterator[Any]:
    try:
        from distributed import Client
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


def runner(address: str | None) -> Runner:
    """For the parts of a log. A job carries its part, so workers need no access to the files."""

    def on_cluster(work: Callable[..., Any], inputs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        with _client(address) as client:
            ahead = 2 * sum(client.nthreads().values())
            submit = partial(client.submit, pure=False)
            yield from in_order((submit(work, *each) for each in inputs), ahead)

    return on_cluster if address else on_threads


class Scheduler:
    """Runs one study's jobs. Close it to release a cluster's copy of the data.

    `sharing` says how many audits share this machine's cores just now, this one included.
    """

    def __init__(self, study: Study, address: str | None, sharing: Callable[[], int]) -> None:
        self.study, self.address, self._sharing = study, address, sharing
        self._resources = ExitStack()
        self._cluster: Any = None

    @property
    def cores(self) -> int:
        """This audit's share. With more threads than cores, the GIL's holder may wait for one."""
        return max(joblib.cpu_count() // self._sharing(), 1)

    @property
    def jobs_at_once(self) -> int:
        return min(jobs_at_once(self.study.dataset), self.cores)

    def close(self) -> None:
        self._resources.close()
        self._cluster = None

    def run(self, jobs: Sequence[FoldJob], progress: Progress) -> Iterator[FoldResult]:
        """Each job's result, as it finishes."""
        if not jobs:
            return
        shares = [0.0] * len(jobs)

        def report(index: int, share: float) -> None:
            shares[index] = max(shares[index], share)
            progress(sum(shares) / len(jobs))

        task: Callable[..., Any] = joblib.delayed(run_job if self.address else checked(run_job))
        if self.address:
            settings = {"backend": self._connect(), "n_jobs": -1, "pre_dispatch": "all"}
            tasks = [task(self.study, job) for job in jobs]
        else:
            at_once = min(self.jobs_at_once, len(jobs))
            settings = {"backend": "threading", "n_jobs": at_once}
            spare = max(self.cores // at_once, 1)
            tasks = [task(self.study, job, spare, partial(report, n)) for n, job in enumerate(jobs)]
        parallel = _Parallel(**settings, batch_size=1, return_as="generator_unordered")
        with serial_blas:
            for count, done in enumerate(parallel(tasks)):
                if self.address:
                    report(count, 1)
                yield done

    def _connect(self) -> Any:
        """joblib's Dask backend, with the study sent once to each worker."""
        if self._cluster is None:
            client = self._resources.enter_context(_client(self.address))
            with joblib.parallel_config("dask", client=client, scatter=[self.study]) as config:
                self._cluster = config["backend"]
        return self._cluster
