"""When a mirror was last brought up to date. These change at each sync, so no item has them."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from forge.db import mirrors as mirror_rows
from forge.db.pulls.tables import pull_states
from forge.db.releases.tables import release_states
from forge.db.tables import mirrors

_TIMES = (
    select(mirrors.c.last_success_at, pull_states.c.imported_at, release_states.c.imported_at)
    .select_from(mirrors.outerjoin(pull_states).outerjoin(release_states))
    .where(mirrors.c.id == bindparam("mirror"))
)


class Times(NamedTuple):
    synced_at: int
    pulls_at: int | None
    releases_at: int | None


def of(connection: Connection, mirror_id: int) -> Times:
    return Times._make(connection.execute(_TIMES, {"mirror": mirror_id}).one())


def record(connection: Connection, mirror_id: int, times: Times, imported_at: int) -> None:
    synced = dict.fromkeys(("last_success_at", "last_attempt_at"), times.synced_at)
    mirror_rows.set_columns(connection, mirror_id, imported_at=imported_at, **synced)
    for table, at in ((pull_states, times.pulls_at), (release_states, times.releases_at)):
        if at is not None:
            row = update(table).where(table.c.mirror_id == mirror_id)
            connection.execute(row.values(imported_at=at))
