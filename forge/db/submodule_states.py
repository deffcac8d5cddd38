"""When each parent's submodules are to be followed, and which mirrors were added for them."""

from sqlalchemy import Connection, delete, func, insert, select, update

from forge.db.attempts import Ledger, no_sooner_than
from forge.db.submodule_tables import submodule_mirrors, submodule_states
from forge.db.tables import mirrors

LEDGER = Ledger(submodule_states.c.mirror_id)

_STATES, _ADDED = submodule_states.c, submodule_mirrors.c


def request(connection: Connection, mirror_id: int, at: int) -> None:
    """Brings the work forward to that time, or to the end of a hold. It is never put off."""
    asked = no_sooner_than(_STATES.held_until, at)
    row = _STATES.mirror_id == mirror_id
    if connection.scalar(select(_STATES.mirror_id).where(row)) is None:
        connection.execute(insert(submodule_states).values(mirror_id=mirror_id, due_at=at))
    else:
        is_later = _STATES.due_at.is_(None) | (_STATES.due_at > asked)
        connection.execute(update(submodule_states).where(row, is_later).values(due_at=asked))


def due(connection: Connection, now: int, mirror_id: int | None = None) -> list[str]:
    query = select(mirrors.c.name).join(submodule_states)
    query = query.where(_STATES.due_at <= now, mirrors.c.submodules, ~mirrors.c.pending)
    if mirror_id is not None:
        query = query.where(mirrors.c.id == mirror_id)
    return list(connection.scalars(query.order_by(_STATES.due_at, mirrors.c.id)))


def error(connection: Connection, mirror_id: int) -> str | None:
    """What stopped the last attempt as a whole."""
    text: str | None = connection.scalar(
        select(_STATES.error).where(_STATES.mirror_id == mirror_id)
    )
    return text


def mark_added(connection: Connection, mirror_id: int, parent_id: int) -> None:
    row = {"mirror_id": mirror_id, "parent_id": parent_id, "inherits_privacy": True}
    connection.execute(insert(submodule_mirrors), row)


def unmark(connection: Connection, mirror_id: int) -> None:
    connection.execute(delete(submodule_mirrors).where(_ADDED.mirror_id == mirror_id))


def fix_privacy(connection: Connection, mirror_id: int) -> None:
    row = update(submodule_mirrors).where(_ADDED.mirror_id == mirror_id)
    connection.execute(row.values(inherits_privacy=False))


def added(connection: Connection) -> dict[int, bool]:
    """For each mirror that was added for a submodule, whether it still inherits its privacy."""
    return dict(connection.execute(select(_ADDED.mirror_id, _ADDED.inherits_privacy)).all())


def count_added(connection: Connection, parent_id: int) -> int:
    return connection.scalar(select(func.count()).where(_ADDED.parent_id == parent_id)) or 0
