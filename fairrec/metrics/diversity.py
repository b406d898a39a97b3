"""How concentrated recommendations are. Everything follows from rec(i), the lists that hold i.

With U full lists of length c:

    Herfindahl = 1 − Σ rec(i)² / (Uc)²
    MIL        = 1 − (Σ rec(i)² − Uc) / (c·U·(U − 1))  =  U/(U − 1) · (1 − c·(1 − Herfindahl))
    Hamming    = 2c · MIL
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fairrec.base import Flags, Floats, Ints, tally
from fairrec.metrics.evidence import Evidence, Measure, Metric
from fairrec.metrics.intervals import Estimate

METRICS = (
    Metric("mil", "MIL", "higher", "The share of a list that another user's list lacks.", True),
    Metric("herfindahl", "Herfindahl", "higher", "MIL on another scale.", True, digits=4),
    Metric("hamming", "Hamming", "higher", "MIL times twice the list size.", digits=2),
    Metric("coverage", "Coverage", "higher", "The share of the catalogue in any list.", True),
    Metric("gini", "Gini", "lower", "0 if all items are recommended equally often.", True),
    Metric("entropy", "Entropy", "higher", "Bits needed to name a recommended item.", digits=2),
    Metric("mil_within", "MIL within the group", "higher", "MIL among one group's users."),
    Metric("short_lists", "Short lists", "lower", "Left out of MIL and Herfindahl.", digits=0),
)


class Statistic(NamedTuple):
    """A value, and on demand how much it would fall without each user."""

    value: float
    influence: Callable[[], Floats]


def mil_of(lists: Ints) -> float:
    return found["mil"].value if (found := _overlap(lists)) else np.nan


def highest_mil(users: int, size: int, items: int) -> float:
    """The MIL of lists that use all items as evenly as whole numbers allow."""
    each, more = divmod(users * size, items)
    shared = items * each * (each - 1) + 2 * more * each
    return 1 - shared / (size * users * (users - 1)) if users > 1 else 0


def statistics(lists: Ints, catalogue: int) -> dict[str, Statistic]:
    """Every metric that these lists define."""
    if not (lists >= 0).any():
        return {}
    found = _overlap(lists) | {"entropy": _entropy(lists)}
    if catalogue:
        known = np.where(lists < catalogue, lists, -1)
        found["coverage"] = _coverage(known, catalogue)
        if (known >= 0).any():
            found["gini"] = _gini(known, catalogue)
    return found


def _per_user(per_item: np.ndarray, lists: Ints) -> Floats:
    return np.append(per_item, 0.0)[lists] @ np.ones(lists.shape[1])


def _centred(drop: Floats, counted: np.ndarray) -> Floats:
    return np.where(counted, drop - drop[counted].mean(), 0) if counted.any() else drop * 0


def _filled(lists: Ints) -> Floats:
    return (lists >= 0) @ np.ones(lists.shape[1])


def _overlap(lists: Ints, among: Flags | bool = True) -> dict[str, Statistic]:
    size = lists.shape[1]
    full = among & (_filled(lists) == size)
    if (users := int(full.sum())) < 2:
        return {}
    rec, pairs = tally(lists if full.all() else lists[full], lists.max() + 1), users * (users - 1)
    mil = 1 - int(rec @ (rec - 1)) / (size * pairs)

    def pull(slope: float) -> Callable[[], Floats]:
        return lambda: _centred(-2 * slope * _per_user(rec, lists) / (size * pairs), full)

    herfindahl = 1 - int(rec @ rec) / (users * size) ** 2
    return {
        "mil": Statistic(mil, pull(1)),
        "herfindahl": Statistic(herfindahl, pull((users - 1) / (users * size))),
        "hamming": Statistic(2 * size * mil, pull(2 * size)),
    }


def _entropy(lists: Ints) -> Statistic:
    def weighted(n: Ints) -> Floats:
        return n * np.log2(np.maximum(n, 1))

    rec = tally(lists)
    total, inner = rec.sum(), weighted(rec).sum()

    def influence() -> Floats:
        own, lost = _filled(lists), _per_user(weighted(rec) - weighted(rec - 1), lists)
        left = np.maximum(total - own, 1)
        return _centred((inner - lost) / left - np.log2(left), own > 0)

    return Statistic(np.log2(total) - inner / total, influence)


def _gini(lists: Ints, catalogue: int) -> Statistic:
    rec = tally(lists, catalogue)
    ordered = np.sort(rec)
    spread = (2 * np.arange(1, catalogue + 1) - catalogue - 1.0) @ ordered

    def influence() -> Floats:
        own = _filled(lists)
        lost = _per_user(2 * np.searchsorted(ordered, rec) + 1 - catalogue, lists)
        return _centred((lost - spread) / (catalogue * np.maximum(rec.sum() - own, 1)), own > 0)

    return Statistic(spread / (catalogue * rec.sum()), influence)


def _coverage(lists: Ints, catalogue: int) -> Statistic:
    rec = tally(lists, catalogue)

    def influence() -> Floats:
        """Leaving a user out loses the items that she alone gets, which overstates the variance.

        The variance equals the coverage that as many users again would add. Good and Toulmin's
        alternating sum over the items in 1, 2, 3… lists estimates that; here it is damped.
        """
        times = np.bincount(rec, minlength=5)[1:5]
        again = times @ np.array([15, -11, 5, -1]) / 16
        shrink = np.sqrt(np.clip(again / max(times[0], 1), 0.25, 1))
        return shrink * _centred(_per_user(rec == 1, lists), _filled(lists) > 0) / catalogue

    return Statistic(np.count_nonzero(rec) / catalogue, influence)


def measure(evidence: Evidence) -> Iterator[Measure]:
    if not evidence.lists:
        return
    folds = [statistics(lists, evidence.backdrops[0].catalogue) for lists in evidence.lists]
    size, users = evidence.lists[0].shape[1], evidence.headcounts["listed"]
    for name in (metric.name for metric in METRICS):
        if found := [fold[name] for fold in folds if name in fold]:
            top = {"hamming": 2 * size, "entropy": np.inf}.get(name, 1)
            yield Measure(name, "", _averaged(found, users[-1], evidence).within(0, top))
    filled = np.array([_filled(lists) for lists in evidence.lists])
    yield Measure("short_lists", "", Estimate(((filled > 0) & (filled < size)).any(axis=0).sum()))

    for g, label in enumerate(evidence.labels if evidence.level == "user" else ()):
        own = zip(evidence.lists, evidence.user_groups == g, strict=True)
        if found := [fold["mil"] for part in own if (fold := _overlap(*part))]:
            yield Measure("mil_within", label, _averaged(found, users[g], evidence).within(0, 1))


def _averaged(folds: list[Statistic], users: int, evidence: Evidence) -> Estimate:
    influence = np.mean([fold.influence() for fold in folds], axis=0)
    return evidence.resampler.linear(float(np.mean([f.value for f in folds])), influence, users)
