"""The scheduling policy: what is due, in what order, and what follows each kind of ending.

Cron, the server and workers all obey it through `jobs/scheduler.py`. Its whole state is in the
database, so any of them can go on where another stopped.
"""

import random
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from forge.base.errors import Cause, SyncError
from forge.base.text import printable
from forge.config.settings import Settings
from forge.db import attempts, mirrors
from forge.db.engine import Connection
from forge.db.pulls import states as pull_states
from forge.db.releases import states as release_states
from forge.records.mirrors import Mirror
from forge.store.folder import Store
from forge.upstreams.api import find_api

FIRST_RETRY = 5 * 60
LONGEST_RETRY = 6 * 3600
LONGEST_REST = 86400

# An attempt is "cut off" when its process dies. That ends every attempt in the process, whichever
# was to blame, so each further cut-off keeps the work further from others before it is blamed.
CUT_OFFS_TO_RUN_APART = 1  # in a process of its own
CUT_OFFS_TO_TAKE_TURNS = 2  # and never beside other such work, in case whole machines are dying
CUT_OFFS_TO_FAIL = 3

_EARLIEST_SHARE = 0.9  # of the interval


class Priority(IntEnum):
    """Higher goes first."""

    FAILING = -1  # the likeliest to hang
    REGULAR = 0
    REQUESTED = 1


class Due(NamedTuple):
    name: str
    priority: Priority


def delay_after_success(interval: int) -> int:
    # Always a little early, so that a cron line with the same period never just misses it.
    return max(1, int(interval * random.uniform(_EARLIEST_SHARE, 0.98)))


def delay_after_failure(interval: int, failures: int) -> int:
    """Doubles with each failure in a row, up to a cap: no mirror is ever given up on."""
    doubled = min(interval, FIRST_RETRY) << min(failures - 1, 20)
    capped = min(doubled, max(interval, LONGEST_RETRY))
    return max(1, int(capped * random.uniform(0.75, 1.0)))


def priority_of(mirror: mirrors.SyncTimes, settings: Settings) -> Priority:
    if mirror.failure_count:
        return Priority.FAILING
    if mirror.last_success_at is None:
        return Priority.REGULAR
    # Only a request brings a sync nearer to the last one than `delay_after_success` can.
    shortest = int((mirror.interval or settings.sync_interval) * _EARLIEST_SHARE)
    is_early = mirror.next_sync_at - mirror.last_success_at < shortest
    return Priority.REQUESTED if is_early else Priority.REGULAR


def retry_time(mirror: Mirror, settings: Settings, failures: int) -> int:
    return int(time.time()) + delay_after_failure(mirror.interval(settings.sync_interval), failures)


def _interval_while_unused(mirror: Mirror, settings: Settings, now: int) -> int:
    """A mirror made on demand rests for a quarter of the time since a build last used it."""
    interval = mirror.interval(settings.sync_interval)
    if mirror.last_demand_at is None or mirror.options.interval:
        return interval
    return max(interval, min((now - mirror.last_demand_at) // 4, LONGEST_REST))


def record_success(
    connection: Connection, settings: Settings, mirror: Mirror, started_at: int
) -> None:
    """`mirror` is as it was before the sync, so that a request made since then still stands."""
    delay = delay_after_success(_interval_while_unused(mirror, settings, started_at))
    next_sync_at = max(started_at + delay, int(time.time()) + 1)
    mirrors.record_success(connection, mirror, started_at, next_sync_at)


def record_failure(
    connection: Connection, settings: Settings, mirror: Mirror, failure: SyncError
) -> None:
    """`mirror` is as it was before the sync, so that a request made since then still stands."""
    retry_at = retry_time(mirror, settings, mirror.failure_count + 1)
    mirrors.record_failure(connection, mirror, failure.cause, printable(str(failure)), retry_at)


def request_import_after_sync(store: Store, mirror: Mirror) -> None:
    """Imports have no interval of their own: each successful sync asks for one."""
    if find_api(mirror.options, mirror.name):
        with store.db.writing() as connection:
            if mirror.options.pulls:
                pull_states.request_import(connection, mirror.id, int(time.time()))
            if mirror.options.releases:
                release_states.request_import(connection, mirror.id, int(time.time()))


class Timetable(ABC):
    """When one kind of work is due. Whoever calls a method that writes holds the work's lock."""

    ledger: attempts.Ledger

    def mirror_name(self, name: str) -> str:
        """The mirror that a piece of work is for. Most work has that mirror's own name."""
        return name

    @abstractmethod
    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        """In the order in which those of equal priority start. Some may be running."""

    @abstractmethod
    def is_due(self, connection: Connection, name: str) -> bool: ...

    @abstractmethod
    def _make_due(self, connection: Connection, name: str) -> None: ...

    @abstractmethod
    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        """Shows the error on the work's row, and returns the time of the next attempt."""

    def start(self, connection: Connection, name: str) -> None:
        self.ledger.note(connection, name, is_running=True, held_until=None)

    def succeed(self, connection: Connection, name: str) -> None:
        self.ledger.note(connection, name, is_running=False, cut_offs=0)

    def fail(self, connection: Connection, name: str) -> None:
        """The cut-offs stay, since it may have failed before the step that kills it."""
        self.ledger.note(connection, name, is_running=False)

    def interrupt(self, connection: Connection, name: str) -> None:
        """An orderly stop or an outage is not the work's fault, so it is simply due again."""
        if self.ledger.standing(connection, name).is_running:
            self.ledger.note(connection, name, is_running=False)
            self._make_due(connection, name)

    def count_cut_off(
        self, connection: Connection, settings: Settings, name: str, *, died_alone: bool = False
    ) -> SyncError | None:
        """Makes the work due again, unless it is now blamed: then this returns its failure."""
        is_running, earlier = self.ledger.standing(connection, name)
        if not is_running:
            return None
        count = earlier + 1
        self.ledger.note(connection, name, is_running=False, cut_offs=count)
        if count < CUT_OFFS_TO_FAIL and not died_alone:
            self._make_due(connection, name)
            return None
        message = f"cut off {count} times: its process was killed, as when memory runs out"
        error = SyncError(Cause.CUT_OFF, message)
        # The cut-offs that may have been other work's fault do not lengthen the back-off.
        blamed = count - (CUT_OFFS_TO_RUN_APART if died_alone else CUT_OFFS_TO_TAKE_TURNS)
        retry_at = self._back_off(connection, settings, name, error, blamed)
        # Held, or each webhook of a busy upstream would kill another process.
        self.ledger.note(connection, name, held_until=retry_at)
        return error


class SyncTimetable(Timetable):
    ledger = attempts.SYNCS

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        found = mirrors.due(connection, int(time.time()))
        return [Due(mirror.name, priority_of(mirror, settings)) for mirror in found]

    def is_due(self, connection: Connection, name: str) -> bool:
        mirror = mirrors.find(connection, name)
        return bool(mirror and not mirror.pending and mirror.next_sync_at <= time.time())

    def _make_due(self, connection: Connection, name: str) -> None:
        if mirror := mirrors.find(connection, name):
            mirrors.request_sync(connection, mirror.id, int(time.time()))

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        if not (mirror := mirrors.find(connection, name)):
            return None
        # A sync that dies after its branches are in has already reset the row's count.
        mirror = replace(mirror, failure_count=max(mirror.failure_count, failures - 1))
        retry_at = retry_time(mirror, settings, mirror.failure_count + 1)
        mirrors.record_failure(connection, mirror, error.cause, str(error), retry_at)
        return retry_at


class RequestedTimetable(Timetable):
    """For work on a mirror whose row has `due_at`, which a request sets."""

    @abstractmethod
    def _due_names(self, connection: Connection, now: int, mirror_id: int | None) -> list[str]: ...

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        names = self._due_names(connection, int(time.time()), None)
        return [Due(name, Priority.REGULAR) for name in names]

    def is_due(self, connection: Connection, name: str) -> bool:
        mirror = mirrors.find(connection, name)
        return bool(mirror and self._due_names(connection, int(time.time()), mirror.id))

    def start(self, connection: Connection, name: str) -> None:
        """Uses the request up, so that one made meanwhile stands."""
        super().start(connection, name)
        self.ledger.note(connection, name, due_at=None)

    def _make_due(self, connection: Connection, name: str) -> None:
        self.ledger.note(connection, name, due_at=int(time.time()))


class AfterSyncTimetable(Timetable):
    """For an import, which has no interval of its own: each successful sync asks for one."""

    def start(self, connection: Connection, name: str) -> None:
        """Uses the request up, so that one made during the import stands, even that same second."""
        super().start(connection, name)
        self.ledger.note(connection, name, next_import_at=None)

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        if not (mirror := mirrors.find(connection, name)):
            return None
        retry_at = retry_time(mirror, settings, failures)
        # Any request that came during the import is dropped: the retry will serve it.
        failure = {"import_cause": error.cause, "import_error": str(error), "paused_until": None}
        self.ledger.note(connection, name, next_import_at=retry_at, **failure)
        return retry_at


class ImportTimetable(AfterSyncTimetable):
    ledger = attempts.IMPORTS

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        """All are equal: were failing ones last, the rest could use up a shared rate limit."""
        names = pull_states.due_imports(connection, int(time.time()))
        return [Due(name, Priority.REGULAR) for name in names]

    def is_due(self, connection: Connection, name: str) -> bool:
        mirror = mirrors.find(connection, name)
        if not mirror or mirror.pending:
            return False
        due_at = pull_states.next_import_at(connection, mirror.id)
        return due_at is not None and due_at <= time.time()

    def _make_due(self, connection: Connection, name: str) -> None:
        if mirror := mirrors.find(connection, name):
            pull_states.request_import(connection, mirror.id, int(time.time()))
