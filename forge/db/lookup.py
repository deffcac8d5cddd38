"""The indexed queries that lead from a request's address to the mirrors that a visitor may see."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam

from forge.db.mirrors import SHOWN, from_row, visible_with
from forge.db.tables import mirrors
from forge.records.addresses import place_key
from forge.records.mirrors import Mirror, Token

_BY_NAME = SHOWN.add_columns(mirrors.c.name_key.label("matched")).where(
    mirrors.c.name_key.in_(bindparam("keys", expanding=True))
)
_PUBLIC_BY_NAME = _BY_NAME.where(visible_with(None))


def by_name(
    connection: Connection, keys: Collection[str], token: Token | None
) -> dict[str, Mirror]:
    """For each of these folded names that belongs to a mirror, that mirror."""
    query = _BY_NAME.where(visible_with(token)) if token else _PUBLIC_BY_NAME
    rows = connection.execute(query, {"keys": list(keys)})
    return {row.matched: from_row(row[:-1]) for row in rows}


def by_place(
    connection: Connection, places: Collection[str], token: Token | None
) -> list[tuple[str, Mirror]]:
    """The mirrors whose upstream has one of these as its `Address.place`, oldest first."""
    query = SHOWN.where(mirrors.c.upstream_key.in_({*map(place_key, places)}), visible_with(token))
    found = map(from_row, connection.execute(query.order_by(mirrors.c.id)))
    pairs = ((mirror.options.upstream.place, mirror) for mirror in found)
    return [(place, mirror) for place, mirror in pairs if place in places]


def by_upstream_id(connection: Connection, upstream_id: int, token: Token | None) -> list[Mirror]:
    """Oldest first. Each GitLab numbers its own projects, so there may be several."""
    query = SHOWN.where(mirrors.c.upstream_id == upstream_id, visible_with(token))
    return [from_row(row) for row in connection.execute(query.order_by(mirrors.c.id))]


def by_id(connection: Connection, mirror_id: int, token: Token | None) -> Mirror | None:
    query = SHOWN.where(mirrors.c.id == mirror_id, visible_with(token))
    return next(map(from_row, connection.execute(query).all()), None)
