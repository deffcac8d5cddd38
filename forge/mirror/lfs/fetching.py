"""Fetches one part of a mirror's Git LFS objects. It is scheduled work, and holds no sync up."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, nullcontext

from forge.base.errors import Cause, CommandError, SyncError
from forge.db import kept_files
from forge.db.engine import Connection
from forge.db.lfs import fetches, jobs, pointers
from forge.files.draft import Draft
from forge.mirror.lfs import timetable
from forge.mirror.lfs.planning import plan_ahead
from forge.mirror.lfs.source import fetch_objects
from forge.mirror.progress import Progress, Report, as_sync_error
from forge.records.fetching import SECONDS_BETWEEN_PIECES, SECONDS_BETWEEN_SIGNS, SMALL_BYTES, Lane
from forge.records.lfs import LFS, LfsFetched, ObjectFetch, Pointer, lane_of
from forge.records.mirrors import Mirror
from forge.store import keeping, lfs
from forge.store.folder import Store

_OBJECTS_A_ROUND = 500
_LEAST_OFFERED_BYTES = 2**20


class _AlreadyHeldError(SyncError):
    def __init__(self) -> None:
        super().__init__(Cause.OTHER, "another job has fetched it")


def fetch_locked(store: Store, mirror: Mirror, part: str, report: Report) -> LfsFetched:
    """Failures are recorded and not raised, so that none makes a sync look failed."""
    job = _Job(store, mirror, part, report)
    try:
        job.run()
    except Exception as error:
        failure = as_sync_error(error)
        with store.db.writing() as connection:
            job.note_failure(failure, fetches.due(connection, mirror.id, part, int(time.time()), 1))
            timetable.record_failure_of_all(connection, store.settings, mirror, part, failure)
    with store.db.reading() as connection:
        return LfsFetched(job.fetched, lfs.state_of(connection, mirror.id), job.new_error)


class _Job:
    def __init__(self, store: Store, mirror: Mirror, part: str, report: Report) -> None:
        self._store, self._mirror, self._part, self._report = store, mirror, part, report
        self._is_ahead = lane_of(part) is Lane.AHEAD
        self._next_sign_at = 0.0
        self.fetched = 0
        self.new_error: str | None = None

    def run(self) -> None:
        if self._is_ahead:
            self._report(Progress("Looking for Git LFS objects", on_upstream=False))
            self._plan()
        started = int(time.time())
        while due := self._next_round(started):
            if chosen := self._admitted(due):
                with_login = self._may_use_login(chosen[0])
                alike = (each for each in chosen if self._may_use_login(each) == with_login)
                self._fetch({each.pointer: each for each in alike}, with_login)

    def note_failure(self, failure: SyncError, failed: Collection[ObjectFetch]) -> None:
        """Keeps the first failure that is new. A repeated one is not worth a mail from cron."""
        if not failed or any(each.cause != failure.cause for each in failed):
            self.new_error = self.new_error or str(failure)

    def _plan(self) -> None:
        """After a failure, what was planned earlier is still fetched."""
        try:
            plan_ahead(self._store, self._mirror)
        except CommandError as error:
            with self._store.db.writing() as connection:
                message = f"cannot read the trees of branches and tags: {error}"
                pointers.record_indexing(connection, self._mirror.id, message)

    def _next_round(self, started: int) -> list[ObjectFetch]:
        """Retries that become due meanwhile are left to the next job, so that this one ends."""
        with self._store.db.reading() as connection:
            if not pointers.is_on(connection, self._mirror.id):
                return []
            return fetches.due(connection, self._mirror.id, self._part, started, _OBJECTS_A_ROUND)

    def _may_use_login(self, fetch: ObjectFetch) -> bool:
        """A stranger's wish spends no login. Whoever can ask a private mirror has a token."""
        is_due_ahead = fetch.ahead_at is not None and fetch.ahead_at <= time.time()
        return self._mirror.options.private or is_due_ahead

    def _admitted(self, due: list[ObjectFetch]) -> list[ObjectFetch]:
        """Those that fit together, with one size for an id. The rest are refused, or wait."""
        with self._store.db.reading() as connection:
            room = self._room(connection)
            holders = {each.pointer.holder for each in due}
            held = {
                h.sha256: h.size for h in kept_files.held_for(connection, self._mirror.id, holders)
            }
        chosen: dict[str, ObjectFetch] = {}
        refused, left = [], room
        for fetch in sorted(due, key=lambda each: each.pointer.size):
            oid, size = fetch.pointer
            needed = 0 if oid in held else size
            if refusal := self._refusal(fetch.pointer, held.get(oid), room):
                refused.append((fetch, refusal))
            elif oid not in chosen and needed <= max(0, left):
                chosen[oid] = fetch
                left -= needed
        self._record_failures(refused)
        if self._is_ahead:
            return list(chosen.values())
        return list(reversed(chosen.values()))  # git-lfs asks for the largest of a batch first

    def _room(self, connection: Connection) -> int:
        _, used = kept_files.totals(connection, self._mirror.id, LFS)
        return self._store.settings.lfs_mirror_size - used

    def _refusal(self, pointer: Pointer, held_size: int | None, room: int) -> SyncError | None:
        if held_size is not None:
            lie = f"its pointer states {pointer.size:,} bytes, but it has {held_size:,}"
            return None if held_size == pointer.size else SyncError(Cause.MISSING, lie)
        if pointer.size > (most := self._store.settings.download_max_size):
            limit = f"{most:,} bytes, the setting download_max_size"
            return SyncError(Cause.TOO_LARGE, f"it is larger than {limit}")
        return self._no_room() if pointer.size > room else None

    def _no_room(self) -> SyncError:
        limit = f"{self._store.settings.lfs_mirror_size:,} bytes, the setting lfs_mirror_size"
        return SyncError(Cause.TOO_LARGE, f"the mirror's objects would take more than {limit}")

    def _fetch(self, chosen: dict[Pointer, ObjectFetch], with_login: bool) -> None:
        store, mirror = self._store, self._mirror
        outcomes = fetch_objects(
            store, mirror, chosen, self._report, self._around, self._check, with_login=with_login
        )
        with closing(outcomes):
            for pointer, error in outcomes:
                if isinstance(error, _AlreadyHeldError):
                    with store.db.writing() as connection:
                        fetches.drop(connection, mirror.id, [pointer])
                elif error:
                    self._record_failures([(chosen[pointer], error)])
                else:
                    self.fetched += 1

    def _record_failures(self, failures: list[tuple[ObjectFetch, SyncError]]) -> None:
        if not failures:
            return
        settings, mirror = self._store.settings, self._mirror
        with self._store.db.writing() as connection:
            for fetch, error in failures:
                failure = SyncError(error.cause, f"cannot fetch {fetch.pointer.oid}: {error}")
                self.note_failure(failure, [fetch])
                timetable.record_failure(
                    connection, settings, mirror, [fetch.pointer], failure, is_ahead=self._is_ahead
                )

    @contextmanager
    def _around(self, pointer: Pointer, draft: Draft) -> Iterator[None]:
        """The draft is locked by now, so jobs that want one object share one download."""
        with self._store.db.reading() as connection:
            self._refuse_if_forgotten(connection, pointer)
            is_held = lfs.held_among(connection, self._mirror.id, [pointer])
        if is_held and keeping.is_whole(self._store, pointer.oid):
            raise _AlreadyHeldError
        offers = lfs.offers(self._store, self._mirror.id, pointer)
        is_offered = pointer.size >= _LEAST_OFFERED_BYTES
        with offers.offering(0, draft, lambda: True) if is_offered else nullcontext():
            tell_followers = draft.after_writing

            def after_writing() -> None:
                if not os.fstat(draft.file.fileno()).st_nlink:  # `forge forget` or `forge remove`
                    raise SyncError(Cause.OTHER, "its download was deleted")
                tell_followers()
                self._show_life(pointer)

            draft.after_writing = after_writing
            yield

    def _show_life(self, pointer: Pointer) -> None:
        """Also for a large object's own job, which may be waiting for this one's download."""
        if time.monotonic() > self._next_sign_at:
            self._next_sign_at = time.monotonic() + SECONDS_BETWEEN_SIGNS
            until = int(time.time()) + SECONDS_BETWEEN_PIECES
            with self._store.db.writing() as connection:
                jobs.keep_waiting(connection, self._mirror.id, (self._part, pointer.oid), until)

    def _check(self, connection: Connection, pointer: Pointer) -> None:
        """Runs in the transaction that keeps the object."""
        mirror_id = self._mirror.id
        self._refuse_if_forgotten(connection, pointer)
        # Large objects come side by side, and each job has counted on the same room.
        is_large = pointer.size > SMALL_BYTES
        is_new = is_large and not lfs.held_among(connection, mirror_id, [pointer])
        if is_new and pointer.size > self._room(connection):
            raise self._no_room()
        fetches.drop(connection, mirror_id, [pointer])

    def _refuse_if_forgotten(self, connection: Connection, pointer: Pointer) -> None:
        if not pointers.referred(connection, self._mirror.id, [pointer]):
            raise SyncError(Cause.MISSING, "its pointer was forgotten meanwhile")
