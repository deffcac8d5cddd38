"""Asks for smaller pages when a host cannot give a large one, and later for larger ones again."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from forge.upstreams.errors import TooHeavyError

# Each divides the one before it, so a smaller page can start exactly where a larger one would.
PAGE_SIZES = (100, 25, 5, 1)
FULL_PAGE = PAGE_SIZES[0]
MAX_LIST_ITEMS = 20_000  # of one pull request's comments, or events
_GOOD_PAGES_TO_GROW = 10

T = TypeVar("T")


class Page(NamedTuple):
    """A page that is still to be read, with what is known of the page before it."""

    path: str
    earlier_size: int = FULL_PAGE  # how many items were asked for
    earlier_count: int = FULL_PAGE  # how many came

    @property
    def start(self) -> int:
        """How many items come before it.

        If the earlier page was short, the host caps its pages or hides items, and this may be too
        low. Items are then read twice, but none is skipped.
        """
        number = max(1, _parameter(self.path, "page"))
        return (number - 1) * min(self.earlier_size, self.earlier_count)

    @property
    def largest_size(self) -> int:
        if self.earlier_count < self.earlier_size and _parameter(self.path, "page") > 1:
            return self.earlier_size
        aligned = next(size for size in PAGE_SIZES if self.start % size == 0)
        return max(aligned, self.earlier_size)

    def path_at(self, size: int) -> str:
        path = self.path
        if _parameter(path, "page") > 1:
            if size == self.earlier_size:
                return path
            path = _with_parameter(path, "page", self.start // size + 1)
        return _with_parameter(path, "per_page", size)


@dataclass
class PageSize:
    """How many items to ask of one list at a time. Stored as JSON."""

    items: int = FULL_PAGE
    good_pages: int = 0  # in a row, since it last changed

    def read(self, page: Page, get: Callable[[str], T]) -> tuple[T, int]:
        """For a list with numbered pages: the answer, and the size that was asked for."""
        return self.ask(lambda size: get(page.path_at(size)), page.largest_size)

    def ask(self, get: Callable[[int], T], most: int = FULL_PAGE) -> tuple[T, int]:
        """Tries ever smaller sizes. If all fail, size was not the cause, and it stays as it was."""
        size = first = min(self.items, most)
        while True:
            try:
                answer = get(size)
            except TooHeavyError:
                if size == 1:
                    raise
                size = next(each for each in PAGE_SIZES if each < size)
            else:
                if size < first:
                    self.items, self.good_pages = size, 0
                self._count_good_page()
                return answer, size

    def _count_good_page(self) -> None:
        if self.items < FULL_PAGE:
            self.good_pages += 1
        if self.good_pages > _GOOD_PAGES_TO_GROW:
            self.items = min(each for each in PAGE_SIZES if each > self.items)
            self.good_pages = 0


def size_in(path: str) -> int:
    return _parameter(path, "per_page") or FULL_PAGE


def _parameter(path: str, name: str) -> int:
    found = re.search(rf"[?&]{name}=([0-9]{{1,9}})(&|$)", path)
    return int(found[1]) if found else 0


def _with_parameter(path: str, name: str, value: int) -> str:
    changed, count = re.subn(rf"(?<=[?&]){name}=[^&]*", f"{name}={value}", path)
    return changed if count else f"{path}{'&' if '?' in path else '?'}{name}={value}"
