"""The one pool of compressing threads that all builds share."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

# A single `git archive` cannot feed more threads than this.
_MOST_THREADS = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Pool:
    def __init__(self, threads: int | None = None) -> None:
        threads = threads or min(_usable_cores(), _MOST_THREADS)
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="compress")
        self._window = 2 * threads + 2

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order. Only a few items are read ahead, which bounds a build's memory."""
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(self._executor.submit(work, item))
            while running and (len(running) >= self._window or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
