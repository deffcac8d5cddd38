"""The Git LFS objects that are to be fetched: ahead, or because visitors wish for them."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, select, update

from forge.base.errors import Cause, SyncError
from forge.base.text import printable
from forge.db.lfs.tables import lfs_fetches
from forge.db.rows import batches, insert_all
from forge.records.fetching import SMALL_BYTES, Lane
from forge.records.lfs import ObjectFetch, Pointer, lane_of

_FETCHES = lfs_fetches.c
_ROWS = select(*_FETCHES["oid", "size", *ObjectFetch._fields[1:]])
_IS_NAMED = (_FETCHES.oid == bindparam("its_oid")) & (_FETCHES.size == bindparam("its_size"))


def _fetch(row: Row[*tuple[Any, ...]]) -> ObjectFetch:
    fetch = ObjectFetch(Pointer(row.oid, row.size), *row[2:])
    return fetch._replace(cause=Cause(row.cause) if row.cause else None)


def _names(pointers: Iterable[Pointer]) -> list[dict[str, object]]:
    return [{"its_oid": each.oid, "its_size": each.size} for each in pointers]


def _update(
    connection: Connection, mirror_id: int, pointers: Iterable[Pointer], **values: object
) -> None:
    if names := _names(pointers):
        rows = update(lfs_fetches).where(_FETCHES.mirror_id == mirror_id, _IS_NAMED)
        connection.execute(rows.values(**values), names)


def _insert(
    connection: Connection, mirror_id: int, pointers: Iterable[Pointer], **values: object
) -> None:
    rows = ({"mirror_id": mirror_id, **each._asdict(), **values} for each in pointers)
    insert_all(connection, lfs_fetches, rows)


def drop(connection: Connection, mirror_id: int, pointers: Iterable[Pointer]) -> None:
    if names := _names(pointers):
        rows = delete(lfs_fetches).where(_FETCHES.mirror_id == mirror_id, _IS_NAMED)
        connection.execute(rows, names)


def among(
    connection: Connection, mirror_id: int, pointers: Collection[Pointer]
) -> dict[Pointer, ObjectFetch]:
    query = _ROWS.where(_FETCHES.mirror_id == mirror_id)
    queries = (query.where(_FETCHES.oid.in_(oids)) for oids in batches({p.oid for p in pointers}))
    found = (_fetch(row) for each in queries for row in connection.execute(each))
    wanted = set(pointers)
    return {fetch.pointer: fetch for fetch in found if fetch.pointer in wanted}


def _is_due_in(mirror_id: int, part: str, now: int) -> ColumnElement[bool]:
    # `>= 0` means IS NOT NULL, in a form for which the database uses the index.
    is_wished, is_small = _FETCHES.wished_at >= 0, _FETCHES.size <= SMALL_BYTES
    is_due = {
        Lane.AHEAD: _FETCHES.ahead_at <= now,
        Lane.SMALL: is_wished & is_small,
        Lane.LARGE: is_wished & ~is_small & (_FETCHES.oid == part),
    }
    return (_FETCHES.mirror_id == mirror_id) & is_due[lane_of(part)]


def due(
    connection: Connection, mirror_id: int, part: str, now: int, most: int
) -> list[ObjectFetch]:
    """Wishes in their order. Ahead, the small come first, so that most files are soon here."""
    first = _FETCHES.size if lane_of(part) is Lane.AHEAD else _FETCHES.wished_at
    query = _ROWS.where(_is_due_in(mirror_id, part, now)).order_by(first).limit(most)
    return [_fetch(row) for row in connection.execute(query)]


def next_ahead_at(connection: Connection, mirror_id: int) -> int | None:
    query = select(func.min(_FETCHES.ahead_at)).where(_FETCHES.mirror_id == mirror_id)
    at: int | None = connection.scalar(query)
    return at


def wish(connection: Connection, mirror_id: int, pointers: Collection[Pointer], now: int) -> None:
    known = among(connection, mirror_id, pointers)
    _update(connection, mirror_id, known, wished_at=now)
    _insert(connection, mirror_id, set(pointers) - known.keys(), wished_at=now)


def plan_ahead(connection: Connection, mirror_id: int, wanted: set[Pointer], now: int) -> None:
    """Makes these objects, and no others, due ahead. One that has failed keeps its later time."""
    query = select(*_FETCHES["oid", "size", "ahead_at", "wished_at"])
    rows = connection.execute(query.where(_FETCHES.mirror_id == mirror_id)).all()
    known = {Pointer(row.oid, row.size) for row in rows}
    planned = {Pointer(row.oid, row.size) for row in rows if row.ahead_at}
    wished = {Pointer(row.oid, row.size) for row in rows if row.wished_at}
    drop(connection, mirror_id, planned - wanted - wished)
    _update(connection, mirror_id, (planned - wanted) & wished, ahead_at=None)
    _update(connection, mirror_id, (wanted & known) - planned, ahead_at=now)
    _insert(connection, mirror_id, wanted - known, ahead_at=now)


def drop_failed_wishes(connection: Connection, mirror_id: int, before: int) -> None:
    is_unwanted = _FETCHES.wished_at.is_(None) & _FETCHES.ahead_at.is_(None)
    rows = _FETCHES.mirror_id == mirror_id, is_unwanted, _FETCHES.held_until < before
    connection.execute(delete(lfs_fetches).where(*rows))


def end_back_off(connection: Connection, mirror_id: int, now: int) -> None:
    rows = update(lfs_fetches).where(_FETCHES.mirror_id == mirror_id)
    connection.execute(rows.where(_FETCHES.held_until > now).values(held_until=now))
    connection.execute(rows.where(_FETCHES.ahead_at > now).values(ahead_at=now))


def _failed(failure: SyncError) -> dict[str, object]:
    error = printable(str(failure))
    return {"failures": _FETCHES.failures + 1, "cause": failure.cause, "error": error}


def record_failure(
    connection: Connection,
    mirror_id: int,
    pointer: Pointer,
    failure: SyncError,
    *,
    held_until: int,
    ahead_at: int | None,
) -> None:
    """A failure ends the wish: whoever still wants the object asks again."""
    times = {"wished_at": None, "held_until": held_until, "ahead_at": ahead_at}
    _update(connection, mirror_id, [pointer], **times, **_failed(failure))


def put_off_ahead(
    connection: Connection, mirror_id: int, failure: SyncError, now: int, until: int
) -> None:
    """Records one failure for every object that is due ahead, such as a server that is down."""
    rows = update(lfs_fetches).where(_is_due_in(mirror_id, Lane.AHEAD.value, now))
    connection.execute(rows.values(ahead_at=until, **_failed(failure)))


def counts(connection: Connection, mirror_id: int) -> tuple[int, int]:
    """Of the objects that are waiting, and of those whose last fetch failed."""
    query = select(func.count(), func.count(_FETCHES.error)).where(_FETCHES.mirror_id == mirror_id)
    total, failing = connection.execute(query).one()
    return total - failing, failing


def latest_failure(connection: Connection, mirror_id: int) -> ObjectFetch | None:
    query = _ROWS.where(_FETCHES.mirror_id == mirror_id, _FETCHES.error.is_not(None))
    order = _FETCHES.failures, func.coalesce(_FETCHES.held_until, 0).desc(), _FETCHES.oid
    row = connection.execute(query.order_by(*order).limit(1)).first()
    return _fetch(row) if row else None
