"""When Git LFS objects are fetched, and what follows a failure."""

import time
from collections.abc import Iterable

from forge.base.errors import SyncError
from forge.config.settings import Settings
from forge.db import mirrors
from forge.db.engine import Connection
from forge.db.lfs import fetches, jobs, pointers
from forge.mirror.schedule import Due, Priority, Timetable, retry_time
from forge.records.fetching import SECONDS_TO_ANSWER, Lane, hold_after
from forge.records.lfs import Pointer, lane_of
from forge.records.mirrors import Mirror
from forge.upstreams.lfs.errors import PausedError

_WISHES_A_READ = 1000


def request_fetch(connection: Connection, mirror_id: int) -> None:
    """Makes the fetch ahead due. That also reports a failure to index the pointers."""
    if pointers.has_any(connection, mirror_id) or pointers.index_error(connection, mirror_id):
        jobs.request(connection, mirror_id, Lane.AHEAD.value, int(time.time()))


def end_back_off(connection: Connection, mirror_id: int) -> None:
    """The operator may have mended the cause, so the next job tries everything again."""
    fetches.end_back_off(connection, mirror_id, int(time.time()))
    jobs.end_holds(connection, mirror_id)


class LfsTimetable(Timetable):
    ledger: jobs.JobLedger

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self.ledger = jobs.ledger_of(lane)

    def mirror_name(self, name: str) -> str:
        return jobs.split_work_name(name, self._lane)[0]

    def due(self, connection: Connection, settings: Settings) -> list[Due]:
        names = self.ledger.due(connection, int(time.time()))
        return [Due(name, Priority.REGULAR) for name in names]

    def is_due(self, connection: Connection, name: str) -> bool:
        return bool(self.ledger.due(connection, int(time.time()), only=name))

    def start(self, connection: Connection, name: str) -> None:
        """Uses the request up, so that one made meanwhile stands."""
        super().start(connection, name)
        now = int(time.time())
        self.ledger.note(connection, name, due_at=None, wait_until=now + SECONDS_TO_ANSWER)
        jobs.keep_queue_waiting(connection, now)

    def succeed(self, connection: Connection, name: str) -> None:
        super().succeed(connection, name)
        mirror_name, part = jobs.split_work_name(name, self._lane)
        if not (mirror := mirrors.find(connection, mirror_name)):
            return
        now = int(time.time())
        if self._lane is Lane.AHEAD:
            again_at = fetches.next_ahead_at(connection, mirror.id)
        else:  # wishes are left if `--no-lfs` ended the job
            again_at = now if fetches.due(connection, mirror.id, part, now, 1) else None
        jobs.finish(connection, mirror.id, part, again_at)

    def fail(self, connection: Connection, name: str) -> None:
        """A job records the upstream's failures itself, so this is one of our own."""
        super().fail(connection, name)
        if self._lane is not Lane.AHEAD:  # which the next sync asks for
            self.ledger.note(connection, name, due_at=int(time.time()) + hold_after(0))

    def _make_due(self, connection: Connection, name: str) -> None:
        mirror_name, part = jobs.split_work_name(name, self._lane)
        if mirror := mirrors.find(connection, mirror_name):
            jobs.request(connection, mirror.id, part, int(time.time()))

    def _back_off(
        self, connection: Connection, settings: Settings, name: str, error: SyncError, failures: int
    ) -> int | None:
        mirror_name, part = jobs.split_work_name(name, self._lane)
        if not (mirror := mirrors.find(connection, mirror_name)):
            return None
        record_failure_of_all(connection, settings, mirror, part, error)
        retry_at = retry_time(mirror, settings, failures)
        self.ledger.note(connection, name, due_at=retry_at)
        return retry_at


def record_failure(
    connection: Connection,
    settings: Settings,
    mirror: Mirror,
    failed: Iterable[Pointer],
    failure: SyncError,
    *,
    is_ahead: bool,
) -> None:
    """A wish that fails does not put off the fetch ahead, which has the mirror's login."""
    now = int(time.time())
    for pointer, fetch in fetches.among(connection, mirror.id, list(failed)).items():
        ahead_at = fetch.ahead_at
        if ahead_at and is_ahead:
            ahead_at = retry_time(mirror, settings, fetch.failures + 1)
        held_until = now + max(hold_after(fetch.failures), _pause(failure))
        fetches.record_failure(
            connection, mirror.id, pointer, failure, held_until=held_until, ahead_at=ahead_at
        )


def _pause(failure: SyncError) -> int:
    return failure.seconds if isinstance(failure, PausedError) else 0


def record_failure_of_all(
    connection: Connection, settings: Settings, mirror: Mirror, part: str, failure: SyncError
) -> None:
    """For all that is due in a part."""
    now = int(time.time())
    if lane_of(part) is not Lane.AHEAD:
        while wishes := fetches.due(connection, mirror.id, part, now, _WISHES_A_READ):
            failed = (each.pointer for each in wishes)
            record_failure(connection, settings, mirror, failed, failure, is_ahead=False)
    elif first := fetches.due(connection, mirror.id, part, now, 1):
        until = max(retry_time(mirror, settings, first[0].failures + 1), now + _pause(failure))
        fetches.put_off_ahead(connection, mirror.id, failure, now, until)
