"""Caches rendered pieces of pages. Rows are most of a list's cost, and they seldom change."""

from collections.abc import Callable, Hashable

MAX_FRAGMENTS = 2000  # about 4 MB


class Fragments:
    """For `{% call remembered(key) %}`. The key must hold everything that the piece shows."""

    def __init__(self) -> None:
        self._rendered: dict[Hashable, str] = {}

    def __call__(self, key: Hashable, caller: Callable[[], str]) -> str:
        fragment = self._rendered.get(key)
        if fragment is None:
            if len(self._rendered) >= MAX_FRAGMENTS:  # cruder than an LRU, but it needs no lock
                self._rendered.clear()
            fragment = self._rendered[key] = caller()
        return fragment
