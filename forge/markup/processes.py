"""Starts, reuses and stops the sandbox processes."""

import contextlib
import os
import subprocess
import sys
import threading

FAILED = b"null\n"
SLOW = b"slow\n"  # comes before the answer of a job that is not quick


class Process:
    """A sandbox process. An idle one ends when its input closes, as it does if the server dies."""

    def __init__(self, niceness: int) -> None:
        command = [sys.executable, "-P", "-m", "forge.markup.sandbox"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        )
        with contextlib.suppress(OSError):
            priority = os.getpriority(os.PRIO_PROCESS, 0) + niceness
            os.setpriority(os.PRIO_PROCESS, self._process.pid, priority)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(self, line: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` reports that it died
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def receive(self) -> bytes:
        assert self._process.stdout
        if (line := self._process.stdout.readline()).endswith(b"\n"):
            return line
        self.stop()
        return FAILED

    def stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass  # leaving the block closes the pipes, and waits for the process


class Processes:
    """A pool of sandbox processes, each started when it is first needed."""

    def __init__(self, most_idle: int, niceness: int) -> None:
        self._most_idle = most_idle
        self._niceness = niceness
        self._idle: list[Process] = []
        self._lock = threading.Lock()

    def take(self) -> Process:
        with self._lock:
            while self._idle:
                if (process := self._idle.pop()).is_running:
                    return process
                process.stop()
        return Process(self._niceness)

    def put_back(self, process: Process) -> None:
        with self._lock:
            if process.is_running and len(self._idle) < self._most_idle:
                self._idle.append(process)
                return
        process.stop()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().stop()
