"""What cron, the server and workers share: finding due work, and running it under its lock.

They differ only in how they start it. The rules themselves are in `mirror/schedule.py`.
"""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

from forge.base.locks import is_free, locked, locked_if_free, shared
from forge.config.settings import Settings
from forge.db import lookup, mirrors
from forge.db.engine import StorageError, UnavailableError
from forge.db.mirrors import SyncTimes
from forge.jobs import syncs
from forge.jobs.attempts import Attempts
from forge.jobs.kinds import KINDS, SYNC, Body, Kind, Outcome, Work
from forge.jobs.parallel import Job, Lane
from forge.mirror import registry
from forge.mirror.progress import Progress, Report
from forge.mirror.schedule import Priority, priority_of
from forge.records.mirrors import SEES_ALL, Mirror
from forge.store.folder import Store

# Work that could not even record its failure, as on a full disk, is still due, and must not spin.
_REST_SECONDS = 1

ScheduledJob = Job[Outcome]
Filter = Callable[[Work], bool]


def _everything(_work: Work) -> bool:
    return True


class Scheduler:
    def __init__(
        self,
        store: Store,
        on_error: Callable[[str], None],
        *,
        outlives_outages: bool = False,
        kinds: Collection[Kind] = KINDS.values(),
    ) -> None:
        """With `outlives_outages`, work waits for a database that is away, and does not fail."""
        self.store = store
        self._on_error = on_error
        self._kinds = kinds
        self._outlives_outages = outlives_outages
        self._attempts = Attempts(outlives_outages=outlives_outages)
        self._resting_until: dict[Work, float] = {}

    def use_settings(self, settings: Settings) -> None:
        self.store = replace(self.store, settings=settings)

    def stop(self) -> None:
        """For an orderly end of the process: whatever it is running is left due for others."""
        self._attempts.stop(self.store)

    def recover(self, wanted: Filter = _everything) -> list[Work]:
        """Counts the attempts whose process has died, and returns their work."""
        with self.store.db.reading() as connection:
            marked = [
                Work(kind, name)
                for kind in self._kinds
                for name in kind.timetable.ledger.running(connection)
            ]
        recovered = []
        for work in filter(wanted, marked):
            with locked_if_free(work.lock(self.store)) as is_ours:
                if is_ours and self._count_if_cut_off(work):
                    recovered.append(work)
        return recovered

    def _count_if_cut_off(self, work: Work, *, quietly: bool = False) -> bool:
        """The caller holds the work's lock, so an attempt still marked as running has died."""
        timetable = work.kind.timetable
        with self.store.db.reading() as connection:
            if not timetable.ledger.standing(connection, work.name).is_running:
                return False
        with self.store.db.writing() as connection:
            failure = timetable.count_cut_off(connection, self.store.settings, work.name)
        if failure and not quietly:
            self._on_error(f"{work.title}: {failure}")
        return True

    def due(self) -> dict[Work, Priority]:
        """In the order in which to start it. Some of it may be running: see `can_start`."""
        with self.store.db.reading() as connection:
            found = [
                (Work(kind, name), priority)
                for kind in self._kinds
                for name, priority in kind.timetable.due(connection, self.store.settings)
            ]
        return dict(sorted(found, key=lambda each: -each[1]))

    def can_start(self, work: Work) -> bool:
        is_resting = self._resting_until.get(work, 0) > time.monotonic()
        return not is_resting and is_free(work.lock(self.store))

    def run_if_due(self, work: Work, report: Report, body: Body | None = None) -> Outcome:
        """Does nothing if another process has the work in hand, or has done it meanwhile."""
        self._resting_until.pop(work, None)
        try:
            with (
                shared(self.store.name_lock(work.mirror_name)),
                locked_if_free(work.lock(self.store)) as is_ours,
            ):
                if not is_ours:
                    return None
                self._count_if_cut_off(work)
                with self.store.db.reading() as connection:
                    if not work.kind.timetable.is_due(connection, work.name):
                        return None
                    mirror = mirrors.find(connection, work.mirror_name)
                run = partial(self._attempts.run, self.store, work, body or work.kind.body)
                if not mirror or mirror.pending:  # such as an owner's listing
                    return run(report)
                return self._unless_removed(mirror, run, report)
        except Exception as error:
            self._resting_until[work] = time.monotonic() + _REST_SECONDS
            if self._outlives_outages and isinstance(error, UnavailableError):
                return None  # it is still due
            raise

    def _unless_removed(
        self, mirror: Mirror, run: Callable[[Report], Outcome], report: Report
    ) -> Outcome:
        """`forge remove` does not wait for most work, whose failure is then no news."""
        try:
            outcome = run(report)
        except Exception as error:
            if isinstance(error, StorageError) or self._still_has(mirror):
                raise
            return None
        return outcome if self._still_has(mirror) else None

    def _still_has(self, mirror: Mirror) -> bool:
        with self.store.db.reading() as connection:
            return lookup.by_id(connection, mirror.id, SEES_ALL) is not None

    def _sync_now(self, work: Work, report: Report, body: Body) -> Outcome:
        # Waits for a sync under way, which may have listed the refs before the latest push.
        report(Progress("", on_upstream=True))  # gives up its place if that wait is long
        with registry.holding(self.store, work.name) as mirror:
            work = work._replace(name=mirror.name)  # it may have been renamed since it was chosen
            self._count_if_cut_off(work, quietly=True)  # since this attempt may yet succeed
            return self._attempts.run(self.store, work, body, report)

    def _job(
        self, work: Work, priority: Priority, run: Callable[[Report], Outcome]
    ) -> ScheduledJob:
        lane = Lane(work.kind.queue, work.kind.places(self.store.settings))
        return Job(work.name, run, work.title, lane, priority)

    def due_jobs(self, wanted: Filter = _everything) -> list[ScheduledJob]:
        """For `parallel.run_jobs`: whatever is due and could start now."""
        self.recover(wanted)
        return [
            self._job(work, priority, partial(self.run_if_due, work))
            for work, priority in self.due().items()
            if wanted(work) and self.can_start(work)
        ]

    def sync_jobs(
        self, chosen: Collection[Mirror], *, only_due: bool, allow_deletions: bool
    ) -> list[ScheduledJob]:
        """For the mirrors that an operator chose."""
        body = partial(syncs.run_sync, allow_deletions=allow_deletions)
        jobs = []
        for mirror in chosen:
            work = Work(SYNC, mirror.name)
            run = partial(self.run_if_due, work, body=body)
            if not only_due:
                sync_now = partial(self._sync_now, work, body=body)
                run = partial(self._unless_removed, mirror, sync_now)
            priority = priority_of(SyncTimes.of(mirror), self.store.settings)
            jobs.append(self._job(work, priority, run))
        return jobs

    def awaiting(self, works: Iterable[Work]) -> list[ScheduledJob]:
        """Jobs that wait for any process which is running their work, and then run it if due."""
        return [self._job(w, Priority.REQUESTED, partial(self._await, w)) for w in works]

    def _await(self, work: Work, report: Report) -> Outcome:
        timetable = work.kind.timetable
        while True:
            if not is_free(work.lock(self.store)):
                report(Progress("Waiting for another process", on_upstream=True))
                with locked(work.lock(self.store)):
                    pass
            with self.store.db.reading() as connection:
                is_running = timetable.ledger.standing(connection, work.name).is_running
                if not (is_running or timetable.is_due(connection, work.name)):
                    return None
            outcome = self.run_if_due(work, report)
            if outcome is not None or is_free(work.lock(self.store)):
                return outcome

    def each_once(self, wanted: Filter = _everything) -> Callable[[], list[ScheduledJob]]:
        """Like `due_jobs`, but it never gives the same work twice, so that a command ends."""
        given: set[tuple[str, str]] = set()

        def newly_due() -> list[ScheduledJob]:
            jobs = self.due_jobs(lambda w: wanted(w) and (w.kind.queue, w.name) not in given)
            # An import left over from the last run waits a moment for its mirror's sync. Otherwise
            # that sync would ask for another, and every run would leave one over.
            syncing = {job.name for job in jobs if job.lane.name == SYNC.queue}
            jobs = [job for job in jobs if job.lane.name == SYNC.queue or job.name not in syncing]
            given.update(job.key for job in jobs)
            return jobs

        return newly_due

    def follow_ups(
        self, only: Collection[Mirror] | None, except_for: Iterable[Work] = ()
    ) -> Callable[[], list[ScheduledJob]]:
        """What syncs make due as they end, such as imports. None stands for every mirror."""
        names = None if only is None else {mirror.name for mirror in only}
        excepted = {work.key for work in except_for}

        def is_follow_up(work: Work) -> bool:
            is_chosen = names is None or work.mirror_name in names
            is_left_out = work.kind is SYNC or work.key in excepted
            return is_chosen and work.kind.is_awaited and not is_left_out

        return self.each_once(is_follow_up)
