"""The assets that are to be fetched: those that visitors wish for, and those of `--assets`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, true, update

from forge.base.errors import Cause, SyncError
from forge.base.text import fold, printable
from forge.db.attempts import Ledger
from forge.db.releases.tables import asset_fetches, assets
from forge.db.rows import batches, insert_all
from forge.db.tables import mirrors
from forge.records.fetching import SECONDS_TO_START, SMALL_BYTES, Lane
from forge.records.releases import Fetch

_MOST_DUE = 200  # of one lane at a time; the rest follow as these end
_SEPARATOR = " asset "
_FETCHES = asset_fetches.c
_IS_WISHED = _FETCHES.wished_at.is_not(None)
_IS_LARGE = func.coalesce(assets.c.size, 0) > SMALL_BYTES
_JOINED = asset_fetches.join(mirrors).join(
    assets, (assets.c.mirror_id == _FETCHES.mirror_id) & (assets.c.id == _FETCHES.asset_id)
)
_NAMES = select(mirrors.c.name, _FETCHES.asset_id).select_from(_JOINED)
_IS_IN = {
    Lane.SMALL: _IS_WISHED & ~_IS_LARGE,
    Lane.LARGE: _IS_WISHED & _IS_LARGE,
    Lane.AHEAD: ~_IS_WISHED,
}


def work_name(mirror_name: str, asset_id: int) -> str:
    """What the scheduler calls the fetch of one asset."""
    return f"{mirror_name}{_SEPARATOR}{asset_id}"


def split_work_name(name: str) -> tuple[str, int]:
    mirror_name, _, asset_id = name.rpartition(_SEPARATOR)
    return mirror_name, int(asset_id)


@dataclass(frozen=True)
class FetchLedger(Ledger):
    lane: Lane

    def _is_named(self, name: str) -> ColumnElement[bool]:
        mirror_name, asset_id = split_work_name(name)
        return super()._is_named(mirror_name) & (_FETCHES.asset_id == asset_id)

    def running(self, connection: Connection) -> list[str]:
        query = _NAMES.where(_FETCHES.is_running == true(), _IS_IN[self.lane])
        return [work_name(*row) for row in connection.execute(query)]


def ledger_of(lane: Lane) -> Ledger:
    return FetchLedger(_FETCHES.mirror_id, lane)


def due(connection: Connection, lane: Lane, now: int, only: str | None = None) -> list[str]:
    """The names of the work. `only` narrows it to one of them."""
    since = _FETCHES.ahead_at if lane is Lane.AHEAD else _FETCHES.wished_at
    # `>= 0` means IS NOT NULL, in a form for which the database uses the index.
    is_due = since.between(0, now) if lane is Lane.AHEAD else since >= 0
    query = _NAMES.where(is_due, _IS_IN[lane], mirrors.c.releases, ~mirrors.c.pending)
    if only:
        mirror_name, asset_id = split_work_name(only)
        query = query.where(mirrors.c.name_key == fold(mirror_name), _FETCHES.asset_id == asset_id)
    query = query.order_by(since, _FETCHES.mirror_id, _FETCHES.asset_id).limit(_MOST_DUE)
    return [work_name(*row) for row in connection.execute(query)]


def _is_row(mirror_id: int, asset_id: int) -> ColumnElement[bool]:
    return (_FETCHES.mirror_id == mirror_id) & (_FETCHES.asset_id == asset_id)


def _update(connection: Connection, mirror_id: int, asset_id: int, **values: object) -> None:
    connection.execute(update(asset_fetches).where(_is_row(mirror_id, asset_id)).values(**values))


def among(connection: Connection, mirror_id: int, asset_ids: Iterable[int]) -> dict[int, Fetch]:
    query = select(*_FETCHES[*Fetch._fields]).where(_FETCHES.mirror_id == mirror_id)
    return {
        row.asset_id: Fetch._make(row)._replace(cause=Cause(row.cause) if row.cause else None)
        for batch in batches(asset_ids)
        for row in connection.execute(query.where(_FETCHES.asset_id.in_(batch)))
    }


def find(connection: Connection, mirror_id: int, asset_id: int) -> Fetch | None:
    return among(connection, mirror_id, [asset_id]).get(asset_id)


def wish(connection: Connection, mirror_id: int, asset_id: int, now: int) -> None:
    """Does nothing if it is wished for already, has just failed, or is gone from the upstream."""
    offered = assets.c.mirror_id == mirror_id, assets.c.id == asset_id, assets.c.gone_at.is_(None)
    if connection.scalar(select(assets.c.id).where(*offered)) is None:
        return
    values = {"wished_at": now, "wait_until": now + SECONDS_TO_START}
    fetch = find(connection, mirror_id, asset_id)
    if fetch is None:
        row = {"mirror_id": mirror_id, "asset_id": asset_id, **values}
        connection.execute(insert(asset_fetches), row)
    elif not fetch.wished_at and (fetch.held_until or 0) <= now:
        if fetch.is_running:  # a running fetch says itself how long visitors should wait
            del values["wait_until"]
        _update(connection, mirror_id, asset_id, **values)


def keep_waiting(connection: Connection, mirror_id: int, asset_id: int, until: int) -> None:
    _update(connection, mirror_id, asset_id, wait_until=until)


def keep_queue_waiting(connection: Connection, now: int) -> None:
    """Tells the visitors of all queued wishes to go on waiting, since the queue is moving."""
    until = now + SECONDS_TO_START
    queued = _FETCHES.wished_at >= 0, ~_FETCHES.is_running, _FETCHES.wait_until < until
    connection.execute(update(asset_fetches).where(*queued).values(wait_until=until))


def plan_ahead(connection: Connection, mirror_id: int, wanted: Collection[int], now: int) -> None:
    """Makes these assets, and no others, due ahead. One that has failed keeps its later time."""
    query = select(_FETCHES.asset_id, _FETCHES.ahead_at).where(_FETCHES.mirror_id == mirror_id)
    planned = dict(connection.execute(query).all())
    for asset_id, at in planned.items():
        if at is None and asset_id in wanted:
            _update(connection, mirror_id, asset_id, ahead_at=now)
        elif at is not None and asset_id not in wanted:
            _update(connection, mirror_id, asset_id, ahead_at=None)
    new = (asset_id for asset_id in wanted if asset_id not in planned)
    row: dict[str, object] = {"mirror_id": mirror_id, "ahead_at": now}
    insert_all(connection, asset_fetches, (row | {"asset_id": each} for each in new))


def reset(connection: Connection, mirror_id: int) -> None:
    """The mirror's options have changed. Wishes stand, and its next import plans the rest anew."""
    of_mirror = _FETCHES.mirror_id == mirror_id
    connection.execute(delete(asset_fetches).where(of_mirror, ~_IS_WISHED))
    connection.execute(update(asset_fetches).where(of_mirror).values(ahead_at=None))


def hand_over(connection: Connection, mirror_id: int, old_id: int, new_id: int, now: int) -> None:
    """Whoever wanted an asset that has been replaced now wants its replacement."""
    if fetch := find(connection, mirror_id, old_id):
        drop(connection, mirror_id, [old_id])
        if (fetch.wished_at or fetch.ahead_at) and not find(connection, mirror_id, new_id):
            row = {"mirror_id": mirror_id, "asset_id": new_id, "wait_until": now + SECONDS_TO_START}
            times = {"wished_at": fetch.wished_at, "ahead_at": now if fetch.ahead_at else None}
            connection.execute(insert(asset_fetches), row | times)


def drop(connection: Connection, mirror_id: int, asset_ids: Iterable[int]) -> None:
    for batch in batches(asset_ids):
        rows = _FETCHES.mirror_id == mirror_id, _FETCHES.asset_id.in_(batch)
        connection.execute(delete(asset_fetches).where(*rows))


def record_failure(
    connection: Connection,
    mirror_id: int,
    fetch: Fetch,
    failure: SyncError,
    *,
    held_until: int,
    ahead_at: int | None,
) -> None:
    """A failure ends the wish: whoever still wants the asset asks again."""
    _update(
        connection,
        mirror_id,
        fetch.asset_id,
        wished_at=None,
        ahead_at=ahead_at,
        held_until=held_until,
        failures=fetch.failures + 1,
        cause=failure.cause,
        error=printable(str(failure)),
    )


def end_back_off(connection: Connection, mirror_id: int, now: int) -> None:
    """The operator may have mended the cause, so whatever failed is tried again."""
    rows = update(asset_fetches).where(_FETCHES.mirror_id == mirror_id, ~_FETCHES.is_running)
    connection.execute(rows.where(_FETCHES.held_until > now).values(held_until=now))
    connection.execute(rows.where(_FETCHES.ahead_at > now).values(ahead_at=now))
    given_up = rows.where(_FETCHES.error.is_not(None), _FETCHES.ahead_at.is_(None), ~_IS_WISHED)
    connection.execute(given_up.values(wished_at=now, wait_until=now + SECONDS_TO_START))


def put_off_ahead(connection: Connection, mirror_id: int, until: int) -> None:
    rows = update(asset_fetches).where(_FETCHES.mirror_id == mirror_id, _FETCHES.ahead_at < until)
    connection.execute(rows.values(ahead_at=until))
