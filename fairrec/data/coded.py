"""A column of text as its distinct values and a code for each row.

Rules then run on each distinct value once, inside Arrow, and the codes spread the result.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairrec.base import Flags, Ints


@dataclass(frozen=True)
class Coded:
    """`codes` index into `distinct`, and are -1 where a value is missing.

    >>> coded = Coded.of(pd.Series([7.0, None, 7.0, 8.0]))
    >>> coded.distinct.to_pylist(), coded.codes.tolist()
    (['7', '8'], [0, -1, 0, 1])
    """

    distinct: pa.Array
    codes: Ints

    @classmethod
    def of(cls, column: pd.Series | pa.ChunkedArray) -> Self:
        cells = as_arrow(column) if isinstance(column, pd.Series) else column
        encoded = cells.dictionary_encode()
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
        codes = encoded.indices.cast(pa.int32())
        codes = codes.fill_null(-1) if codes.null_count else codes
        return cls(as_text(encoded.dictionary), codes.to_numpy())

    def for_pandas(self) -> pd.arrays.ArrowExtensionArray:
        """Wrap the column for pandas, without decoding or copying it."""
        missing = self.codes < 0
        codes = pa.array(self.codes, mask=missing if missing.any() else None)
        return pd.arrays.ArrowExtensionArray(
            pa.DictionaryArray.from_arrays(codes, self.distinct, safe=False)
        )

    def renamed(self, values: pa.Array) -> Self:
        """Replace each distinct value with a new one. Equal values merge, and nulls are missing."""
        encoded = values.dictionary_encode()
        codes = self.codes
        if len(encoded.dictionary) < len(values):
            codes = self.spread(encoded.indices.fill_null(-1).to_numpy(), -1)
        return type(self)(encoded.dictionary, codes)

    def spread(self, values: np.ndarray, missing: float) -> np.ndarray:
        """Expand one value for each distinct value to one for each row."""
        return np.append(values, np.array(missing, dtype=values.dtype))[self.codes]

    def used(self) -> pa.Array:
        """Return the distinct values that some row has."""
        seen = np.zeros(len(self.distinct) + 1, dtype=bool)
        seen[self.codes] = True
        return self.distinct.filter(seen[:-1])


def as_arrow(column: pd.Series | pd.Index) -> pa.ChunkedArray:
    """Convert a pandas column to Arrow, with nulls for its missing values."""
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed types, or integers beyond 64 bits.
        cells = pa.array(column.astype("string"), from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def as_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast cells to text with all their digits, so 12345678901.0 is `12345678901`."""
    text = cells.cast(pa.string())
    if cells.type != pa.float64():
        return text
    whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
    return pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), text)


def matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> Flags:
    """Mark the values in which the regular expression is found."""
    return np.array(pc.match_substring_regex(text, pattern).fill_null(False), dtype=bool)


def fold(text: pa.Array) -> pa.Array:
    """Normalise categories for comparing: drop case, width, padding and a final full stop."""
    text = single_spaced(pc.utf8_lower(pc.utf8_normalize(text, "NFKC")))
    last_letter = pc.utf8_is_alpha(pc.utf8_slice_codeunits(text, -2, -1))
    stopped = pc.and_(pc.ends_with(text, "."), last_letter)
    return pc.if_else(stopped, pc.utf8_slice_codeunits(text, 0, -1), text)


def single_spaced(text: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(
        pc.replace_substring_regex(text, r"[\s\pZ]{2,}|[^\PZ ]|[\t\n]", " ")
    )
