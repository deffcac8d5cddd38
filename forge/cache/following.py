"""Reads a draft while it is being built, by this process or another."""

import io
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from forge.base.errors import BuildError, ForgeError
from forge.base.growing import Growing
from forge.base.locks import is_unlocked
from forge.cache.draft import error_of
from forge.cache.header import HEADER_BYTES, Building, Failed, Whole, read_header

log = logging.getLogger(__name__)


class AbandonedError(BuildError):
    """The builder died or gave up. Whoever has sent nothing yet may start another build."""


class Promise(NamedTuple):
    """What a response's headers say of a file before its build has ended."""

    size: int
    sha256: str


class Followed(Growing):
    def __init__(self, file: io.FileIO) -> None:
        super().__init__(file, HEADER_BYTES, self._has_finished)
        self.promised: Promise | None = None  # if set, any other result counts as a failure

    @property
    def substitutes(self) -> bool:
        """Known once there are bytes. In doubt it is true, which promises less."""
        header = read_header(self._file)
        return header.substitutes if isinstance(header, Building | Whole) else True

    def _has_finished(self) -> bool:
        if not is_unlocked(self._file):
            return False
        header = read_header(self._file)
        if isinstance(header, Failed):
            raise error_of(header)
        if not isinstance(header, Whole):
            raise AbandonedError("the build was given up, or its process has died")
        if self._file.seek(0, io.SEEK_END) != HEADER_BYTES + header.size:
            raise BuildError("another program has changed the file during its build")
        if self.promised and self.promised.sha256 != header.sha256:
            raise BuildError(f"the build gave SHA-256 {header.sha256}, not the recorded one")
        return True


class BuildThreads:
    """Runs builds that outlive the requests that start them."""

    def __init__(self) -> None:
        self._running: set[Future[None]] = set()

    @property
    def are_running(self) -> bool:
        return bool(self._running)

    def start(self, build: Callable[[], None]) -> Future[None]:
        outcome: Future[None] = Future()

        def run() -> None:
            try:
                build()
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(None)

        # A daemon, like the threads of requests: the server decides how long it waits at shutdown.
        threading.Thread(target=run, name="build", daemon=True).start()
        self._running.add(outcome)
        outcome.add_done_callback(self._running.discard)
        return outcome


def log_failure(outcome: Future[None]) -> None:
    """For a build whose request is no longer there to report it."""
    if error := outcome.exception():
        unexpected = None if isinstance(error, ForgeError) else error
        log.error("a build failed after its download had begun: %s", error, exc_info=unexpected)
