"""Keeps forked processes running.

The supervisor itself starts no thread and holds no database connection, so it is always safe for it
to fork.
"""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from forge.base.errors import ForgeError

Announce = Callable[[], None]
Work = Callable[[Announce], None]  # calls its argument once it is ready

_SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT}
_SECONDS_BETWEEN_STARTS = 1

log = logging.getLogger(__name__)


@dataclass
class _Place:
    """One piece of work, and the child that does it now."""

    work: Work
    pid: int = 0  # 0 while it has no child
    started_at: float = 0


class Supervisor:
    def __init__(self, works: Sequence[Work]) -> None:
        self._places = [_Place(work) for work in works]
        # The children watch this pipe and stop when it closes, which happens even if we are killed.
        self._lifeline, self._held_end = os.pipe()

    def start(self) -> None:
        """Starts the children, and returns when all are ready."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        reader, writer = os.pipe()

        def announce() -> None:
            os.write(writer, b".")
            os.close(writer)

        for place in self._places:
            self._fork(place, announce)
        os.close(writer)
        with os.fdopen(reader, "rb") as announcements:
            if len(announcements.read()) < len(self._places):
                raise ForgeError("a worker could not start; its error is above")

    def run(self) -> None:
        """Replaces each child that ends, until SIGTERM or Ctrl-C."""
        while _next_signal() in (None, signal.SIGCHLD):
            for pid, status in self._reap():
                log.error("worker %d ended with status %d, and is replaced", pid, status)
            for place in self._places:
                if not place.pid and time.monotonic() - place.started_at > _SECONDS_BETWEEN_STARTS:
                    self._fork(place, lambda: None)

    def stop(self, seconds: float) -> None:
        """Asks the children to stop, and kills them after `seconds` or on another Ctrl-C."""
        deadline = time.monotonic() + seconds
        self._signal_all(signal.SIGTERM)
        while any(place.pid for place in self._places):
            if _next_signal() == signal.SIGINT or time.monotonic() > deadline:
                self._signal_all(signal.SIGKILL)
            self._reap()

    def _signal_all(self, number: int) -> None:
        for place in self._places:
            if place.pid:
                os.kill(place.pid, number)

    def _reap(self) -> list[tuple[int, int]]:
        """Returns the id and status of each child that has ended.

        It also reaps orphans, which the first process of a container inherits.
        """
        ended = []
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                for place in self._places:
                    if place.pid == pid:
                        ended.append((pid, os.waitstatus_to_exitcode(status)))
                        place.pid = 0
        return ended

    def _fork(self, place: _Place, announce: Announce) -> None:
        place.started_at = time.monotonic()
        try:
            place.pid = os.fork()
        except OSError as error:
            log.error("cannot start a worker: %s", error.strerror)
            return
        if place.pid == 0:
            self._be_child(place.work, announce)

    def _be_child(self, work: Work, announce: Announce) -> NoReturn:
        """Exits instead of returning, so that the child never runs the parent's clean-up code."""
        status = 1
        try:
            os.close(self._held_end)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            threading.Thread(target=self._end_with_parent, daemon=True).start()
            work(announce)
            status = 0
        except (SystemExit, KeyboardInterrupt):
            status = 0
        except (ForgeError, OSError) as error:
            log.error("%s", error)
        except BaseException:
            log.exception("a worker failed")
        finally:
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            os._exit(status)

    def _end_with_parent(self) -> None:
        os.read(self._lifeline, 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _next_signal() -> int | None:
    received = signal.sigtimedwait(_SIGNALS, 0.5)
    return received.si_signo if received else None
