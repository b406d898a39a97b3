"""Entries that only fill a short list up to its length."""

import numpy as np

from fairrec.base import Flags
from fairrec.data.coded import matches
from fairrec.data.frame import Frame

_ITEM = r"(?i)^(-1|[<\[]pad[>\]]|pad|none)$"
_LOWEST_SCORE = -3.4028235e38
"""The `implicit` library and Faiss pad with the lowest float32."""


def is_padding(frame: Frame) -> Flags:
    """Rows with a padding item or score. Item 0 is one if it only ever fills the end of lists."""
    user, item, score = frame.ids("user").codes, frame.ids("item"), frame.numbers("score")
    padding = item.spread(matches(item.distinct, _ITEM), False)
    if score is not None:
        padding |= np.isclose(score, _LOWEST_SCORE, rtol=1e-3)
    zero = item.spread(matches(item.distinct, "^0$"), False)
    followed = zero[:-1] & (user[1:] == user[:-1])
    if followed.any() and zero[1:][followed].all():
        padding |= zero
    return padding
