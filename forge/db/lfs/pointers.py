"""Which Git LFS objects a mirror's repository refers to."""

from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import Connection, bindparam, delete, func, select, update

from forge.db.lfs.tables import lfs_pointers, lfs_states, lfs_tips
from forge.db.rows import batches, delete_all, insert_all, update_or_insert
from forge.db.tables import kept_files, mirrors
from forge.records.lfs import LFS, Pointer

_POINTERS = lfs_pointers.c
_STATES = lfs_states.c
_BLOBS = select(_POINTERS.oid, _POINTERS.size, _POINTERS.blob_id).where(
    _POINTERS.mirror_id == bindparam("id"), _POINTERS.oid.in_(bindparam("oids", expanding=True))
)


def is_on(connection: Connection, mirror_id: int) -> bool:
    return bool(connection.scalar(select(mirrors.c.lfs).where(mirrors.c.id == mirror_id)))


def count(connection: Connection, mirror_id: int) -> int:
    return connection.scalar(select(func.count()).where(_POINTERS.mirror_id == mirror_id)) or 0


def has_any(connection: Connection, mirror_id: int) -> bool:
    return bool(
        connection.scalar(select(_POINTERS.oid).where(_POINTERS.mirror_id == mirror_id).limit(1))
    )


def blobs_among(connection: Connection, mirror_id: int, oids: Iterable[str]) -> dict[Pointer, str]:
    """The pointers to these ids, each with its blob's id: the highest, if several blobs hold it."""
    found = (connection.execute(_BLOBS, {"id": mirror_id, "oids": each}) for each in batches(oids))
    return {Pointer(oid, size): blob_id for rows in found for oid, size, blob_id in sorted(rows)}


def referred(connection: Connection, mirror_id: int, pointers: Collection[Pointer]) -> set[Pointer]:
    return blobs_among(connection, mirror_id, {each.oid for each in pointers}).keys() & pointers


def by_blob(connection: Connection, mirror_id: int, blob_ids: Iterable[str]) -> dict[str, Pointer]:
    query = select(_POINTERS.blob_id, _POINTERS.oid, _POINTERS.size).where(
        _POINTERS.mirror_id == mirror_id
    )
    return {
        blob_id: Pointer(oid, size)
        for batch in batches(blob_ids)
        for blob_id, oid, size in connection.execute(query.where(_POINTERS.blob_id.in_(batch)))
    }


def blob_ids(connection: Connection, mirror_id: int, *, unless_held: bool = False) -> set[str]:
    query = select(_POINTERS.blob_id).where(_POINTERS.mirror_id == mirror_id)
    if unless_held:
        kept = kept_files.c
        is_its_file = (kept.holder == f"{LFS}:" + _POINTERS.oid) & (kept.size == _POINTERS.size)
        held = select(kept.holder).where(kept.mirror_id == mirror_id, is_its_file, kept.is_held)
        query = query.where(~held.exists())
    return set(connection.scalars(query))


def add(connection: Connection, mirror_id: int, new: Mapping[str, Pointer]) -> None:
    rows = ({"mirror_id": mirror_id, "blob_id": blob, **new[blob]._asdict()} for blob in new)
    insert_all(connection, lfs_pointers, rows)


def erase(connection: Connection, mirror_id: int, gone: Collection[str]) -> set[Pointer]:
    """Forgets the blobs with these ids, and returns the pointers that no other blob holds."""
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
    update_or_insert(connection, lfs_states, {"mirror_id": mirror_id}, {"index_error": error})


def plan_digest(connection: Connection, mirror_id: int) -> str | None:
    query = select(_STATES.plan_digest).where(_STATES.mirror_id == mirror_id)
    digest: str | None = connection.scalar(query)
    return digest


def set_plan_digest(connection: Connection, mirror_id: int, digest: str | None) -> None:
    statement = update(lfs_states).where(_STATES.mirror_id == mirror_id)
    connection.execute(statement.values(plan_digest=digest))
