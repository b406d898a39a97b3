"""Number values in the order in which they first arrive, a part of a log at a time.

Values are told apart by a 64-bit hash. Among ten million of them, the chance that any two are
taken for one is three in a million.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairrec.base import Ints
from fairrec.compute import kernel

Hashes = NDArray[np.uint64]


def hashed(text: pa.Array) -> Hashes:
    """The same in every process. A null is like an empty text."""
    text = text.cast(pa.string()).fill_null("")
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    hashes = np.empty(len(text), np.uint64)
    _hash_bytes(ends, np.frombuffer(data or b"", np.uint8), hashes)
    return hashes


def combined(first: Hashes, second: np.ndarray) -> Hashes:
    """A hash of each pair. `second` holds any 64-bit values."""
    hashes = np.empty(len(first), np.uint64)
    _hash_pairs(first, second.view(np.uint64), hashes)
    return hashes


class Vocabulary:
    """
    >>> known = Vocabulary()
    >>> known.add(hashed(pa.array(["b", "a", "b"])))[0].tolist()
    [0, 1, 0]
    >>> codes, new = known.add(hashed(pa.array(["a", "c"])))
    >>> codes.tolist(), new.tolist()
    ([1, 2], [1])
    """

    def __init__(self) -> None:
        self.size = 0
        self._hashes = np.empty(0, np.uint64)
        self._table = np.empty(0, np.int32)

    def add(self, hashes: Hashes) -> tuple[Ints, Ints]:
        """Each one's code, and where in `hashes` each new code first occurs."""
        if self.size + len(hashes) > len(self._hashes):
            room = 1 << (self.size + len(hashes)).bit_length()
            known, self.size = self._hashes[: self.size], 0
            self._hashes, self._table = np.empty(room, np.uint64), np.full(2 * room, -1, np.int32)
            self.add(known)
        codes, new = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
        added = _look_up(hashes, self._hashes, self.size, self._table, codes, new)
        self.size += added
        return codes, new[:added]


class TextVocabulary:
    """The same for ids, whose text it keeps."""

    def __init__(self) -> None:
        self._known, self._text = Vocabulary(), [pa.array([], pa.string())]

    def add(self, text: pa.Array, hashes: Hashes) -> Ints:
        codes, new = self._known.add(hashes)
        self._text.append(text.take(new).cast(pa.string()))
        return codes

    @property
    def text(self) -> pa.ChunkedArray:
        return pa.chunked_array(self._text)


@kernel(inline="always")
def _mixed(value: np.uint64) -> np.uint64:
    """The last step of SplitMix64, after which every bit depends on every other."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel()
def _hash_bytes(ends: Ints, data: Ints, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for at in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[row] = _mixed(value)


@kernel()
def _hash_pairs(first: Hashes, second: Hashes, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        hashes[row] = _mixed(first[row] ^ _mixed(second[row]))


@kernel()
def _look_up(hashes: Hashes, known: Hashes, size: int, table: Ints, codes: Ints, new: Ints) -> int:
    """`table` holds codes at the place that their hash gives, or at the next that was free."""
    mask, added = np.uint64(len(table) - 1), 0
    for row in range(len(hashes)):
        place = hashes[row] & mask
        while table[place] >= 0 and known[np.uint32(table[place])] != hashes[row]:
            place = (place + np.uint64(1)) & mask
        if table[place] < 0:
            table[place], known[size + added], new[added] = size + added, hashes[row], row
            added += 1
        codes[row] = table[place]
    return added
