"""How long an audit will take, estimated before it starts.

It is for telling a minute from an hour. Times are in nanoseconds of one core of a recent machine.
"""

from fairrec.audit.memory import candidates, training_rows
from fairrec.audit.spec import Spec, System
from fairrec.data.dataset import Dataset
from fairrec.data.groups import Groups
from fairrec.metrics.independence import BINS
from fairrec.steps import Diversify

PER_PAIR = 1.5
"""Scoring one item for one user."""

PER_CANDIDATE = 60
SEARCH = 4
"""Reaching a MIL takes about so many times longer than applying a strength."""

PER_ROW = 400
"""Measuring one held-out rating."""

PER_SLOT = 300
"""Measuring one place in a list."""

PER_RESAMPLED_BIN = 150
PER_RESAMPLED_USER = 20
PER_SCANNED = 60
"""One user or item in one permutation of a scan."""


def seconds(spec: Spec, dataset: Dataset, groups: Groups) -> float:
    """Processor seconds with nothing cached, to within a factor of about four."""
    settings, systems = spec.evaluation, list(spec.systems.values())
    users, items, rows = len(dataset.user_ids), len(dataset.item_ids), training_rows(dataset)
    folds = settings.folds if settings.split == "random" and dataset.heldout is None else 1

    def fit(system: System) -> float:
        return system.model.nanoseconds(rows, users, items) if system.model else 0

    def predicting(system: System) -> float:
        searches = sum(
            isinstance(step, Diversify) and step.mil is not None for step in system.steps
        )
        picking = PER_CANDIDATE * candidates(system, spec, items, groups) * (1 + SEARCH * searches)
        once = users * (PER_PAIR * items + picking) * (1 + len(system.steps))
        # A step that learns from scores repeats all that comes before it, on a validation split.
        repeats = 2 ** sum(step.learns_from_scores for step in system.steps)
        return repeats * once + (repeats - 1) * fit(system)

    fits = {system.model.shared_fit_key(): fit(system) for system in systems if system.model}
    resampled = PER_RESAMPLED_USER * users + PER_RESAMPLED_BIN * len(groups.labels) * BINS
    resampled += PER_SCANNED * (users + items) * bool(spec.scan)
    measuring = (
        PER_ROW * rows
        + PER_SLOT * folds * users * settings.list_size
        + settings.resamples * resampled
    )
    training = sum(fits.values()) + sum(map(predicting, systems))
    return (folds * training + len(systems) * measuring) / 1e9
