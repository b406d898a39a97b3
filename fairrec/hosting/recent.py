"""A bounded memory of recent values, shared between threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

Key = tuple[Any, ...]
"""Its first part names the upload that the value derives from."""


class Recent:
    """Keeps values up to a total weight, and always the newest."""

    def __init__(self, capacity: float, weigh: Callable[[Any], float] = lambda value: 1) -> None:
        self.capacity, self.weigh = capacity, weigh
        self._values: OrderedDict[Key, Any] = OrderedDict()
        self._making: dict[Key, threading.Lock] = {}
        self._lock = threading.Lock()

    def get(self, key: Key) -> Any:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: Key, value: Any) -> None:
        with self._lock:
            self._values[key] = value
            while (
                len(self._values) > 1
                and sum(map(self.weigh, self._values.values())) > self.capacity
            ):
                self._values.popitem(last=False)

    def make(self, key: Key, produce: Callable[[], Any]) -> Any:
        """The value, produced once however many threads ask for it at the same time."""
        with self._making.setdefault(key, threading.Lock()):
            try:
                if (value := self.get(key)) is None:
                    self.put(key, value := produce())
                return value
            finally:
                self._making.pop(key, None)

    def forget(self, prefix: Key) -> None:
        with self._lock:
            for key in [key for key in self._values if key[: len(prefix)] == prefix]:
                del self._values[key]
