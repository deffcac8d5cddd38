"""Each owner's repositories, by the id that their host gives them."""

from sqlalchemy import Connection, delete, insert, select, update

from forge.db.owners.tables import owner_repositories, owners
from forge.records.owners import Tracked

_COLUMNS = owner_repositories.c
_ROWS = select(*_COLUMNS[*Tracked._fields]).order_by(_COLUMNS.path)


def of(connection: Connection, key: str) -> dict[int, Tracked]:
    rows = connection.execute(_ROWS.where(_COLUMNS.owner_key == key))
    return {row.host_id: Tracked._make(row) for row in rows}


def save(connection: Connection, key: str, tracked: Tracked) -> None:
    """Does nothing if the owner is no longer followed."""
    if connection.scalar(select(owners.c.key).where(owners.c.key == key)):
        remove(connection, key, tracked.host_id)
        connection.execute(insert(owner_repositories).values(owner_key=key, **tracked._asdict()))


def find(connection: Connection, key: str, host_id: int) -> Tracked | None:
    query = _ROWS.where(_COLUMNS.owner_key == key, _COLUMNS.host_id == host_id)
    row = connection.execute(query).first()
    return Tracked._make(row) if row else None


def remove(connection: Connection, key: str, host_id: int) -> None:
    row = (_COLUMNS.owner_key == key) & (_COLUMNS.host_id == host_id)
    connection.execute(delete(owner_repositories).where(row))


def note_removal(connection: Connection, mirror_id: int) -> None:
    rows = update(owner_repositories).where(_COLUMNS.holder_id == mirror_id)
    connection.execute(rows.values(holder_id=None, is_removed=True, vanished_at=None, error=None))


def by_mirror(connection: Connection) -> dict[int, tuple[str, int | None]]:
    """By mirror: its owner's URL, and when the repository vanished from that owner's list.

    Of several owners, one that still lists the repository is given.
    """
    query = select(_COLUMNS.holder_id, owners.c.url, _COLUMNS.vanished_at)
    query = query.join_from(owner_repositories, owners).where(_COLUMNS.holder_id.is_not(None))
    rows = connection.execute(query.order_by(_COLUMNS.vanished_at.is_(None), owners.c.key))
    return {mirror_id: (url, vanished_at) for mirror_id, url, vanished_at in rows}
