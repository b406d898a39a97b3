"""Turn the other columns of every file into attributes of users, items or ratings."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats, Ints, Level, tally
from fairrec.data import names
from fairrec.data.dataset import Attribute
from fairrec.data.limits import MAX_GROUPS
from fairrec.data.spec import Reading
from fairrec.reading import values
from fairrec.reading.tables import Table
from fairrec.reading.values import Coded, matches

Kind = Literal["category", "labels", "number", "year"]
Owners = dict[Level, tuple[Ints, int]]
"""For users and for items: the index of each rating, and how many there are."""

_LABELS = ".*(genres?|tags|categories|labels|keywords|cuisines|topics)"
_NO_GROUPS = "(.*id|.*url|zip(code)?|postcode|fax|phone|email|address|(.*name|.*title))"


class Offer(NamedTuple):
    """An attribute, and where it came from."""

    file: str
    name: str
    attribute: Attribute


@dataclass(frozen=True)
class Column:
    """A column with its meaning: numbers, or else text, for each code."""

    kind: Kind
    codes: Ints
    meanings: np.ndarray

    def attribute(self, name: str, level: Level, codes: Ints) -> Attribute:
        """The attribute that has these codes of the column, one for each user, item or rating."""
        if self.kind in ("number", "year"):
            series = pd.Series(np.append(self.meanings, np.nan)[codes])
        else:
            order = np.argsort(self.meanings)
            places = np.append(np.argsort(order), -1)[codes]
            categories = pd.Index(self.meanings[order], dtype="str")
            series = pd.Series(pd.Categorical.from_codes(places, categories))
        seen = np.count_nonzero(tally(codes))
        few = self.kind != "category" or seen <= min(MAX_GROUPS, max(2, len(codes) / 2))
        fit = seen > 1 and few and (seen <= 10 or not names.matching(_NO_GROUPS, [name]))
        return Attribute(level, self.kind, series, suggested=bool(fit))

    def owned(self, name: str, codes: Ints, owners: Owners) -> Attribute:
        """From a code for each rating: the users' if each has one value, or else the items'."""
        for level, (owner, size) in owners.items():
            gathered, torn = gather(owner, codes, size)
            if not len(torn) and (gathered >= 0).sum() < (codes >= 0).sum():
                return self.attribute(name, level, gathered)
        return self.attribute(name, "rating", codes)


def read_column(
    table: Table, name: str, cells: pa.ChunkedArray, reading: Reading, notes: list[str]
) -> Column:
    """Numbers, dates (as years), labels, or categories that ignore case and padding."""
    coded = Coded.of(cells)
    text = coded.distinct
    present = ~matches(text, values.NO_NUMBER)
    numbers = values.parse_numbers(text, reading.decimal)
    doubtful = values.is_doubtful(text, table, reading.decimal)
    numeric = np.isfinite(numbers) & ~doubtful
    if present.any() and numeric[present].all() and not matches(text, r"^0\d|^\d{16}").any():
        years = re.search(r"year(?!s|ly)", name.lower()) and np.nanmax(numbers) > 1000
        return _numeric("year" if years else "number", coded, numbers)
    if present.any() and matches(text, values.DATE)[present].all():
        return _numeric("year", coded, _years(text, r"(?:^|[-/., ])(?P<year>[12]\d{3})\b"))
    odd = (present & ~numeric).sum()
    nearly = (numeric | doubtful).sum() > 0.8 * present.sum()
    if odd and nearly and not names.matching(_NO_GROUPS, [name]):
        notes.append(
            f"{table.name}: column {name!r} is read as categories, since {odd:,} of its values "
            "are not clearly numbers."
        )

    if names.matching(_LABELS, [name]) and not matches(text, r"\|").any():
        text = pc.replace_substring_regex(text, r"""^\[['"]?|['"]?\]$""", "")
        text = pc.replace_substring_regex(text, r"""['"]?\s*[,;]\s*['"]?""", "|")
    kind: Kind = "labels" if matches(text, r"\|").sum() > 0.05 * len(text) else "category"
    return _textual(kind, coded, text)


def fold(text: pa.Array) -> pa.Array:
    """What is left of a category without its case, width, padding and final full stop."""
    text = pc.utf8_lower(pc.utf8_normalize(text, "NFKC"))
    return pc.replace_substring_regex(_spaced(text), r"(\pL)\.$", r"\1")


def years_in_titles(titles: Attribute) -> Attribute | None:
    """The year of `Heat (1995)`, if most of the titles carry one."""
    assert titles.values is not None
    text = pa.array(titles.values.astype("str"))
    years = _years(text, r".*\((?P<year>(?:1[89]|20)\d\d)\)")
    dated = np.isfinite(years).sum() > titles.values.count() / 2
    return Attribute("item", "year", pd.Series(years)) if dated else None


def years_of_times(times: Floats) -> Attribute | None:
    """The year of each rating, if the times are Unix seconds."""
    if not 1e8 < np.fmax.reduce(times) < 1e10:
        return None
    starts = np.arange("1900", "2300", dtype="datetime64[Y]").astype("datetime64[s]").astype(float)
    years = np.searchsorted(starts, times, side="right").astype(np.float32)
    years += 1899
    years[np.isnan(times)] = np.nan
    varies = np.fmin.reduce(years) < np.fmax.reduce(years)
    return Attribute("rating", "year", pd.Series(years, copy=False), suggested=bool(varies))


def gather(owner: Ints, codes: Ints, size: int) -> tuple[Ints, Ints]:
    """The code of each of `size` owners, from rows; and the owners whose rows disagree."""
    known = (owner >= 0) & (codes >= 0)
    owner, codes = owner[known], codes[known]
    gathered = np.full(size, -1, dtype=np.int32)
    gathered[owner] = codes
    torn = np.unique(owner[gathered[owner] != codes])
    gathered[torn] = -1
    return gathered, torn


def by_name(found: list[Offer], notes: list[str]) -> dict[str, Attribute]:
    """Names that clash take their level in front or, within one level, their file."""
    taken = Counter(name.casefold() for _, name, _ in found)
    twins = Counter((name.casefold(), a.level) for _, name, a in found if a.values is not None)
    attributes: dict[str, Attribute] = {}
    for file, name, attribute in found:
        unique = name
        if attribute.values is not None and taken[name.casefold()] > 1:
            same_level = twins[name.casefold(), attribute.level] > 1
            unique = f"{PurePath(file).stem if same_level else attribute.level}_{name}"
        while unique in attributes:
            unique += "_"
        if unique != name:
            notes.append(f"{file}: column {name!r} is offered as {unique!r}, as its name is taken.")
        attributes[unique] = attribute
    return attributes


def _numeric(kind: Kind, coded: Coded, numbers: Floats) -> Column:
    codes, distinct = pd.factorize(numbers)
    return Column(kind, coded.spread(codes.astype(np.int32), -1), distinct)


def _textual(kind: Kind, coded: Coded, text: pa.Array) -> Column:
    """Values that fold alike become one, under their most common spelling."""
    rows = tally(coded.codes, len(text))
    spellings = pa.table({"text": _spaced(pc.utf8_normalize(text, "NFC")), "rows": rows})
    keys = fold(text)
    folded = coded.renamed(keys)
    if len(folded.distinct) < len(text):
        order = pc.sort_indices(spellings, [("rows", "descending"), ("text", "ascending")])
        spellings = spellings.take(order.take(pc.index_in(folded.distinct, keys.take(order))))
    return Column(kind, folded.codes, spellings["text"].to_numpy())


def _spaced(text: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(
        pc.replace_substring_regex(text, r"[\s\pZ]{2,}|[^\PZ ]|[\t\n]", " ")
    )


def _years(text: pa.Array, pattern: str) -> Floats:
    years = pc.struct_field(pc.extract_regex(text, pattern), "year")
    return np.array(years.cast(pa.float64()).fill_null(np.nan))
