"""Each mirror's generation: a number that rises whenever commits of it are destroyed.

Cached files belong to one generation, so raising it withdraws them on every machine at once.
"""

from sqlalchemy import Connection, bindparam, func, select, update

from forge.db.tables import mirrors

_CURRENT = select(mirrors.c.generation).where(mirrors.c.id == bindparam("id"), ~mirrors.c.pending)


def current(connection: Connection, mirror_id: int) -> int | None:
    """None if the mirror is removed, or is being removed."""
    generation: int | None = connection.scalar(_CURRENT, {"id": mirror_id})
    return generation


def every(connection: Connection) -> dict[int, int]:
    query = select(mirrors.c.id, mirrors.c.generation).where(~mirrors.c.pending)
    return dict(connection.execute(query).all())


def summary(connection: Connection) -> tuple[object, ...]:
    """Changes whenever `every` does, and is cheap enough to ask for every few seconds."""
    totals = func.count(), func.sum(mirrors.c.id), func.sum(mirrors.c.generation)
    return tuple(connection.execute(select(*totals).where(~mirrors.c.pending)).one())


def advance(connection: Connection, mirror_id: int) -> None:
    row = update(mirrors).where(mirrors.c.id == mirror_id)
    connection.execute(row.values(generation=mirrors.c.generation + 1))
