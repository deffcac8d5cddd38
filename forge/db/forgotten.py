"""The ids of the commits that `forge forget` has destroyed, so that no pin brings one back."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from forge.db.rows import delete_all, insert_all
from forge.db.tables import forgotten_commits


def add(connection: Connection, mirror_id: int, commit_ids: Collection[str]) -> None:
    delete_all(connection, forgotten_commits, mirror_id, "commit_id", commit_ids)
    rows = ({"mirror_id": mirror_id, "commit_id": each} for each in commit_ids)
    insert_all(connection, forgotten_commits, rows)


def starting_with(connection: Connection, mirror_id: int, prefix: str) -> list[str]:
    column = forgotten_commits.c.commit_id
    rows = forgotten_commits.c.mirror_id == mirror_id, column.between(prefix, f"{prefix}g")
    return list(connection.scalars(select(column).where(*rows)))
