"""When each part of a mirror's Git LFS objects is to be fetched. See `records.lfs.part_of`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select, true, update

from forge.db.attempts import Ledger, no_sooner_than
from forge.db.lfs.tables import lfs_jobs
from forge.db.rows import batches
from forge.db.tables import mirrors
from forge.records.fetching import SECONDS_TO_START, Lane

_MOST_DUE = 200  # of one lane at a time; the rest follow as these end
_SEPARATOR = " object "
_JOBS = lfs_jobs.c
_NAMES = select(mirrors.c.name, _JOBS.part).join(lfs_jobs)


class JobState(NamedTuple):
    is_running: bool
    due_at: int | None
    wait_until: int | None


def split_work_name(name: str, lane: Lane) -> tuple[str, str]:
    """The mirror's name and the part. Only the fetch of a large object has a name of its own."""
    mirror_name, _, oid = name.partition(_SEPARATOR)
    return mirror_name, oid or lane.value


@dataclass(frozen=True)
class JobLedger(Ledger):
    lane: Lane

    def _is_named(self, name: str) -> ColumnElement[bool]:
        mirror_name, part = split_work_name(name, self.lane)
        return super()._is_named(mirror_name) & (_JOBS.part == part)

    def _names(self, connection: Connection, *where: ColumnElement[bool]) -> list[str]:
        is_large = self.lane is Lane.LARGE
        shared = Lane.SMALL.value, Lane.AHEAD.value
        is_in_lane = _JOBS.part.not_in(shared) if is_large else _JOBS.part == self.lane.value
        query = _NAMES.where(is_in_lane, *where).order_by(_JOBS.due_at, _JOBS.mirror_id)
        rows = connection.execute(query.limit(_MOST_DUE))
        return [f"{name}{_SEPARATOR}{part}" if is_large else name for name, part in rows]

    def running(self, connection: Connection) -> list[str]:
        return self._names(connection, _JOBS.is_running == true())

    def due(self, connection: Connection, now: int, only: str | None = None) -> list[str]:
        is_due = _JOBS.due_at.between(0, now), mirrors.c.lfs == true(), ~mirrors.c.pending
        return self._names(connection, *is_due, self._is_named(only) if only else true())


def ledger_of(lane: Lane) -> JobLedger:
    return JobLedger(_JOBS.mirror_id, lane)


def _is_row(mirror_id: int, part: str) -> ColumnElement[bool]:
    return (_JOBS.mirror_id == mirror_id) & (_JOBS.part == part)


def among(connection: Connection, mirror_id: int, parts: Iterable[str]) -> dict[str, JobState]:
    query = select(*_JOBS["part", *JobState._fields]).where(_JOBS.mirror_id == mirror_id)
    return {
        row.part: JobState(*row[1:])
        for batch in batches(parts)
        for row in connection.execute(query.where(_JOBS.part.in_(batch)))
    }


def request(connection: Connection, mirror_id: int, part: str, now: int) -> None:
    """Makes the job due at once, or when a hold has ended. One already due keeps its turn."""
    job = among(connection, mirror_id, [part]).get(part)
    wait_until = now + SECONDS_TO_START
    if job is None:
        row = {"mirror_id": mirror_id, "part": part, "due_at": now, "wait_until": wait_until}
        connection.execute(insert(lfs_jobs), row)
    elif job.due_at is None or job.due_at > now:
        statement = update(lfs_jobs).where(_is_row(mirror_id, part))
        due_at = no_sooner_than(_JOBS.held_until, now)
        wait = no_sooner_than(_JOBS.wait_until, wait_until)
        connection.execute(statement.values(due_at=due_at, wait_until=wait))


def finish(connection: Connection, mirror_id: int, part: str, again_at: int | None) -> None:
    """A request that came during the job stands."""
    unrequested = _is_row(mirror_id, part), _JOBS.due_at.is_(None)
    if again_at is None:
        connection.execute(delete(lfs_jobs).where(*unrequested))
    else:
        connection.execute(update(lfs_jobs).where(*unrequested).values(due_at=again_at))


def drop(connection: Connection, mirror_id: int, parts: Iterable[str]) -> None:
    for batch in batches(parts):
        rows = _JOBS.mirror_id == mirror_id, _JOBS.part.in_(batch)
        connection.execute(delete(lfs_jobs).where(*rows))


def end_holds(connection: Connection, mirror_id: int) -> None:
    connection.execute(update(lfs_jobs).where(_JOBS.mirror_id == mirror_id).values(held_until=None))


def keep_waiting(connection: Connection, mirror_id: int, parts: Iterable[str], until: int) -> None:
    rows = _JOBS.mirror_id == mirror_id, _JOBS.part.in_(parts)
    connection.execute(update(lfs_jobs).where(*rows).values(wait_until=until))


def keep_queue_waiting(connection: Connection, now: int) -> None:
    """Tells the visitors of all queued jobs to go on waiting, since the queue is moving."""
    until = now + SECONDS_TO_START
    queued = _JOBS.due_at.between(0, now), ~_JOBS.is_running, _JOBS.wait_until < until
    connection.execute(update(lfs_jobs).where(*queued).values(wait_until=until))
