"""Hands untrusted text to worker processes, and remembers the results.

A regular expression that backtracks holds the GIL for as long as it runs, and would freeze every
thread of the server. In a process of its own it can be killed.
"""

import contextlib
import hashlib
import json
import queue
import subprocess
import sys
import threading
from collections import OrderedDict
from typing import Any

SECONDS = 5
_WORKERS = 3
_CACHE_BYTES = 2**24

_Worker = subprocess.Popen[bytes]


def _start() -> _Worker:
    command = [sys.executable, "-P", "-m", "forge.markup.worker"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)


def _stop(worker: _Worker) -> None:
    worker.kill()
    with contextlib.suppress(BrokenPipeError), worker:
        pass


class Workers:
    """Started when first needed. An idle one ends when its input closes, as it does if we die."""

    def __init__(self) -> None:
        self._idle: queue.LifoQueue[_Worker | None] = queue.LifoQueue()
        for _ in range(_WORKERS):
            self._idle.put(None)
        self._lock = threading.Lock()
        self._answers: OrderedDict[bytes, bytes] = OrderedDict()
        self._cached_bytes = 0

    def run(self, job: str, *arguments: object) -> Any:
        """The job's result, or None if it failed or ran out of time."""
        request = json.dumps([SECONDS, job, *arguments]).encode() + b"\n"
        key = hashlib.sha256(request).digest()
        with self._lock:
            if answer := self._answers.get(key):
                self._answers.move_to_end(key)
        if not answer:
            answer = self._ask(request)
            self._remember(key, answer)  # a failure too, so that it costs its time only once
        return json.loads(answer)

    def _ask(self, request: bytes) -> bytes:
        worker, answer = self._idle.get(), b""
        try:
            if worker and worker.poll() is not None:
                _stop(worker)
                worker = None
            worker = worker or _start()
            assert worker.stdin
            assert worker.stdout
            with contextlib.suppress(BrokenPipeError):
                worker.stdin.write(request)
                worker.stdin.flush()
                answer = worker.stdout.readline()
        finally:
            if worker and not answer.endswith(b"\n"):
                _stop(worker)
                worker, answer = None, b"null"
            self._idle.put(worker)
        return answer

    def _remember(self, key: bytes, answer: bytes) -> None:
        with self._lock:
            if key not in self._answers:
                self._answers[key] = answer
                self._cached_bytes += _cost(answer)
            while self._cached_bytes > _CACHE_BYTES:
                self._cached_bytes -= _cost(self._answers.popitem(last=False)[1])

    def close(self) -> None:
        while not self._idle.empty():
            if worker := self._idle.get():
                _stop(worker)


def _cost(answer: bytes) -> int:
    return len(answer) + 200  # the key and the entry
