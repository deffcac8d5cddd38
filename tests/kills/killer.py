"""Sends SIGKILL to a command at a random moment of its work."""

import contextlib
import signal
import subprocess
import time

import psutil

from forge.base.disk import status_of


class Killer:
    """For one kind of command. It learns how long that takes, starting from a guess."""

    def __init__(self, rng, seconds):
        self._rng, self._span = rng, seconds
        self.hits = []  # the arguments of each command that was still at work

    def kill(self, site, *arguments):
        """The work begins with the first lock, which is taken to open the data folder."""

        def last_lock():
            status = status_of(site.data / "locks")
            return status and status.st_mtime_ns

        before = last_lock()
        with site.spawn(*arguments, stdout=subprocess.DEVNULL) as process:
            self._strike(process, arguments, lambda: last_lock() != before, lambda: False)

    def kill_service(self, process, command, has_begun, is_done):
        """For one that does not end by itself. Its syncs die with it, as in a container."""
        self._strike(process, (command,), has_begun, is_done, with_syncs=True)

    def _strike(self, process, arguments, has_begun, is_done, with_syncs=False):
        try:
            _wait_for_the_start(process, has_begun)
            began = time.monotonic()
            moment = began + self._rng.uniform(0, self._span)
            while is_working := process.poll() is None and not is_done():
                if (left := moment - time.monotonic()) <= 0:
                    break
                time.sleep(min(left, self._span / 20, 0.05))
            if with_syncs:
                _kill_syncs_of(process)
        finally:
            process.kill()
        status = process.wait()
        assert status in (0, -signal.SIGKILL), f"{arguments} failed"
        if is_working and status:
            self.hits.append(arguments)
            self._span *= 1.15  # until a kill comes too late, so that the last steps get theirs
        else:
            self._span = max(time.monotonic() - began, 0.005)


def _wait_for_the_start(process, has_begun):
    deadline = time.monotonic() + 60
    while process.poll() is None and not has_begun():
        assert time.monotonic() < deadline, "the work did not begin"
        time.sleep(0.001)


def _kill_syncs_of(process):
    """Git is left alone, since forge promises to take it along."""
    process.send_signal(signal.SIGSTOP)  # so that it starts no new ones
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if "sync" in child.cmdline():
                child.kill()
