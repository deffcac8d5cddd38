"""Which mirror holds which kept file, and for what.

A row that is not held marks a file that may be on the disk with nobody needing it. So a kill at
any step leaves no file that the next sweep would overlook.
"""

from collections.abc import Collection, Iterable

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    delete,
    func,
    insert,
    select,
    true,
    update,
)

from forge.db.rows import batches, has_prefix
from forge.db.tables import kept_files
from forge.records.files import Holding

_IS_HELD = kept_files.c.is_held == true()
_HELD = select(*kept_files.c[*Holding._fields]).where(_IS_HELD)
# Built once: for a small file, building these statements takes longer than its download.
_IS_ROW = and_(
    *(kept_files.c[name] == bindparam(f"its_{name}") for name in ("mirror_id", "holder", "sha256"))
)
_FIND_ROW = select(kept_files.c.holder).where(_IS_ROW)
_UPDATE_ROW = update(kept_files).where(_IS_ROW)


def _key(mirror_id: int, holding: Holding) -> dict[str, object]:
    return {"its_mirror_id": mirror_id, "its_holder": holding.holder, "its_sha256": holding.sha256}


def announce(connection: Connection, mirror_id: int, holding: Holding) -> None:
    """Notes a file that is about to be put in place."""
    if not connection.scalar(_FIND_ROW, _key(mirror_id, holding)):
        row = {"mirror_id": mirror_id, "is_held": False, **holding._asdict()}
        connection.execute(insert(kept_files), row)


def hold(connection: Connection, mirror_id: int, holding: Holding) -> None:
    announce(connection, mirror_id, holding)
    connection.execute(_UPDATE_ROW, _key(mirror_id, holding) | {"is_held": True})


def release(connection: Connection, mirror_id: int, holders: Iterable[str]) -> None:
    """The files stay until `keeping.sweep`."""
    for batch in batches(holders):
        rows = kept_files.c.mirror_id == mirror_id, kept_files.c.holder.in_(batch)
        connection.execute(update(kept_files).where(*rows).values(is_held=False))


def release_one(connection: Connection, mirror_id: int, holding: Holding) -> None:
    connection.execute(_UPDATE_ROW, _key(mirror_id, holding) | {"is_held": False})


def release_all(connection: Connection, mirror_id: int) -> None:
    rows = update(kept_files).where(kept_files.c.mirror_id == mirror_id)
    connection.execute(rows.values(is_held=False))


def take_released(connection: Connection, mirror_id: int) -> set[str]:
    """Deletes the mirror's released rows, and returns those of their files that nobody holds."""
    rows = kept_files.c.mirror_id == mirror_id, ~_IS_HELD
    released = set(connection.scalars(select(kept_files.c.sha256).where(*rows)))
    connection.execute(delete(kept_files).where(*rows))
    return released - _among(connection, released, _IS_HELD)


def known_among(connection: Connection, sha256s: Collection[str]) -> set[str]:
    return _among(connection, sha256s, true())


def _among(
    connection: Connection, sha256s: Collection[str], condition: ColumnElement[bool]
) -> set[str]:
    column = kept_files.c.sha256
    queries = (select(column).where(column.in_(batch), condition) for batch in batches(sha256s))
    return {sha256 for query in queries for sha256 in connection.scalars(query)}


def held_by(connection: Connection, mirror_id: int, holder: str | None = None) -> list[Holding]:
    """All of a mirror's, or those of one holder."""
    query = _HELD.where(kept_files.c.mirror_id == mirror_id)
    if holder is not None:
        query = query.where(kept_files.c.holder == holder)
    rows = connection.execute(query.order_by(*kept_files.c["holder", "sha256"]))
    return [Holding._make(row) for row in rows]


def held_for(connection: Connection, mirror_id: int, holders: Iterable[str]) -> list[Holding]:
    of_mirror = _HELD.where(kept_files.c.mirror_id == mirror_id)
    queries = (of_mirror.where(kept_files.c.holder.in_(batch)) for batch in batches(holders))
    return [Holding._make(row) for query in queries for row in connection.execute(query)]


def holders_of(connection: Connection, mirror_id: int, sha256: str) -> list[str]:
    rows = kept_files.c.sha256 == sha256, kept_files.c.mirror_id == mirror_id, _IS_HELD
    return list(connection.scalars(select(kept_files.c.holder).where(*rows)))


def bytes_held(connection: Connection, kind: str | None = None) -> int:
    """By all mirrors, for one kind of holder or for any. Each file counts once."""
    files = select(*kept_files.c["sha256", "size"]).where(_IS_HELD).distinct()
    if kind is not None:
        files = files.where(has_prefix(kept_files.c.holder, f"{kind}:"))
    return int(connection.scalar(select(func.sum(files.subquery().c.size))) or 0)


def bytes_by_mirror(connection: Connection) -> dict[int, int]:
    """A file counts once for each mirror that holds it."""
    held = select(*kept_files.c["mirror_id", "sha256", "size"]).where(_IS_HELD)
    files = held.distinct().subquery().c
    query = select(files.mirror_id, func.sum(files.size)).group_by(files.mirror_id)
    return {mirror_id: int(size) for mirror_id, size in connection.execute(query)}


def totals(connection: Connection, mirror_id: int, kind: str) -> tuple[int, int]:
    """How many files a mirror holds for one kind of holder, and their bytes."""
    rows = kept_files.c.mirror_id == mirror_id, has_prefix(kept_files.c.holder, f"{kind}:")
    query = select(func.count(), func.sum(kept_files.c.size)).where(*rows, _IS_HELD)
    count, size = connection.execute(query).one()
    return count, int(size or 0)
