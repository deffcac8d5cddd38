"""Runs work between two marks on its row, so that a death in between can be counted."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from forge.base.locks import locked
from forge.db.engine import Connection, StorageError, UnavailableError
from forge.jobs.apart import DiedError, run_apart
from forge.jobs.kinds import Body, Outcome, Work
from forge.mirror import schedule
from forge.mirror.progress import Progress, Report
from forge.store.folder import Store

MOST_CHILDREN = 8  # each costs tens of megabytes, and memory may be what ran out
_SECONDS_TO_STOP = 2
_RETRY_SECONDS = 0.5


class Attempts:
    """The attempts that this process is making. The caller of `run` holds the work's lock."""

    def __init__(self, *, outlives_outages: bool) -> None:
        self._outlives_outages = outlives_outages
        self._running: set[Work] = set()
        self._children = threading.Semaphore(MOST_CHILDREN)
        self._is_stopping = False

    def run(self, store: Store, work: Work, body: Body, report: Report) -> Outcome:
        timetable = work.kind.timetable
        with store.db.reading() as connection:
            cut_offs = timetable.ledger.standing(connection, work.name).cut_offs
        with self._placement(store, cut_offs, report) as is_apart:
            report(Progress("", on_upstream=False))  # takes back a place that a wait gave up
            self._running.add(work)
            try:
                with store.db.writing() as connection:
                    if self._is_stopping:  # tested in here, so that it cannot cross with `stop`
                        return None
                    timetable.start(connection, work.name)
                return self._run_started(store, work, body, report, is_apart)
            finally:
                self._running.discard(work)

    @contextlib.contextmanager
    def _placement(self, store: Store, cut_offs: int, report: Report) -> Iterator[bool]:
        """Waits for the work's turn if it needs one, and tells whether it is to run apart."""
        if cut_offs >= schedule.CUT_OFFS_TO_TAKE_TURNS:
            # Reported like a wait for the upstream, so that it gives up its place meanwhile.
            report(Progress("Waiting for other work that was cut off", on_upstream=True))
            with locked(store.settings.data_dir / "locks" / "cut-off"):
                yield True
        elif cut_offs >= schedule.CUT_OFFS_TO_RUN_APART and self._children.acquire(blocking=False):
            try:
                yield True
            finally:
                self._children.release()
        else:
            yield False

    def _run_started(
        self, store: Store, work: Work, body: Body, report: Report, is_apart: bool
    ) -> Outcome:
        timetable, name = work.kind.timetable, work.name
        try:
            outcome = (
                run_apart(body, store, name, report) if is_apart else body(store, name, report)
            )
        except DiedError as error:
            with store.db.writing() as connection:
                failure = timetable.count_cut_off(connection, store.settings, name, died_alone=True)
            raise failure or error from None
        except StorageError:
            self._record(store, name, timetable.interrupt)
            raise
        except Exception:
            self._record(store, name, timetable.fail)
            raise
        self._record(store, name, timetable.succeed)
        return outcome

    def _record(self, store: Store, name: str, ending: Callable[[Connection, str], None]) -> None:
        """An ending that cannot be written is later taken for one cut-off, and made good."""
        while True:
            try:
                with store.db.writing() as connection:
                    return ending(connection, name)
            except StorageError as error:
                if not (self._outlives_outages and isinstance(error, UnavailableError)):
                    return None
            time.sleep(_RETRY_SECONDS)

    def stop(self, store: Store) -> None:
        """Call this just before the process ends, so that its attempts do not count as cut off."""
        self._is_stopping = True

        def interrupt_all() -> None:
            with contextlib.suppress(StorageError), store.db.writing() as connection:
                for work in self._running.copy():
                    work.kind.timetable.interrupt(connection, work.name)

        if self._running:
            # In a thread, so that a busy or absent database cannot hold up the stop for long.
            writer = threading.Thread(target=interrupt_all, daemon=True)
            writer.start()
            writer.join(_SECONDS_TO_STOP)
