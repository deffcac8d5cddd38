"""Which export each imported mirror has last had."""

from sqlalchemy import Connection, delete, insert, select, update

from forge.db import mirrors
from forge.db.exports.tables import receipts
from forge.records.exports import Receipt

_ROW = receipts.c


def of(connection: Connection, mirror_id: int) -> Receipt | None:
    query = select(*_ROW[*Receipt._fields]).where(_ROW.mirror_id == mirror_id)
    row = connection.execute(query).first()
    return Receipt._make(row) if row else None


def mirror_id_for(connection: Connection, source_id: str) -> int | None:
    query = select(_ROW.mirror_id).where(_ROW.source_id == source_id)
    mirror_id: int | None = connection.scalar(query)
    return mirror_id


def source_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(_ROW.source_id)))


def save(connection: Connection, mirror_id: int, receipt: Receipt) -> None:
    connection.execute(delete(receipts).where(_ROW.mirror_id == mirror_id))
    connection.execute(insert(receipts), {"mirror_id": mirror_id, **receipt._asdict()})


def amend(connection: Connection, mirror_id: int, **values: object) -> None:
    connection.execute(update(receipts).where(_ROW.mirror_id == mirror_id).values(values))


def end(connection: Connection, mirror_id: int) -> None:
    """The mirror follows its upstream from now on."""
    connection.execute(delete(receipts).where(_ROW.mirror_id == mirror_id))
    mirrors.set_columns(connection, mirror_id, imported_at=None)
