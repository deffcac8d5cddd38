"""The bounded record of misses. Every read leaves out those that are mended or too old."""

import hashlib
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    bindparam,
    delete,
    exists,
    func,
    or_,
    select,
    update,
)

from forge.base.text import fold
from forge.db.rows import batches, insert_all
from forge.db.tables import aliases, mirrors, misses, other_places
from forge.records.addresses import AddressKind, place_key
from forge.records.hosts import split_host
from forge.records.misses import Miss, MissedRepository, Reason

MAX_ROWS = 10_000
KEPT_SECONDS = 30 * 86400

_MISSES = misses.c
_SWITCHES = {
    Reason.PULLS_OFF: mirrors.c.pulls,
    Reason.RELEASES_OFF: mirrors.c.releases,
    Reason.LFS_OFF: mirrors.c.lfs,
}


def _any_mirror(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(~mirrors.c.pending, *conditions).correlate(misses)


_HAS_MIRROR = or_(
    _any_mirror(mirrors.c.name_key == _MISSES.name_key),
    _any_mirror(mirrors.c.upstream_key == _MISSES.place_key),
    _any_mirror(
        mirrors.c.name_key == _MISSES.path_key, mirrors.c.upstream_kind == AddressKind.FOLDER
    ),
    exists().where(aliases.c.key == _MISSES.name_key),
    exists().where(other_places.c.key == _MISSES.place_key),
)
_IS_MENDED = or_(
    and_(_MISSES.found_id.is_(None), _HAS_MIRROR),
    *(
        and_(_MISSES.reason == reason, _any_mirror(mirrors.c.id == _MISSES.found_id, switch))
        for reason, switch in _SWITCHES.items()
    ),
)


def _open(*columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    return select(*columns).where(_MISSES.last_at >= int(time.time()) - KEPT_SECONDS, ~_IS_MENDED)


def top(connection: Connection, limit: int | None = None) -> list[Miss]:
    """The addresses that were missed most often."""
    query = _open(*_MISSES["address", "reason", "repository", "found_id"])
    query = query.add_columns(_MISSES.requests, _MISSES.first_at, _MISSES.last_at)
    query = query.order_by(_MISSES.requests.desc(), _MISSES.last_at.desc(), _MISSES.address).limit(
        limit
    )
    return [Miss(row[0], Reason(row[1]), *row[2:]) for row in connection.execute(query)]


def top_repositories(connection: Connection, limit: int | None = None) -> list[MissedRepository]:
    """Like `top`, with one entry for each repository and reason."""
    requests, last_at = func.sum(_MISSES.requests), func.max(_MISSES.last_at)
    query = _open(func.min(_MISSES.repository), _MISSES.reason, requests, func.count())
    query = query.add_columns(func.min(_MISSES.first_at), last_at, func.min(_MISSES.address))
    query = query.group_by(_MISSES.name_key, _MISSES.reason)
    query = query.order_by(requests.desc(), last_at.desc(), _MISSES.name_key, _MISSES.reason)
    rows = connection.execute(query.limit(limit))
    return [MissedRepository(row[0], Reason(row[1]), int(row[2]), *row[3:]) for row in rows]


def totals(connection: Connection) -> dict[Reason, int]:
    """The number of requests for every reason. It falls when misses are mended or dropped."""
    query = _open(_MISSES.reason, func.sum(_MISSES.requests)).group_by(_MISSES.reason)
    found = {Reason(reason): int(requests) for reason, requests in connection.execute(query)}
    return dict.fromkeys(Reason, 0) | found


def addresses(connection: Connection) -> list[str]:
    return list(connection.scalars(select(_MISSES.address)))


def has_expired(connection: Connection, now: int) -> bool:
    return bool(connection.scalar(select(exists().where(_MISSES.last_at < now - KEPT_SECONDS))))


def add(connection: Connection, new: Collection[Miss], now: int) -> None:
    """Adds to the counts that are there, and then applies the bounds."""
    connection.execute(delete(misses).where(or_(_MISSES.last_at < now - KEPT_SECONDS, _IS_MENDED)))
    by_key = {_key(miss): miss for miss in new}
    sums = []
    for keys in batches(list(by_key)):
        known = select(_MISSES.key, _MISSES.requests, _MISSES.first_at, _MISSES.last_at)
        for key, requests, first_at, last_at in connection.execute(
            known.where(_MISSES.key.in_(keys))
        ):
            miss = by_key.pop(key)
            times = {
                "first_at": min(first_at, miss.first_at),
                "last_at": max(last_at, miss.last_at),
            }
            sums.append({"known": key, "requests": requests + miss.requests, **times})
    if sums:
        connection.execute(update(misses).where(_MISSES.key == bindparam("known")), sums)
    insert_all(connection, misses, map(_values, by_key.values()))
    _trim(connection)


def _key(miss: Miss) -> str:
    text = f"{miss.reason} {miss.mirror_id} {miss.address}"
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _values(miss: Miss) -> dict[str, object]:
    values = miss._asdict()
    host, path = split_host(miss.repository)
    return {
        "key": _key(miss),
        "found_id": values.pop("mirror_id"),
        "name_key": fold(miss.repository),
        "path_key": fold(path),
        "place_key": place_key(fold(f"{host.name}/{path}")) if host else None,
        **values,
    }


def _trim(connection: Connection) -> None:
    """Keeps `MAX_ROWS`. Half are the most asked for, which no flood of new addresses pushes out.

    The rest are the latest, so that a new miss has time to gather its count.
    """
    excess = (connection.scalar(select(func.count()).select_from(misses)) or 0) - MAX_ROWS
    if excess > 0:
        keys = select(_MISSES.key).correlate(None)
        frequent = keys.order_by(_MISSES.requests.desc(), _MISSES.last_at.desc()).limit(
            MAX_ROWS // 2
        )
        stalest = keys.where(_MISSES.key.not_in(frequent)).order_by(
            _MISSES.last_at, _MISSES.requests
        )
        connection.execute(delete(misses).where(_MISSES.key.in_(stalest.limit(excess))))


def erase_served(connection: Connection, served_at: Mapping[str, int]) -> None:
    """Drops the misses of addresses that have been served since."""
    query = select(_MISSES.key, _MISSES.address, _MISSES.last_at)
    for batch in batches(served_at):
        rows = connection.execute(query.where(_MISSES.address.in_(batch))).all()
        _erase(connection, [key for key, address, at in rows if at <= served_at[address]])


def erase_if(connection: Connection, is_doomed: Callable[[str], bool]) -> None:
    """`is_doomed` is given each address."""
    rows = connection.execute(select(_MISSES.key, _MISSES.address)).all()
    _erase(connection, [key for key, address in rows if is_doomed(address)])


def erase_of_mirror(connection: Connection, mirror_id: int) -> None:
    """Call it while the mirror is still there, so that the misses which it mended go too."""
    connection.execute(delete(misses).where(or_(_MISSES.found_id == mirror_id, _IS_MENDED)))


def clear(connection: Connection) -> None:
    connection.execute(delete(misses))


def _erase(connection: Connection, keys: list[str]) -> None:
    for batch in batches(keys):
        connection.execute(delete(misses).where(_MISSES.key.in_(batch)))
