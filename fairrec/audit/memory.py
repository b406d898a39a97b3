"""How much memory an audit will need, estimated before it starts."""

import joblib

from fairrec.audit.spec import Spec, System
from fairrec.data.dataset import Dataset
from fairrec.data.groups import Groups
from fairrec.metrics.independence import BINS
from fairrec.models.logistic import NEGATIVES_PER_ROW
from fairrec.scan.subgroups import MAX_SUBGROUPS
from fairrec.stats.intervals import BLOCKS
from fairrec.steps.market import DEPTH

ROWS_AT_ONCE = 10_000_000

POOLED_FROM = 20_000
"""More users than this are resampled in blocks, so that their weights take little room."""

BYTES_AT_LEAST = 10 * 2**20
"""The memory for blocks of scores, and for whatever else does not grow with the data."""

BYTES_PER_ROW = 22
"""The memory for one rating, in the data, its folds and their held-out rows."""

BYTES_PER_SCORE = 30
"""The memory for sorting and measuring one held-out score."""

BYTES_PER_RESAMPLED_BIN = 44
"""The memory for one bin of one group's CDF in one resample, with an interval's copies of it."""

BYTES_PER_BINNED_USER = 12 * BINS
BYTES_PER_CANDIDATE = 16
BYTES_PER_SCANNED, BYTES_PER_PERMUTED_SUBGROUP = 1200, 16

BYTES_PER_REQUEST = 130
"""The memory for measuring one list of a log, and for its trend."""


def jobs_at_once(dataset: Dataset) -> int:
    """Choose how many jobs run at once. To save memory, large data gets few, with more threads."""
    return min(joblib.cpu_count(), max(2, ROWS_AT_ONCE // max(len(dataset.user), 1)))


def estimate(spec: Spec, dataset: Dataset, groups: Groups) -> int:
    """Estimate an audit's peak memory in bytes, to within a factor of two."""
    settings, systems, count = spec.evaluation, spec.systems.values(), len(groups.labels)
    users, items = len(dataset.user_ids), len(dataset.item_ids)
    rows = len(dataset.user) + sum(len(output.user) for output in dataset.outputs.values())

    logged = sum(
        2 * log.nbytes + BYTES_PER_REQUEST * len(log.user) for log in dataset.logs.values()
    )

    def predicting(system: System) -> int:
        if system.output in dataset.logs:
            return 0
        fit = (
            system.model.memory(training_rows(dataset), users, items, count) if system.model else 0
        )
        return fit + BYTES_PER_CANDIDATE * users * candidates(system, spec, items, groups)

    per_list = 24 * count + 6 * settings.list_size
    measuring = BYTES_PER_SCORE * rows + settings.folds * users * per_list
    if any(not system.lists for system in systems):
        measuring += BYTES_PER_RESAMPLED_BIN * settings.resamples * count * BINS
        measuring += BYTES_PER_BINNED_USER * users
    if spec.scan:  # a catalogue seldom makes more subgroups than it has items
        measuring += BYTES_PER_SCANNED * (users + items)
        measuring += BYTES_PER_PERMUTED_SUBGROUP * settings.resamples * min(items, MAX_SUBGROUPS)
    kept = len(systems) * 4 * (rows + settings.folds * users * settings.list_size)
    weights = settings.resamples * (resampled_users(dataset) + items * (groups.level == "rating"))
    trained = sum(settings.folds if system.model else 1 for system in systems)
    busiest = max(
        min(jobs_at_once(dataset), trained) * max(map(predicting, systems)),
        min(jobs_at_once(dataset), len(systems)) * measuring,
    )
    return BYTES_AT_LEAST + BYTES_PER_ROW * rows + logged + kept + weights + busiest


def training_rows(dataset: Dataset) -> int:
    """Count the rows that a model trains on, with the negatives sampled for implicit feedback."""
    return len(dataset.user) * (1 + NEGATIVES_PER_ROW * (dataset.feedback == "implicit"))


def uploaded_rows(system: System, dataset: Dataset) -> int:
    output = dataset.outputs.get(system.output) if system.output else None
    return len(output.user) if output else 0


def resampled_users(dataset: Dataset) -> int:
    """Count the units that get a resampling weight: the users, or their blocks."""
    users = len(dataset.user_ids)
    return min(users, BLOCKS) if dataset.logs or users > POOLED_FROM else users


def candidates(system: System, spec: Spec, items: int, groups: Groups) -> int:
    """Count the items for each user that this system's steps, or a remedy for it, hold at once."""
    remedied = spec.evaluation.try_remedies and bool(groups.providers or groups.sides)
    deep = remedied or any(step.holds_shortlists for step in system.steps)
    by_group = groups.level == "item" and (system.steps or spec.evaluation.try_remedies)
    size = spec.evaluation.list_size
    return max(min(DEPTH * size, items) * deep, size * (1 + len(groups.labels) * bool(by_group)))
