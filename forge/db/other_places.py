"""The other addresses on its host at which a renamed upstream is, or once was."""

from sqlalchemy import Connection, delete, insert, select

from forge.db.tables import other_places

MOST_PER_MIRROR = 100  # an upstream could give a new name at every sync


def of(connection: Connection, mirror_id: int) -> set[str]:
    query = select(other_places.c.key).where(other_places.c.mirror_id == mirror_id)
    return set(connection.scalars(query))


def add(connection: Connection, mirror_id: int, key: str) -> None:
    known = of(connection, mirror_id)
    if key not in known and len(known) < MOST_PER_MIRROR:
        connection.execute(insert(other_places).values(mirror_id=mirror_id, key=key))


def clear(connection: Connection, mirror_id: int) -> None:
    connection.execute(delete(other_places).where(other_places.c.mirror_id == mirror_id))
