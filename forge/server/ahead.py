"""Watches for syncs that bring tags, whoever ran them, and has a child build those tags ahead.

A thread would not do. At a low priority, it could be starved while it holds the interpreter's lock.
"""

import contextlib
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable

from forge.archives.ahead import Arrival, arrivals
from forge.db import new_tags
from forge.server.chores import Attempts, on_a_thread
from forge.store.folder import Store

_POLL_SECONDS = 1
_LOWEST_PRIORITY = 19

log = logging.getLogger(__name__)


class _Watcher:
    def __init__(self, store: Store, count: Callable[[str], None]) -> None:
        self._store = store
        self._count = count
        self._next_sync_id = 0

    def run(self, stop: threading.Event) -> None:
        attempts = Attempts("cannot build new tags ahead")
        while not stop.wait(_POLL_SECONDS):
            attempts.run(self._round)

    def _round(self) -> None:
        if found := self._new_arrivals():
            self._run_child(found)

    def _new_arrivals(self) -> list[Arrival]:
        """Each is given once, so one whose build fails is not tried again and again."""
        with self._store.db.reading() as connection:
            ids = range(self._next_sync_id, new_tags.last_sync_id(connection) + 1)
            found = arrivals(connection, ids) if ids else []
        self._next_sync_id = ids.stop
        return found

    def _run_child(self, found: list[Arrival]) -> None:
        # -P: a folder named `forge` in the working directory must not be imported.
        command = [sys.executable, "-P", "-m", "forge.server.ahead_child"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
        ) as child:
            assert child.stdin
            assert child.stdout
            # Set before the child gets its work, so that git and gzip inherit the priority.
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, child.pid, _LOWEST_PRIORITY)
            pickle.dump((self._store.settings, found), child.stdin)
            child.stdin.flush()
            for line in child.stdout:
                self._count(line.decode().strip())
        if child.returncode < 0:
            log.warning("the builder of new tags was killed by signal %d", -child.returncode)


def building_ahead(
    store: Store, count: Callable[[str], None]
) -> contextlib.AbstractContextManager[None]:
    """`count` is told the outcome for each archive."""
    # No need to wait: the child ends when this process does, which closes its input.
    return on_a_thread("ahead", _Watcher(store, count).run, seconds_to_end=0)
