"""The mirrors that requests have made: how many, how large, and when each was last used."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, case, func, select, update

from forge.db.attempts import no_sooner_than
from forge.db.demand.tables import invitations
from forge.db.releases.tables import assets
from forge.db.rows import batches, insert_all
from forge.db.tables import kept_files, mirrors
from forge.records.releases import UNLISTED

MAX_INVITATIONS = 500  # of one mirror

_MIRRORS = mirrors.c
_IS_ON_DEMAND = _MIRRORS.last_demand_at.is_not(None)


def count(connection: Connection) -> int:
    return connection.scalar(select(func.count()).where(_IS_ON_DEMAND, ~_MIRRORS.pending)) or 0


def made_since(connection: Connection, since: int) -> tuple[int, int | None]:
    """How many, and when the first of them was made."""
    query = select(func.count(), func.min(_MIRRORS.created_at))
    query = query.where(_IS_ON_DEMAND, _MIRRORS.created_at > since, ~_MIRRORS.pending)
    number, first_at = connection.execute(query).one()
    return number, first_at


def bytes_used(connection: Connection) -> int:
    """Their repositories and kept files, and the assets that requests have added to others."""
    repositories = select(func.sum(_MIRRORS.repository_bytes)).where(_IS_ON_DEMAND)
    files = select(func.sum(kept_files.c.size)).join_from(kept_files, mirrors)
    unlisted = select(func.sum(assets.c.size)).join_from(assets, mirrors)
    queries = (
        repositories,
        files.where(_IS_ON_DEMAND, kept_files.c.is_held),
        unlisted.where(~_IS_ON_DEMAND, assets.c.host_id == UNLISTED),
    )
    return sum(int(connection.scalar(query) or 0) for query in queries)


def mark(connection: Connection, mirror_id: int, now: int) -> None:
    connection.execute(update(mirrors).where(_MIRRORS.id == mirror_id).values(last_demand_at=now))


def note_use(connection: Connection, mirror_ids: Collection[int], now: int, interval: int) -> None:
    """A mirror whose syncs were put off for lack of use returns to its regular interval.

    One that is backing off after a failure keeps its time.
    """
    regular = _MIRRORS.last_success_at + func.coalesce(_MIRRORS.interval, interval)
    is_resting = (_MIRRORS.failure_count == 0) & (_MIRRORS.next_sync_at > regular)
    due_at = case((is_resting, no_sooner_than(regular, now)), else_=_MIRRORS.next_sync_at)
    for batch in batches(mirror_ids):
        used = update(mirrors).where(_MIRRORS.id.in_(batch), _IS_ON_DEMAND)
        connection.execute(used.values(last_demand_at=now, next_sync_at=due_at))


def unmark(connection: Connection, mirror_id: int, now: int, interval: int) -> None:
    """Makes it an ordinary mirror, which the operator has chosen. Its submodules stay invited."""
    note_use(connection, [mirror_id], now, interval)
    connection.execute(update(mirrors).where(_MIRRORS.id == mirror_id).values(last_demand_at=None))


def invite(connection: Connection, mirror_id: int, keys: Sequence[str]) -> None:
    query = select(invitations.c.key).where(invitations.c.mirror_id == mirror_id)
    known = set(connection.scalars(query))
    new = [key for key in keys if key not in known][: MAX_INVITATIONS - len(known)]
    insert_all(connection, invitations, ({"mirror_id": mirror_id, "key": key} for key in new))


def is_invited(connection: Connection, key: str) -> bool:
    """Only a public mirror's invitations count, since the answer reveals its submodules."""
    query = select(_MIRRORS.id).join_from(invitations, mirrors).where(invitations.c.key == key)
    return connection.scalar(query.where(~_MIRRORS.private).limit(1)) is not None
