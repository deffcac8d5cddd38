"""Writes a mirror's reachability bitmaps after a sync, as work of its own that delays no sync."""

import time
from pathlib import Path

from forge.base.errors import CommandError, SyncError
from forge.base.locks import locked
from forge.config.settings import Settings
from forge.db import bitmaps as bitmap_states
from forge.db import mirrors
from forge.db.engine import Connection
from forge.git import bitmaps
from forge.git.process import Limits
from forge.mirror.progress import Progress, Report
from forge.mirror.schedule import RequestedTimetable
from forge.records.mirrors import Mirror
from forge.store import sizes
from forge.store.folder import Store

HOLD_AFTER_FAILURE = 86400  # clones work without bitmaps, so nothing is urgent

_NICENESS = 15


class BitmapsTimetable(RequestedTimetable):
    ledger = bitmap_states.LEDGER

    def _due_names(self, connection: Connection, now: int, mirror_id: int | None) -> list[str]:
        return bitmap_states.due(connection, now, mirror_id)

    def fail(self, connection: Connection, name: str) -> None:
        super().fail(connection, name)
        self._hold(connection, name)

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int:
        return self._hold(connection, name)

    def _hold(self, connection: Connection, name: str) -> int:
        retry_at = int(time.time()) + HOLD_AFTER_FAILURE
        self.ledger.note(connection, name, due_at=retry_at, held_until=retry_at)
        return retry_at


def lock(store: Store, name: str) -> Path:
    return store.lock(f"{name}/-/bitmaps")


def request_if_wanted(store: Store, mirror: Mirror) -> None:
    if bitmaps.are_wanted(store.repository(mirror.id)):
        with store.db.writing() as connection:
            bitmap_states.request(connection, mirror.id, int(time.time()))


def write_locked(store: Store, name: str, report: Report) -> None:
    """The caller holds `lock`. The mirror's own lock is taken only for a moment, at the end."""
    with store.db.reading() as connection:
        mirror = mirrors.find(connection, name)
    if not mirror or not bitmaps.are_wanted(path := store.repository(mirror.id)):
        return
    report(Progress("Writing bitmaps", on_upstream=False))
    with bitmaps.drafting(path):
        failure = None
        try:
            bitmaps.write_draft(path, Limits(store.settings.sync_timeout, niceness=_NICENESS))
        except CommandError as error:
            failure = error
        report(Progress("", on_upstream=True))  # gives up its place if a sync makes it wait
        with locked(store.lock(name)):
            if not bitmaps.is_draft_current(path):  # its packs were replaced, or the mirror removed
                request_if_wanted(store, mirror)
            elif failure:
                raise failure
            else:
                bitmaps.publish_draft(path)
                sizes.record(store, mirror.id)
