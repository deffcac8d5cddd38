"""The indexed queries that lead from a request's address to the mirrors that a visitor may see."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import BindParameter, CompoundSelect, Connection, bindparam

from forge.db.mirrors import SHOWN, at_places, from_row, visible_with
from forge.db.tables import aliases, mirrors
from forge.records.mirrors import Mirror, Token

_KEYS: BindParameter[str] = bindparam("keys", expanding=True)
_NAMED = SHOWN.add_columns(mirrors.c.name_key).where(mirrors.c.name_key.in_(_KEYS))
_ALIASED = (
    SHOWN.add_columns(aliases.c.key).join_from(mirrors, aliases).where(aliases.c.key.in_(_KEYS))
)


def _by_name(token: Token | None) -> CompoundSelect[*tuple[Any, ...]]:
    is_visible = visible_with(token)
    return _NAMED.where(is_visible).union_all(_ALIASED.where(is_visible))


_PUBLIC_BY_NAME = _by_name(None)  # built once, since nearly every request runs it


def by_name(
    connection: Connection, keys: Collection[str], token: Token | None
) -> dict[str, Mirror]:
    """For each of these folded names that is a mirror's name or alias, that mirror."""
    rows = connection.execute(_by_name(token) if token else _PUBLIC_BY_NAME, {"keys": list(keys)})
    return {row[-1]: from_row(row[:-1]) for row in rows}


def by_place(
    connection: Connection, places: Collection[str], token: Token | None
) -> list[tuple[str, Mirror]]:
    """The mirrors at these values of `Address.place`.

    Those that follow that very address come before those of a renamed upstream, and older ones
    before newer, so that an address keeps its meaning.
    """
    found = at_places(connection, places, visible_with(token))
    return sorted(found, key=lambda each: (each[0] != each[1].options.upstream.place, each[1].id))


def by_upstream_id(connection: Connection, upstream_id: int, token: Token | None) -> list[Mirror]:
    """Oldest first. Each GitLab numbers its own projects, so there may be several."""
    query = SHOWN.where(mirrors.c.upstream_id == upstream_id, visible_with(token))
    return [from_row(row) for row in connection.execute(query.order_by(mirrors.c.id))]


def by_id(connection: Connection, mirror_id: int, token: Token | None) -> Mirror | None:
    query = SHOWN.where(mirrors.c.id == mirror_id, visible_with(token))
    row = connection.execute(query).first()
    return from_row(row) if row else None
