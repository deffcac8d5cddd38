"""Branches and tags as one list of full ref names, a part at a time."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, select

from forge.db import tags as tag_index
from forge.db.long_names import among, beginning_with, in_order
from forge.db.rows import count_rows
from forge.db.tables import branches, tags
from forge.records.refs import HEADS, TAGS

_NAMESPACES = ((HEADS, branches, branches.c.commit_id), (TAGS, tags, tags.c.object_id))


class Ref(NamedTuple):
    name: str
    object_id: str
    commit_id: str | None  # None for a tag of a tree or a blob


def named(connection: Connection, mirror_id: int, name: str) -> Ref | None:
    for namespace, table, object_id in _NAMESPACES:
        if name.startswith(namespace):
            query = select(object_id.label("target"), table.c.commit_id).where(
                table.c.mirror_id == mirror_id,
                among(connection, table.c.name, [name.removeprefix(namespace)]),
            )
            if row := connection.execute(query).first():
                return Ref(name, *row)
    return None


def starting_with(
    connection: Connection, mirror_id: int, prefix: str, skip: int, count: int
) -> tuple[list[Ref], int]:
    """Some of the refs whose full names start so, in git's order, and how many there are."""
    found: list[Ref] = []
    total = 0
    for namespace, table, object_id in _NAMESPACES:
        conditions: list[ColumnElement[bool]] = [table.c.mirror_id == mirror_id]
        if not namespace.startswith(prefix):
            if not prefix.startswith(namespace):
                continue
            start = prefix.removeprefix(namespace)
            conditions.append(beginning_with(connection, table.c.name, start))
        query = select(table.c.name, object_id.label("target"), table.c.commit_id)
        query = query.where(*conditions).order_by(*in_order(connection, [table.c.name]))
        some, size = _part(connection, namespace, query, max(0, skip - total), count - len(found))
        found += some
        total += size
    return found, total


def versions(
    connection: Connection, mirror_id: int, skip: int, count: int
) -> tuple[list[Ref], int]:
    """Some of the tags that lead to commits, the highest version first, and how many there are."""
    query = (
        select(tags.c.name, tags.c.object_id, tags.c.commit_id)
        .where(tags.c.mirror_id == mirror_id, tags.c.commit_id.is_not(None))
        .order_by(*in_order(connection, tag_index.SORTS["version_desc"]))
    )
    return _part(connection, TAGS, query, skip, count)


def _part(
    connection: Connection, namespace: str, query: Select[*tuple[Any, ...]], skip: int, count: int
) -> tuple[list[Ref], int]:
    total = count_rows(connection, query)
    rows = connection.execute(query.limit(count).offset(skip)) if count and skip < total else ()
    return [Ref(namespace + name, *ids) for name, *ids in rows], total
