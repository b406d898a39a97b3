"""A bounded memory of recent values, shared between threads."""

import math
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache, cachedmethod

Key = tuple[Any, ...]
"""Its first part names the upload that the value derives from."""

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Keeps up to `count` values, and fewer if they weigh more than `capacity` together.

    One that is heavier than that is kept alone.
    """

    def __init__(
        self, count: int, capacity: int = 1, weigh: Callable[[Value], int] = lambda value: 0
    ) -> None:
        def places(value: Value) -> int:
            return min(max(math.ceil(count * weigh(value) / capacity), 1), count)

        self._values: LRUCache[Key, Value] = LRUCache(count, places)
        self._lock = threading.Condition()

    def get(self, key: Key) -> Value | None:
        with self._lock:
            return self._values.get(key)

    def put(self, key: Key, value: Value) -> None:
        with self._lock:
            self._values[key] = value

    @cachedmethod(
        lambda self: self._values, lambda self, key, produce: key, condition=lambda self: self._lock
    )
    def make(self, key: Key, produce: Callable[[], Value]) -> Value:
        """The value, produced once however many threads ask for it at the same time."""
        return produce()

    def forget(self, prefix: Key) -> None:
        with self._lock:
            for key in [key for key in self._values if key[: len(prefix)] == prefix]:
                del self._values[key]
