"""The Procrastinate application: its one task, and when a worker may take a job."""

import contextlib
import time
from collections.abc import Iterable
from typing import Any

from procrastinate import App, JobContext, PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager

from forge.jobs.kinds import KINDS, Work
from forge.jobs.queue.runner import Runner

TASK = "forge.run"
POLL_SECONDS = 1.0

_TICK_SECONDS = 0.25
_POOL = {"min_size": 1, "max_size": 2, "timeout": 3}


class _Manager(JobManager):
    def __init__(self, connector: PsycopgConnector, runner: Runner) -> None:
        super().__init__(connector)
        self._runner = runner

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        """Takes a job only from a queue with room, and leaves the rest to other workers.

        Procrastinate's own limit is one fixed number, so imports and silent upstreams would use
        up the places of syncs.
        """
        # Procrastinate notices a stop only between calls, so this must not wait for long.
        deadline = time.monotonic() + 2 * POLL_SECONDS
        while True:
            with_room = self._runner.queues_with_room()
            job = await super().fetch_job(with_room, worker_id) if with_room else None
            if job or len(with_room) == len(KINDS) or time.monotonic() > deadline:
                return job
            await self._runner.wait_for_room(_TICK_SECONDS)

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        """Any row that this leaves is deleted by `dispatch`, once the job's thread has ended."""
        if status is not Status.ABORTED:  # an aborted job's thread is still running
            with contextlib.suppress(ConnectorException):
                await super().finish_job(job, status, delete_job)


def create_app(connection_options: dict[str, Any], runner: Runner) -> App:
    connector = PsycopgConnector(kwargs=connection_options, **_POOL)  # type: ignore[arg-type]
    app = App(connector=connector)
    app.job_manager = _Manager(connector, runner)

    @app.task(name=TASK, pass_context=True)
    async def run(context: JobContext, mirror: str) -> None:
        assert context.job.id is not None
        await runner.run(context.job.id, Work(KINDS[context.job.queue], mirror))

    return app
