"""One page of a list."""

from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


def last_page(total: int, size: int) -> int:
    """An empty list has one page too."""
    return max(1, (total + size - 1) // size)


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    number: int
    size: int
    total: int

    @classmethod
    def of(cls, everything: list[T], number: int, size: int) -> "Page[T]":
        number = min(number, last_page(len(everything), size))
        return cls(everything[(number - 1) * size : number * size], number, size, len(everything))

    @property
    def last(self) -> int:
        return last_page(self.total, self.size)

    @property
    def nearby(self) -> list[int | None]:
        """The page numbers worth a link, with None for each gap."""
        wanted = {1, self.number - 1, self.number, self.number + 1, self.last}
        numbers: list[int | None] = []
        for number in sorted(each for each in wanted if 1 <= each <= self.last):
            if number > 1 and number - 1 not in wanted:
                numbers.append(None)
            numbers.append(number)
        return numbers
