"""Limits how many requests do costly work at once and how many wait. The rest are refused."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from forge.base.errors import BusyError


class Slots:
    def __init__(self, running: int, waiting: int) -> None:
        self._running = threading.Semaphore(running)
        self._admitted = threading.Semaphore(running + waiting)

    @contextmanager
    def take(self) -> Iterator[None]:
        if not self._admitted.acquire(blocking=False):
            raise BusyError("too many requests are waiting")
        try:
            with self._running:
                yield
        finally:
            self._admitted.release()

    @contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """Inside `take`: gives up the slot for the duration, and then waits to get one back."""
        self._running.release()
        try:
            yield
        finally:
            self._running.acquire()
