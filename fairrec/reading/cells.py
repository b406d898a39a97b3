"""How cells spell numbers, dates, thumbs and missing values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Floats
from fairrec.data.coded import Coded, as_text, matches

MISSING = r"^(|\?|NULL|null|Null|nan|NaN|NaT|N/A|n/a|#N/A|<NA>|\\N|\(no genres listed\))$"
NO_NUMBER = (
    r"(?i)^([nk]\.? ?a\.?|none|nil|unknown|missing|-+|–|—|\.|#[a-z/0]+[!?]|[-+]?inf(inity)?)$"
)
"""These cells are missing among numbers and dates, and are values anywhere else."""

UP = "true|yes|y|t|up|thumbs?[ _-]?up|liked?|positive|recommended|👍"
DOWN = "false|no|n|f|down|thumbs?[ _-]?down|disliked?|negative|not recommended|👎"

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = (
    rf"(?i)^\d{{4}}[-/.]\d\d?[-/.]\d\d?([ T].*)?$|^\d\d?[-/. ]\d\d?([-/.]|, )\d{{4}}\b"
    rf"|^(\w{{3,9}},? )?(\d\d?[- ]{_MONTH}[- ,]+|{_MONTH}\.? \d\d?,? ([\d:]+ \S+ )?)\d{{4}}\b"
)


def coded(column: pa.ChunkedArray) -> Coded:
    """Encode a column as trimmed text, in which the marks for a missing value are missing."""
    return trimmed(Coded.of(column))


def trimmed(raw: Coded) -> Coded:
    return raw.renamed(without(pc.utf8_trim_whitespace(raw.distinct), MISSING))


def is_numeric(column: pa.ChunkedArray) -> bool:
    """True if the column has a numeric type, and so needs no parsing."""
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def sample(column: pa.ChunkedArray, size: int = 500) -> pa.Array:
    """Return the distinct values in a few stretches of a column, less the missing ones."""
    step = max(size, len(column) // 8)
    stretches = (column.slice(start, size) for start in range(0, len(column), step))
    chunks = [chunk for stretch in stretches for chunk in stretch.chunks]
    text = pc.utf8_trim_whitespace(as_text(pa.concat_arrays(chunks).unique())).unique()
    return without(text, f"{MISSING}|{NO_NUMBER}").drop_null()


def parse_numbers(text: pa.Array, decimal: str | None) -> Floats:
    """Parse text as floats, with NaN for the rest. With no decimal mark given, `1,234` is NaN."""
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "^[−–]", "-")
    marks = {".": ",", ",": ".", None: ""}[decimal] + " '’"
    grouped = matches(text, rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+(\{decimal or '.'}\d+)?$")
    if grouped.any():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
    if decimal == ",":
        text = pc.replace_substring(without(text, r"\."), ",", ".")
    return finite(pc.if_else(matches(text, _PLAIN), text, None))


def finite(numbers: pa.Array | pa.ChunkedArray) -> Floats:
    """Cast cells to floats, with NaN for null and for infinity."""
    values = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def without(text: pa.Array, pattern: str) -> pa.Array:
    """Replace each value that matches the pattern with null."""
    return pc.if_else(matches(text, pattern), None, text)
