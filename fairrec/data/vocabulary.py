"""Number values in the order in which they first arrive, a part of a log at a time.

Values are told apart by a 64-bit hash. Among ten million of them, the chance that any two are
taken for one is three in a million.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairrec.base import Ints
from fairrec.compute import kernel
from fairrec.data.coded import Coded, as_text
from fairrec.sparse import count_each

Hashes = NDArray[np.uint64]

_DIGITS, _ZERO = 18, ord("0")
_AT_ONCE = 512


def hashed(ids: pa.ChunkedArray) -> Hashes:
    """Hash text or numbers, alike in every process. 7 hashes like `7`, and a null is 0."""
    if (numbers := _plain_numbers(ids)) is None:
        return np.concatenate([_of_text(chunk) for chunk in as_text(ids).chunks])
    hashes = np.empty(len(numbers), np.uint64)
    _hash_numbers(numbers, hashes)
    return hashes


def _plain_numbers(ids: pa.ChunkedArray) -> Hashes | None:
    """Return the ids as integers if `_hash_text` would treat them all as such, or else None."""
    if not pa.types.is_integer(ids.type) or ids.null_count or not len(ids):
        return None
    numbers = ids.to_numpy().astype(np.int64, copy=False).view(np.uint64)  # a negative one is huge
    return numbers if numbers.max() < 10**_DIGITS else None


def _of_text(ids: pa.Array) -> Hashes:
    text, hashes = ids.fill_null("") if ids.null_count else ids, np.empty(len(ids), np.uint64)
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    _hash_text(ends, np.frombuffer(data or b"", np.uint8), hashes)
    return hashes


def combined(first: Hashes, second: np.ndarray) -> Hashes:
    """Hash each pair of values. `second` may hold any 64-bit values."""
    hashes = np.empty(len(first), np.uint64)
    _hash_pairs(first, second.view(np.uint64), hashes)
    return hashes


class Vocabulary:
    """
    >>> known = Vocabulary()
    >>> known.add(hashed(pa.chunked_array([["b", "a", "b"]])))[0].tolist()
    [0, 1, 0]
    >>> codes, new = known.add(hashed(pa.chunked_array([["a", "c"]])))
    >>> codes.tolist(), new.tolist()
    ([1, 2], [1])
    """

    def __init__(self) -> None:
        self.size = 0
        self._hashes = np.empty(0, np.uint64)
        self._table = np.empty(0, np.int32)

    def add(self, hashes: Hashes) -> tuple[Ints, Ints]:
        """Return each hash's code, and where in `hashes` each new code first occurs."""
        if self.size + len(hashes) > len(self._hashes):
            room = 1 << (self.size + len(hashes)).bit_length()
            known, self.size = self._hashes[: self.size], 0
            self._hashes, self._table = np.empty(room, np.uint64), np.full(2 * room, -1, np.int32)
            self.add(known)
        codes, new = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
        added = _look_up(hashes, self._hashes, self.size, self._table, codes, new)
        self.size += added
        return codes, new[:added]


class Hashed(NamedTuple):
    """A column of ids, as `values` and their `hashes`."""

    values: pa.ChunkedArray
    hashes: Hashes
    codes: Ints | None
    """Each row's place in `values`, or -1 for a null. None if `values` has one for each row."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Self:
        """Hash every row, or only the distinct values if the column is encoded or has nulls."""
        if not pa.types.is_dictionary(column.type) and not column.null_count:
            return cls(column, hashed(column), None)
        coded = Coded.of(column)
        is_used = count_each(coded.codes, len(coded.distinct) + 1)[:-1] > 0  # nulls count last
        if not is_used.all():  # A dictionary can hold more than its rows do.
            coded = coded.renamed(pc.if_else(is_used, coded.distinct, None))
        return cls(pa.chunked_array([coded.distinct]), _of_text(coded.distinct), coded.codes)

    def spread(self, per_value: np.ndarray, null: int) -> np.ndarray:
        """Expand one entry for each of `values` to one for each row."""
        if self.codes is None:
            return per_value
        rows = np.empty(len(self.codes), per_value.dtype)
        _take(np.append(per_value, per_value.dtype.type(null)), self.codes, rows)
        return rows

    def each(self) -> Hashes:
        return self.spread(self.hashes, 0)


class TextVocabulary:
    """Numbers ids in the order in which they first arrive, and keeps their text."""

    def __init__(self) -> None:
        self._known, self._text = Vocabulary(), [pa.array([], pa.string())]

    def add(self, ids: Hashed) -> Ints:
        """Return the code of each row, or -1 for a null."""
        codes, new = self._known.add(ids.hashes)
        if len(new):
            self._text += as_text(ids.values.take(new)).chunks
        return ids.spread(codes, -1)

    @property
    def text(self) -> pa.ChunkedArray:
        return pa.chunked_array(self._text)


@kernel()
def _take(values: np.ndarray, codes: Ints, rows: np.ndarray) -> None:
    """Look up `values` by `codes`. NumPy's `take` would first copy the codes as int64."""
    for row in range(len(codes)):
        rows[row] = values[codes[row]]


@kernel(inline="always")
def _mixed(value: np.uint64) -> np.uint64:
    """The last step of SplitMix64, after which every bit depends on every other."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel()
def _hash_numbers(numbers: Hashes, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        hashes[row] = _mixed(numbers[row] + np.uint64(1))


@kernel()
def _hash_text(ends: Ints, data: Ints, hashes: Hashes) -> None:
    """Hash text with FNV-1a. A whole number gets that number's hash, and empty text gets 0."""
    for row in range(len(hashes)):
        first, end = np.uint64(ends[row]), np.uint64(ends[row + 1])
        at, value = first, np.uint64(0)
        if end - first == 1 or (1 < end - first <= _DIGITS and data[first] != _ZERO):
            while at < end and _ZERO <= data[at] <= _ZERO + 9:
                value = value * np.uint64(10) + np.uint64(data[at] - _ZERO)
                at += np.uint64(1)
        if at == end:
            value += np.uint64(end > first)
        else:
            value = np.uint64(0xCBF29CE484222325)
            for byte in range(first, end):
                value = (value ^ np.uint64(data[byte])) * np.uint64(0x100000001B3)
        hashes[row] = _mixed(value)


@kernel()
def _hash_pairs(first: Hashes, second: Hashes, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        hashes[row] = _mixed(first[row] ^ _mixed(second[row]))


@kernel()
def _look_up(hashes: Hashes, known: Hashes, size: int, table: Ints, codes: Ints, new: Ints) -> int:
    """Find or add each hash in `table`, by linear probing, and return how many were new."""
    mask, added = np.uint64(len(table) - 1), 0
    for first in range(0, len(hashes), _AT_ONCE):
        rows = range(np.uint64(first), np.uint64(min(first + _AT_ONCE, len(hashes))))
        for row in rows:  # With no branch in this loop, the processor waits for all at once.
            codes[row] = table[hashes[row] & mask]
        for row in rows:
            if codes[row] >= 0 and known[np.uint32(codes[row])] == hashes[row]:
                continue
            place = hashes[row] & mask
            while table[place] >= 0 and known[np.uint32(table[place])] != hashes[row]:
                place = (place + np.uint64(1)) & mask
            if table[place] < 0:
                table[place], known[size + added], new[added] = size + added, hashes[row], row
                added += 1
            codes[row] = table[place]
    return added
