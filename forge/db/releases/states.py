"""For each mirror: the state of the import of its releases."""

from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, func, select

from forge.base.errors import Cause
from forge.db.attempts import Ledger
from forge.db.import_states import ImportOutcome, ImportStates
from forge.db.releases.tables import asset_fetches, assets, release_states
from forge.db.tables import mirrors
from forge.records.releases import ReleasesState

LEDGER = Ledger(release_states.c.mirror_id)

_STATES = release_states.c
_IMPORTS = ImportStates(release_states)


def take_asset_ids(connection: Connection, mirror_id: int, count: int) -> range:
    _IMPORTS.set(connection, mirror_id, last_asset_id=_STATES.last_asset_id + count)
    query = select(_STATES.last_asset_id).where(_STATES.mirror_id == mirror_id)
    last: int = connection.execute(query).scalar_one()
    return range(last - count + 1, last + 1)


def bookmark(connection: Connection, mirror_id: int) -> str | None:
    return _IMPORTS.text(connection, mirror_id, "bookmark")


def set_bookmark(connection: Connection, mirror_id: int, text: str) -> None:
    _IMPORTS.set(connection, mirror_id, bookmark=text)


def request_import(connection: Connection, mirror_id: int, now: int) -> None:
    _IMPORTS.request(connection, mirror_id, now)


def reset_import(connection: Connection, mirror_id: int) -> None:
    _IMPORTS.reset(connection, mirror_id)


def due_imports(connection: Connection, now: int, mirror_id: int | None = None) -> list[str]:
    """The mirror that has waited longest comes first, so that mirrors share a rate limit fairly."""
    query = select(mirrors.c.name).join(release_states).where(_STATES.next_import_at <= now)
    query = query.where(mirrors.c.releases, ~mirrors.c.pending)
    if mirror_id is not None:
        query = query.where(_STATES.mirror_id == mirror_id)
    order = func.coalesce(_STATES.imported_at, 0), mirrors.c.name
    return list(connection.scalars(query.order_by(*order)))


def record_import(connection: Connection, mirror_id: int, outcome: ImportOutcome) -> None:
    _IMPORTS.record(connection, mirror_id, outcome)


def import_state(connection: Connection, mirror_id: int) -> ReleasesState:
    """Without the counts, which a page does not need."""
    names = "imported_at", "paused_until", "import_error", "import_cause"
    row = connection.execute(select(*_STATES[names]).where(_STATES.mirror_id == mirror_id)).first()
    if row is None:
        return ReleasesState()
    cause = Cause(row.import_cause) if row.import_cause else None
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
