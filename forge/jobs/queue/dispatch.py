"""Keeps the queue in step with the schedule: one job for each piece of due work, and no other.

The schedule's rows say what is due, so a job can always be deleted without loss. Jobs take no
`lock` of Procrastinate's, which would outlast a dead worker: the file locks keep workers apart.
Every worker dispatches. Should two give the same work a job, the second finds nothing to do.
"""

import asyncio
import contextlib
from collections.abc import Mapping

from procrastinate import App
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Job, Status

from forge.jobs.kinds import Work
from forge.jobs.queue.app import TASK
from forge.jobs.queue.runner import Runner
from forge.jobs.scheduler import Scheduler
from forge.mirror.schedule import Priority

HEARTBEAT_SECONDS = 3
STALLED_SECONDS = 15


async def dispatch(app: App, scheduler: Scheduler, runner: Runner) -> int:
    """Returns how many jobs the queue held."""
    # The queue is read before the schedule, so that a job which ends meanwhile is not repeated.
    jobs = await _live_jobs(app, scheduler, runner)
    for work, priority in await asyncio.to_thread(_without_a_job, scheduler, jobs):
        outranked = jobs.get(work.key)
        if outranked and not await _withdraw(app, outranked):
            continue
        task = app.configure_task(
            TASK, queue=work.kind.queue, queueing_lock=work.key, priority=int(priority)
        )
        with contextlib.suppress(AlreadyEnqueued):
            await task.defer_async(mirror=work.name)
    return len(jobs)


async def _live_jobs(app: App, scheduler: Scheduler, runner: Runner) -> dict[str | None, Job]:
    """The waiting and running jobs by their work's key, after deleting those that nobody runs."""
    manager, ended = app.job_manager, runner.ended_ids.copy()
    listed = list(await manager.list_jobs_async())
    runner.ended_ids.difference_update(ended - {job.id for job in listed})
    stalled = await manager.get_stalled_jobs(seconds_since_heartbeat=STALLED_SECONDS)
    over = ended | {job.id for job in stalled}
    # A free lock shows a worker's death long before its heartbeat is missed.
    cut_off = {work.key for work in await asyncio.to_thread(scheduler.recover)}
    live = {}
    for job in listed:
        if job.status == Status.DOING.value and (job.id in over or job.queueing_lock in cut_off):
            with contextlib.suppress(ConnectorException):  # gone already, or left to the next round
                await manager.finish_job(job, Status.FAILED, delete_job=True)
        elif job.status in (Status.TODO.value, Status.DOING.value):
            live[job.queueing_lock] = job
    return live


def _without_a_job(
    scheduler: Scheduler, jobs: Mapping[str | None, Job]
) -> list[tuple[Work, Priority]]:
    """Also the work whose job waits at too low a priority, as after a webhook."""

    def needs_one(work: Work, priority: Priority) -> bool:
        job = jobs.get(work.key)
        return job is None or (job.status == Status.TODO.value and job.priority < priority)

    due = scheduler.due().items()
    return [
        (work, rank) for work, rank in due if needs_one(work, rank) and scheduler.can_start(work)
    ]


async def _withdraw(app: App, job: Job) -> bool:
    """Tells whether the job was still waiting."""
    assert job.id is not None
    return await app.job_manager.cancel_job_by_id_async(job.id, delete_job=True)
