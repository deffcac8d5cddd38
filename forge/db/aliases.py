"""Mirrors' other names. `mirror/aliases.py` keeps them apart from the names themselves."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Connection, select

from forge.base.text import fold
from forge.db.mirror_names import nests_with
from forge.db.rows import delete_all, insert_all
from forge.db.tables import aliases, mirrors


class Alias(NamedTuple):
    name: str
    mirror_id: int
    is_learned: bool = False  # from the upstream, and not from the operator


_ROWS = select(*aliases.c[*Alias._fields]).order_by(aliases.c.key)


def of(connection: Connection, mirror_id: int) -> list[Alias]:
    query = _ROWS.where(aliases.c.mirror_id == mirror_id)
    return [Alias._make(row) for row in connection.execute(query)]


def by_mirror(connection: Connection) -> dict[int, list[Alias]]:
    grouped: dict[int, list[Alias]] = {}
    for alias in map(Alias._make, connection.execute(_ROWS)):
        grouped.setdefault(alias.mirror_id, []).append(alias)
    return grouped


def above_or_below(connection: Connection, name: str) -> dict[str, str]:
    """The aliases that equal the name or nest with it, each with its mirror's name."""
    query = select(aliases.c.name, mirrors.c.name).join_from(aliases, mirrors)
    return dict(connection.execute(query.where(nests_with(aliases.c.key, name))).all())


def learned_above_or_below(connection: Connection, name: str) -> list[Alias]:
    query = _ROWS.where(nests_with(aliases.c.key, name), aliases.c.is_learned)
    return [Alias._make(row) for row in connection.execute(query)]


def add(connection: Connection, new: Iterable[Alias]) -> None:
    insert_all(connection, aliases, ({"key": fold(each.name), **each._asdict()} for each in new))


def remove(connection: Connection, mirror_id: int, names: Collection[str]) -> None:
    delete_all(connection, aliases, mirror_id, "key", map(fold, names))
