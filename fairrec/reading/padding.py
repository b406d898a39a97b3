"""Entries that only fill a short list up to its length."""

import numpy as np
import pyarrow as pa

from fairrec.base import Flags
from fairrec.data.coded import as_text, matches
from fairrec.data.frame import Frame

_ITEM = r"(?i)^(-1|[<\[]pad[>\]]|pad|none)$"
_LOWEST_SCORE = -3.4028235e38
"""The `implicit` library and Faiss pad with the lowest float32."""


def is_padding(frame: Frame, scores: pa.ChunkedArray | None) -> Flags:
    """Rows with a padding item or score. `scores` are the cells, in which -inf is still there.

    Item 0 is padding if it only ever ends a list, and either repeats there or has a score of 0.
    """
    user, item, score = frame.ids("user").codes, frame.ids("item"), frame.numbers("score")
    padding = item.spread(matches(item.distinct, _ITEM), False)
    zero = item.spread(matches(item.distinct, "^0$"), False)
    followed = zero[:-1] & (user[1:] == user[:-1])
    worthless = score is not None and np.array_equal(score == 0, zero)
    if (followed.any() or worthless) and zero[1:][followed].all():
        padding |= zero
    if score is not None and scores is not None:
        padding |= (score <= 0.999 * _LOWEST_SCORE) & (score >= 1.001 * _LOWEST_SCORE)
        if len(blank := np.flatnonzero(np.isnan(score))):
            padding[blank] |= matches(as_text(scores.take(blank)), r"(?i)^\s*-inf")
    return padding
