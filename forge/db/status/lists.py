"""What the lists of the status page have in common."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, exists, func, literal_column, select

from forge.db.rows import fetch_page
from forge.db.tables import mirrors
from forge.records.pages import Page

COUNTED_AHEAD = 1000

_OWNING = mirrors.alias("owning")

T = TypeVar("T")
Query = Select[*tuple[Any, ...]]
AnyRow = Row[*tuple[Any, ...]]


class Window(NamedTuple):
    """Which page of a list is wanted."""

    number: int
    size: int

    @property
    def most_counted(self) -> int:
        """Counting stops here, so a total as high as this means that there may be more."""
        return (self.number - 1) * self.size + COUNTED_AHEAD


class Listing(Generic[T]):
    """An ordered query, and what each of its rows stands for."""

    def __init__(self, query: Query, record: Callable[[AnyRow], T]) -> None:
        self._query, self._record = query, record

    @cached_property
    def _ones(self) -> Query:
        one: ColumnElement[int] = literal_column("1")
        return self._query.with_only_columns(one, maintain_column_froms=True).order_by(None)

    def count(self, connection: Connection, most: int | None = None) -> int:
        counting = select(func.count()).select_from(self._ones.limit(most).subquery())
        return connection.scalar(counting) or 0

    def page(self, connection: Connection, window: Window) -> Page[T]:
        total = self.count(connection, window.most_counted)
        return fetch_page(connection, self._query, self._record, *window, total)


# Subqueries in place of joins, so that no planner starts from the table of mirrors.
def of_mirror(mirror_id: ColumnElement[int], column: str = "name") -> ColumnElement[Any]:
    return select(_OWNING.c[column]).where(_OWNING.c.id == mirror_id).scalar_subquery()


def is_shown(mirror_id: ColumnElement[int], option: str | None = None) -> ColumnElement[bool]:
    """Whether the mirror is shown, and has the option on. Turning that off leaves the rows."""
    conditions = [_OWNING.c[option]] if option else []
    return exists().where(_OWNING.c.id == mirror_id, ~_OWNING.c.pending, *conditions)
