"""Remembers results in this process, up to a total size."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import LRUCache

Key = TypeVar("Key")
Value = TypeVar("Value")


class Memory(Generic[Key, Value]):
    """Forgets what was used longest ago. Threads may share it."""

    def __init__(self, most: int, size_of: Callable[[Value], int]) -> None:
        self._lock = threading.Lock()
        self._values: LRUCache[Key, Value] = LRUCache(most, size_of)

    def get(self, key: Key) -> Value | None:
        with self._lock:
            return self._values.get(key)

    def set(self, key: Key, value: Value) -> None:
        """Does nothing if the value alone is over the limit."""
        with self._lock, suppress(ValueError):
            self._values[key] = value
