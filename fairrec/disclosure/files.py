"""A public result names its files, but does not say where they lie on the owner's machine."""

from collections.abc import Iterable
from pathlib import PureWindowsPath

from fairrec.data.wording import free_name

_CONTAINERS = (".zip", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
"""A path can lead on into one of these, to a member or a sheet."""


def short_names(paths: Iterable[str], left_out: Iterable[str] = ()) -> dict[str, str]:
    """Give each path the name of its file, numbered if two files have the same.

    A DataFrame is called after the first system that reads it, which may be one that is `left_out`.

    >>> [*short_names(["/home/a/v1/top.csv", "v2/top.csv", "C:\\\\b\\\\book.xlsx/Users"]).values()]
    ['top.csv', 'top (2).csv', 'book.xlsx/Users']
    """
    names: dict[str, str] = {}
    neutral = {f"{system}.{kind}": kind for system in left_out for kind in ("lists", "scores")}
    for path in dict.fromkeys(paths):
        parts = PureWindowsPath(path).parts or (path,)  # this kind splits at either slash
        inside = (n for n, part in enumerate(parts) if part.lower().endswith(_CONTAINERS))
        name = neutral.get(path) or "/".join(parts[next(inside, len(parts) - 1) :])
        ending = PureWindowsPath(name).suffix
        names[path] = free_name(name.removesuffix(ending), names.values(), ending, longest=255)
    return names
