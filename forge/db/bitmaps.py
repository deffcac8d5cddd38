"""For each large mirror: when its reachability bitmaps are to be written."""

from sqlalchemy import Connection, insert, select, update

from forge.db.attempts import Ledger, no_sooner_than
from forge.db.tables import bitmap_states, mirrors

LEDGER = Ledger(bitmap_states.c.mirror_id)

_STATES = bitmap_states.c


def request(connection: Connection, mirror_id: int, now: int) -> None:
    """Makes the work due at once, or when a hold has ended."""
    statement = update(bitmap_states).where(_STATES.mirror_id == mirror_id)
    due_at = no_sooner_than(_STATES.held_until, now)
    if not connection.execute(statement.values(due_at=due_at)).rowcount:
        connection.execute(insert(bitmap_states).values(mirror_id=mirror_id, due_at=now))


def due(connection: Connection, now: int, mirror_id: int | None = None) -> list[str]:
    query = select(mirrors.c.name).join(bitmap_states)
    query = query.where(_STATES.due_at <= now, ~mirrors.c.pending)
    if mirror_id is not None:
        query = query.where(mirrors.c.id == mirror_id)
    return list(connection.scalars(query.order_by(_STATES.due_at, mirrors.c.id)))
