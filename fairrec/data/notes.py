"""Notes say what was missing, merged, left out or assumed. They hold data, and are worded last.

A note is a template and its values. The type of each value tells the disclosure policy whether the
note may be passed on. A value of any other type, such as a quoted cell, keeps it for the owner.

>>> str(Note("{}: left out {} with no {}.", File("a/b.csv"), Count(1200, "row"), Public("user")))
'a/b.csv: left out 1,200 rows with no user.'
"""

from dataclasses import dataclass
from typing import Any, LiteralString, SupportsInt

from fairrec.data.wording import count


@dataclass(frozen=True)
class Public:
    """A value that anyone may read: a setting, a column's name, or fairrec's own words."""

    value: object

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Figure:
    """A number or fact from users' rows. It is passed on only if nobody is left out.

    A note that one person's rows can cause should have one, even if its template shows none.
    """

    value: Any

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)


@dataclass(frozen=True)
class Count(Figure):
    """A figure that counts rows, people or the like. With no number it reads as “Some rows”."""

    value: SupportsInt | None
    noun: str

    def __format__(self, spec: str) -> str:
        return f"Some {self.noun}s" if self.value is None else count(self.value, self.noun)


@dataclass(frozen=True, init=False)
class File:
    """The paths of one or more files. Only their names are passed on, without the folders."""

    paths: tuple[str, ...]

    def __init__(self, *paths: str) -> None:
        object.__setattr__(self, "paths", tuple(dict.fromkeys(paths)))

    def __str__(self) -> str:
        return " and ".join(self.paths)


@dataclass(frozen=True, init=False)
class Note:
    """A template for `str.format`, and its values, which may be notes too. `str` words it.

    The template is always passed on, so it must be literal text with no data in it.
    """

    template: LiteralString
    values: tuple[object, ...]

    def __init__(self, template: LiteralString, *values: object) -> None:
        object.__setattr__(self, "template", template)
        object.__setattr__(self, "values", values)

    def __str__(self) -> str:
        return self.template.format(*self.values)

    def about(self, *paths: str) -> "Note":
        """Return this note led by the name of its file."""
        continued = Note(self.template[:1].lower() + self.template[1:], *self.values)
        return Note("{}: {}", File(*paths), continued)

    def uncounted(self) -> "Note":
        """Return this note with “Some” in place of its counts."""
        vague = (Count(None, x.noun) if isinstance(x, Count) else x for x in self.values)
        return Note(self.template, *vague)
