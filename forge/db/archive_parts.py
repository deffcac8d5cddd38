"""The commits of submodules that went into each recorded archive."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select

from forge.db.rows import batches, delete_all, insert_all
from forge.db.tables import archive_parts

_PARTS = archive_parts.c


def record(connection: Connection, mirror_id: int, key: str, commit_ids: Collection[str]) -> None:
    erase(connection, mirror_id, [key])
    row: dict[str, object] = {"mirror_id": mirror_id, "key": key}
    insert_all(connection, archive_parts, (row | {"commit_id": each} for each in set(commit_ids)))


def erase(connection: Connection, mirror_id: int, keys: Iterable[str]) -> None:
    delete_all(connection, archive_parts, mirror_id, "key", keys)


def commit_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(_PARTS.commit_id).distinct()))


def archives_with(connection: Connection, commit_ids: Iterable[str]) -> dict[int, set[str]]:
    """The keys of those archives, by their mirror's id."""
    found: dict[int, set[str]] = {}
    for batch in batches(commit_ids):
        query = select(_PARTS.mirror_id, _PARTS.key).where(_PARTS.commit_id.in_(batch))
        for mirror_id, key in connection.execute(query):
            found.setdefault(mirror_id, set()).add(key)
    return found
