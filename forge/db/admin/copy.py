"""Copies every row from one database to another, whichever engine each is on."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, insert, literal, select, text

from forge.base.errors import InvalidInputError
from forge.db.demand import tables as demand_tables
from forge.db.engine import StorageError, is_postgresql
from forge.db.exports import tables as export_tables
from forge.db.lfs import tables as lfs_tables
from forge.db.owners import tables as owner_tables
from forge.db.pulls import tables as pull_tables
from forge.db.releases import tables as release_tables
from forge.db.submodules import tables as submodule_tables
from forge.db.tables import metadata, mirrors, syncs, tokens

# Importing these adds their tables to `metadata`.
_SCHEMA_PARTS = (
    export_tables,
    demand_tables,
    lfs_tables,
    owner_tables,
    pull_tables,
    release_tables,
    submodule_tables,
)
TABLES = metadata.sorted_tables  # all of them, each after those that it refers to

_NUMBERED = (mirrors, syncs, tokens)
_BATCH_ROWS = 500

_Batch = Sequence[Row[*tuple[Any, ...]]]


def refuse_unless_empty(connection: Connection, name: str) -> None:
    for table in TABLES:
        if connection.scalar(select(literal(True)).select_from(table).limit(1)):
            raise InvalidInputError(f"the database {name} is not empty: it has {table.name}")


def copy_rows(reader: Connection, writer: Connection) -> dict[str, int]:
    """Copies each table and reads it back to check it. Returns each table's number of rows."""
    counts = {}
    for table in TABLES:
        count = digest = 0
        for batch in _batches(reader, table):
            writer.execute(insert(table), [row._asdict() for row in batch])
            count, digest = count + len(batch), digest + _digest(batch)
        if digest != sum(map(_digest, _batches(writer, table))):
            raise StorageError(f"the copy of the table {table.name} differs from the original")
        counts[table.name] = count
    carry_last_ids(reader, writer)
    if is_postgresql(writer):  # otherwise queries are planned as if the tables were empty
        writer.execute(text(f"ANALYZE {', '.join(counts)}"))
    return counts


def carry_last_ids(reader: Connection, writer: Connection) -> None:
    for table in _NUMBERED:
        _set_last_id(writer, table, max(_last_id(reader, table), _last_id(writer, table)))


def _batches(connection: Connection, table: Table) -> Iterator[_Batch]:
    with connection.execute(select(table).execution_options(yield_per=_BATCH_ROWS)) as rows:
        yield from rows.partitions()


def _digest(batch: _Batch) -> int:
    """A sum, so the order of the rows does not matter."""
    return sum(int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest()) for row in batch)


def _last_id(connection: Connection, table: Table) -> int:
    """The highest id ever assigned in the table, which may belong to a deleted row."""
    if is_postgresql(connection):
        query = f"SELECT last_value FROM {table.name}_id_seq WHERE is_called"
    else:
        query = f"SELECT seq FROM sqlite_sequence WHERE name = '{table.name}'"
    last: int | None = connection.scalar(text(query))
    return last or 0


def _set_last_id(connection: Connection, table: Table, last: int) -> None:
    if not last:
        return
    if is_postgresql(connection):
        connection.execute(text(f"SELECT setval('{table.name}_id_seq', {last})"))
    else:
        connection.execute(text(f"DELETE FROM sqlite_sequence WHERE name = '{table.name}'"))
        connection.execute(text(f"INSERT INTO sqlite_sequence VALUES ('{table.name}', {last})"))
