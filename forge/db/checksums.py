"""The record of what each exact archive hashed to."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, insert, select, update

from forge.db.rows import delete_all
from forge.db.tables import checksums
from forge.records.checksums import Checksum

_ROWS = select(*checksums.c[*Checksum._fields])


def by_key(connection: Connection, mirror_id: int, keys: Collection[str]) -> dict[str, Checksum]:
    query = _ROWS.where(checksums.c.mirror_id == mirror_id, checksums.c.key.in_(keys))
    return {row[0]: Checksum._make(row) for row in connection.execute(query)}


def record(connection: Connection, mirror_id: int, commit_id: str, built: Checksum) -> Checksum:
    """Notes a build. The first checksum stays whatever later builds give."""
    earlier = by_key(connection, mirror_id, [built.key]).get(built.key)
    if earlier is None:
        values = {"mirror_id": mirror_id, "commit_id": commit_id, **built._asdict()}
        connection.execute(insert(checksums).values(values))
        return built
    row = update(checksums).where(checksums.c.mirror_id == mirror_id, checksums.c.key == built.key)
    connection.execute(row.values(sha256=built.sha256, size=built.size))
    return earlier._replace(sha256=built.sha256, size=built.size)


def changed(connection: Connection, mirror_id: int) -> list[Checksum]:
    differs = checksums.c.sha256 != checksums.c.first_sha256
    query = _ROWS.where(checksums.c.mirror_id == mirror_id, differs)
    return [Checksum._make(row) for row in connection.execute(query)]


def recorded_commits(connection: Connection, mirror_id: int) -> set[str]:
    query = select(checksums.c.commit_id).where(checksums.c.mirror_id == mirror_id)
    return set(connection.scalars(query))


def archives_of(connection: Connection, mirror_id: int) -> list[tuple[str, str, str]]:
    """Each one's commit, key and file name."""
    query = select(*checksums.c["commit_id", "key", "file_name"])
    rows = connection.execute(query.where(checksums.c.mirror_id == mirror_id))
    return [tuple(row) for row in rows]


def erase(connection: Connection, mirror_id: int, commit_ids: Iterable[str]) -> None:
    delete_all(connection, checksums, mirror_id, "commit_id", commit_ids)
