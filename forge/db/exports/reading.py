"""Reads a mirror's rows as the items of an export."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Select, Table, bindparam, select

from forge.db.exports.kinds import FILE, KINDS, MIRROR, NTH, SYNC, Kind
from forge.db.rows import batches
from forge.records.exports import Item, Row, key_hash

_ITEMS_WITH_PARTS_AT_ONCE = 100  # a pull request's conversation may take megabytes

_Query = Select[*tuple[Any, ...]]


def items(connection: Connection, mirror_id: int) -> Iterator[Item]:
    for name, kind in KINDS.items():
        rows = rows_of(connection, mirror_id, name)
        if not kind.parts:
            yield from (Item(name, row, {}) for row in rows)
            continue
        for batch in batches(rows, _ITEMS_WITH_PARTS_AT_ONCE):
            links = [row.pop("id") if name == SYNC else row[kind.link] for row in batch]
            parts = {
                table.name: _parts(connection, mirror_id, kind, table, links)
                for table in kind.parts
            }
            for row, link in zip(batch, links, strict=True):
                own = {table: found[link] for table, found in parts.items() if link in found}
                yield Item(name, row, own)


def rows_of(connection: Connection, mirror_id: int, name: str) -> list[Row]:
    """Without their parts. A sync's row also has its `id`."""
    rows = [row._asdict() for row in connection.execute(_query(name), {"mirror": mirror_id})]
    if name == SYNC:
        seen: Counter[int] = Counter()
        for row in rows:
            row[NTH] = seen[row["at"]]
            seen[row["at"]] += 1
    return rows


def by_key_hash(connection: Connection, mirror_id: int, name: str) -> dict[bytes, Row]:
    key = KINDS[name].key
    rows = rows_of(connection, mirror_id, name)
    return {key_hash(name, (row[column] for column in key)): row for row in rows}


@functools.cache
def _query(name: str) -> _Query:
    """Built once, since most mirrors have no row of most kinds."""
    kind, columns = KINDS[name], KINDS[name].table.c
    if name == SYNC:
        query = select(columns.id, *(columns[each] for each in kind.columns if each != NTH))
        query = query.order_by(columns.id)
    else:
        query = select(*columns[*kind.columns]).order_by(*(columns[each] for each in kind.key))
    owner = columns.id if name == MIRROR else columns.mirror_id
    query = query.where(owner == bindparam("mirror"))
    return query.where(columns.is_held) if name == FILE else query


def _parts(
    connection: Connection, mirror_id: int, kind: Kind, table: Table, links: list[object]
) -> dict[object, list[Row]]:
    found: dict[object, list[Row]] = {}
    rows = connection.execute(_query_of_parts(kind, table), {"mirror": mirror_id, "links": links})
    for link, *values in rows:
        found.setdefault(link, []).append(dict(zip(kind.parts[table], values, strict=True)))
    return found


@functools.cache
def _query_of_parts(kind: Kind, table: Table) -> _Query:
    link = table.c[kind.link]
    query = select(link, *table.c[*kind.parts[table]]).order_by(*table.primary_key)
    query = query.where(link.in_(bindparam("links", expanding=True)))
    # A sync's id is unique on the site, and its own index is the better one.
    return query if kind is KINDS[SYNC] else query.where(table.c.mirror_id == bindparam("mirror"))
