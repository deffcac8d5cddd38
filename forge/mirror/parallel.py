"""Runs jobs side by side, so that a silent upstream delays no other."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from forge.mirror.sync import Progress, Report

# A job that has heard nothing from its upstream for this long costs nothing but a process, so it
# stops counting towards the limit.
SILENT_SECONDS = 1.0
MAX_JOBS_AT_ONCE = 64
_TICK_SECONDS = 0.25

T = TypeVar("T")


@dataclass(frozen=True)
class Job(Generic[T]):
    name: str
    work: Callable[[Report], T]
    on_failure: str = ""  # what to say before the error, where the name is not enough


def run_jobs(
    jobs: Iterable[Job[T]],
    limit: int,
    show: Callable[[str, Progress], None],
    more: Callable[[], Iterable[Job[T]]] = tuple,
) -> Iterator[tuple[Job[T], T | Exception]]:
    """Yields each job's result or failure as it ends. `more` is asked for work meanwhile."""
    waiting = deque(jobs)
    busy_until: dict[str, float] = {}
    ended: queue.SimpleQueue[tuple[Job[T], T | Exception]] = queue.SimpleQueue()

    def run(job: Job[T]) -> None:
        def report(progress: Progress) -> None:
            until = time.monotonic() + SILENT_SECONDS if progress.on_upstream else math.inf
            busy_until[job.name] = until
            show(job.name, progress)

        try:
            ended.put((job, job.work(report)))
        except Exception as error:
            ended.put((job, error))

    asked_at = time.monotonic()
    while waiting or busy_until:
        while waiting and _has_room(list(busy_until.values()), limit):
            job = waiting.popleft()
            busy_until[job.name] = time.monotonic() + SILENT_SECONDS
            # A daemon, so that Ctrl-C need not wait: a sync may be cut off at any step.
            threading.Thread(target=run, args=(job,), daemon=True).start()
        try:
            job, result = ended.get(timeout=_TICK_SECONDS)
        except queue.Empty:
            pass
        else:
            del busy_until[job.name]
            yield job, result
        if time.monotonic() - asked_at > 1:
            known = {*busy_until, *(job.name for job in waiting)}
            waiting.extendleft(job for job in more() if job.name not in known)
            asked_at = time.monotonic()


def _has_room(busy_until: list[float], limit: int) -> bool:
    now = time.monotonic()
    busy = sum(until > now for until in busy_until)
    return busy < limit and len(busy_until) < max(limit, MAX_JOBS_AT_ONCE)
