"""What a server does beside answering requests: it follows forge.toml, and starts due work.

That work runs in a child, `forge sync --for-server`. In this process, indexing would hold the
interpreter's lock against the pages. A child's memory also goes back to the system when it ends.
With `on_demand`, a second child stands by for what requests are waiting for.
"""

import contextlib
import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

from forge.base.errors import ForgeError
from forge.jobs.config_file import ConfigFollower
from forge.jobs.kinds import DEMANDS, KINDS
from forge.jobs.scheduler import Scheduler
from forge.store.folder import Store

_POLL_SECONDS = 0.5
_PAUSE_AFTER_FAILURE_SECONDS = 3

log = logging.getLogger(__name__)


def _log_error(message: str) -> None:
    log.error("%s", message)


def following_config(store: Store) -> contextlib.AbstractContextManager[None]:
    """Applies changes to forge.toml while the server runs.

    It does so with `--no-sync` too, or a mirror that is declared private would stay public until
    cron next runs.
    """
    return ConfigFollower(store, _log_error).running()


class _Launcher(threading.Thread):
    def __init__(self, store: Store, flag: str, has_work: Callable[[], object]) -> None:
        super().__init__(name="launcher", daemon=True)
        self._flag = flag
        self._has_work = has_work
        self._data_dir = str(store.settings.data_dir)
        self.stopping = threading.Event()

    def run(self) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            try:
                succeeded = self._run_child() if self._has_work() else True
            except (ForgeError, OSError) as error:
                log.error("cannot start the background sync: %s", error)
                succeeded = False
            pause = _POLL_SECONDS if succeeded else _PAUSE_AFTER_FAILURE_SECONDS

    def _run_child(self) -> bool:
        # -P: a folder named `forge` in the working directory must not be imported.
        forge = [sys.executable, "-P", "-m", "forge"]
        command = [*forge, "sync", "--data-dir", self._data_dir, self._flag]
        # The child ends when its input closes, which it does however this process ends.
        with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as child:
            while child.poll() is None and not self.stopping.wait(0.1):
                pass
        if child.returncode < 0 and not self.stopping.is_set():
            log.error("the background sync was killed by signal %d", -child.returncode)
        return child.returncode == 0


@contextlib.contextmanager
def background_sync(store: Store) -> Iterator[None]:
    stands_by = bool(store.settings.on_demand)
    kinds = [kind for kind in KINDS.values() if not (stands_by and kind in DEMANDS)]
    scheduler = Scheduler(store, _log_error, kinds=kinds)
    launchers = [_Launcher(store, "--for-server", scheduler.due_jobs)]
    if stands_by:
        launchers.append(_Launcher(store, "--for-demands", lambda: True))
    for launcher in launchers:
        launcher.start()
    try:
        yield
    finally:
        for launcher in launchers:
            launcher.stopping.set()
        for launcher in launchers:
            launcher.join()
