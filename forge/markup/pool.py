"""Hands untrusted text to sandbox processes, and remembers the results.

A regular expression that backtracks holds the GIL for as long as it runs, and would freeze every
thread of the server. In a process of its own it can be killed.

Every job starts in one of the places for quick jobs. If it turns out slow, it must move to one of
the places for slow jobs, so that however many of those arrive, the quick ones keep their turn.
"""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any, NamedTuple

from forge.base.memory import Memory
from forge.base.slots import Slots
from forge.markup.processes import FAILED, SLOW, Process, Processes

SECONDS = 5
QUICK_SECONDS = 0.3  # of processor time, so that a busy machine makes no job count as slow
MOST_SLOW_WAITING = 8

_MOST_QUICK_WAITING = 500
_MEMORY_BYTES = 2**24

Around = Callable[[], AbstractContextManager[None]]


class Size(NamedTuple):
    """How many quick and slow jobs may run at once, and how far their priority is lowered."""

    quick: int
    slow: int
    niceness: int = 0


FOR_PAGES = Size(quick=3, slow=2)
FOR_PATTERNS = Size(quick=2, slow=1, niceness=10)  # of visitors' own regular expressions


def _cost(line: bytes) -> int:
    return len(line) + 200  # the key and the entry


class _Job:
    def __init__(self, processes: Processes, request: bytes) -> None:
        self._processes = processes
        self._request = request
        self._process: Process | None = None

    def next_line(self) -> bytes:
        """`SLOW`, or the answer. Starts the job if it is not running."""
        if self._process is None:
            self._process = self._processes.take()
            self._process.send(self._request)
        if (line := self._process.receive()) != SLOW:
            self._processes.put_back(self._process)
            self._process = None
        return line

    def close(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None


class Sandboxes:
    def __init__(
        self,
        size: Size = FOR_PAGES,
        around_any: Around = nullcontext,
        around_slow: Around = nullcontext,
    ) -> None:
        """`around_any` wraps each wait for a job. `around_slow` wraps, or refuses, a slow one."""
        self._around_any = around_any
        self._around_slow = around_slow
        self._processes = Processes(size.quick, size.niceness)
        self._quick = Slots(size.quick, _MOST_QUICK_WAITING)
        self._slow = threading.Semaphore(size.slow)
        self._slow_queue = threading.Semaphore(MOST_SLOW_WAITING)
        # Under a job's key, its answer. Under the digest of its work alone, `SLOW` or `FAILED`.
        self._memory: Memory[bytes, bytes] = Memory(_MEMORY_BYTES, _cost)

    def run(self, name: str, *arguments: object, context: Sequence[object] = ()) -> Any:
        """The job's result. None if it failed, ran out of time, or was slow and found no place.

        `context` holds further arguments, which change the result but not its cost. So a text
        that was slow under one branch's name is known to be slow under every other.
        """
        work = _digest([name, *arguments])
        key = work + _digest(context)
        if (answer := self._memory.get(key)) is None:
            request = json.dumps([QUICK_SECONDS, SECONDS, name, *arguments, *context]) + "\n"
            with self._around_any(), closing(_Job(self._processes, request.encode())) as job:
                answer = self._run_quickly(work, job) or self._run_slowly(work, job)
            if answer is None:
                return None
            self._memory.set(key, answer)
        return json.loads(answer)

    def _run_quickly(self, work: bytes, job: _Job) -> bytes | None:
        """None for a slow job, which may then be running."""
        line = self._memory.get(work)
        if line is None:
            with self._quick.take():
                line = self._memory.get(work)  # another request may have found it slow meanwhile
                if line is None:
                    line = job.next_line()
                    if line == SLOW:
                        self._memory.set(work, SLOW)
        return None if line == SLOW else line

    def _run_slowly(self, work: bytes, job: _Job) -> bytes | None:
        with self._around_slow(), self._slow_place(job) as has_place:
            if self._memory.get(work) == FAILED:
                return FAILED
            if not has_place:
                return None
            while (line := job.next_line()) == SLOW:
                pass
            if line == FAILED:  # so that it costs its time only once
                self._memory.set(work, FAILED)
            return line

    @contextmanager
    def _slow_place(self, job: _Job) -> Iterator[bool]:
        if not (has_place := self._slow.acquire(blocking=False)):
            job.close()  # it starts again when its turn comes
            if self._slow_queue.acquire(blocking=False):
                has_place = self._slow.acquire(timeout=SECONDS)
                self._slow_queue.release()
        try:
            yield has_place
        finally:
            if has_place:
                self._slow.release()

    def close(self) -> None:
        self._processes.close()


def _digest(values: Sequence[object]) -> bytes:
    return hashlib.sha256(json.dumps(values).encode()).digest()
