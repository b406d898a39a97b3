"""Find the entries that only fill a short list up to its length."""

import numpy as np
import pyarrow as pa

from fairrec.base import Flags, Floats, Ints
from fairrec.data.coded import Coded, as_text, matches
from fairrec.data.frame import Frame

_ITEM = r"(?i)^(-1|[<\[]pad[>\]]|pad|none)$"
_LOWEST_SCORE = -3.4028235e38
"""The `implicit` library and Faiss pad with the lowest float32."""


def is_padding(frame: Frame, score_cells: pa.ChunkedArray | None) -> Flags:
    """Mark the rows of plain lists or scores whose item or score is padding."""
    item, score = frame.ids("item"), frame.numbers("score")
    zero = pads_with_zero(frame.ids("user").codes, item, score)
    padding = item.spread(is_padding_item(item.distinct, zero), False)
    if score is not None and score_cells is not None:
        padding |= is_padding_score(score, score_cells)
    return padding


def is_padding_item(ids: pa.Array, zero: bool) -> Flags:
    """Mark the ids that stand for no item. With `zero`, the id 0 is one of them."""
    return matches(ids, _ITEM + "|^0$" * zero)


def pads_with_zero(request: Ints, item: Coded, score: Floats | None) -> bool:
    """True if item 0 only ever ends a list, and either repeats there or has a score of 0."""
    zero = item.spread(matches(item.distinct, "^0$"), False)
    followed = zero[:-1] & (request[1:] == request[:-1])
    worthless = score is not None and zero.any() and np.array_equal(score == 0, zero)
    return bool((followed.any() or worthless) and zero[1:][followed].all())


def is_padding_score(score: Floats, cells: pa.ChunkedArray) -> Flags:
    """Mark scores of -inf or the lowest float32. Only `cells` still tell -inf from a blank."""
    padding = (score <= 0.999 * _LOWEST_SCORE) & (score >= 1.001 * _LOWEST_SCORE)
    if len(blank := np.flatnonzero(np.isnan(score))):
        padding[blank] |= matches(as_text(cells.take(blank)), r"(?i)^\s*-inf")
    return padding
