"""Meets demands the moment that they are made, for a server with `on_demand`.

A request is waiting for each, and starting a process would cost it a second.
"""

import time
from collections.abc import Hashable, Iterator

import forge.mirror.demand.meeting  # noqa: F401 - loaded now, so that no request waits for it
from forge.db.engine import UnavailableError
from forge.jobs.kinds import Outcome
from forge.jobs.parallel import run_jobs
from forge.jobs.scheduler import ScheduledJob, Scheduler

_POLL_SECONDS = 0.05
_SECONDS_TO_LIVE = 600  # after its first work, so that the memory of a large sync is given back


def stand_by(scheduler: Scheduler) -> Iterator[tuple[ScheduledJob, Outcome | Exception]]:
    """Yields each job's result. It ends when it is idle and old, and the server starts another."""
    seen: Hashable = None
    ends_at: float | None = None

    def newly_due() -> list[ScheduledJob]:
        nonlocal seen
        try:
            # Time counts too, since nothing is committed when another process dies.
            state = scheduler.store.db.change_stamp(), int(time.monotonic())
            if state == seen:
                return []
            seen = state
            return scheduler.due_jobs()
        except UnavailableError:  # the server reports it
            return []

    while ends_at is None or time.monotonic() < ends_at:
        for ended in run_jobs([], 1, lambda *_: None, newly_due, _POLL_SECONDS):
            ends_at = ends_at or time.monotonic() + _SECONDS_TO_LIVE
            yield ended
        time.sleep(_POLL_SECONDS)
