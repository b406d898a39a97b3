"""One server's state, and what each visitor may do with it. Pages ask; this decides."""

import logging
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Literal, NamedTuple

from fairrec.audit import cost, explore, memory
from fairrec.audit.auditor import Auditor
from fairrec.audit.result import conclude
from fairrec.audit.shipment import Shipment, shipment
from fairrec.audit.spec import Spec
from fairrec.base import InputError, PublicError
from fairrec.data.dataset import Dataset
from fairrec.data.wording import free_name
from fairrec.disclosure import (
    PublicFrontier,
    PublicResult,
    PublicSweep,
    check_guest_change,
    guest_error,
    publish,
)
from fairrec.hosting import bundle, demo, intake
from fairrec.hosting.budget import Reserve
from fairrec.hosting.jobs import Cancelled, Job, Queue
from fairrec.hosting.loading import Loader
from fairrec.hosting.owned import OWNER_ONLY, OwnedAudits
from fairrec.hosting.recent import Recent
from fairrec.hosting.uploads import Saved, Uploads
from fairrec.hosting.visit import Visit, check_files
from fairrec.progress import StageProgress, cancellable
from fairrec.reading.tables import Table
from fairrec.steps.step import Step
from fairrec.store.config import Config
from fairrec.store.keys import fingerprint
from fairrec.store.machine import release_freed_memory

READING_PATIENCE_SECONDS = 20
KEPT_ANSWERS, KEPT_VIEWS, KEPT_AUDITORS, KEPT_CANCELLATIONS = 48, 256, 2, 4096


class TooCostly(InputError):
    """More work than a guest or the demo may ask for."""


class Task(NamedTuple):
    """Something slow that a page can ask for."""

    kind: Literal["result", "sweep", "frontier", "shipment"] = "result"
    system: str = ""
    step: Step | None = None
    """One more step after the system. A frontier is then of that step alone."""

    def run(self, auditor: Auditor) -> Any:
        if self.kind == "result":
            return conclude(auditor)
        if self.kind == "shipment":
            system = auditor.spec.systems[self.system]
            return shipment(auditor, self.system, system.then(self.step) if self.step else system)
        if self.step:
            return explore.trial(auditor, self.system, self.step)
        explored = explore.sweep if self.kind == "sweep" else explore.frontier
        return explored(auditor, self.system)

    def workload(self, spec: Spec) -> Spec:
        """An audit that is about as much work as this task."""
        if self.kind == "result":
            return spec
        return explore.workload(spec, self.kind, self.system, self.step)


class Answer(NamedTuple):
    """What a task came to, for the owner and for guests. Either may be a refusal."""

    owner: Any
    guest: PublicResult | PublicSweep | PublicFrontier | InputError


class Service:
    def __init__(self, config: Config) -> None:
        self.config, self.uploads = config, Uploads(config)
        self.uploads.on_removal = self._forget
        self.queue = Queue(config.workers, config.queue, config.memory)
        self.trouble: str | None = None
        """Why the last job's results could not be cached, if they could not."""
        self.views = Recent[Any](KEPT_VIEWS)
        """For pages: charts and tables that derive from an answer."""
        self._loader = Loader(self.uploads)
        self._auditors = Recent[Auditor](KEPT_AUDITORS)
        self._answers = Recent[Answer](KEPT_ANSWERS)
        self._cancelled = Recent[bool](KEPT_CANCELLATIONS)

    # Links

    def open(self, address: Mapping[str, str], visitor: str) -> Visit:
        if "audit" in address:
            saved = self.uploads.open(address["audit"])
            return Visit(visitor, saved.spec, saved)
        return Visit(
            visitor,
            demo.decode(address["demo"]) if "demo" in address else Spec.from_toml(demo.SPEC),
        )

    def create(
        self, visitor: str, spec: Spec, tables: Mapping[str, Table], name: str = ""
    ) -> Visit:
        """A new audit. Without a name, it is called after its main file."""
        check_files(spec.files(), [*tables])
        wanted = name or next(iter([*spec.outputs.values(), *spec.files(), *tables]), "Audit")
        name = free_name(wanted, {audit.name for audit in self.owned(visitor).all()})
        return Visit(visitor, spec, self.uploads.create(visitor, spec, tables, name))

    def owned(self, visitor: str) -> OwnedAudits:
        return OwnedAudits(self.uploads, visitor)

    def change(self, visit: Visit, spec: Spec, tables: Mapping[str, Table] | None = None) -> Visit:
        """A new link. The disclosure policy says what a guest may change."""
        if tables:
            _refuse_guests(visit)
        if visit.guest:
            check_guest_change(visit.spec, spec)
        check_files(spec.files(), [*visit.files, *(tables or ())])
        spec = Spec.from_toml(spec.to_toml())  # never hand out a link that would not open
        if visit.saved is None:
            return Visit(visit.visitor, spec)
        return Visit(
            visit.visitor, spec, self.uploads.change(visit.saved, spec, tables, not visit.guest)
        )

    def withdraw(self, visit: Visit) -> None:
        """Take a link whose audit failed out of its owner's variants. It still opens."""
        if visit.saved and visit.owner:
            self.uploads.disown(visit.saved)

    def remove_file(self, visit: Visit, name: str) -> Visit:
        """A link without this file, which is deleted. Links that need it no longer open."""
        saved = _owned(visit)
        check_files([name], visit.files)
        spec = intake.assign(visit.spec, name, "unused")
        return Visit(visit.visitor, spec, self.uploads.remove_table(saved, name, spec))

    def pack(self, visit: Visit) -> bytes:
        return bundle.pack(self.uploads, self.uploads.open(_owned(visit).token))

    def reading(self) -> AbstractContextManager[Reserve]:
        """Memory for reading files outside a job, held until the block ends.

            with service.reading() as reserve:
                reserve(peak_bytes)  # before each step that needs more
                ...

        `reserve` raises an `InputError` if the bytes can never fit, or if other work holds them
        for longer than a visitor would wait.
        """
        deadline = time.monotonic() + READING_PATIENCE_SECONDS

        def while_waiting() -> None:
            if time.monotonic() >= deadline:
                raise InputError(
                    "The server's memory is taken by other work. Try again in a few minutes."
                )

        return self.queue.memory.reservation(while_waiting)

    # Rows, which guests never get

    def table(self, visit: Visit, name: str) -> Table:
        _refuse_guests(visit)
        return self._loader.table(visit, name)

    def dataset(self, visit: Visit) -> tuple[Spec, Dataset]:
        """The data, and the spec with every guess filled in."""
        _refuse_guests(visit)
        with self.reading() as reserve:
            return self._loader.dataset(visit, reserve)

    def auditor(self, visit: Visit) -> Auditor:
        """For reading the rows of systems that a finished task has cached."""
        _refuse_guests(visit)
        cache = self.config.cache(visit.scope)
        return self._auditors.make(visit.key, lambda: Auditor(*self.dataset(visit), cache))

    # Slow work

    def finished(self, visit: Visit, task: Task, public: bool = False) -> Any:
        """What the task came to for this visitor, perhaps a refusal; None if it has not run.

        A guest always gets the `public` version.
        """
        key = (*visit.key, task)
        answer = self._answers.get(key)
        if answer is None and (cached := self.config.cache(visit.scope).get(fingerprint(key))):
            self._answers.put(key, answer := cached)
        return answer and (answer.guest if visit.guest or public else answer.owner)

    def ask(self, visit: Visit, task: Task) -> Any:
        """The task's value, or else its `Job`; None if this visitor has cancelled it."""
        if task.kind == "shipment":
            _refuse_guests(visit)
        key, value = (*visit.key, task), self.finished(visit, task)
        if isinstance(value, InputError):
            raise InputError(str(value))
        if value is not None or self._cancelled.get((*key, visit.visitor)):
            return value
        return self.queue.submit(key, partial(self._work, visit, task), visit.visitor, visit.owner)

    def cancel(self, visit: Visit, task: Task) -> None:
        self._cancelled.put((*visit.key, task, visit.visitor), True)
        self.queue.leave((*visit.key, task), visit.visitor)

    def retry(self, visit: Visit, task: Task) -> None:
        """Forget a cancellation or a failure."""
        self._cancelled.forget((*visit.key, task, visit.visitor))
        self._answers.forget((*visit.key, task))

    def _work(self, visit: Visit, task: Task, job: Job, progress: StageProgress) -> None:
        key, cache, auditor = (*visit.key, task), self.config.cache(visit.scope), None
        try:
            progress("Reading", 0)
            with (
                cancellable(lambda: progress(job.stage, job.share)),
                self.queue.memory.reservation(lambda: progress("Waiting for memory", 0)) as reserve,
                Auditor(
                    *self._loader.dataset(visit, reserve),
                    cache,
                    progress,
                    self.config.scheduler,
                    self.queue.running,
                ) as auditor,
            ):
                work = task.workload(auditor.spec), auditor.study.dataset, auditor.study.groups
                if job.public and not (visit.saved and visit.saved.by_owner):
                    self._check_cost(cost.seconds(*work))
                reserve(memory.estimate(*work))
                full = task.run(auditor)
                private = isinstance(full, Shipment)
                answer = Answer(full, InputError(OWNER_ONLY) if private else publish(full, auditor))
            progress("Saving", 1)
            cache.put(fingerprint(key), answer)
            self._answers.put(key, answer)
            self.trouble = cache.trouble
        except Cancelled:
            raise
        except TooCostly as error:  # an owner may still run it
            refusal = InputError(str(error))
            self._answers.put(key, Answer(None if visit.saved else refusal, refusal))
        except Exception as error:
            if not isinstance(error, InputError):
                logging.getLogger(__name__).exception("A job failed")
                error = PublicError("fairrec failed on this audit. The server's log has the cause.")
            progress("Failed", 1)
            self._answers.put(key, Answer(InputError(str(error)), guest_error(error, auditor)))
        finally:
            if visit.saved:
                self.uploads.drop_stale_results(visit.saved)
            del auditor
            release_freed_memory()

    def _check_cost(self, seconds: float) -> None:
        if seconds > (limit := self.config.guest_seconds):
            raise TooCostly(
                f"These settings would take about {seconds:,.0f} seconds, and guests and the "
                f"demo may ask for {limit:,}. Use fewer systems, factors, sweeps, "
                "folds or resamples. An audit's owner has no such limit."
            )

    def _forget(self, upload: str) -> None:
        self.queue.cancel_all(lambda key: key[0] == upload)
        self._loader.forget(upload)
        for recent in (self.views, self._auditors, self._answers):
            recent.forget((upload,))
        release_freed_memory()


def _refuse_guests(visit: Visit) -> None:
    if visit.guest:
        raise InputError(OWNER_ONLY)


def _owned(visit: Visit) -> Saved:
    if visit.saved is None or visit.guest:
        raise InputError(OWNER_ONLY)
    return visit.saved
