"""Which rows are held out, and when. Each split gives every row a fold, or -1 for never."""

from dataclasses import replace

import numpy as np

from fairrec import streams
from fairrec.base import Floats, InputError, Ints, PublicError
from fairrec.data import repeats
from fairrec.data.dataset import Dataset
from fairrec.data.notes import Count, Note
from fairrec.data.scale import is_relevant


def random_folds(dataset: Dataset, folds: int, seed: int) -> Ints:
    """Every row is held out once. Folds differ in size by at most one row."""
    size = len(dataset.user)
    if size < folds:
        raise InputError(
            f"There are only {size} ratings, fewer than the {folds} folds. "
            "Add ratings, or lower [evaluation] folds."
        )
    fold = np.tile(np.arange(folds, dtype=np.int8), size // folds + 1)[:size]
    streams.rng(seed, streams.FOLDS).shuffle(fold)
    return fold


def latest(dataset: Dataset, share: float) -> Ints:
    """One fold: the latest `share` of rows. Rows with equal times stay together."""
    time = dataset.time
    if time is None or np.isnan(time).all():
        raise PublicError(
            'Splitting by time needs a time column. Name one, or use split = "random".'
        )
    later = time > (_cutoff(time, share) if dataset.cutoff is None else dataset.cutoff)
    if not later.any():
        raise PublicError(
            f"Splitting by time holds nothing out: the latest {share:.0%} of the ratings share one "
            'time, or only repeat earlier pairs. Raise heldout_share, or use split = "random".'
        )
    return later.astype(np.int8) - 1


def merged_by_side(dataset: Dataset, share: float) -> Dataset:
    """The dataset for a split by time: rows are split first, and repeats merged on each side.

    A pair that occurs before the cutoff is trained on, as its earlier rows alone describe it. Its
    later rows are left out, since a model is never asked for an item that the user has had.
    """
    if (events := dataset.events) is None:
        return dataset
    cutoff = _cutoff(events.time, share)
    later = events.time > cutoff
    trained = np.zeros(len(dataset.user), dtype=bool)
    trained[events.pair[~later]] = True
    kept = ~(later & trained[events.pair])
    merged = repeats.merge(events.pair[kept], events.rating[kept], events.time[kept], events.rule)
    attributes = {
        name: merged.attribute(replace(attribute, values=attribute.values[kept]))
        for name, attribute in events.attributes.items()
        if attribute.values is not None
    }
    note = Note(
        "Split by time: left out {} of pairs in training.", Count((~kept).sum(), "later row")
    )
    return replace(
        dataset,
        relevant=is_relevant(merged.rating, events.relevant_from),
        rating=merged.rating,
        time=merged.time,
        attributes={**dataset.attributes, **attributes},
        notes=dataset.notes if kept.all() else (*dataset.notes, note),
        events=None,
        cutoff=cutoff,
    )


def _cutoff(time: Floats, share: float) -> float:
    return float(np.nanquantile(time, 1 - share, method="lower"))
