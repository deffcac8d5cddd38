"""When each parent's submodules are to be followed, and which mirrors were added for them."""

from collections.abc import Collection

from sqlalchemy import Connection, func, insert, select, update

from forge.db.attempts import Ledger, no_sooner_than
from forge.db.mirrors import SHOWN, from_row
from forge.db.submodules.tables import submodule_mirrors, submodule_states
from forge.db.tables import mirrors
from forge.records.mirrors import Mirror

LEDGER = Ledger(submodule_states.c.mirror_id)
INHERITED = ("private", "lfs")  # the options that follow the parents' after a mirror is added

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


def record_end(
    connection: Connection, mirror_id: int, error: str | None, retry_at: int | None
) -> None:
    row = update(submodule_states).where(_STATES.mirror_id == mirror_id)
    if connection.execute(row.values(error=error)).rowcount and retry_at is not None:
        request(connection, mirror_id, retry_at)


def mark_added(connection: Connection, mirror_id: int, parent_id: int, *, has_login: bool) -> None:
    """What was fetched with a login stays private, whatever becomes of that login."""
    row = {"inherits_private": not has_login, "inherits_lfs": True}
    connection.execute(
        insert(submodule_mirrors).values(mirror_id=mirror_id, parent_id=parent_id, **row)
    )


def added(connection: Connection) -> set[int]:
    return set(connection.scalars(select(_ADDED.mirror_id)))


def inherited_options(connection: Connection, mirror_id: int) -> set[str]:
    """Those that its parents still decide. Empty unless it was added for a submodule."""
    row = connection.execute(select(submodule_mirrors).where(_ADDED.mirror_id == mirror_id)).first()
    return {name for name in INHERITED if row and getattr(row, f"inherits_{name}")}


def stop_inheriting(connection: Connection, mirror_id: int, options: Collection[str]) -> None:
    if options:
        row = update(submodule_mirrors).where(_ADDED.mirror_id == mirror_id)
        connection.execute(row.values({f"inherits_{name}": False for name in options}))


def added_for(connection: Connection, parent_id: int) -> list[Mirror]:
    ids = select(_ADDED.mirror_id).where(_ADDED.parent_id == parent_id)
    return [from_row(row) for row in connection.execute(SHOWN.where(mirrors.c.id.in_(ids)))]


def added_by(connection: Connection, mirror_id: int) -> Mirror | None:
    """The parent for whose submodule the mirror was added, if that is still here."""
    ids = select(_ADDED.parent_id).where(_ADDED.mirror_id == mirror_id)
    row = connection.execute(SHOWN.where(mirrors.c.id.in_(ids))).first()
    return from_row(row) if row else None


def count_added(connection: Connection, parent_id: int) -> int:
    return connection.scalar(select(func.count()).where(_ADDED.parent_id == parent_id)) or 0
