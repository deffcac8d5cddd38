"""The mirrors that requests have made: how many, how large, and when each was last used."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, case, func, select, update

from forge.db.demand.tables import invitations
from forge.db.releases.tables import assets
from forge.db.rows import batches, insert_all
from forge.db.tables import kept_files, mirrors
from forge.records.releases import UNLISTED

MAX_INVITATIONS = 500  # of one mirror

_row = mirrors.c
_IS_ON_DEMAND = _row.last_demand_at.is_not(None)


def count(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(_IS_ON_DEMAND, ~_row.pending)) or 0


def made_since(connection: Connection, since: int) -> tuple[int, int | None]:
    """How many, and when the first of them was made."""
    query = select(func.count(), func.min(_row.created_at))
    query = query.where(_IS_ON_DEMAND, _row.created_at > since, ~_row.pending)
    number, first_at = connection.execute(query).one()
    return number, first_at


def bytes_used(connection: Connection) -> int:
    """Their repositories and kept files, and the assets that requests have added to others."""
    repositories = select(func.sum(_row.repository_bytes)).where(_IS_ON_DEMAND)
    files = select(func.sum(kept_files.c.size)).join_from(kept_files, mirrors)
    unlisted = select(func.sum(assets.c.size)).join_from(assets, mirrors)
    queries = (
        repositories,
        files.where(_IS_ON_DEMAND, kept_files.c.is_held),
        unlisted.where(~_IS_ON_DEMAND, assets.c.host_id == UNLISTED),
    )
    return sum(int(connection.scalar(query) or 0) for query in queries)


def mark(connection: Connection, mirror_id: int, now: int) -> None:
    connection.execute(update(mirrors).where(_row.id == mirror_id).values(last_demand_at=now))


def note_use(connection: Connection, mirror_ids: Collection[int], now: int, interval: int) -> None:
    """One that was resting is due as if it had been in use all along. A back-off stands."""
    regular = _row.last_success_at + func.coalesce(_row.interval, interval)
    is_resting = (_row.failure_count == 0) & (_row.next_sync_at > regular)
    due_at = case((is_resting, case((regular > now, regular), else_=now)), else_=_row.next_sync_at)
    for batch in batches(mirror_ids):
        used = update(mirrors).where(_row.id.in_(batch), _IS_ON_DEMAND)
        connection.execute(used.values(last_demand_at=now, next_sync_at=due_at))


def unmark(connection: Connection, mirror_id: int, now: int, interval: int) -> None:
    """The operator has chosen the mirror. Its submodules stay invited."""
    note_use(connection, [mirror_id], now, interval)
    connection.execute(update(mirrors).where(_row.id == mirror_id).values(last_demand_at=None))


def invite(connection: Connection, mirror_id: int, keys: Sequence[str]) -> None:
    query = select(invitations.c.key).where(invitations.c.mirror_id == mirror_id)
    known = set(connection.scalars(query))
    new = [key for key in keys if key not in known][: MAX_INVITATIONS - len(known)]
    insert_all(connection, invitations, ({"mirror_id": mirror_id, "key": key} for key in new))


def is_invited(connection: Connection, key: str) -> bool:
    """Only by a public mirror, or the answer would tell of a private one's content."""
    query = select(_row.id).join_from(invitations, mirrors).where(invitations.c.key == key)
    return connection.scalar(query.where(~_row.private).limit(1)) is not None
