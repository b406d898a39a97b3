"""Turn the other columns of every frame into attributes of users, items or ratings."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats, Ints, Level, tally
from fairrec.data import names
from fairrec.data.coded import Coded, fold, matches, single_spaced
from fairrec.data.dataset import Attribute, AttributeKind
from fairrec.data.frame import UNIX_SECONDS
from fairrec.data.limits import MAX_GROUPS
from fairrec.data.notes import Note, Public

_PIPED_SHARE = 0.05
"""If more of its distinct values than this hold a `|`, a column holds labels."""
_FEW_NAMES = 10
"""A column that is named like an id or a name still makes groups if it has this few values."""


class AttributeColumn(NamedTuple):
    """An attribute, and the file and column that it came from."""

    file: str
    name: str
    attribute: Attribute


@dataclass(frozen=True)
class Values:
    """A column as a code for each row, and the number or text that each code means."""

    kind: AttributeKind
    codes: Ints
    meanings: np.ndarray

    @classmethod
    def of(cls, name: str, column: pd.Series) -> Self:
        """Numbers, datetimes (as years), or text: categories, or labels with `|` between them."""
        if column.dtype.kind in "iufM":
            dated = column.dtype.kind == "M"
            numbers = (column.dt.year if dated else column).to_numpy(np.float64, na_value=np.nan)
            codes, distinct = pd.factorize(numbers)
            years = re.search(r"year(?!s|ly)", name.lower()) and (distinct > 1000).any()
            return cls("year" if dated or years else "number", codes.astype(np.int32), distinct)
        coded = Coded.of(column)
        several = matches(coded.distinct, r"\|").sum() > _PIPED_SHARE * len(coded.distinct)
        return cls("labels" if several else "category", *_commonest_spellings(coded))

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
        personal = seen > _FEW_NAMES and names.matching(names.PERSONAL, [name])
        return Attribute(
            level, self.kind, series, suggested=bool(seen > 1 and few and not personal)
        )


def years_in_titles(titles: Attribute) -> Attribute | None:
    """The year of `Heat (1995)`, if most of the titles carry one."""
    assert titles.values is not None
    text = pa.array(titles.values.astype("str"))
    years = find_years(text, r".*\((?P<year>(?:1[89]|20)\d\d)\)")
    dated = np.isfinite(years).sum() > titles.values.count() / 2
    return Attribute("item", "year", pd.Series(years)) if dated else None


def years_of_times(times: Floats) -> Attribute | None:
    """The year of each rating, if the times are Unix seconds."""
    earliest, latest = UNIX_SECONDS
    if not earliest < np.fmax.reduce(times) < latest:
        return None
    starts = np.arange("1900", "2300", dtype="datetime64[Y]").astype("datetime64[s]").astype(float)
    years = np.searchsorted(starts, times, side="right").astype(np.float32)
    years += 1899
    years[np.isnan(times)] = np.nan
    varies = np.fmin.reduce(years) < np.fmax.reduce(years)
    return Attribute("rating", "year", pd.Series(years, copy=False), suggested=bool(varies))


def find_years(text: pa.Array, pattern: str) -> Floats:
    """What the pattern's group `year` matches in each value, or NaN."""
    years = pc.struct_field(pc.extract_regex(text, pattern), "year")
    return np.array(years.cast(pa.float64()).fill_null(np.nan))


def gather(owner: Ints, codes: Ints, size: int) -> tuple[Ints, Ints]:
    """The code of each of `size` owners, from rows; and the owners whose rows conflict."""
    known = (owner >= 0) & (codes >= 0)
    owner, codes = owner[known], codes[known]
    gathered = np.full(size, -1, dtype=np.int32)
    gathered[owner] = codes
    conflicting = np.unique(owner[gathered[owner] != codes])
    gathered[conflicting] = -1
    return gathered, conflicting


def by_name(found: list[AttributeColumn], notes: list[Note]) -> dict[str, AttributeColumn]:
    """Names that clash take their level in front or, within one level, their file."""
    taken = Counter(name.casefold() for _, name, _ in found)
    twins = Counter((name.casefold(), a.level) for _, name, a in found if a.values is not None)
    named: dict[str, AttributeColumn] = {}
    for column in found:
        file, name, attribute = column
        unique = name
        if attribute.values is not None and taken[name.casefold()] > 1:
            same_level = twins[name.casefold(), attribute.level] > 1
            unique = f"{PurePath(file).stem if same_level else attribute.level}_{name}"
        while unique in named:
            unique += "_"
        if unique != name:
            note = Note(
                "column {!r} is offered as {!r}, as its name is taken.",
                Public(name),
                Public(unique),
            )
            notes.append(note.about(file))
        named[unique] = column
    return named


def _commonest_spellings(coded: Coded) -> tuple[Ints, np.ndarray]:
    """Values that fold alike become one, under their most common spelling."""
    text = coded.distinct
    rows = tally(coded.codes, len(text))
    spellings = pa.table({"text": single_spaced(pc.utf8_normalize(text, "NFC")), "rows": rows})
    keys = fold(text)
    folded = coded.renamed(keys)
    if len(folded.distinct) < len(text):
        order = pc.sort_indices(spellings, [("rows", "descending"), ("text", "ascending")])
        spellings = spellings.take(order.take(pc.index_in(folded.distinct, keys.take(order))))
    return folded.codes.astype(np.int32, copy=False), spellings["text"].to_numpy()
