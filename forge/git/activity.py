"""Tells a git that is busy from one that waits for a silent upstream.

Git prints nothing while it checks what it has fetched, or while it receives a long list of refs.
"""

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import psutil

# Waiting costs less than this: a little polling, and keep-alive packets of five bytes.
_BUSY_SHARE_OF_A_CORE = 0.05
_BUSY_BYTES_A_SECOND = 100


class _Work(NamedTuple):
    cpu_seconds: float
    bytes_read: int
    is_checking: bool  # `rev-list` never waits for an upstream, however slow the disk makes it


class Activity:
    """Watches the git processes of one process group."""

    def __init__(self, group: int) -> None:
        self._group = group
        self._looked_at = time.monotonic()
        self._work: dict[int, _Work] = {}

    def has_worked(self) -> bool:
        """Since the last call. What a process did before it was first seen does not count."""
        earlier, self._work = self._work, self._look()
        seconds, self._looked_at = time.monotonic() - self._looked_at, time.monotonic()
        return any(
            now.is_checking
            or now.cpu_seconds - earlier.get(pid, now).cpu_seconds > seconds * _BUSY_SHARE_OF_A_CORE
            or now.bytes_read - earlier.get(pid, now).bytes_read > seconds * _BUSY_BYTES_A_SECOND
            for pid, now in self._work.items()
        )

    def _look(self) -> dict[int, _Work]:
        import psutil  # late, since few commands ever wait long enough to need it

        found = {}
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getpgid(pid) == self._group:
                    process = psutil.Process(pid)
                    if process.name().startswith("git"):
                        found[pid] = _work_of(process)
        return found


def _work_of(process: "psutil.Process") -> _Work:
    times = process.cpu_times()
    counters = process.as_dict(["io_counters"])["io_counters"] if sys.platform == "linux" else None
    bytes_read = counters.read_chars if counters else 0
    return _Work(times.user + times.system, bytes_read, "rev-list" in process.cmdline()[1:4])
