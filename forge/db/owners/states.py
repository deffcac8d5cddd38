"""The list of owners: each one's options, when it is due, and its last error."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from forge.db.attempts import Ledger
from forge.db.owners.tables import owners
from forge.db.rows import update_or_insert
from forge.records.owners import Owner, OwnerApi, OwnerOptions

_OPTIONS = [field.name for field in fields(OwnerOptions)]
_STATE = [field.name for field in fields(Owner) if field.name != "options"]
_ROWS = select(*owners.c[*_OPTIONS, *_STATE]).order_by(owners.c.key)


class _OwnersLedger(Ledger):
    """This work is named after an owner's key, and belongs to no mirror."""

    def _is_named(self, name: str) -> ColumnElement[bool]:
        return owners.c.key == name

    def running(self, connection: Connection) -> list[str]:
        return list(connection.scalars(select(owners.c.key).where(owners.c.is_running)))


LEDGER = _OwnersLedger(owners.c.key)


def _from_row(row: Sequence[Any]) -> Owner:
    url, api, include, exclude, *others = row[: len(_OPTIONS)]
    options = OwnerOptions(url, OwnerApi(api), tuple(include), tuple(exclude), *others)
    return Owner(options=options, **dict(zip(_STATE, row[len(_OPTIONS) :], strict=True)))


def every(connection: Connection) -> list[Owner]:
    return [_from_row(row) for row in connection.execute(_ROWS)]


def find(connection: Connection, key: str) -> Owner | None:
    row = connection.execute(_ROWS.where(owners.c.key == key)).first()
    return _from_row(row) if row else None


def due(connection: Connection, now: int) -> list[str]:
    query = select(owners.c.key).where(owners.c.due_at <= now)
    return list(connection.scalars(query.order_by(owners.c.due_at, owners.c.key)))


def save(connection: Connection, options: OwnerOptions, now: int) -> None:
    """Adds the owner, or replaces its options. It is then due."""
    values = {**asdict(options), "due_at": now, "failures": 0}
    update_or_insert(connection, owners, {"key": options.key}, values)


def request_all(connection: Connection, now: int) -> None:
    connection.execute(update(owners).values(due_at=now))


def record_end(connection: Connection, key: str, due_at: int, **state: object) -> None:
    """A request that was made during the work stands."""
    LEDGER.note(connection, key, due_at=func.coalesce(owners.c.due_at, due_at), **state)


def remove(connection: Connection, key: str) -> None:
    connection.execute(delete(owners).where(owners.c.key == key))
