"""What many queries have in common: batches, pages, ranges of names, and a commit's columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    Table,
    delete,
    func,
    insert,
    update,
)

from forge.base.text import fold
from forge.db.long_names import among
from forge.records.pages import Page, last_page
from forge.records.refs import Commit

PAGE_SIZE = 20
_BATCH_ROWS = 5000
_BATCH_KEYS = 500  # SQLite before 3.32 takes at most 999 parameters in one statement
_COMMIT_COLUMNS = ("commit_id", "subject", "author", "authored_at", "committed_at", "omits")

T = TypeVar("T")


def commit_columns(table: Table) -> list[ColumnElement[Any]]:
    """The columns of a `Commit`, in its order."""
    return [table.c[name] for name in _COMMIT_COLUMNS]


def commit_from(values: Sequence[Any]) -> Commit | None:
    return Commit(*values) if values[0] else None


def commit_values(name: str, commit: Commit | None) -> dict[str, object]:
    """The commit's columns for a ref's row, with the two that a search reads."""
    if commit is None:
        return {**dict.fromkeys(_COMMIT_COLUMNS), "search_name": fold(name), "search_author": ""}
    values = dict(zip(_COMMIT_COLUMNS, commit, strict=True))
    return {**values, "search_name": fold(name), "search_author": fold(commit.author)}


def has_prefix(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """For a prefix that ends in a separator, such as `/`. As a range, an index can answer it."""
    beyond = prefix[:-1] + chr(ord(prefix[-1]) + 1)
    return (column >= prefix) & (column < beyond)


def batches(items: Iterable[T], size: int = _BATCH_KEYS) -> Iterator[list[T]]:
    """Splits the values of an `IN (...)` into lists that are short enough for one statement."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def insert_numbered(connection: Connection, table: Table, values: dict[str, object]) -> int:
    """Inserts one row and returns its new id, without RETURNING, which needs SQLite 3.35."""
    key = connection.execute(insert(table), values).inserted_primary_key
    assert key is not None
    return int(key.id)


def insert_all(connection: Connection, table: Table, rows: Iterable[dict[str, object]]) -> None:
    for batch in batches(rows, _BATCH_ROWS):
        connection.execute(insert(table), batch)


def update_or_insert(
    connection: Connection, table: Table, key: Mapping[str, object], values: Mapping[str, object]
) -> None:
    """Writers take turns on both engines, so no other can insert the row in between."""
    if not connection.execute(update(table).filter_by(**key), values).rowcount:
        connection.execute(insert(table), {**key, **values})


def delete_all(
    connection: Connection, table: Table, mirror_id: int, column: str, keys: Iterable[str]
) -> None:
    for batch in batches(keys):
        doomed = among(connection, table.c[column], batch)
        connection.execute(delete(table).where(table.c.mirror_id == mirror_id, doomed))


def count_rows(connection: Connection, query: Select[*tuple[Any, ...]]) -> int:
    counting = query.with_only_columns(func.count(), maintain_column_froms=True).order_by(None)
    return connection.scalar(counting) or 0


def fetch_page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    record: Callable[[Row[*tuple[Any, ...]]], T],
    number: int,
    size: int = PAGE_SIZE,
    total: int | None = None,
) -> Page[T]:
    """One page of an ordered query. A page past the end is the last page."""
    if total is None:
        total = count_rows(connection, query)
    number = min(number, last_page(total, size))
    rows = connection.execute(query.limit(size).offset((number - 1) * size)) if total else ()
    return Page([record(row) for row in rows], number, size, total)
