"""Runs each job in a thread of its own, and knows for which queues there is room."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable
from functools import partial

from forge.db.engine import UnavailableError
from forge.jobs import syncs
from forge.jobs.parallel import IMPORTS_AT_ONCE, Job, Places
from forge.jobs.syncs import Outcome, SyncJob
from forge.mirror.progress import Report
from forge.store.folder import Store

SYNCS, IMPORTS = "syncs", "imports"
QUEUES = (SYNCS, IMPORTS)

OnResult = Callable[[SyncJob, Outcome | Exception], object]

_RETRY_SECONDS = 1


class Runner:
    def __init__(self, store: Store, on_result: OnResult) -> None:
        self.store = store  # replaced when forge.toml changes
        self._on_result = on_result
        self._places = {SYNCS: Places(store.settings.sync_jobs), IMPORTS: Places(IMPORTS_AT_ONCE)}
        self._job_ended = asyncio.Event()

    def queues_with_room(self) -> list[str]:
        return [queue for queue, places in self._places.items() if places.has_room()]

    async def wait_for_room(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._job_ended.wait(), seconds)
        self._job_ended.clear()

    async def run(self, queue: str, name: str, *, was_cut_off: bool) -> None:
        """If this is cancelled, the thread goes on, and keeps its place and the mirror's lock."""
        ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        ended.set_running_or_notify_cancel()
        places = self._places[queue]

        def work() -> None:
            try:
                self._work(queue, name, was_cut_off, partial(places.note, ended))
            finally:
                places.leave(ended)
                ended.set_result(None)

        places.take(ended)
        # A daemon, so that the process need not wait: a job may be cut off at any step.
        threading.Thread(target=work, daemon=True).start()
        await asyncio.wrap_future(ended)
        self._job_ended.set()

    def _work(self, queue: str, name: str, was_cut_off: bool, report: Report) -> None:
        while True:
            job = self._job(queue, name, was_cut_off)
            try:
                result: Outcome | Exception = job.work(report)
            except UnavailableError:
                was_cut_off = True
                time.sleep(_RETRY_SECONDS)
                continue
            except Exception as error:
                result = error
            self._on_result(job, result)
            return

    def _job(self, queue: str, name: str, was_cut_off: bool) -> SyncJob:
        if queue == IMPORTS:
            return syncs.import_jobs(self.store, [name])[0]
        # A sync stops being due once its branches are in, with pull requests still to follow.
        return Job(name, partial(syncs.sync_if_free, self.store, name, only_due=not was_cut_off))
