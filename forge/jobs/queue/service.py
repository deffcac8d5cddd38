"""A worker's life: it takes jobs until told to stop, and outlives an outage of PostgreSQL."""

import asyncio
import logging
import signal
from collections.abc import Callable
from pathlib import Path

from procrastinate import App
from procrastinate.exceptions import ConnectorException
from procrastinate.schema import SchemaManager
from psycopg import OperationalError

from forge.base.errors import ForgeError
from forge.db.admin.job_schema import install_job_schema
from forge.db.engine import UnavailableError
from forge.db.postgresql import connection_options
from forge.jobs.config_file import ConfigFollower
from forge.jobs.kinds import KINDS
from forge.jobs.parallel import MAX_JOBS_AT_ONCE
from forge.jobs.queue.app import POLL_SECONDS, create_app
from forge.jobs.queue.dispatch import HEARTBEAT_SECONDS, STALLED_SECONDS, dispatch
from forge.jobs.queue.runner import OnResult, Runner
from forge.jobs.scheduler import Scheduler
from forge.store.folder import Store

GRACE_SECONDS = 5

# A round of dispatching costs more when thousands of jobs wait, so it then comes less often.
_WAITING_JOBS_A_SECOND = 3000
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_TEMPORARY_ERRORS = (ForgeError, OSError, ConnectorException, OperationalError)


def run_worker(
    store: Store, on_ready: Callable[[], None], on_result: OnResult, on_error: Callable[[str], None]
) -> None:
    """Returns after SIGTERM or SIGINT. Jobs still running then end with the process."""
    # During an outage these log a traceback for each failed connection. We report it in one line.
    for library in ("procrastinate", "psycopg"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    migrations = Path(SchemaManager.get_migrations_path())
    install_job_schema(store.db, SchemaManager.get_schema(), migrations)
    scheduler = Scheduler(store, on_error, outlives_outages=True)
    try:
        with ConfigFollower(store, on_error, scheduler.use_settings).running():
            asyncio.run(_Service(scheduler, on_result, on_error).run(on_ready))
    finally:
        scheduler.stop()


async def cancel(task: asyncio.Task[None], *, again_after: float) -> None:
    """Cancels until the task ends. psycopg loses a cancellation that meets a dead connection."""
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=again_after)


class _Service:
    def __init__(
        self, scheduler: Scheduler, on_result: OnResult, on_error: Callable[[str], None]
    ) -> None:
        self._store = scheduler.store
        self._scheduler = scheduler
        self._runner = Runner(scheduler, on_result)
        self._on_error = on_error
        self._stopping = asyncio.Event()
        self._complaint = ""

    async def run(self, on_ready: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        for number in _STOP_SIGNALS:
            loop.add_signal_handler(number, self._stopping.set)
        on_ready()
        working = asyncio.create_task(self._work())
        working.add_done_callback(lambda _: self._stopping.set())
        await self._stopping.wait()
        for number in _STOP_SIGNALS:  # a second one ends the process at once
            loop.remove_signal_handler(number)
        await cancel(working, again_after=4 * GRACE_SECONDS)  # a second one cuts the grace short
        if not working.cancelled():
            working.result()

    async def _work(self) -> None:
        """Procrastinate's worker gives up when it loses its connection, so it is started anew."""
        while not self._stopping.is_set():
            try:
                await asyncio.to_thread(self._probe)
                await self._work_while_connected()
            except _TEMPORARY_ERRORS as error:
                self._complain(error)
            if not self._stopping.is_set():
                await asyncio.sleep(POLL_SECONDS)

    def _probe(self) -> None:
        with self._store.db.reading():
            pass

    async def _work_while_connected(self) -> None:
        settings = self._store.settings
        places = [kind.places(settings) for kind in KINDS.values()]
        app = create_app(connection_options(settings.database_url), self._runner)
        try:
            await app.open_async()
            dispatching = asyncio.create_task(self._dispatch(app))
            try:
                await app.run_worker_async(
                    queues=list(KINDS),
                    concurrency=sum(max(each, MAX_JOBS_AT_ONCE) for each in places),
                    delete_jobs="always",
                    install_signal_handlers=False,
                    fetch_job_polling_interval=POLL_SECONDS,
                    shutdown_graceful_timeout=GRACE_SECONDS,
                    update_heartbeat_interval=HEARTBEAT_SECONDS,
                    stalled_worker_timeout=STALLED_SECONDS,
                )
            finally:
                await cancel(dispatching, again_after=0.1)
        finally:
            await app.close_async()

    async def _dispatch(self, app: App) -> None:
        while not self._stopping.is_set():
            waiting = 0
            try:
                waiting = await dispatch(app, self._scheduler, self._runner)
                self._complaint = ""
            except Exception as error:  # whatever it is, a worker must not go quietly idle
                self._complain(error)
            await asyncio.sleep(POLL_SECONDS + waiting / _WAITING_JOBS_A_SECOND)

    def _complain(self, error: Exception) -> None:
        cause = error.__cause__ if isinstance(error, ConnectorException) else error
        if isinstance(cause, UnavailableError | OperationalError):
            complaint = f"the database {self._store.db.name} is unavailable; waiting for it"
        else:
            complaint = f"cannot use the job queue: {cause or error}"
        if complaint != self._complaint:
            self._on_error(complaint)
        self._complaint = complaint
