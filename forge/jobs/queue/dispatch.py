"""Gives every due sync and import a job. Each worker does so, and the queue refuses duplicates.

The mirrors' rows say what is due, so a lost job loses nothing. Jobs take no `lock` of
Procrastinate's, which would outlast a dead worker: the file locks keep two workers apart.
"""

import asyncio
import contextlib
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from procrastinate import App
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException, UniqueViolation
from procrastinate.jobs import Status

from forge.base.errors import InvalidInputError
from forge.base.locks import is_free
from forge.config.settings import load_settings
from forge.jobs import syncs
from forge.jobs.queue.app import TASK
from forge.jobs.queue.runner import IMPORTS, SYNCS, Runner
from forge.mirror import declared, schedule
from forge.records.mirrors import Mirror
from forge.store.folder import Store

HEARTBEAT_SECONDS = 3
STALLED_SECONDS = 15


class Due(NamedTuple):
    queue: str
    mirror: str
    priority: int = 0

    @property
    def key(self) -> str:
        return f"{self.queue}:{self.mirror}"


class Dispatcher:
    def __init__(self, runner: Runner, on_error: Callable[[str], None]) -> None:
        self._runner = runner
        self._on_error = on_error
        self._config_stamp: int | None = -1

    async def dispatch(self, app: App) -> int:
        """Returns how many jobs were waiting."""
        await asyncio.to_thread(self._follow_config)
        await _retry_stalled(app)
        waiting = await app.job_manager.list_jobs_async(status=Status.TODO.value)
        keys = {job.queueing_lock for job in waiting}
        for due in await asyncio.to_thread(unattended, self._runner.store, keys):
            job = app.configure_task(
                TASK, queue=due.queue, queueing_lock=due.key, priority=due.priority
            )
            with contextlib.suppress(AlreadyEnqueued):
                await job.defer_async(mirror=due.mirror)
        return len(keys)

    def _follow_config(self) -> None:
        store = self._runner.store
        stamp = syncs.config_stamp(store)
        if stamp == self._config_stamp:
            return
        try:
            settings = load_settings(store.settings.data_dir, {})
            self._runner.store = store = replace(store, settings=settings)
            declared.apply_declarations(store)
        except InvalidInputError as error:  # which must not stop work on the existing mirrors
            self._on_error(str(error))
        self._config_stamp = stamp


async def _retry_stalled(app: App) -> None:
    manager = app.job_manager
    for job in await manager.get_stalled_jobs(seconds_since_heartbeat=STALLED_SECONDS):
        try:
            await manager.retry_job(job)
        except UniqueViolation:  # the mirror has a waiting job already
            await manager.finish_job(job, Status.FAILED, delete_job=True)
        except ConnectorException:  # another worker was quicker, or the next round will be
            continue


def unattended(store: Store, waiting: Collection[str | None]) -> list[Due]:
    """What is due, but neither waiting in the queue nor running."""
    due = [Due(SYNCS, each.name, _priority(store, each)) for each in syncs.due_mirrors(store)]
    due += [Due(IMPORTS, name) for name in syncs.due_imports(store)]
    locks = {SYNCS: store.lock, IMPORTS: store.import_lock}
    return [
        each for each in due if each.key not in waiting and is_free(locks[each.queue](each.mirror))
    ]


def _priority(store: Store, mirror: Mirror) -> int:
    """Those that a webhook asked for go first, and those that failed, and may hang, go last."""
    if mirror.failure_count:
        return -1
    if mirror.last_success_at is None:
        return 0
    interval = mirror.interval(store.settings.sync_interval)
    return int(schedule.is_early(mirror.next_sync_at - mirror.last_success_at, interval))
