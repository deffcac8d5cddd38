"""When an owner is listed: as often as its mirrors are synced."""

import time
from pathlib import Path

from forge.base.errors import SyncError
from forge.config.settings import Settings
from forge.db.engine import Connection
from forge.db.owners import states as owners
from forge.mirror.schedule import Due, Priority, Timetable, delay_after_failure
from forge.records.owners import Owner
from forge.store.folder import Store


class OwnersTimetable(Timetable):
    ledger = owners.LEDGER

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        return [Due(key, Priority.REGULAR) for key in owners.due(connection, int(time.time()))]

    def is_due(self, connection: Connection, name: str) -> bool:
        return name in owners.due(connection, int(time.time()))

    def start(self, connection: Connection, name: str) -> None:
        """Uses the request up, so that one made meanwhile stands."""
        super().start(connection, name)
        self.ledger.note(connection, name, due_at=None)

    def _make_due(self, connection: Connection, name: str) -> None:
        self.ledger.note(connection, name, due_at=int(time.time()))

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        if not (owner := owners.find(connection, name)):
            return None
        retry_at = retry_time(owner, settings, failures)
        self.ledger.note(connection, name, due_at=retry_at, error=str(error), failures=failures)
        return retry_at


def lock(store: Store, key: str) -> Path:
    return store.lock(f"/-/owners/{key}")


def interval_of(owner: Owner, settings: Settings) -> int:
    return owner.options.inherited.get("interval") or settings.sync_interval


def retry_time(owner: Owner, settings: Settings, failures: int) -> int:
    return int(time.time()) + delay_after_failure(interval_of(owner, settings), failures)
