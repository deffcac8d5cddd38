"""Runs each job in a thread of its own, and knows for which queues there is room."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from functools import partial

from forge.jobs.kinds import KINDS, Outcome, Work
from forge.jobs.parallel import Places
from forge.jobs.scheduler import Scheduler
from forge.mirror.progress import Report

OnResult = Callable[[Work, Outcome | Exception], None]


class Runner:
    """Outlives each connection to the queue, as its threads do."""

    def __init__(self, scheduler: Scheduler, on_result: OnResult) -> None:
        self._scheduler = scheduler
        self._on_result = on_result
        settings = scheduler.store.settings
        self._places = {queue: Places(kind.places(settings)) for queue, kind in KINDS.items()}
        self._job_ended = asyncio.Event()
        self.ended_ids: set[int] = set()  # of jobs whose rows may still be in the queue

    def queues_with_room(self) -> list[str]:
        return [queue for queue, places in self._places.items() if places.has_room()]

    async def wait_for_room(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._job_ended.wait(), seconds)
        self._job_ended.clear()

    async def run(self, job_id: int, work: Work) -> None:
        """If this is cancelled, the thread goes on, and keeps its place and the work's lock."""
        ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        ended.set_running_or_notify_cancel()
        places = self._places[work.kind.queue]

        def run_in_thread() -> None:
            try:
                self._on_result(work, self._result_of(work, partial(places.note, ended)))
            finally:
                places.leave(ended)
                self.ended_ids.add(job_id)
                ended.set_result(None)

        places.take(ended)
        # A daemon, so that the process need not wait: a job may be cut off at any step.
        threading.Thread(target=run_in_thread, daemon=True).start()
        await asyncio.wrap_future(ended)
        self._job_ended.set()

    def _result_of(self, work: Work, report: Report) -> Outcome | Exception:
        try:
            return self._scheduler.run_if_due(work, report)
        except Exception as error:
            return error
