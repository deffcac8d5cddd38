"""Starts `forge sync` whenever a mirror is due.

Syncs run in a process of their own: indexing would hold the interpreter's lock against the
pages, and its memory goes back to the system when the process ends.
"""

import contextlib
import logging
import subprocess
import sys
import threading
from collections.abc import Iterator

from forge.base.errors import ForgeError
from forge.jobs.syncs import config_stamp, has_work
from forge.store.folder import Store

_POLL_SECONDS = 0.5
_PAUSE_AFTER_FAILURE_SECONDS = 3

log = logging.getLogger(__name__)


class _Scheduler(threading.Thread):
    def __init__(self, store: Store) -> None:
        super().__init__(name="scheduler", daemon=True)
        self._store = store
        self._config_stamp = config_stamp(store)
        self.stopping = threading.Event()

    def run(self) -> None:
        pause = _POLL_SECONDS
        while not self.stopping.wait(pause):
            try:
                succeeded = self._sync_if_needed()
            except (ForgeError, OSError) as error:
                log.error("cannot start the background sync: %s", error)
                succeeded = False
            pause = _POLL_SECONDS if succeeded else _PAUSE_AFTER_FAILURE_SECONDS

    def _sync_if_needed(self) -> bool:
        stamp = config_stamp(self._store)
        if stamp == self._config_stamp and not has_work(self._store):
            return True
        self._config_stamp = stamp
        folder = str(self._store.settings.data_dir)
        # -P: a folder named `forge` in the working directory must not be imported.
        command = [
            sys.executable,
            "-P",
            "-m",
            "forge",
            "sync",
            "--data-dir",
            folder,
            "--for-server",
        ]
        # The child ends when its input closes, which it does however this process ends.
        with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as child:
            while child.poll() is None and not self.stopping.wait(0.1):
                pass
        return child.returncode == 0


@contextlib.contextmanager
def background_sync(store: Store) -> Iterator[None]:
    scheduler = _Scheduler(store)
    scheduler.start()
    try:
        yield
    finally:
        scheduler.stopping.set()
        scheduler.join()
