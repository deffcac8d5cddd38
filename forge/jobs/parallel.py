"""Runs jobs side by side, so that a silent upstream delays no other."""

import contextlib
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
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


class Places:
    """The jobs of one kind that are running, and whether another may start."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._busy_until: dict[Hashable, float] = {}

    def take(self, job: Hashable) -> None:
        self._busy_until[job] = time.monotonic() + SILENT_SECONDS

    def note(self, job: Hashable, progress: Progress) -> None:
        until = time.monotonic() + SILENT_SECONDS if progress.on_upstream else math.inf
        self._busy_until[job] = until

    def leave(self, job: Hashable) -> None:
        del self._busy_until[job]

    def has_room(self) -> bool:
        now, running = time.monotonic(), list(self._busy_until.values())
        busy = sum(until > now for until in running)
        return busy < self._limit and len(running) < max(self._limit, MAX_JOBS_AT_ONCE)


def run_jobs(
    jobs: Iterable[Job[T]],
    limit: int,
    show: Callable[[str, Progress], None],
    more: Callable[[], Iterable[Job[T]]] = tuple,
) -> Iterator[tuple[Job[T], T | Exception]]:
    """Yields each job's result or failure as it ends. `more` is asked for work meanwhile."""
    waiting: dict[bool, deque[Job[T]]] = {False: deque(), True: deque()}
    places = {False: Places(limit), True: Places(IMPORTS_AT_ONCE)}
    unfinished: set[tuple[bool, str]] = set()
    ended: queue.SimpleQueue[tuple[Job[T], T | Exception]] = queue.SimpleQueue()

    def run(job: Job[T]) -> None:
        def report(progress: Progress) -> None:
            places[job.is_import].note(job.name, progress)
            show(job.name, progress)

        try:
            ended.put((job, job.work(report)))
        except Exception as error:
            ended.put((job, error))

    for job in jobs:
        waiting[job.is_import].append(job)
        unfinished.add((job.is_import, job.name))
    asked_at = time.monotonic()
    while True:
        if not unfinished or time.monotonic() - asked_at > 1:
            for job in more():
                if (job.is_import, job.name) not in unfinished:
                    waiting[job.is_import].appendleft(job)
                    unfinished.add((job.is_import, job.name))
            asked_at = time.monotonic()
        if not unfinished:
            return
        for lane in waiting:
            while waiting[lane] and places[lane].has_room():
                job = waiting[lane].popleft()
                places[lane].take(job.name)
                # A daemon, so that Ctrl-C need not wait: a job may be cut off at any step.
                threading.Thread(target=run, args=(job,), daemon=True).start()
        with contextlib.suppress(queue.Empty):
            job, result = ended.get(timeout=_TICK_SECONDS)
            places[job.is_import].leave(job.name)
            unfinished.remove((job.is_import, job.name))
            yield job, result
