"""How much memory a job will need, estimated before it starts."""

import joblib

from fairrec.audit.spec import Spec
from fairrec.data.dataset import Dataset

ROWS_AT_ONCE = 10_000_000

BYTES_PER_ROW = 45
"""The data, its folds, and their held-out rows."""

BYTES_PER_SCORE = 70
"""Sorting and measuring one system's held-out scores."""


def side_by_side(dataset: Dataset) -> int:
    """How many jobs run at once. Large data gets few, each with several threads, to save memory."""
    return min(joblib.cpu_count(), max(2, ROWS_AT_ONCE // max(len(dataset.user), 1)))


def estimate(spec: Spec, dataset: Dataset, groups: int, variants: int = 0) -> int:
    """Peak bytes, to within a factor of about two. `variants` counts a slider's extra systems."""
    settings, systems = spec.evaluation, spec.systems.values()
    users, items = len(dataset.user_ids), len(dataset.item_ids)
    rows = len(dataset.user) + sum(len(output.user) for output in dataset.outputs.values())
    trained = len(dataset.user) * (5 if dataset.feedback == "implicit" else 1)
    slots = users * settings.list_size

    fitting = max(
        (s.model.memory(trained, users, items, groups) for s in systems if s.model), default=0
    )
    reranking = 16 * slots * max(40, groups) if variants or any(s.steps for s in systems) else 0
    measuring = BYTES_PER_SCORE * rows + 24 * settings.folds * users * max(
        groups, settings.list_size
    )
    kept = (len(systems) + variants) * 4 * (rows + settings.folds * slots)
    resampling = settings.resamples * (users + max(users, items))
    return (
        BYTES_PER_ROW * rows
        + kept
        + resampling
        + side_by_side(dataset) * max(fitting + reranking, measuring)
    )
