"""A log as a system. Its lists are given, so there is no job to run and nothing to cache."""

from fairrec.audit.predictions import Predictions
from fairrec.audit.spec import Spec, System
from fairrec.audit.study import Study
from fairrec.base import PublicError
from fairrec.data.dataset import Dataset
from fairrec.data.log import Log
from fairrec.data.notes import Count, Note
from fairrec.metrics.input import Lists

NO_STEPS = (
    "A log holds only what was shown, so a step has no other items to choose from, and nobody "
    "knows what would have been clicked. Upload the recommender's candidates (say 100 for each "
    "user) as lists or scores to try one."
)


def log_of(system: System, dataset: Dataset) -> Log | None:
    return dataset.logs.get(system.output) if system.output else None


def reranked(spec: Spec) -> list[str]:
    """Return the files of lists on which some system has steps."""
    return sorted(
        {system.lists for system in spec.systems.values() if system.lists and system.steps}
    )


def depth(dataset: Dataset) -> int:
    """Return the deepest position in any log, or 0 if there is no log."""
    return max((log.depth for log in dataset.logs.values()), default=0)


def with_list_size(spec: Spec, dataset: Dataset) -> Spec:
    """Set the list size to the logs' deepest position, unless the spec gives one."""
    if not dataset.logs or "list_size" in spec.evaluation.model_fields_set:
        return spec
    evaluation = spec.evaluation.model_copy(update={"list_size": depth(dataset)})
    return spec.model_copy(update={"evaluation": evaluation})


def predictions(system: System, study: Study) -> Predictions:
    if system.steps:
        raise PublicError(NO_STEPS)
    log, size = log_of(system, study.dataset), study.evaluation.list_size
    assert log is not None
    users = len(study.dataset.user_ids)
    items, clicked, notes = log.items, log.clicked, []
    if size < log.depth:
        beyond = Count((items[:, size:] >= 0).sum(), "impression")
        notes.append(
            Note("{} beyond the list size are left out. Raise it to count them all.", beyond)
        )
        items, clicked = (
            items[:, :size].copy(),
            None if clicked is None else clicked[:, :size].copy(),
        )
    return Predictions(Lists(log.user, items, users, day=log.day, clicked=clicked), tuple(notes))
