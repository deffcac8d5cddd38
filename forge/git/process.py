"""Runs programs in a process group of their own that outlives neither its deadline nor us."""

import contextlib
import fcntl
import os
import resource
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from forge.base.errors import CommandError, ForgeError
from forge.base.text import printable, to_bytes
from forge.git.activity import Activity

_LOOKS_IN_A_SILENCE = 5  # at what the processes are doing, which is costly to find out
_TICK_SECONDS = 0.25
_STDERR_TAIL_BYTES = 8192
_BUFFER_BYTES = 2**18  # each read gives up the GIL, and getting it back can take milliseconds
# The group's leader. Its input closes when we die, even by SIGKILL, and it then ends the group.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")

Input = bytes | Generator[bytes]


@dataclass(frozen=True)
class Limits:
    seconds: float
    silence: float | None = None  # how long git may go with no progress shown and no work done
    on_stderr: Callable[[bytes], None] | None = None
    niceness: int = 0
    memory: int | None = None  # bytes that each program may allocate; mapped packs do not count
    # Called a few times a second, and at the end. What it raises ends the programs, and is raised.
    check: Callable[[], None] | None = None


class _Supervisor(threading.Thread):
    """Drains the group's stderr, and ends the group when its time is up."""

    def __init__(self, group: int, limits: Limits) -> None:
        super().__init__(daemon=True)
        self._group = group
        self._limits = limits
        self._reader, self.stderr = os.pipe()
        self._finished = False
        self.tail = b""
        self.expired = ""
        self.objection: Exception | None = None

    def run(self) -> None:
        started = heard = looked = checked = time.monotonic()
        silence, activity = self._limits.silence, Activity(self._group)
        with selectors.PollSelector() as selector:
            selector.register(self._reader, selectors.EVENT_READ)
            while not self.expired:
                if selector.select(timeout=_TICK_SECONDS):
                    if not self._read():
                        return
                    heard = time.monotonic()
                elif self._finished:  # something that left the group still holds the pipe
                    return
                unseen_for = time.monotonic() - max(heard, looked)
                if silence and unseen_for >= silence / _LOOKS_IN_A_SILENCE:
                    looked = time.monotonic()
                    if activity.has_worked():
                        heard = looked
                if self._limits.check and time.monotonic() - checked >= _TICK_SECONDS:
                    checked = time.monotonic()
                    self._run_check(self._limits.check)
                self._check_time(time.monotonic() - started, time.monotonic() - heard)

    def _read(self) -> bool:
        chunk = os.read(self._reader, 65536)
        self.tail = (self.tail + chunk)[-_STDERR_TAIL_BYTES:]
        if chunk and self._limits.on_stderr:
            self._limits.on_stderr(chunk)
        return bool(chunk)

    def _run_check(self, check: Callable[[], None]) -> None:
        try:
            check()
        except Exception as objection:
            self.objection, self.expired = objection, "was stopped"

    def _check_time(self, running: float, silent: float) -> None:
        if running > self._limits.seconds:
            self.expired = f"did not finish within {self._limits.seconds:g} seconds"
        elif self._limits.silence and silent > self._limits.silence:
            self.expired = f"made no progress for {self._limits.silence:g} seconds"
        if self.expired:
            _kill_group(self._group)

    def finish(self) -> None:
        self._finished = True
        os.close(self.stderr)
        self.join()
        os.close(self._reader)


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _give_way(group: int, niceness: int) -> None:
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PGRP, group, os.getpriority(os.PRIO_PROCESS, 0) + niceness)


def _limit_memory(process_id: int, most: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # it has ended already, or has a lower limit
            resource.prlimit(process_id, resource.RLIMIT_DATA, (most, most))


def _widen(pipe: IO[bytes]) -> None:
    """Lets the writer run ahead while the reader works on a piece. Linux only, and optional."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)


class _Feeder(threading.Thread):
    """Writes a program's input, and notes why it ended early if it did."""

    def __init__(self, pipe: IO[bytes], data: Input) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self._data = data
        self.failure: Exception | None = None

    def run(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._pipe:
            if isinstance(self._data, bytes):
                self._pipe.write(self._data)
                return
            try:
                with contextlib.closing(self._data):
                    self._pipe.writelines(self._data)
            except BrokenPipeError:
                raise
            except Exception as error:
                self.failure = error


def _start(
    command: Sequence[str], stdin: IO[bytes] | int, stderr: int, env: Mapping[str, str], group: int
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [to_bytes(argument) for argument in command],
            bufsize=_BUFFER_BYTES,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=env,
            cwd="/",
            process_group=group,
        )
    except FileNotFoundError:
        raise ForgeError(f"the program '{command[0]}' is not installed or not on PATH") from None


def _output_of(process: subprocess.Popen[bytes]) -> IO[bytes]:
    assert process.stdout
    return process.stdout


def _start_chain(
    commands: Sequence[Sequence[str]],
    stdin: int,
    stderr: int,
    env: Mapping[str, str],
    group: int,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts each command on the output of the one before it."""
    earlier: IO[bytes] | None = None
    for command in commands:
        process = _start(command, earlier or stdin, stderr, env, group)
        yield process
        if earlier:
            earlier.close()
        earlier = _output_of(process)
        _widen(earlier)


@contextlib.contextmanager
def pipeline(
    commands: Sequence[Sequence[str]],
    env: Mapping[str, str],
    limits: Limits,
    stdin: Input = b"",
    success: Sequence[int] = (0,),
) -> Iterator[IO[bytes]]:
    """Yields the last command's output, and raises if any command failed.

    Read the output to its end, or close it to say that the rest is not wanted.
    """
    processes: list[subprocess.Popen[bytes]] = []
    feeder: _Feeder | None = None
    with subprocess.Popen(
        _WATCHDOG, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={}, process_group=0
    ) as watchdog:
        supervisor = _Supervisor(watchdog.pid, limits)
        supervisor.start()
        try:
            source = subprocess.PIPE if stdin else subprocess.DEVNULL
            for process in _start_chain(commands, source, supervisor.stderr, env, watchdog.pid):
                processes.append(process)
                if limits.memory:
                    _limit_memory(process.pid, limits.memory)
            stream = _output_of(processes[-1])
            if limits.niceness:
                _give_way(watchdog.pid, limits.niceness)
            if processes[0].stdin:
                feeder = _Feeder(processes[0].stdin, stdin)
                feeder.start()
            yield stream
            if stream.closed:
                return
            statuses = [process.wait() for process in processes]
        finally:
            _kill_group(watchdog.pid)
            for process in processes:
                process.wait()
                _output_of(process).close()
            supervisor.finish()
    if feeder and feeder.failure:  # it is noted before the input is closed
        raise feeder.failure
    if supervisor.objection:
        raise supervisor.objection
    if limits.check:
        limits.check()
    for command, status in zip(commands, statuses, strict=True):
        if status not in success:
            raise _failure(command[0], status, supervisor)


def _failure(program: str, status: int, supervisor: _Supervisor) -> CommandError:
    stderr = printable(supervisor.tail.decode("utf-8", "replace").replace("\r", "\n")).strip()
    if supervisor.expired:
        return CommandError(f"{program} {supervisor.expired}", stderr=stderr, timed_out=True)
    last_lines = "; ".join(stderr.splitlines()[-3:])
    return CommandError(f"{program} failed: {last_lines or f'status {status}'}", stderr=stderr)
