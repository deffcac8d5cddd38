"""Runs jobs side by side, so that a silent upstream delays no other."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from forge.mirror.progress import Progress, Report

# A job that has heard nothing from its upstream for this long costs nothing but a process, so it
# stops counting towards the limit.
SILENT_SECONDS = 1.0
MAX_JOBS_AT_ONCE = 64
IMPORTS_AT_ONCE = 2  # GitHub frowns on many requests at a time
_TICK_SECONDS = 0.25
_ASK_SECONDS = 1
# Asking for more work takes longer when thousands of jobs wait, so it then happens less often.
_WAITING_TO_DOUBLE_THE_PAUSE = 5000

T = TypeVar("T")


class Lane(NamedTuple):
    """Jobs compete for places only with those of the same lane."""

    name: str = ""
    places: int | None = None


_DEFAULT_LANE = Lane()


@dataclass(frozen=True)
class Job(Generic[T]):
    name: str
    work: Callable[[Report], T]
    on_failure: str = ""  # what to say before the error, where the name is not enough
    lane: Lane = _DEFAULT_LANE
    priority: int = 0  # higher starts first

    @property
    def key(self) -> tuple[str, str]:
        return self.lane.name, self.name


class Places:
    """The jobs of one lane that are running, and whether another may start."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._busy_until: dict[Hashable, float] = {}

    def take(self, job: Hashable) -> None:
        """However slow a job is to start, it keeps its place until it reports a wait."""
        self._busy_until[job] = math.inf

    def note(self, job: Hashable, progress: Progress) -> None:
        until = time.monotonic() + SILENT_SECONDS if progress.on_upstream else math.inf
        self._busy_until[job] = until

    def leave(self, job: Hashable) -> None:
        del self._busy_until[job]

    def has_room(self) -> bool:
        now, running = time.monotonic(), list(self._busy_until.values())
        busy = sum(until > now for until in running)
        return busy < self._limit and len(running) < max(self._limit, MAX_JOBS_AT_ONCE)


class _Threads(Generic[T]):
    """The jobs of one call of `run_jobs`."""

    def __init__(
        self, limit: int, show: Callable[[str, Progress], None], ask_seconds: float
    ) -> None:
        self._limit = limit
        self._show = show
        self._ask_seconds = ask_seconds
        self._waiting: dict[str, deque[Job[T]]] = {}  # by lane
        self._places: dict[str, Places] = {}
        self._running: set[tuple[str, str]] = set()
        self._ended: queue.SimpleQueue[tuple[Job[T], T | Exception]] = queue.SimpleQueue()

    def is_idle(self) -> bool:
        return not (self._running or any(self._waiting.values()))

    def seconds_between_asks(self) -> float:
        waiting = sum(map(len, self._waiting.values()))
        return self._ask_seconds * (1 + waiting / _WAITING_TO_DOUBLE_THE_PAUSE)

    def offer(self, jobs: Iterable[Job[T]]) -> None:
        """A job that is already waiting keeps its turn, unless its priority has changed."""
        known = {job.key: job for lane in self._waiting.values() for job in lane}
        known |= {job.key: job for job in jobs if job.key not in self._running}
        self._waiting = {}
        for job in sorted(known.values(), key=lambda job: -job.priority):
            self._waiting.setdefault(job.lane.name, deque()).append(job)
            self._places.setdefault(job.lane.name, Places(job.lane.places or self._limit))

    def start_what_fits(self) -> None:
        for lane, waiting in self._waiting.items():
            while waiting and self._places[lane].has_room():
                job = waiting.popleft()
                self._running.add(job.key)
                self._places[lane].take(job.name)
                # A daemon, so that Ctrl-C need not wait: a job may be cut off at any step.
                threading.Thread(target=self._run, args=(job,), daemon=True).start()

    def _run(self, job: Job[T]) -> None:
        def report(progress: Progress) -> None:
            self._places[job.lane.name].note(job.name, progress)
            self._show(job.name, progress)

        try:
            self._ended.put((job, job.work(report)))
        except Exception as error:
            self._ended.put((job, error))

    def next_ended(self) -> tuple[Job[T], T | Exception] | None:
        try:
            job, result = self._ended.get(timeout=min(_TICK_SECONDS, self._ask_seconds))
        except queue.Empty:
            return None
        self._places[job.lane.name].leave(job.name)
        self._running.remove(job.key)
        return job, result


def run_jobs(
    jobs: Iterable[Job[T]],
    limit: int,
    show: Callable[[str, Progress], None],
    more: Callable[[], Iterable[Job[T]]] = tuple,
    ask_seconds: float | None = None,
) -> Iterator[tuple[Job[T], T | Exception]]:
    """Yields each job's result or failure as it ends. `more` is asked for work meanwhile.

    `limit` is the number of places for jobs whose lane names none.
    """
    threads: _Threads[T] = _Threads(limit, show, ask_seconds or _ASK_SECONDS)
    threads.offer(jobs)
    asked_at = time.monotonic()
    while True:
        if threads.is_idle() or time.monotonic() - asked_at > threads.seconds_between_asks():
            threads.offer(more())
            asked_at = time.monotonic()
        if threads.is_idle():
            return
        threads.start_what_fits()
        if ended := threads.next_ended():
            yield ended
