"""The record of what each archive hashed to."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, insert, select, union, update

from forge.db import archive_parts, kept_files
from forge.db.rows import batches, delete_all
from forge.db.tables import checksums
from forge.records.checksums import Checksum, holder_of, key_of

_ROWS = select(*checksums.c[*Checksum._fields])


def by_key(connection: Connection, mirror_id: int, keys: Collection[str]) -> dict[str, Checksum]:
    of_mirror = _ROWS.where(checksums.c.mirror_id == mirror_id)
    queries = (of_mirror.where(checksums.c.key.in_(batch)) for batch in batches(keys))
    return {row[0]: Checksum._make(row) for query in queries for row in connection.execute(query)}


def with_sha256(connection: Connection, mirror_id: int, sha256: str) -> dict[str, Checksum]:
    """By key, the archives that have had this checksum."""
    of_mirror = select(checksums.c.key).where(checksums.c.mirror_id == mirror_id)
    latest = of_mirror.where(checksums.c.sha256 == sha256)
    first = of_mirror.where(checksums.c.first_sha256 == sha256)
    keys = set(connection.scalars(union(latest, first)))
    for holder in kept_files.holders_of(connection, mirror_id, sha256):
        if key := key_of(holder):
            keys.add(key)
    return by_key(connection, mirror_id, keys)


def find(connection: Connection, mirror_id: int, key: str) -> Checksum | None:
    return by_key(connection, mirror_id, [key]).get(key)


def changed(connection: Connection, mirror_id: int) -> list[Checksum]:
    rows = checksums.c.mirror_id == mirror_id, checksums.c.sha256 != checksums.c.first_sha256
    query = _ROWS.where(*rows).order_by(checksums.c.key)
    return [Checksum._make(row) for row in connection.execute(query)]


def record(connection: Connection, mirror_id: int, built: Checksum) -> Checksum:
    """Notes a build. The first checksum stays whatever later builds give, unless provisional."""
    earlier = find(connection, mirror_id, built.key)
    if earlier is None:
        connection.execute(insert(checksums).values(mirror_id=mirror_id, **built._asdict()))
        return built
    if not earlier.provisional:
        built = earlier._replace(sha256=built.sha256, size=built.size, kept=built.kept)
    row = update(checksums).where(checksums.c.mirror_id == mirror_id, checksums.c.key == built.key)
    connection.execute(row.values(**built._asdict()))
    return built


def accept_changes(connection: Connection, mirror_id: int) -> None:
    rows = update(checksums).where(checksums.c.mirror_id == mirror_id)
    connection.execute(rows.values(first_sha256=checksums.c.sha256))


def recorded_commits(connection: Connection, mirror_id: int) -> set[str]:
    query = select(checksums.c.commit_id).where(checksums.c.mirror_id == mirror_id)
    return set(connection.scalars(query))


def erase(connection: Connection, mirror_id: int, commit_ids: Iterable[str]) -> None:
    for batch in batches(commit_ids):
        rows = checksums.c.mirror_id == mirror_id, checksums.c.commit_id.in_(batch)
        keys = connection.scalars(select(checksums.c.key).where(*rows)).all()
        erase_keys(connection, mirror_id, keys)
        archive_parts.erase(connection, mirror_id, keys)


def erase_keys(connection: Connection, mirror_id: int, keys: Collection[str]) -> None:
    """Also lets go of their kept files."""
    kept_files.release(connection, mirror_id, map(holder_of, keys))
    delete_all(connection, checksums, mirror_id, "key", keys)
