"""When releases are imported, and when assets are fetched."""

import time

from forge.base.errors import Cause, SyncError
from forge.config.settings import Settings
from forge.db import mirrors
from forge.db.engine import Connection
from forge.db.releases import fetches, queries, states
from forge.mirror.schedule import AfterSyncTimetable, Due, Priority, Timetable, retry_time
from forge.records.fetching import SECONDS_TO_ANSWER, SECONDS_TO_START, Lane, hold_after
from forge.records.mirrors import Mirror

_FAILS_ALL_ALIKE = (Cause.UNREACHABLE, Cause.TIMEOUT, Cause.UNTRUSTED, Cause.DISK_FULL)


class ReleasesTimetable(AfterSyncTimetable):
    ledger = states.LEDGER

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        names = states.due_imports(connection, int(time.time()))
        return [Due(name, Priority.REGULAR) for name in names]

    def is_due(self, connection: Connection, name: str) -> bool:
        mirror = mirrors.find(connection, name)
        return bool(mirror and states.due_imports(connection, int(time.time()), mirror.id))

    def _make_due(self, connection: Connection, name: str) -> None:
        if mirror := mirrors.find(connection, name):
            states.request_import(connection, mirror.id, int(time.time()))


class FetchTimetable(Timetable):
    """The fetches of one lane. Each stays due until its asset is held, or it has failed."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self.ledger = fetches.ledger_of(lane)

    def mirror_name(self, name: str) -> str:
        return fetches.split_work_name(name)[0]

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        names = fetches.due(connection, self._lane, int(time.time()))
        return [Due(name, Priority.REGULAR) for name in names]

    def is_due(self, connection: Connection, name: str) -> bool:
        return bool(fetches.due(connection, self._lane, int(time.time()), only=name))

    def start(self, connection: Connection, name: str) -> None:
        super().start(connection, name)
        now = int(time.time())
        self.ledger.note(connection, name, wait_until=now + SECONDS_TO_ANSWER)
        fetches.keep_queue_waiting(connection, now)

    def _make_due(self, connection: Connection, name: str) -> None:
        self.ledger.note(connection, name, wait_until=int(time.time()) + SECONDS_TO_START)

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        mirror_name, asset_id = fetches.split_work_name(name)
        if not (mirror := mirrors.find(connection, mirror_name)):
            return None
        record_fetch_failure(connection, settings, mirror, asset_id, error)
        return retry_time(mirror, settings, failures)


def record_fetch_failure(
    connection: Connection, settings: Settings, mirror: Mirror, asset_id: int, failure: SyncError
) -> bool:
    """False if the asset is no longer wanted, as when the upstream has replaced it."""
    if not (fetch := fetches.find(connection, mirror.id, asset_id)):
        return False
    now, ahead_at = int(time.time()), fetch.ahead_at
    if ahead_at is not None and ahead_at <= now:
        ahead_at = retry_time(mirror, settings, fetch.failures + 1)
        asset = queries.asset(connection, mirror.id, asset_id)
        is_upstreams_own = asset and (asset.place or not asset.link_type)  # a link may go anywhere
        if failure.cause in _FAILS_ALL_ALIKE and is_upstreams_own:
            fetches.put_off_ahead(connection, mirror.id, retry_time(mirror, settings, 1))
    held_until = now + hold_after(fetch.failures)
    fetches.record_failure(
        connection, mirror.id, fetch, failure, held_until=held_until, ahead_at=ahead_at
    )
    return True
