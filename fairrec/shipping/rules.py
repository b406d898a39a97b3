"""A rule is a fitted step: tables by item and by group, and the arithmetic that applies them.

A rule sees one request at a time and keeps no state, so a user's list never depends on who else is
served. Its fields are what a remedy's file holds: changing them, or the arithmetic, needs a new
version of that file.

Define a new rule in this module. Production does not import the steps, so it knows no other.
"""

import zlib
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from fairrec.base import Floats, Ints, Settings

LEVELS = (1 - np.cos(np.linspace(0, np.pi, 513))) / 2
"""The quantile levels of a `QuantileMap`. They are denser in the tails, where lists are made."""

_HALF, _MIX, _FRACTION = np.uint64(32), np.uint64(31), np.uint64(11)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def hashed_uniform(first: Ints, second: Ints) -> Floats:
    """Hash each pair of integers to a number in [0, 1) that looks random and never changes.

    The two arrays broadcast against each other.
    """
    x = first.astype(np.uint64) << _HALF | second.astype(np.uint32)
    for _ in range(2):
        x = (x ^ x >> _MIX) * _GOLDEN
    return (x >> _FRACTION) / 2.0**53


def user_key(user: str) -> int:
    """Hash a user's id to the key that seeds her `offsets`, so that no table of users is needed."""
    return zlib.crc32(user.encode(errors="replace"))


def score_of_place(place: Ints) -> Floats:
    """Return stand-in scores for candidates that have only an order. Places count from 0."""
    return 1 / np.log2(place + 2)


def _array(dimensions: int, kinds: str) -> PlainValidator:
    def validate(values: Any) -> np.ndarray:
        array = np.asarray(values)
        if array.ndim != dimensions or array.dtype.kind not in kinds:
            raise ValueError("it is not a table of numbers of the right kind")
        if not np.isfinite(array).all():
            raise ValueError("it holds a number that is not finite")
        return array

    return PlainValidator(validate)


_AS_LIST = PlainSerializer(lambda array: array.tolist())
Codes = Annotated[np.ndarray, _array(1, "iu"), _AS_LIST]
Vector = Annotated[np.ndarray, _array(1, "iuf"), _AS_LIST]
Matrix = Annotated[np.ndarray, _array(2, "iuf"), _AS_LIST]


class Requests(NamedTuple):
    """The item and user behind each score. Each field broadcasts against the scores."""

    item: Ints
    """An index into a rule's tables, or -1 for an item that they lack."""
    key: Ints
    """The user's `user_key`."""
    group: Ints
    """The user's group, or -1."""


RULES: dict[str, type["Rule"]] = {}
"""Every subclass of `Rule` by its `kind`. Defining one adds it here."""


class Rule(Settings, ABC):
    kind: str
    """The name of the rule in a remedy's file. Each subclass has its own as the default."""
    depth: int | None = Field(None, ge=1)
    """If set, the rule is given only this many of the best candidates, from best to worst."""

    keeps_order: ClassVar[bool] = False
    """True if the rule only chooses a list's items, which then keep their original order."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        kind = cls.model_fields["kind"].default
        if not isinstance(kind, str) or RULES.setdefault(kind, cls) is not cls:
            raise TypeError(f"{cls.__name__} needs a default `kind` that no other rule has.")

    @abstractmethod
    def _rescore(self, scores: Floats, requests: Requests) -> Floats: ...

    def rescore(self, scores: Floats, requests: Requests) -> Floats:
        """Return the new scores, with the shape and dtype of `scores`.

        Args:
            scores: Requests × candidates, or one score for each pair. NaN and -inf mark empty
                slots, and are kept.
            requests: The item and user behind each score.
        """
        return self._rescore(scores, requests).astype(scores.dtype, copy=False)

    @property
    def reorders(self) -> bool:
        """True if the rule can change a user's own list."""
        return True

    @property
    @abstractmethod
    def items(self) -> int | None:
        """The number of items that the rule's tables describe, or None if it has no such table."""

    @property
    def user_groups(self) -> int:
        """The number of groups of users that the rule tells apart."""
        return 0


class Divide(Rule):
    """Divides each score by max(popularity, 1)^β.

    A negative score is multiplied instead, so that popularity always lowers a score.
    """

    kind: Literal["popularity"] = "popularity"
    beta: float = Field(ge=0)
    popularity: Codes

    @cached_property
    def divisor(self) -> Floats:
        return (np.append(self.popularity, 0).clip(1) ** self.beta).astype(np.float32)

    def _rescore(self, scores: Floats, requests: Requests) -> Floats:
        divisor = self.divisor[requests.item]
        divided = scores / divisor
        return np.minimum(divided, scores * divisor, out=divided)

    @property
    def items(self) -> int:
        return len(self.popularity)


class QuantileMap(Rule):
    """Maps each group's quantiles to the target's. Scores beyond the ends stay as they are.

    A curve is the lowest score, the quantiles at `LEVELS`, and the highest score.
    """

    kind: Literal["align"] = "align"
    item_group: Codes | None
    """Each item's group, or None if the groups are groups of users."""
    curves: tuple[Vector | None, ...]
    """One curve for each group. A group whose curve is None keeps its scores."""
    target: Vector

    @model_validator(mode="after")
    def _rising(self) -> Self:
        for curve in (self.target, *(curve for curve in self.curves if curve is not None)):
            if len(curve) != len(LEVELS) + 2 or (np.diff(curve) < 0).any():
                raise ValueError("a curve of quantiles is cut short, or does not rise")
        _check_codes(self.item_group, len(self.curves))
        return self

    @cached_property
    def _groups(self) -> Ints | None:
        return None if self.item_group is None else np.append(self.item_group, -1)

    @cached_property
    def _maps(self) -> dict[int, tuple[Floats, Floats]]:
        """Each group's curve, and the scores at which it is flat."""
        curves = {code: knots for code, knots in enumerate(self.curves) if knots is not None}
        return {c: (k, np.unique(k[2:-1][k[2:-1] == k[1:-2]])) for c, k in curves.items()}

    def _rescore(self, scores: Floats, requests: Requests) -> Floats:
        group = requests.group if self._groups is None else self._groups[requests.item]
        scores = scores.astype(np.float64)
        result = scores.copy()
        group = np.where((scores >= self.target[0]) & (scores <= self.target[-1]), group, -1)
        for code, (knots, atoms) in self._maps.items():
            own = group == code
            result[own] = np.interp(scores[own], knots, self.target)
            if len(atoms) and (tied := own & np.isin(scores, atoms)).any():
                draws = hashed_uniform(*_at(tied, requests.key, requests.item))
                result[tied] = self._spread(scores[tied], knots, draws)
        return result

    def _spread(self, scores: Floats, knots: Floats, draws: Floats) -> Floats:
        """Spread tied scores at random over the whole range of quantiles that they span."""
        first = np.searchsorted(knots, scores, "left").clip(1) - 1
        last = np.searchsorted(knots, scores, "right").clip(max=len(knots) - 1) - 2
        level = LEVELS[first] + draws * (LEVELS[last] - LEVELS[first])
        return np.interp(level, LEVELS, self.target[1:-1])

    @property
    def reorders(self) -> bool:
        return self.item_group is not None

    @property
    def items(self) -> int | None:
        return None if self.item_group is None else len(self.item_group)

    @property
    def user_groups(self) -> int:
        return len(self.curves) if self.item_group is None else 0


class Prices(Rule):
    """Adds a price to each score, which depends on the item's group and the user's group.

    Users with equal scores would all switch at one price. A fixed offset for each user and item
    group, at most half of `jitter` either way, lets some switch first.
    """

    kind: Literal["balance"] = "balance"
    item_group: Codes
    prices: Matrix
    """User groups × item groups. The last row and the last column are for those with no group."""
    jitter: float = Field(ge=0)

    @model_validator(mode="after")
    def _priced(self) -> Self:
        _check_codes(self.item_group, self.prices.shape[1] - 1)
        return self

    @cached_property
    def _columns(self) -> Ints:
        return (np.append(self.item_group, -1) % np.int64(self.prices.shape[1])).astype(np.int32)

    def _rescore(self, scores: Floats, requests: Requests) -> Floats:
        column = self._columns[requests.item]
        price = self.prices[requests.group, column] if self.user_groups else self.prices[0][column]
        return scores + (price + offsets(requests.key, column, self.jitter))

    @property
    def items(self) -> int:
        return len(self.item_group)

    @property
    def user_groups(self) -> int:
        return len(self.prices) - 1


class Crowding(Rule):
    """Scales scores with `gains`, and subtracts each item's price.

    Each user and item also get a small fixed offset, as in `Prices`.
    """

    keeps_order: ClassVar[bool] = True

    kind: Literal["diversify"] = "diversify"
    depth: int = Field(ge=1)
    list_size: int = Field(ge=1)
    prices: Vector
    jitter: float = Field(ge=0)

    @cached_property
    def _prices(self) -> Floats:
        return np.append(self.prices, 0)

    def _rescore(self, scores: Floats, requests: Requests) -> Floats:
        return self.priced(gains(scores, self.list_size).gain, requests)

    def priced(self, gain: Floats, requests: Requests) -> Floats:
        noise = offsets(requests.key, requests.item, self.jitter)
        return gain + noise - self._prices[requests.item]

    @property
    def items(self) -> int:
        return len(self.prices)


class Gains(NamedTuple):
    """Scaled scores, where `gain` is (score - `low`) / `span`, with a low and a span per row."""

    gain: Floats
    low: Floats
    span: Floats


def gains(scores: Floats, size: int) -> Gains:
    """Scale each user's scores so that her worst is 0, and her best `size` average 1.

    Args:
        scores: Users × candidates, each row from best to worst, and padded with -inf.
        size: The length of a list.
    """
    available = (scores > -np.inf).sum(axis=1)
    low = np.where(available > 0, scores[np.arange(len(scores)), available - 1], 0)
    gain = scores - low[:, None]
    span = np.maximum(gain[:, :size], 0).mean(axis=1)
    span = np.where(span > 0, span, 1)
    gain /= span[:, None]
    return Gains(gain, low, span)


def offsets(key: Ints, column: Ints, jitter: float) -> Floats:
    """Return a fixed pseudo-random offset within ±`jitter` / 2 for each user key and column."""
    return (hashed_uniform(key, column) - 0.5) * jitter


def _at(chosen: np.ndarray, *parts: Ints) -> list[Ints]:
    return [np.broadcast_to(part, chosen.shape)[chosen] for part in parts]


def _check_codes(codes: Ints | None, groups: int) -> None:
    if groups < 0 or (codes is not None and not ((codes >= -1) & (codes < groups)).all()):
        raise ValueError("an item is in a group that the step does not have")
