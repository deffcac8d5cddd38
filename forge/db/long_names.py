"""Finds and sorts ref names through an index, however long they are.

An entry of a PostgreSQL index holds about 2,700 bytes, and a ref's name has no limit. So there
the indexes hold only a name's start, and a query must mention that start to use them.
"""

import functools
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    LargeBinary,
    Result,
    Select,
    UnaryExpression,
    bindparam,
    func,
    literal_column,
    type_coerce,
)

from forge.base.text import to_bytes
from forge.db.engine import is_postgresql
from forge.db.tables import branches, ref_changes, tags

INDEXED_BYTES = 256  # as in revision 0003


def _start_of(name: ColumnElement[Any]) -> ColumnElement[bytes]:
    return func.substr(name, literal_column(f"1, {INDEXED_BYTES}"), type_=LargeBinary)


_STARTS: dict[ColumnElement[Any], ColumnElement[bytes]] = {
    column: _start_of(column)
    for column in (branches.c.name, tags.c.name, tags.c.version_key, ref_changes.c.ref)
}


def among(
    connection: Connection, column: ColumnElement[str], names: Collection[str]
) -> ColumnElement[bool]:
    if is_postgresql(connection) and column in _STARTS:
        starts = {to_bytes(name)[:INDEXED_BYTES] for name in names}
        return _STARTS[column].in_(starts) & column.in_(names)
    return column.in_(names)


def rows_named(
    connection: Connection,
    rows: Select[*tuple[Any, ...]],
    column: Column[str],
    mirror_id: int,
    names: Collection[str],
) -> Result[*tuple[Any, ...]]:
    """Like `among`, with a statement that is built once, which takes a third of the time."""
    starts = [to_bytes(name)[:INDEXED_BYTES] for name in names]
    statement = _named(rows, column, is_postgresql(connection))
    return connection.execute(statement, {"mirror": mirror_id, "names": [*names], "starts": starts})


@functools.cache
def _named(
    rows: Select[*tuple[Any, ...]], column: Column[str], has_starts: bool
) -> Select[*tuple[Any, ...]]:
    rows = rows.where(column.table.c.mirror_id == bindparam("mirror"))
    if has_starts:
        rows = rows.where(_STARTS[column].in_(bindparam("starts", expanding=True)))
    return rows.where(column.in_(bindparam("names", expanding=True)))


def equals_parameter(column: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """For a statement that is built once, and so must suit both engines."""
    name = bindparam(parameter, type_=column.type)
    return (column == name) & (_STARTS[column] == _start_of(name))


def beginning_with(
    connection: Connection, column: ColumnElement[str], prefix: str
) -> ColumnElement[bool]:
    start = to_bytes(prefix)
    condition = func.substr(column, 1, len(start), type_=LargeBinary) == start
    # An index cannot answer that condition, but it can narrow the search to a range of names.
    indexed = _STARTS[column] if is_postgresql(connection) else type_coerce(column, LargeBinary)
    lowest = start[:INDEXED_BYTES]
    condition &= indexed >= lowest
    if stem := lowest.rstrip(b"\xff"):
        condition &= indexed < stem[:-1] + bytes([stem[-1] + 1])
    return condition


def in_order(
    connection: Connection, keys: Iterable[ColumnElement[Any]]
) -> Iterable[ColumnElement[Any]]:
    """The same order. Each key is a column, or one with `.desc()`."""
    if not is_postgresql(connection):
        return keys
    order: list[ColumnElement[Any]] = []
    for key in keys:
        column: Any = key.element if isinstance(key, UnaryExpression) else key
        if (start := _STARTS.get(column)) is not None:
            order.append(start if column is key else start.desc())
        order.append(key)
    return order
