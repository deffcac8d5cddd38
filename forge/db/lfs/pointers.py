"""Which Git LFS objects a mirror's repository refers to."""

from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from forge.db.lfs.tables import lfs_pointers, lfs_states, lfs_tips
from forge.db.rows import batches, delete_all, insert_all
from forge.db.tables import kept_files, mirrors
from forge.records.lfs import LFS, Pointer

_ROWS = lfs_pointers.c
_STATES = lfs_states.c
_BLOBS = select(_ROWS.oid, _ROWS.size, _ROWS.blob_id).where(
    _ROWS.mirror_id == bindparam("id"), _ROWS.oid.in_(bindparam("oids", expanding=True))
)


def is_on(connection: Connection, mirror_id: int) -> bool:
    return bool(connection.scalar(select(mirrors.c.lfs).where(mirrors.c.id == mirror_id)))


def count(connection: Connection, mirror_id: int) -> int:
    return connection.scalar(select(func.count()).where(_ROWS.mirror_id == mirror_id)) or 0


def has_any(connection: Connection, mirror_id: int) -> bool:
    return bool(connection.scalar(select(_ROWS.oid).where(_ROWS.mirror_id == mirror_id).limit(1)))


def blobs_among(connection: Connection, mirror_id: int, oids: Iterable[str]) -> dict[Pointer, str]:
    """The pointers to these ids, each with the last of the blobs that spell it."""
    found = (connection.execute(_BLOBS, {"id": mirror_id, "oids": each}) for each in batches(oids))
    return {Pointer(oid, size): blob_id for rows in found for oid, size, blob_id in sorted(rows)}


def referred(connection: Connection, mirror_id: int, pointers: Collection[Pointer]) -> set[Pointer]:
    return blobs_among(connection, mirror_id, {each.oid for each in pointers}).keys() & pointers


def by_blob(connection: Connection, mirror_id: int, blob_ids: Iterable[str]) -> dict[str, Pointer]:
    query = select(_ROWS.blob_id, _ROWS.oid, _ROWS.size).where(_ROWS.mirror_id == mirror_id)
    return {
        blob_id: Pointer(oid, size)
        for batch in batches(blob_ids)
        for blob_id, oid, size in connection.execute(query.where(_ROWS.blob_id.in_(batch)))
    }


def blob_ids(connection: Connection, mirror_id: int, *, unless_held: bool = False) -> set[str]:
    query = select(_ROWS.blob_id).where(_ROWS.mirror_id == mirror_id)
    if unless_held:
        kept = kept_files.c
        is_its_file = (kept.holder == f"{LFS}:" + _ROWS.oid) & (kept.size == _ROWS.size)
        held = select(kept.holder).where(kept.mirror_id == mirror_id, is_its_file, kept.is_held)
        query = query.where(~held.exists())
    return set(connection.scalars(query))


def add(connection: Connection, mirror_id: int, new: Mapping[str, Pointer]) -> None:
    rows = ({"mirror_id": mirror_id, "blob_id": blob, **new[blob]._asdict()} for blob in new)
    insert_all(connection, lfs_pointers, rows)


def erase(connection: Connection, mirror_id: int, gone: Collection[str]) -> set[Pointer]:
    """Takes blobs' ids, and returns the pointers that no other blob spells."""
    erased = set(by_blob(connection, mirror_id, gone).values())
    delete_all(connection, lfs_pointers, mirror_id, "blob_id", gone)
    return erased - referred(connection, mirror_id, erased)


def tips(connection: Connection, mirror_id: int) -> set[str]:
    query = select(lfs_tips.c.object_id).where(lfs_tips.c.mirror_id == mirror_id)
    return set(connection.scalars(query))


def add_tips(connection: Connection, mirror_id: int, new: Iterable[str]) -> None:
    insert_all(connection, lfs_tips, ({"mirror_id": mirror_id, "object_id": tip} for tip in new))


def drop_tips(connection: Connection, mirror_id: int, old: Iterable[str]) -> None:
    delete_all(connection, lfs_tips, mirror_id, "object_id", old)


def is_indexed(connection: Connection, mirror_id: int) -> bool:
    """False between turning `--lfs` on and the next sync."""
    return bool(connection.scalar(select(func.count()).where(_STATES.mirror_id == mirror_id)))


def mark_unindexed(connection: Connection, mirror_id: int) -> None:
    connection.execute(delete(lfs_states).where(_STATES.mirror_id == mirror_id))


def index_error(connection: Connection, mirror_id: int) -> str | None:
    query = select(_STATES.index_error).where(_STATES.mirror_id == mirror_id)
    error: str | None = connection.scalar(query)
    return error


def record_indexing(connection: Connection, mirror_id: int, error: str | None) -> None:
    statement = update(lfs_states).where(_STATES.mirror_id == mirror_id).values(index_error=error)
    if not connection.execute(statement).rowcount:
        connection.execute(insert(lfs_states).values(mirror_id=mirror_id, index_error=error))


def plan_digest(connection: Connection, mirror_id: int) -> str | None:
    query = select(_STATES.plan_digest).where(_STATES.mirror_id == mirror_id)
    digest: str | None = connection.scalar(query)
    return digest


def set_plan_digest(connection: Connection, mirror_id: int, digest: str | None) -> None:
    statement = update(lfs_states).where(_STATES.mirror_id == mirror_id)
    connection.execute(statement.values(plan_digest=digest))
