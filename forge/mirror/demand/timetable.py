"""When a demand is due: from a request's wish until it has an ending."""

import time
from pathlib import Path

from forge.base.errors import SyncError
from forge.config.settings import Settings
from forge.db.demand import demands
from forge.db.engine import Connection
from forge.mirror.schedule import Due, Priority, Timetable
from forge.records.demands import DemandLane, Ending
from forge.store.folder import Store


class DemandTimetable(Timetable):
    def __init__(self, lane: DemandLane) -> None:
        self._lane = lane
        self.ledger = demands.DemandLedger(lane)

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        return [Due(key, Priority.REQUESTED) for key in demands.open_keys(connection, self._lane)]

    def is_due(self, connection: Connection, name: str) -> bool:
        state = demands.states(connection, [name]).get(name)
        return bool(state and not state.ending)

    def _make_due(self, connection: Connection, name: str) -> None:
        """A demand stays due until it has an ending, so there is nothing to write."""

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        demands.end(connection, name, Ending.FAILED, int(time.time()))
        return None


def lock(store: Store, key: str) -> Path:
    return store.lock(f"/-/demands/{key}")
