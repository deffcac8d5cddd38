"""The commits that `forge forget` has destroyed, so that no pin or submodule brings one back.

Only a hash of each id is stored, since the id itself would fetch the commit from the upstream.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable

from sqlalchemy import Connection, select

from forge.db.rows import delete_all, insert_all
from forge.db.tables import forgotten_commits


def _hashed(commit_id: str) -> str:
    return hashlib.sha256(commit_id.encode()).hexdigest()


def add(connection: Connection, mirror_id: int, commit_ids: Collection[str]) -> None:
    hashes = [_hashed(each) for each in commit_ids]
    delete_all(connection, forgotten_commits, mirror_id, "id_hash", hashes)
    rows = ({"mirror_id": mirror_id, "id_hash": each} for each in hashes)
    insert_all(connection, forgotten_commits, rows)


def among(connection: Connection, mirror_id: int, commit_ids: Iterable[str]) -> set[str]:
    columns = forgotten_commits.c
    hashes = set(connection.scalars(select(columns.id_hash).where(columns.mirror_id == mirror_id)))
    return {each for each in commit_ids if _hashed(each) in hashes}


def on_any_mirror(connection: Connection) -> tuple[set[int], Callable[[str], bool]]:
    """The mirrors that have destroyed commits, and a test of whether an id was destroyed."""
    rows = connection.execute(select(forgotten_commits)).all()
    hashes = {row.id_hash for row in rows}
    return {row.mirror_id for row in rows}, lambda commit_id: _hashed(commit_id) in hashes


def has(connection: Connection, mirror_id: int, commit_id: str) -> bool:
    columns = forgotten_commits.c
    row = columns.mirror_id == mirror_id, columns.id_hash == _hashed(commit_id)
    return connection.scalar(select(columns.id_hash).where(*row)) is not None


def has_any(connection: Connection, mirror_id: int) -> bool:
    columns = forgotten_commits.c
    query = select(columns.id_hash).where(columns.mirror_id == mirror_id).limit(1)
    return connection.scalar(query) is not None
