"""The parts of an audit spec that say which files to read, how, and which groups to compare."""

from itertools import pairwise
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from fairrec.base import Settings

Repeats = Literal["latest", "mean", "max", "sum"]
Side = Literal["user", "item"]
OutputKind = Literal["lists", "scores"]


class OutputSpec(NamedTuple):
    """Where one system's own output is: a file, what it holds, and which of its rows count."""

    file: str
    kind: OutputKind
    where: tuple[tuple[str, str], ...] = ()
    """Pairs of a column and the value that it must have."""


class Reading(Settings):
    """How one file is read. What is left out is guessed; "" for a column says there is none."""

    encoding: str | None = None
    separator: str | None = Field(None, min_length=1, max_length=4)
    header: bool | None = None
    skip_rows: int | None = Field(None, ge=0)
    skip_bad_rows: bool | None = None
    """Leave out, and count, the lines that have too few or too many cells."""
    sheet: str | None = None

    layout: Literal["rows", "per_user"] | None = None
    """A row for each user–item pair, or a row for each user with all her items."""
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    zero_is_rating: bool | None = None
    """Take 0 as the lowest rating without asking, even if it is the most common value."""
    keep_stray_text: bool | None = None
    """Read an attribute with a little text among its numbers as categories, and not as gaps."""
    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None
    rank: str | None = None
    score: str | None = None
    title: str | None = None
    request: str | None = None
    click: str | None = None
    log: bool | None = None
    """Whether a file of lists has a list for each request, and not just one for each user."""


class DataSpec(Settings):
    """The `[data]` table."""

    ratings: str | None = None
    users: str | tuple[str, ...] | None = None
    items: str | tuple[str, ...] | None = None
    heldout: str | None = None

    relevant_from: float | None = None
    feedback: Literal["explicit", "implicit"] | None = None
    unrated: tuple[float, ...] | None = None
    """Values of the rating column that stand for "no rating"."""
    repeats: Repeats | None = None
    """How the rows of a repeated user–item pair become one."""
    min_match: float = Field(0.5, ge=0, le=1)
    """A join that finds a smaller share of the ids stops the audit."""
    reading: dict[str, Reading] = Field(default_factory=dict)

    def attribute_files(self, side: Side) -> tuple[str, ...]:
        names = (self.users if side == "user" else self.items) or ()
        return (names,) if isinstance(names, str) else names

    def files(self) -> list[str]:
        """Every file that is named, once each."""
        attributes = self.attribute_files("user") + self.attribute_files("item")
        return list(dict.fromkeys(filter(None, [self.ratings, *attributes, self.heldout])))


class AttributeSpec(Settings):
    """One `[[attribute]]` table: a column, and at most one way to divide it."""

    column: str = Field(min_length=1)
    cuts: tuple[float, ...] | None = None
    """Each cut closes the lower group."""
    quantiles: tuple[float, ...] | None = None
    merge: dict[str, tuple[str | int | float, ...]] | None = None
    """A new name for each set of values. Other values keep their own groups."""
    label: str | None = None
    """One label of a multi-label cell: those that have it, against the rest."""
    categories: bool | None = None
    """True makes a group of each distinct number, however many there are.

    False reads nothing into a column: numbers are no providers' ids, and a cell is not split into
    its labels.
    """
    only: str | None = None
    """One of the groups, against everyone else. With several attributes, their intersection."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = [self.cuts, self.quantiles, self.label, self.merge or self.categories]
        if sum(map(bool, ways)) > 1:
            raise ValueError("give only one of cuts, quantiles, label, and merge or categories")
        if any(a >= b for a, b in pairwise(self.cuts or self.quantiles or ())):
            raise ValueError("cuts and quantiles must be in rising order, with no repeats")
        if not all(0 < fraction < 1 for fraction in self.quantiles or ()):
            raise ValueError("quantiles are fractions between 0 and 1, such as 0.5")
        return self
