"""The list of mirrors, and each one's sync state."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, fields
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    case,
    delete,
    func,
    literal_column,
    null,
    select,
    true,
    update,
)

from forge.base.errors import Cause
from forge.base.text import fold
from forge.db.attempts import no_sooner_than
from forge.db.rows import insert_numbered
from forge.db.tables import aliases, mirrors, other_places, token_mirrors
from forge.records.addresses import Address, AddressKind, place_key
from forge.records.mirrors import NEVER, Mirror, MirrorOptions, Token
from forge.records.pulls import HostKind

_STATE = [field.name for field in fields(Mirror) if field.name != "options"]
_FILTERS = {"branches": "branch_filter", "tags": "tag_filter", "assets": "asset_filter"}
_OPTIONS = {  # each with its column
    field.name: _FILTERS.get(field.name, field.name)
    for field in fields(MirrorOptions)
    if field.name != "upstream"
}
_ADDRESS = ("upstream", "upstream_kind", "upstream_host", "upstream_path")
_ROWS = select(*mirrors.c[*_ADDRESS, *_OPTIONS.values(), *_STATE])
SHOWN = _ROWS.where(~mirrors.c.pending)
# As text, because SQLite would get `pending = 1`, and then not use the partial index.
_IS_PENDING: ColumnElement[bool] = literal_column("mirrors.pending")
_IS_PRIVATE: ColumnElement[bool] = literal_column("mirrors.private")
_NO_FAILURE = {"last_error": None, "last_cause": None, "failure_count": 0}


class SyncTimes(NamedTuple):
    """What decides a sync's priority. Far quicker to read than a whole `Mirror`."""

    name: str
    interval: int | None
    failure_count: int
    last_success_at: int | None
    next_sync_at: int

    @classmethod
    def of(cls, mirror: Mirror) -> "SyncTimes":
        times = mirror.last_success_at, mirror.next_sync_at
        return cls(mirror.name, mirror.options.interval, mirror.failure_count, *times)


def from_row(row: Sequence[Any]) -> Mirror:
    url, kind, host, path, *rest = row
    options = dict(zip(_OPTIONS, rest, strict=False))
    options["upstream"] = Address(url, AddressKind(kind), host, path)
    options |= {name: tuple(options[name]) for name in _FILTERS}
    state = dict(zip(_STATE, rest[len(_OPTIONS) :], strict=True))
    state["last_cause"] = Cause(state["last_cause"]) if state["last_cause"] else None
    state["host_kind"] = HostKind(state["host_kind"]) if state["host_kind"] else None
    return Mirror(options=MirrorOptions(**options), **state)


def _option_values(options: MirrorOptions) -> dict[str, object]:
    values = {column: getattr(options, name) for name, column in _OPTIONS.items()}
    address = options.upstream
    values |= zip(_ADDRESS, astuple(address), strict=True)
    search_text = fold(f"{options.description} {address.url}")
    return {**values, "upstream_key": address.key, "search_text": search_text}


def visible_with(token: Token | None) -> ColumnElement[bool]:
    if token is None:
        return ~mirrors.c.private
    if token.all_mirrors:
        return true()
    is_held = token_mirrors.c.token_id.in_([token.id, *token.other_ids])
    granted = select(token_mirrors.c.mirror_id).where(is_held)
    return ~mirrors.c.private | mirrors.c.id.in_(granted)


def find(connection: Connection, name: str) -> Mirror | None:
    """The mirror of that name, even a private or pending one.

    An alias does not count, so work that is queued under a former name finds no mirror.
    """
    row = connection.execute(_ROWS.where(mirrors.c.name_key == fold(name))).first()
    return from_row(row) if row else None


def find_by_id(connection: Connection, mirror_id: int) -> Mirror | None:
    """Like `find`, it gives even a private or pending one."""
    row = connection.execute(_ROWS.where(mirrors.c.id == mirror_id)).first()
    return from_row(row) if row else None


def find_by_any_name(connection: Connection, name: str) -> Mirror | None:
    """Like `find`, but also by an alias."""
    key = fold(name)
    aliased = select(aliases.c.mirror_id).where(aliases.c.key == key).scalar_subquery()
    query = _ROWS.where((mirrors.c.name_key == key) | (mirrors.c.id == aliased))
    row = connection.execute(query).first()
    return from_row(row) if row else None


def every(connection: Connection, *, pending: bool = False) -> list[Mirror]:
    query = (_ROWS.where(_IS_PENDING) if pending else SHOWN).order_by(mirrors.c.name_key)
    return [from_row(row) for row in connection.execute(query)]


def following(connection: Connection, addresses: Collection[Address]) -> list[Mirror]:
    """The mirrors whose upstream is at the place of any of these, over whichever protocol.

    A renamed upstream counts at its other places too.
    """
    places = {each.place for each in addresses}
    found = {mirror.id: mirror for _, mirror in at_places(connection, places, true())}
    return sorted(found.values(), key=lambda mirror: fold(mirror.name))


def at_places(
    connection: Connection, places: Collection[str], condition: ColumnElement[bool]
) -> list[tuple[str, Mirror]]:
    """Each mirror whose upstream is or was at one of these values of `Address.place`."""
    keys, shown = {place_key(place) for place in places}, SHOWN.where(condition)
    own = shown.add_columns(null()).where(mirrors.c.upstream_key.in_(keys))
    other = shown.add_columns(other_places.c.key).join_from(mirrors, other_places)
    query = other.where(other_places.c.key.in_(keys)).union_all(own)
    found = []
    for *row, other_place in connection.execute(query):
        mirror = from_row(row)
        if (place := other_place or mirror.options.upstream.place) in places:
            found.append((place, mirror))
    return found


def ids(connection: Connection) -> set[int]:
    """Of every mirror, even one that is being added or removed."""
    return set(connection.scalars(select(mirrors.c.id)))


def names(connection: Connection, mirror_id: int | None = None) -> list[str]:
    """Of every mirror, or of the one with that id."""
    conditions = [] if mirror_id is None else [mirrors.c.id == mirror_id]
    return list(connection.scalars(select(mirrors.c.name).where(*conditions)))


def due(connection: Connection, now: int) -> list[SyncTimes]:
    query = select(*mirrors.c[*SyncTimes._fields]).order_by(*mirrors.c["next_sync_at", "id"])
    rows = connection.execute(query.where(mirrors.c.next_sync_at <= now, ~mirrors.c.pending))
    return [SyncTimes._make(row) for row in rows.all()]


def any_is_private(connection: Connection) -> bool:
    return connection.scalar(select(mirrors.c.id).where(_IS_PRIVATE).limit(1)) is not None


def freshness(connection: Connection, token: Token | None) -> list[tuple[str, int, int]]:
    """Each visible mirror's name, its last success or else its creation, and its failures."""
    since = func.coalesce(mirrors.c.last_success_at, mirrors.c.created_at)
    query = select(mirrors.c.name, since, mirrors.c.failure_count).order_by(mirrors.c.id)
    rows = connection.execute(query.where(~mirrors.c.pending, visible_with(token)))
    return [(name, at, failures) for name, at, failures in rows.all()]


def create(
    connection: Connection,
    name: str,
    options: MirrorOptions,
    now: int,
    awaits_true_name: bool = False,
) -> Mirror:
    """A pending mirror, due at once."""
    values = {"name": name, "name_key": fold(name), "created_at": now, "next_sync_at": now}
    values |= {"archive_name": name, "awaits_true_name": awaits_true_name}
    row = {"pending": True, **values, **_option_values(options)}
    mirror_id = insert_numbered(connection, mirrors, row)
    return from_row(connection.execute(_ROWS.where(mirrors.c.id == mirror_id)).one())


def set_columns(connection: Connection, mirror_id: int, **values: object) -> None:
    connection.execute(update(mirrors).where(mirrors.c.id == mirror_id).values(**values))


def set_options(connection: Connection, mirror: Mirror, options: MirrorOptions) -> None:
    """Also ends a hold, since the change may cure a sync that kept being cut off."""
    set_columns(connection, mirror.id, held_until=None, **_option_values(options))


def set_pending(connection: Connection, mirror_id: int, pending: bool) -> None:
    set_columns(connection, mirror_id, pending=pending)


def set_index(
    connection: Connection,
    mirror_id: int,
    *,
    default_branch: str | None,
    default_commit_count: int,
    branch_count: int,
    tag_count: int,
) -> None:
    set_columns(
        connection,
        mirror_id,
        default_branch=default_branch,
        default_commit_count=default_commit_count,
        branch_count=branch_count,
        tag_count=tag_count,
        refs_digest=None,
    )


def set_pull_counts(connection: Connection, mirror_id: int, total: int, still_open: int) -> None:
    set_columns(connection, mirror_id, pull_count=total, open_pull_count=still_open)


def set_release_count(connection: Connection, mirror_id: int, count: int) -> None:
    set_columns(connection, mirror_id, release_count=count)


def set_host(connection: Connection, mirror_id: int, kind: HostKind, web_url: str | None) -> None:
    set_columns(connection, mirror_id, host_kind=kind, web_url=web_url)


def set_upstream_id(connection: Connection, mirror_id: int, upstream_id: int | None) -> None:
    set_columns(connection, mirror_id, upstream_id=upstream_id)


def set_upstream_description(connection: Connection, mirror_id: int, text: str) -> None:
    set_columns(connection, mirror_id, upstream_description=text, upstream_search_text=fold(text))


def set_warning(connection: Connection, mirror_id: int, warning: str | None) -> None:
    set_columns(connection, mirror_id, warning=warning)


def set_repository_bytes(connection: Connection, mirror_id: int, size: int) -> None:
    set_columns(connection, mirror_id, repository_bytes=size)


def set_refs_digest(connection: Connection, mirror_id: int, digest: str) -> None:
    """Marks the last step of a sync as done. Until then, the next sync goes through them all."""
    set_columns(connection, mirror_id, refs_digest=digest)


def record_attempt(connection: Connection, mirror_id: int, now: int) -> None:
    set_columns(connection, mirror_id, last_attempt_at=now)


def _unless_requested_since(mirror: Mirror, next_sync_at: int) -> ColumnElement[int]:
    """A request that came during a sync may be for a push that the sync did not see."""
    undisturbed = mirrors.c.sync_requests == mirror.sync_requests
    return case((undisturbed, next_sync_at), else_=mirrors.c.next_sync_at)


def record_success(connection: Connection, mirror: Mirror, at: int, next_sync_at: int) -> None:
    due_at = _unless_requested_since(mirror, next_sync_at)
    set_columns(connection, mirror.id, last_success_at=at, next_sync_at=due_at, **_NO_FAILURE)


def record_settled(connection: Connection, mirror: Mirror) -> None:
    """Success for an imported mirror, whose time of last success stays the exporting site's."""
    due_at = _unless_requested_since(mirror, NEVER)
    set_columns(connection, mirror.id, next_sync_at=due_at, **_NO_FAILURE)


def record_failure(
    connection: Connection, mirror: Mirror, cause: Cause, message: str, next_sync_at: int
) -> None:
    set_columns(
        connection,
        mirror.id,
        last_error=message,
        last_cause=cause,
        failure_count=mirror.failure_count + 1,
        next_sync_at=_unless_requested_since(mirror, next_sync_at),
    )


def request_sync(connection: Connection, mirror_id: int, at: int) -> None:
    """Brings the next sync forward to that time, or to the end of a hold. It is never put off."""
    asked = no_sooner_than(mirrors.c.held_until, at)
    set_columns(
        connection,
        mirror_id,
        sync_requests=mirrors.c.sync_requests + 1,
        next_sync_at=case((mirrors.c.next_sync_at > asked, asked), else_=mirrors.c.next_sync_at),
    )


def remove(connection: Connection, mirror_id: int) -> None:
    connection.execute(delete(mirrors).where(mirrors.c.id == mirror_id))
