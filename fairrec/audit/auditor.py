"""The one path from a spec to numbers. The dashboard, the command line and Python all take it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

from fairrec.audit import logs
from fairrec.audit.join import Joiner
from fairrec.audit.own import outside_code
from fairrec.audit.predictions import FoldJob, Predictions, Wanted, blaming, folds_of
from fairrec.audit.schedule import Scheduler, runner
from fairrec.audit.spec import Spec, System
from fairrec.audit.study import UPLOADED, Study
from fairrec.audit.summary import Summary, summarise
from fairrec.compute import serial_blas, spread
from fairrec.data import splits
from fairrec.data.dataset import Dataset
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.periods import Period
from fairrec.models.scorer import Fitted, Model
from fairrec.progress import StageProgress, no_progress
from fairrec.reading.load import Opener, load
from fairrec.scan.plan import Plan
from fairrec.store.cache import Cache
from fairrec.store.keys import fingerprint
from fairrec.store.machine import release_freed_memory

T = TypeVar("T")


class Restriction(Protocol):
    """Narrows down a system's output before it is measured."""

    key: str
    """It becomes a part of the cache keys."""
    period: Period | None
    """What the remaining requests are cut into."""

    def __call__(self, grouped: Grouped) -> Grouped: ...


class Auditor:
    """Trains what is not cached, and summarises it. Use it as a context manager."""

    def __init__(
        self,
        spec: Spec,
        dataset: Dataset,
        cache: Cache | None = None,
        progress: StageProgress = no_progress,
        scheduler: str | None = None,
        sharing: Callable[[], int] = lambda: 1,
    ) -> None:
        self.cache, self.progress = cache or Cache(), progress
        if spec.evaluation.split == "time":
            dataset = splits.merged_by_side(dataset, spec.evaluation.heldout_share)
        self.study = Study(dataset, spec.attribute, spec.evaluation)
        self._given = spec.with_systems()
        self._scheduler = Scheduler(self.study, scheduler, sharing)
        self._joiner = Joiner(self.study)
        self.period = self.study.period
        self.plans: dict[str, Plan] = {}
        """The scans' subgroups by their key, so that the owner's and the public one can share."""
        self._made: dict[str, Any] = {}
        self._unsaved = Cache()

    @cached_property
    def spec(self) -> Spec:
        """The audit's spec, with every default filled in."""
        level, systems = self.study.groups.level, self._given.systems
        filled = {name: system.for_attribute_of(level) for name, system in systems.items()}
        return self._given.model_copy(update={"systems": filled})

    @staticmethod
    def read(spec: Spec, opener: Opener, scheduler: str | None = None) -> tuple[Spec, Dataset]:
        """Read the data that a spec names, and fill every guess about it into the spec."""
        dataset, data = load(
            spec.data, opener, spec.outputs, runner(scheduler), logs.reranked(spec)
        )
        release_freed_memory()
        return logs.with_list_size(spec.model_copy(update={"data": data}), dataset), dataset

    @property
    def jobs_at_once(self) -> int:
        return self._scheduler.jobs_at_once

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.close()

    def summaries(
        self,
        systems: Mapping[str, System],
        wanted: Wanted = "both",
        restrict: Restriction | None = None,
    ) -> dict[str, Summary]:
        """Measure each system's metrics and curves, and compare its groups.

        The many systems behind a slider want only lists or only scores, and get no intervals or
        comparisons. `restrict` narrows down what is measured.
        """
        whole, period = wanted == "both", restrict.period if restrict else self.period
        keys = {
            name: self.summary_key(system, wanted, restrict) for name, system in systems.items()
        }
        for name, key in keys.items():
            if key not in self._made and (summary := self.cache_for(systems[name]).get(key)):
                self._made[key] = summary
        missing = {name: systems[name] for name, key in keys.items() if key not in self._made}
        predictions, count = self.predictions(missing, wanted), len(missing)

        def measure(name: str) -> None:
            self.progress("Measuring", 1 - len(predictions) / count)
            release_freed_memory()
            grouped = self._joiner.join(systems[name], predictions[name], intervals=whole)
            grouped = restrict(grouped) if restrict else grouped
            summary = summarise(systems[name], predictions[name], grouped, whole, period)
            self._made[keys[name]] = summary
            self.cache_for(systems[name]).put(keys[name], summary)
            del predictions[name]

        with serial_blas:
            spread(measure, list(missing), self.jobs_at_once)
        return {name: self._made[key] for name, key in keys.items()}

    def summary_key(self, system: System, wanted: Wanted, restrict: Restriction | None) -> str:
        context = self._joiner.key, self.period, restrict and restrict.key
        return fingerprint(self.key(system, wanted), *context)

    def remembered(self, system: System, key: str, make: Callable[[], T]) -> T:
        """Fetch something that was worked out for a system, or else `make` it and keep it."""
        if key not in self._made:
            if (found := self.cache_for(system).get(key)) is None:
                self.cache_for(system).put(key, found := make())
            self._made[key] = found
        return self._made[key]

    def predictions(
        self, systems: Mapping[str, System], wanted: Wanted = "both"
    ) -> dict[str, list[Predictions]]:
        """Fit or fetch each system's lists and scores, fold by fold."""
        found: dict[tuple[str, int], Predictions] = {}
        needed: dict[tuple[object, int], dict[str, System]] = defaultdict(dict)
        for name, system in systems.items():
            with blaming(name):
                if logs.log_of(system, self.study.dataset):
                    found[name, UPLOADED] = logs.predictions(system, self.study)
                    continue
                for step in system.steps:
                    step.check(self.study.groups)
            for fold in folds_of(system, self.study):
                if cached := self.cache_for(system).get(f"{self.key(system, wanted)} {fold}"):
                    found[name, fold] = cached
                else:
                    needed[self._batch(system), fold][name] = system

        jobs = [
            FoldJob(fold, batch, self.cached_fits(batch, fold), wanted)
            for (_, fold), batch in needed.items()
        ]
        if any(job.fold != UPLOADED for job in jobs):
            self.study.part  # noqa: B018 (a split that cannot be made is no one system's fault)
        stage = "Training" if any(_untrained(job) for job in jobs) else "Making lists"
        for done in self._scheduler.run(jobs, lambda share: self.progress(stage, share)):
            for model, fitted in done.fitted.items():
                self.cache_for(model).put(self._model_key(model, done.fold), fitted)
            for name, made in done.predictions.items():
                found[name, done.fold] = made
                key = f"{self.key(systems[name], wanted)} {done.fold}"
                self.cache_for(systems[name]).put(key, made)
        return {n: [found[n, fold] for fold in folds_of(s, self.study)] for n, s in systems.items()}

    def joined(self, name: str, system: System, intervals: bool = False) -> Grouped:
        """Give a system's output as its metrics see it. It has resamples only with `intervals`."""
        return self._joiner.join(system, self.predictions({name: system})[name], intervals)

    def _batch(self, system: System) -> object:
        """Systems that can share a fit share a job, except on a cluster, with cores to spare."""
        if self._scheduler.address:
            return repr(system)
        return system.model.shared_fit_key() if system.model else system.output

    def cache_for(self, subject: System | Model) -> Cache:
        """Choose a system's cache. What a user's own code makes is kept for this audit only."""
        parts = (subject.model, *subject.steps) if isinstance(subject, System) else (subject,)
        return self._unsaved if outside_code(*parts) else self.cache

    def cached_fits(self, systems: Mapping[str, System], fold: int) -> dict[Model, Fitted]:
        models = {system.model for system in systems.values() if system.model}
        fits = {model: self.cache_for(model).get(self._model_key(model, fold)) for model in models}
        return {model: fitted for model, fitted in fits.items() if fitted is not None}

    def _model_key(self, model: Model, fold: int) -> str:
        groups = self.study.groups_key if model.uses_groups else None
        return fingerprint(self.study.data_key, groups, model, outside_code(model), fold)

    def key(self, system: System, wanted: Wanted = "both") -> str:
        """Make the key of a system's predictions, without the groups if they cannot matter."""
        study, dataset = self.study, self.study.dataset
        output = dataset.contents_of(system.output) if system.output else ()
        shape = len(dataset.user_ids), len(dataset.item_ids)
        size = study.evaluation.list_size if wanted != "scores" or system.steps else None
        groups = study.groups_key if system.uses_groups else None
        code = outside_code(system.model, *system.steps)
        keys = study.user_keys if system.output and system.steps else None
        return fingerprint(study.data_key, groups, system, code, *output, keys, shape, size, wanted)


def _untrained(job: FoldJob) -> bool:
    return any(system.model and system.model not in job.fitted for system in job.systems.values())
