"""Hands untrusted text to sandbox processes, and remembers the results.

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
_SANDBOXES = 3
_CACHE_BYTES = 2**24

_Sandbox = subprocess.Popen[bytes]


def _start() -> _Sandbox:
    command = [sys.executable, "-P", "-m", "forge.markup.sandbox"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)


def _stop(sandbox: _Sandbox) -> None:
    sandbox.kill()
    with contextlib.suppress(BrokenPipeError), sandbox:
        pass


class Sandboxes:
    """Started when first needed. An idle one ends when its input closes, as it does if we die."""

    def __init__(self) -> None:
        self._idle: queue.LifoQueue[_Sandbox | None] = queue.LifoQueue()
        for _ in range(_SANDBOXES):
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
        sandbox, answer = self._idle.get(), b""
        try:
            if sandbox and sandbox.poll() is not None:
                _stop(sandbox)
                sandbox = None
            sandbox = sandbox or _start()
            assert sandbox.stdin
            assert sandbox.stdout
            with contextlib.suppress(BrokenPipeError):
                sandbox.stdin.write(request)
                sandbox.stdin.flush()
                answer = sandbox.stdout.readline()
        finally:
            if sandbox and not answer.endswith(b"\n"):
                _stop(sandbox)
                sandbox, answer = None, b"null"
            self._idle.put(sandbox)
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
            if sandbox := self._idle.get():
                _stop(sandbox)


def _cost(answer: bytes) -> int:
    return len(answer) + 200  # the key and the entry
