"""How long an audit will take, estimated before it starts.

It is for telling a minute from an hour. Times are in nanoseconds of one core of a recent machine.
"""

from fairrec.audit.memory import candidates, resampled_users, training_rows, uploaded_rows
from fairrec.audit.spec import Spec, System
from fairrec.data.dataset import Dataset
from fairrec.data.groups import Groups
from fairrec.metrics.independence import BINS
from fairrec.models import P3alpha, Popular
from fairrec.models.scorer import NANOSECONDS_PER_SCORE
from fairrec.steps import Popularity

PER_CANDIDATE = 60
SEARCH = 4
"""Searching for a target MIL takes about this many times longer than applying a strength."""

PER_ROW = 200
"""The seconds that it takes to measure one held-out rating."""

PER_UPLOADED_ROW = 300
"""The seconds that it takes to order and measure one uploaded row."""

PER_SLOT = 150
"""The seconds that it takes to measure one place in a list."""

PER_LOGGED_SLOT = 100
PER_RESAMPLED_BIN = 150
PER_SCANNED = 60
"""The seconds that a scan takes for one user or item in one permutation."""
PER_RESAMPLED_USER = 10
PER_PERMUTED_USER = 4


def seconds(spec: Spec, dataset: Dataset, groups: Groups) -> float:
    """Estimate an audit's processor seconds with nothing cached, to within a factor of about 4."""
    settings, systems = spec.evaluation, list(spec.systems.values())
    users, items, rows = len(dataset.user_ids), len(dataset.item_ids), training_rows(dataset)
    folds = settings.folds if settings.split == "random" and dataset.heldout is None else 1

    def fit(system: System) -> float:
        return system.model.nanoseconds(rows, users, items) if system.model else 0

    def listing(system: System) -> float:
        if system.model is None:
            return PER_UPLOADED_ROW * uploaded_rows(system, dataset) / folds
        divides = any(isinstance(step, Popularity) for step in system.steps)
        scores_all = divides and not isinstance(system.model, P3alpha | Popular)
        each = NANOSECONDS_PER_SCORE * items * scores_all + system.model.nanoseconds_per_list(items)
        return users * each

    def predicting(system: System) -> float:
        if system.output in dataset.logs:
            return 0
        searches = sum(step.searches for step in system.steps)
        picking = PER_CANDIDATE * candidates(system, spec, items, groups) * (1 + SEARCH * searches)
        once = (listing(system) + users * picking) * (1 + len(system.steps))
        # A step that learns from scores repeats all that comes before it, on a validation split.
        repeats = 2 ** sum(step.learns_from_scores for step in system.steps)
        return repeats * once + (repeats - 1) * fit(system)

    fits = {system.model.shared_fit_key(): fit(system) for system in systems if system.model}
    resampled = PER_RESAMPLED_USER * resampled_users(dataset) + PER_PERMUTED_USER * users
    resampled += PER_RESAMPLED_BIN * len(groups.labels) * BINS
    resampled += PER_SCANNED * (users + items) * bool(spec.scan)
    measuring = (
        PER_ROW * rows
        + PER_SLOT * folds * users * settings.list_size
        + settings.resamples * resampled
    )
    training = sum(fits.values()) + sum(map(predicting, systems))
    logged = PER_LOGGED_SLOT * sum(log.items.size for log in dataset.logs.values())
    return (folds * training + len(systems) * measuring + logged) / 1e9
