"""What every layer shares: the error that users see, the base of all settings, and array types."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Ints = NDArray[np.integer[Any]]
Floats = NDArray[Any]  # NumPy's stubs take many float results, such as a weighted count, for ints
Flags = NDArray[np.bool_]

Level = Literal["user", "item", "rating"]
"""Whether an attribute describes users, items or single ratings."""


class InputError(ValueError):
    """A problem that the user can fix. The message names the cause and the fix, as plain text."""


class PublicError(InputError):
    """An `InputError` whose cause a guest may read.

    Args:
        message: What the owner reads.
        public: What a guest reads, if `message` has figures or names from the data.
    """

    def __init__(self, message: str, public: str | None = None) -> None:
        super().__init__(message)
        self.public = public or message


class Settings(BaseModel):
    """A part of an audit spec: immutable, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True
    )


def tally(codes: Ints, size: int = 0, weights: Floats | None = None) -> Floats:
    """Count how often each code occurs, or add up its weights.

    Args:
        codes: Integer codes from 0, of any shape. The code -1 means missing, and is not counted.
        size: The least length of the result.
        weights: A flat array with one weight for each code. By default each code counts as 1.
    """
    return np.bincount(codes.ravel().astype(np.intp) + 1, weights, size + 1)[1:]
