"""Divide the values of one attribute into named groups."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats, InputError, Ints, tally
from fairrec.data import names
from fairrec.data.coded import fold
from fairrec.data.dataset import Attribute
from fairrec.data.limits import MAX_GROUPS
from fairrec.data.spec import AttributeSpec
from fairrec.data.wording import count, some
from fairrec.sparse import Rows

Division = tuple[list[str], Ints]
"""The groups' labels, and an index into them for each value (-1 where it is missing)."""

FEW_NUMBERS = 10
"""Up to this many distinct numbers are taken as categories."""
TOP_SHARE = 0.2
"""By default, this share of the most popular items, or most active users, is one group."""
_TITLE_SHARE = 0.8
"""A column with more distinct values than this share of its items holds ids or titles."""
PROVIDERS = (
    "(item|product|book|track)?(seller|vendor|merchant|shop|store|supplier|provider|brand|artist"
    "|author|creator|publisher|studio|channel|owner|host)(id|no|key|code|name)?"
)
"""Columns of items that name providers. Whole numbers in them measure nothing."""


def divide(name: str, attribute: Attribute, spec: AttributeSpec) -> Division:
    """The groups of an attribute that has values. `divide_counts` divides those that have none."""
    values = attribute.values
    assert values is not None
    if attribute.merged_away and (attribute.merged_away > values.count() or values.nunique() < 2):
        raise InputError(
            f"{name!r} differs between the rows of {count(attribute.merged_away, 'repeated pair')} "
            "of user and item, and merging those rows removed it. To compare its groups, keep one "
            "row for each pair, or give the rows times so that the latest counts."
        )
    numeric = attribute.kind in ("number", "year")
    cut = spec.cuts or spec.quantiles
    if cut and not numeric:  # Codes such as 01 and 02 are categories, but can be cut.
        texts = [
            text for text in values.cat.categories if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text)
        ]
        if texts:
            raise InputError(
                f"{name!r} cannot be cut, because it holds text such as {some(texts, 3)}. "
                "Correct those cells, or group its values with merge."
            )
        values = values.astype(float)
    each_number = (
        holds_provider_ids(name, attribute) if spec.categories is None else spec.categories
    )
    as_categories = spec.merge or spec.label or each_number
    if cut or (numeric and not as_categories and values.nunique() > FEW_NUMBERS):
        return _cut(values.to_numpy(), spec, attribute.kind == "year")
    if numeric:
        codes, numbers = pd.factorize(values, sort=True)
        labels = [_number(number) for number in numbers]
    else:
        labels, codes = list(values.cat.categories), values.cat.codes.to_numpy()
    if spec.label:
        return _with_label(name, labels, codes, spec.label)
    return _merged(name, labels, codes, spec.merge) if spec.merge else (labels, codes)


def divide_counts(name: str, counts: Ints, size: int, spec: AttributeSpec) -> Division:
    """Popularity or activity. The first `size` counts set the quantiles, and ties stay together."""
    if spec.merge or spec.label or spec.categories:
        raise InputError(f"{name!r} is a count. Divide it with cuts or quantiles.")
    if spec.cuts:
        labels = _ranges(spec.cuts, True, "{} ratings or fewer", "{} ratings or more")
        return labels, np.searchsorted(spec.cuts, counts)
    fractions = spec.quantiles or (1 - TOP_SHARE,)
    word = "popular" if name == "popularity" else "active"
    labels = [
        f"least {word} {100 * fractions[0]:.3g}%",
        *(f"{name} {100 * low:.3g}–{100 * high:.3g}%" for low, high in pairwise(fractions)),
        f"most {word} {100 * (1 - fractions[-1]):.3g}%",
    ]
    return labels, np.searchsorted(_quantiles(counts[:size], fractions), counts)


def has_providers(name: str, attribute: Attribute) -> bool:
    """Whether a column of items has too many values for groups, yet is no id or title of theirs."""
    if (values := attribute.values) is None or attribute.level != "item":
        return False
    named = bool(names.matching(PROVIDERS, [name]))
    if attribute.kind != "category" and not holds_provider_ids(name, attribute):
        return False
    if not named and names.matching(names.PERSONAL, [name]):
        return False
    return MAX_GROUPS < values.nunique() <= values.count() * (1 if named else _TITLE_SHARE)


def holds_provider_ids(name: str, attribute: Attribute) -> bool:
    """Whether this is a column of whole numbers that name providers, as `seller_id` is."""
    if attribute.values is None or (attribute.level, attribute.kind) != ("item", "number"):
        return False
    return bool(names.matching(PROVIDERS, [name]) and (attribute.values.dropna() % 1 == 0).all())


def divide_by_size(provider: Ints, catalogue: int) -> Division:
    """Items by the size of their provider, in bands that hold about a third of them each.

    Some models and steps need two groups, so providers that are all of one size are halved.

    >>> divide_by_size(np.array([0, 1, 2, 2, 3, 3, 3, -1]), catalogue=8)[0]
    ['small providers, up to 2 items', 'large providers, 3 or more items']
    """
    counted = provider[:catalogue] if (provider[:catalogue] >= 0).any() else provider
    sizes = tally(counted, provider.max() + 1)
    known = sizes[counted[counted >= 0]]
    if known.min() == known.max():
        labels = [f"{half} half of the providers, by name" for half in ("first", "second")]
        return labels, np.where(provider < 0, -1, provider >= len(sizes) / 2)
    cuts = np.unique(_quantiles(known, (1 / 3, 2 / 3))).tolist()
    ranges = _ranges(cuts, True, "1" if cuts[0] == 1 else "up to {}", "{} or more")
    words = ("small", "medium", "large") if len(cuts) > 1 else ("small", "large")
    labels = [
        f"{word} providers, {size} item{'s' * (size != '1')}"
        for word, size in zip(words, ranges, strict=True)
    ]
    return labels, np.where(provider < 0, -1, np.searchsorted(cuts, sizes)[provider])


def divide_labels(attribute: Attribute, most: int) -> tuple[list[str], Rows]:
    """The `most` common labels of a multi-label attribute, and each cell's indices into them."""
    assert attribute.values is not None
    labels, cells = labels_of(attribute)[:most], attribute.values.cat
    found, cell = _split_labels(list(cells.categories))
    code = pc.index_in(fold(found), fold(pa.array(labels, pa.string()))).fill_null(-1).to_numpy()
    has = np.zeros((len(cells.categories) + 1, len(labels) + 1), dtype=bool)
    has[cell, code] = True
    owner, label = np.nonzero(has[cells.codes.to_numpy(), :-1])
    start = np.searchsorted(owner, np.arange(len(attribute.values) + 1))
    return labels, Rows(start, label.astype(np.int32))


def labels_of(attribute: Attribute) -> list[str]:
    """The labels in a multi-label attribute, most common first."""
    assert attribute.values is not None
    cells = attribute.values.dropna().astype("str")
    labels = cells.str.split("|").explode().str.strip().astype("str")
    totals = labels.groupby(fold(pa.array(labels)).to_numpy(False)).agg(["min", "size"])
    return list(filter(None, totals.sort_values("size", ascending=False, kind="stable")["min"]))


def _cut(values: Floats, spec: AttributeSpec, years: bool) -> Division:
    known = values[~np.isnan(values)]
    if not len(known):
        return [], np.full(len(values), -1)
    cuts = spec.cuts or np.unique(_quantiles(known, spec.quantiles or (0.5,))).tolist()
    ends = ("{} or earlier", "{} or later") if years else ("{} or less", "{} or more")
    labels = _ranges(cuts, bool((known % 1 == 0).all()), *ends)
    return labels, np.where(np.isnan(values), -1, np.searchsorted(cuts, values))


def _quantiles(values: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """Values to cut at. None is the highest, which would leave nothing above it."""
    cuts = np.quantile(values, fractions, method="inverted_cdf")
    lower = values[values < values.max()]
    return np.minimum(cuts, lower.max()) if len(lower) else cuts


def _ranges(cuts: Sequence[float], whole: bool, lowest: str, highest: str) -> list[str]:
    if not whole:
        middle = [f"over {_number(low)}, up to {_number(high)}" for low, high in pairwise(cuts)]
        return [f"up to {_number(cuts[0])}", *middle, f"over {_number(cuts[-1])}"]
    tops = [int(np.floor(cut)) for cut in cuts]
    middle = [f"{a + 1} to {b}" if a + 1 != b else str(b) for a, b in pairwise(tops)]
    return [lowest.format(tops[0]), *middle, highest.format(tops[-1] + 1)]


def _split_labels(cells: list[str]) -> tuple[pa.Array, Ints]:
    """The labels of all cells end to end, and the cell that each is from."""
    split = pc.split_pattern(pa.array(cells, pa.string()), "|")
    return pc.utf8_trim_whitespace(split.flatten()), split.value_parent_indices().to_numpy()


def _with_label(name: str, cells: list[str], codes: Ints, label: str) -> Division:
    found, cell = _split_labels(cells)
    hits = np.flatnonzero(pc.equal(fold(found), _fold(label)))
    if not len(hits):
        offer = some(found.unique().to_pylist())
        raise InputError(f"{name!r} has no label {label!r}. It has: {offer}.")
    lacks = np.ones(len(cells), dtype=np.int8)
    lacks[cell[hits]] = 0
    spelled = found[hits[0]].as_py()
    return [spelled, f"not {spelled}"], np.append(lacks, -1)[codes]


def _merged(
    name: str, labels: list[str], codes: Ints, merge: dict[str, tuple[str | int | float, ...]]
) -> Division:
    keys = fold(pa.array(labels, pa.string())).to_pylist()
    renames: dict[str, str] = {}
    for new, members in merge.items():
        for member in members:
            key = _fold(member if isinstance(member, str) else _number(member))
            if key not in keys:
                raise InputError(f"{name!r} has no value {member!r}. It has: {some(labels)}.")
            if renames.setdefault(key, new) != new:
                raise InputError(f"merge puts {member!r} into two groups. Keep it in one.")
    renames = {_fold(new): new for new in merge} | renames
    renamed = list(map(renames.get, keys, labels))
    order = list(dict.fromkeys([*merge, *renamed]))
    return order, np.append(pd.Index(order).get_indexer(renamed), -1)[codes]


def _fold(text: str) -> str:
    return str(fold(pa.array([text]))[0])


def _number(value: float) -> str:
    return f"{value:.15g}"
