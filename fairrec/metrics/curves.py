"""The small tables behind the charts. Their size does not grow with the data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairrec.base import Floats, Ints
from fairrec.metrics.concentration import lorenz_curve
from fairrec.metrics.content import content_table
from fairrec.metrics.grouping import Grouped
from fairrec.metrics.independence import mutual_information
from fairrec.metrics.list_set import ListSetMetric, whole
from fairrec.metrics.providers import provider_lorenz, providers
from fairrec.metrics.scores import GroupedScores

HISTOGRAM_BINS = 120
OUTLIERS = 500
"""One score in so many, at either end, is left out of the histogram's range."""
LORENZ_POINTS = np.r_[np.arange(0, 180, 4), np.arange(180, 201)] / 200
"""They lie closer in the top tenth, where the curve bends."""


def _top_counts(compared: GroupedScores, k: Ints) -> Floats:
    """Count each group's pairs among the k highest, as groups × k. A tie is shared evenly."""
    score = compared.scores.score
    cut = len(score) - k
    first, last = (np.searchsorted(score, score[cut], side) for side in ("left", "right"))
    before, through = compared.below(first), compared.below(last)
    return compared.sizes[:, None] - through + (through - before) * (last - cut) / (last - first)


def top_k(grouped: Grouped) -> pd.DataFrame | None:
    """Tabulate each group's share, MI and CVS among the k highest pooled pairs, for rising k.

    A group's CVS sets it against all the others.
    """
    if (compared := grouped.scores) is None:
        return None
    total, sizes = len(compared.scores), compared.sizes[:, None]
    round_numbers = np.outer(10 ** np.arange(9), [1, 1.5, 2, 3, 4, 5, 7]).ravel()
    k = np.r_[round_numbers, np.linspace(1, total, 81), total - compared.furthest_cut()].round()
    k = np.unique(k[k <= total]).astype(np.int64)
    top = _top_counts(compared, k)
    labels = np.array(compared.labels, dtype=object)
    columns = {
        "k": np.tile(k, len(labels)),
        "group": np.repeat(labels, len(k)),
        "share": (top / k).ravel(),
        "mi": np.tile(mutual_information((top / sizes).T, compared.sizes / total), len(labels)),
        "cvs": (top / sizes - (k - top) / (total - sizes)).ravel(),
    }
    return pd.DataFrame(columns)


def histogram(grouped: Grouped) -> pd.DataFrame | None:
    """Each group's share of pairs in equal bins. The end bins take in the far outliers."""
    if (compared := grouped.comparable_scores) is None:
        return None
    score = compared.scores.score
    low, high = float(score[len(score) // OUTLIERS]), float(score[-1 - len(score) // OUTLIERS])
    if low >= 0 and high <= 1 and high - low > 0.25:  # they look like probabilities
        low, high = 0, 1
    edges = np.linspace(low, high if high > low else low + 1, HISTOGRAM_BINS + 1)
    cuts = np.r_[0, np.searchsorted(score, edges[1:-1].astype(score.dtype), "right"), len(score)]
    cdf = compared.below(cuts) / compared.sizes[:, None]
    labels = np.array(compared.labels, dtype=object)
    columns = {
        "group": np.repeat(labels, HISTOGRAM_BINS),
        "from": np.tile(edges[:-1], len(labels)),
        "to": np.tile(edges[1:], len(labels)),
        "share": np.diff(cdf).ravel(),
        "cdf": cdf[:, 1:].ravel(),
    }
    return pd.DataFrame(columns)


def pairs(grouped: Grouped) -> pd.DataFrame | None:
    """KS and the area between CDFs for each pair of groups, the worst pair first."""
    if (compared := grouped.comparable_scores) is None:
        return None
    labels = np.array(compared.labels, dtype=object)
    (widest, area), (first, second) = compared.distances, np.triu_indices(len(labels), 1)
    columns = {"group": labels[first], "other": labels[second]}
    table = pd.DataFrame(columns | {"ks": widest[first, second], "cdf_area": area[first, second]})
    return table.sort_values("ks", ascending=False, kind="stable", ignore_index=True)


def by_size(metrics: Sequence[ListSetMetric], grouped: Grouped) -> pd.DataFrame | None:
    """The diversity of the lists' first 1, 2, … places."""
    if not (folds := grouped.output.folds):
        return None
    rows = []
    sizes = np.unique(np.linspace(1, folds[0][0].size, 10).round().astype(int))
    for lists, context in folds:
        for size, tops in zip(sizes, whole(lists, context.catalogue).tops(sizes), strict=True):
            found = {metric.name: metric.statistic(tops) for metric in metrics}
            values = {name: statistic.value for name, statistic in found.items() if statistic}
            rows.append({"size": size, "full_lists": tops.full.sum()} | values)
    return pd.DataFrame(rows).groupby("size", as_index=False).mean()


def lorenz(grouped: Grouped) -> pd.DataFrame | None:
    """The share of recommendations that goes to the least recommended share of the catalogue."""
    output, catalogue = grouped.output, grouped.output.contexts[0].catalogue
    if not output.lists or not catalogue:
        return None
    counts = (whole(lists, catalogue).counts[:catalogue] for lists in output.lists)
    curve = np.mean([lorenz_curve(fold, LORENZ_POINTS) for fold in counts], axis=0)
    return pd.DataFrame({"items": LORENZ_POINTS, "recommendations": curve})


def curves(grouped: Grouped, of_all_lists: Sequence[ListSetMetric]) -> dict[str, pd.DataFrame]:
    """Make every table that this system and grouping define, by name."""
    tables = {
        "top_k": top_k(grouped),
        "histogram": histogram(grouped),
        "pairs": pairs(grouped),
        "by_size": by_size(of_all_lists, grouped),
        "lorenz": lorenz(grouped),
        "provider_lorenz": provider_lorenz(grouped),
        "providers": providers(grouped),
        "content": content_table(grouped),
    }
    return {name: table for name, table in tables.items() if table is not None}
