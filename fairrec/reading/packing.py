"""Lists that were written into one cell: `1|2|3`, `1 2 3`, `['a', 'b']`, `[(1, 0.9), (2, 0.8)]`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import InputError
from fairrec.data import names
from fairrec.data.coded import as_text, matches
from fairrec.reading import contents
from fairrec.reading.cells import MISSING, sample

_BRACKETED = r"(?s)^(?:\w*\()?[\[{](.*?)[\]}](?:,[^\]]*)?\)?$|^\(([^()]*)\)$"
_PAIR = r"""[(\[{]\s*['"]?([^,'"]+?)['"]?\s*,\s*([-+\d.eE]+|-?inf)\s*[)\]}]"""
_RECORD = (
    r"""(?:Row\(|\{)\s*['"]?\w+['"]?\s*[:=]\s*['"]?([^,'"]+?)['"]?\s*,\s*"""
    r"""['"]?\w*(?i:score|rating|prediction)['"]?\s*[:=]\s*([-+\d.eE]+)\s*[)}]"""
)
_SCORED = r"^(?P<item>.+?)['\"]?: ?(?P<score>-?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|inf))$"
_DELIMITERS = (r"""['"]\s*,?\s*['"]""", r"\s*\|\s*", r"\s*;\s*", r"\s*,\s*", r"\s+")


def is_packed(name: str, column: pa.ChunkedArray, user: pa.ChunkedArray) -> bool:
    """Whether cells hold lists, and not titles or ids that happen to have a space or a comma."""
    text = sample(column)
    if not len(text) or column.type != pa.string():
        return False
    if matches(text, _BRACKETED).all():
        return True
    lists = _split(text)
    sizes = pc.list_value_length(lists).to_numpy()
    plural = bool(names.matching(names.LISTS, [names.leaf(name)]))
    piped = matches(text, r"\|").mean()
    if sizes.max() < 2:
        return False
    if piped and (plural or names.leaf(name) != name):
        return True
    if not _are_alike(lists):
        likely = plural or (piped > 0.5 and _start_differently(lists))
        return bool(likely) and contents.is_distinct(user)
    thousands = sizes.max() == 2 and matches(text, r"^\d{1,3}([, ]\d{3})?$").all()
    return plural or (not thousands and contents.is_distinct(user))


def split(file: str, column: pa.ChunkedArray) -> pa.ListArray:
    """Each cell's members. An empty or a missing cell has none."""
    lists = _split(pc.utf8_trim_whitespace(as_text(column).fill_null("")).combine_chunks())
    if pc.any(pc.equal(lists.flatten(), "...")).as_py():
        raise InputError(f"{file} has lists that were cut short with '...'. Export them in full.")
    if matches(lists.flatten()[:1000], r"""['"]: |^Row\(""").any() and unpaired(lists)[1] is None:
        raise InputError(
            f"{file} has records written as text inside its cells. Export it as JSON lines or "
            "Parquet, or with a row for each user–item pair."
        )
    return lists


def unpaired(lists: pa.ListArray) -> tuple[pa.ListArray, pa.ListArray | None]:
    """The items, and their scores if every member is `item:score`."""
    members = lists.flatten()
    if not matches(members[:1000], _SCORED).all():
        return lists, None
    found = pc.extract_regex(members, _SCORED)
    if found.null_count or not len(found):
        return lists, None
    items, scores = (pa.ListArray.from_arrays(lists.offsets, part) for part in found.flatten())
    # In `spotify:track:42`, the number is a part of the id.
    prefixed = len(items.flatten().unique()) * 2 <= np.diff(lists.offsets).max()
    return (lists, None) if prefixed else (items, scores)


def _split(text: pa.Array) -> pa.ListArray:
    text = pc.replace_substring_regex(text, r"np\.\w+\(([^)]*)\)", r"\1")
    text = pc.replace_substring_regex(text, _BRACKETED, r"\1\2")
    if matches(text, r"^\s*([(\[{]|Row\()").any():
        text = pc.replace_substring_regex(text, _RECORD, r"\1:\2")
        text = pc.replace_substring_regex(text, _PAIR, r"\1:\2")
    text = pc.utf8_rtrim(pc.utf8_trim_whitespace(text), ";,")
    text = pc.if_else(matches(text, MISSING), None, text)
    delimiter = next((d for d in _DELIMITERS if matches(text, d).any()), _DELIMITERS[1])
    lists = pc.split_pattern_regex(text, delimiter).fill_null([])
    return pa.ListArray.from_arrays(lists.offsets, pc.utf8_trim(lists.flatten(), "'\""))


def _are_alike(lists: pa.ListArray) -> bool:
    """Whether the members are ids, and the first of a list looks like those after it."""
    members = lists.flatten()
    first = np.diff(lists.value_parent_indices().to_numpy(), prepend=-1) > 0
    shapes = pc.replace_substring_regex(members, r"[\pL\d]*\d[\pL\d]*", "0")
    shared = pc.is_in(shapes.filter(first), shapes.filter(~first))
    ids = matches(members, r"^\S*\d\S*$").all() and pc.mean(shared).as_py() > 0.5
    return bool(ids) and _start_differently(lists)


def _start_differently(lists: pa.ListArray) -> bool:
    """Distinct cells that all start alike, as `v1|101|0` does, are ids with a prefix."""
    return len(lists) == 1 or len(pc.list_slice(lists, 0, 1).flatten().unique()) > 1
