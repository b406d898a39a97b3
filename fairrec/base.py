"""What every layer shares: the error that users see, the base of all settings, arrays."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Ints = NDArray[np.integer[Any]]
Floats = NDArray[Any]  # NumPy's stubs take many float results, such as a weighted count, for ints
Flags = NDArray[np.bool_]

Level = Literal["user", "item", "rating"]
"""What an attribute describes."""


class InputError(ValueError):
    """Something that the user can fix. The message names the cause and the fix, as plain text."""


class Settings(BaseModel):
    """A part of an audit spec: immutable, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True
    )


def tally(codes: Ints, size: int = 0, weights: Floats | None = None) -> Floats:
    """How often each code occurs, or its total weight. -1, which means missing, is passed over."""
    return np.bincount(codes.ravel().astype(np.intp) + 1, weights, size + 1)[1:]
