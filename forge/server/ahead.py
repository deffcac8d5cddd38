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
from collections.abc import Callable, Iterator

from forge.archives.ahead import Arrival, arrivals
from forge.base.errors import ForgeError
from forge.db import new_tags
from forge.store.folder import Store

_POLL_SECONDS = 1
_LOWEST_PRIORITY = 19

log = logging.getLogger(__name__)


class _Watcher(threading.Thread):
    def __init__(self, store: Store, count: Callable[[str], None]) -> None:
        super().__init__(name="ahead", daemon=True)
        self._store = store
        self._count = count
        self._next_sync_id = 0
        self.stopping = threading.Event()

    def run(self) -> None:
        last_error = ""
        while not self.stopping.wait(_POLL_SECONDS):
            try:
                if found := self._new_arrivals():
                    self._run_child(found)
            except (ForgeError, OSError) as error:
                if str(error) != last_error:
                    log.warning("cannot build new tags ahead: %s", error)
                last_error = str(error)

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
            # It starts no program before it has its work, so they all inherit this.
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, child.pid, _LOWEST_PRIORITY)
            pickle.dump((self._store.settings, found), child.stdin)
            child.stdin.flush()
            for line in child.stdout:
                self._count(line.decode().strip())
        if child.returncode < 0:
            log.warning("the builder of new tags was killed by signal %d", -child.returncode)


@contextlib.contextmanager
def building_ahead(store: Store, count: Callable[[str], None]) -> Iterator[None]:
    """`count` is told the outcome for each archive."""
    watcher = _Watcher(store, count)
    watcher.start()
    try:
        yield
    finally:
        watcher.stopping.set()  # the child ends when this process does, which closes its input
