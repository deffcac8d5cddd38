"""Runs jobs side by side, so that a silent upstream delays no other."""

import contextlib
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from forge.mirror.progress import Progress, Report

# A job that has heard nothing from its upstream for this long costs nothing but a process, so it
# stops counting towards the limit.
SILENT_SECONDS = 1.0
MAX_JOBS_AT_ONCE = 64
IMPORTS_AT_ONCE = 2  # GitHub frowns on many requests at a time
_TICK_SECONDS = 0.25

T = TypeVar("T")


@dataclass(frozen=True)
class Job(Generic[T]):
    name: str
    work: Callable[[Report], T]
    on_failure: str = ""  # what to say before the error, where the name is not enough
    is_import: bool = False  # these have places of their own, so that they delay no sync


def run_jobs(
    jobs: Iterable[Job[T]],
    limit: int,
    show: Callable[[str, Progress], None],
    more: Callable[[], Iterable[Job[T]]] = tuple,
) -> Iterator[tuple[Job[T], T | Exception]]:
    """Yields each job's result or failure as it ends. `more` is asked for work meanwhile."""
    waiting: dict[bool, deque[Job[T]]] = {False: deque(), True: deque()}
    busy_until: dict[bool, dict[str, float]] = {False: {}, True: {}}
    ended: queue.SimpleQueue[tuple[Job[T], T | Exception]] = queue.SimpleQueue()

    def run(job: Job[T]) -> None:
        def report(progress: Progress) -> None:
            until = time.monotonic() + SILENT_SECONDS if progress.on_upstream else math.inf
            busy_until[job.is_import][job.name] = until
            show(job.name, progress)

        try:
            ended.put((job, job.work(report)))
        except Exception as error:
            ended.put((job, error))

    def is_idle() -> bool:
        return not any((*waiting.values(), *busy_until.values()))

    for job in jobs:
        waiting[job.is_import].append(job)
    asked_at = time.monotonic()
    while True:
        if is_idle() or time.monotonic() - asked_at > 1:
            known = {(j.is_import, j.name) for lane in waiting.values() for j in lane}
            known |= {(lane, name) for lane, names in busy_until.items() for name in names}
            for job in more():
                if (job.is_import, job.name) not in known:
                    waiting[job.is_import].appendleft(job)
            asked_at = time.monotonic()
        if is_idle():
            return
        for lane, places in ((False, limit), (True, IMPORTS_AT_ONCE)):
            while waiting[lane] and _has_room(list(busy_until[lane].values()), places):
                job = waiting[lane].popleft()
                busy_until[lane][job.name] = time.monotonic() + SILENT_SECONDS
                # A daemon, so that Ctrl-C need not wait: a job may be cut off at any step.
                threading.Thread(target=run, args=(job,), daemon=True).start()
        with contextlib.suppress(queue.Empty):
            job, result = ended.get(timeout=_TICK_SECONDS)
            del busy_until[job.is_import][job.name]
            yield job, result


def _has_room(busy_until: list[float], limit: int) -> bool:
    now = time.monotonic()
    busy = sum(until > now for until in busy_until)
    return busy < limit and len(busy_until) < max(limit, MAX_JOBS_AT_ONCE)
