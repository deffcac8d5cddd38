"""For each mirror: the state of the import of its releases."""

from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from forge.base.errors import Cause
from forge.base.text import printable
from forge.db.attempts import Ledger, no_sooner_than
from forge.db.pulls.states import ImportOutcome
from forge.db.releases.tables import asset_fetches, assets, release_states
from forge.db.tables import mirrors
from forge.records.releases import ReleasesState

LEDGER = Ledger(release_states.c.mirror_id)

_STATES = release_states.c


def _set(connection: Connection, mirror_id: int, **values: object) -> None:
    statement = update(release_states).where(_STATES.mirror_id == mirror_id).values(**values)
    if not connection.execute(statement).rowcount:
        connection.execute(insert(release_states).values(mirror_id=mirror_id))
        connection.execute(statement)


def take_asset_ids(connection: Connection, mirror_id: int, count: int) -> range:
    _set(connection, mirror_id, last_asset_id=_STATES.last_asset_id + count)
    query = select(_STATES.last_asset_id).where(_STATES.mirror_id == mirror_id)
    last: int = connection.execute(query).scalar_one()
    return range(last - count + 1, last + 1)


def bookmark(connection: Connection, mirror_id: int) -> str | None:
    query = select(_STATES.bookmark).where(_STATES.mirror_id == mirror_id)
    text: str | None = connection.scalar(query)
    return text


def set_bookmark(connection: Connection, mirror_id: int, text: str) -> None:
    _set(connection, mirror_id, bookmark=text)


def request_import(connection: Connection, mirror_id: int, now: int) -> None:
    """At once, or when a rate limit and a hold have ended."""
    unpaused = no_sooner_than(_STATES.paused_until, now)
    _set(connection, mirror_id, next_import_at=no_sooner_than(_STATES.held_until, unpaused))


def reset_import(connection: Connection, mirror_id: int) -> None:
    """The mirror's options have changed, so its last pause and failure may no longer hold."""
    outcome = dict.fromkeys(("next_import_at", "paused_until", "import_error", "import_cause"))
    _set(connection, mirror_id, held_until=None, **outcome)


def due_imports(connection: Connection, now: int, mirror_id: int | None = None) -> list[str]:
    """The mirror that has waited longest comes first, so that mirrors share a rate limit fairly."""
    query = select(mirrors.c.name).join(release_states).where(_STATES.next_import_at <= now)
    query = query.where(mirrors.c.releases, ~mirrors.c.pending)
    if mirror_id is not None:
        query = query.where(_STATES.mirror_id == mirror_id)
    order = func.coalesce(_STATES.imported_at, 0), mirrors.c.name
    return list(connection.scalars(query.order_by(*order)))


def record_import(connection: Connection, mirror_id: int, outcome: ImportOutcome) -> None:
    """A request for another import that came during this one stands, unless there is a pause."""
    again_at = func.coalesce(_STATES.next_import_at, outcome.again_at)
    values: dict[str, object] = {
        "next_import_at": outcome.paused_until or again_at,
        "imported_at": outcome.completed_at or _STATES.imported_at,
        "paused_until": outcome.paused_until,
    }
    if outcome.has_asked:
        values["import_cause"] = outcome.failure and outcome.failure.cause
        values["import_error"] = outcome.failure and printable(str(outcome.failure))
    _set(connection, mirror_id, **values)


def import_state(connection: Connection, mirror_id: int) -> ReleasesState:
    """Without the counts, which a page does not need."""
    names = "imported_at", "paused_until", "import_error", "import_cause"
    row = connection.execute(select(*_STATES[names]).where(_STATES.mirror_id == mirror_id)).first()
    if row is None:
        return ReleasesState()
    cause = row.import_cause and Cause(row.import_cause)
    return ReleasesState(**{**row._asdict(), "import_cause": cause})


def state_of(connection: Connection, mirror_id: int) -> ReleasesState:
    def count(*where: ColumnElement[bool]) -> int:
        return connection.scalar(select(func.count()).where(*where)) or 0

    fetches = asset_fetches.c
    is_fetch, has_failed = fetches.mirror_id == mirror_id, fetches.error.is_not(None)
    last_error = select(fetches.error).where(is_fetch, has_failed).order_by(fetches.asset_id.desc())
    release_count = select(mirrors.c.release_count).where(mirrors.c.id == mirror_id)
    return replace(
        import_state(connection, mirror_id),
        count=connection.scalar(release_count) or 0,
        assets_held=count(assets.c.mirror_id == mirror_id, assets.c.sha256.is_not(None)),
        assets_waiting=count(is_fetch, ~has_failed),
        assets_failing=count(is_fetch, has_failed),
        asset_error=connection.scalar(last_error.limit(1)),
    )
