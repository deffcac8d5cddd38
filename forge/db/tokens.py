"""Access tokens. Only their hashes are stored."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, insert, select

from forge.db.rows import insert_numbered
from forge.db.tables import mirrors, token_mirrors, tokens
from forge.records.mirrors import Token

_ROWS = select(*tokens.c["id", "name", "all_mirrors", "created_at"])


def create(
    connection: Connection, name: str, sha256: str, mirror_ids: Iterable[int] | None, now: int
) -> None:
    """With no `mirror_ids`, the token opens every mirror."""
    values = {"name": name, "sha256": sha256, "all_mirrors": mirror_ids is None, "created_at": now}
    token_id = insert_numbered(connection, tokens, values)
    for mirror_id in mirror_ids or ():
        connection.execute(insert(token_mirrors).values(token_id=token_id, mirror_id=mirror_id))


def by_hash(connection: Connection, sha256: str) -> Token | None:
    row = connection.execute(_ROWS.where(tokens.c.sha256 == sha256)).first()
    return Token(*row) if row else None


def every(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_ROWS.order_by(tokens.c.name))]


def mirror_names(connection: Connection, token_id: int) -> list[str]:
    query = select(mirrors.c.name).join(token_mirrors).where(token_mirrors.c.token_id == token_id)
    return list(connection.scalars(query.order_by(mirrors.c.name_key)))


def revoke(connection: Connection, name: str) -> bool:
    return bool(connection.execute(delete(tokens).where(tokens.c.name == name)).rowcount)
