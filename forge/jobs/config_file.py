"""Applies forge.toml whenever it changes, from a thread that no sync can hold up."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from forge.base.errors import ForgeError, InvalidInputError
from forge.config.settings import Settings, reload_settings
from forge.db.engine import UnavailableError
from forge.mirror import declared
from forge.store.folder import Store

_POLL_SECONDS = 0.5
_SECONDS_TO_STOP = 2

log = logging.getLogger(__name__)


class ConfigFollower:
    def __init__(
        self,
        store: Store,
        on_error: Callable[[str], None],
        on_settings: Callable[[Settings], None] = lambda _: None,
    ) -> None:
        self._store = store
        self._on_error = on_error
        self._on_settings = on_settings
        self._applied: declared.Stamp | None = None
        self._complaint = ""

    def check(self) -> None:
        """A mistake is reported once, and must not stop work on the existing mirrors."""
        stamp = declared.stamp_of(self._store.settings.config_file)
        if stamp == self._applied:
            return
        try:
            settings = reload_settings(self._store.settings)
            self._on_settings(settings)
            if not declared.apply_declarations(replace(self._store, settings=settings)):
                return
        except InvalidInputError as error:
            self._on_error(str(error))
        self._applied, self._complaint = stamp, ""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        stopping = threading.Event()
        thread = threading.Thread(target=self._follow, args=(stopping,), name="config", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join(_SECONDS_TO_STOP)

    def _follow(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self.check()
            except UnavailableError:  # whatever else needs the database reports the outage
                pass
            except Exception as error:  # whatever it is, the file must go on being followed
                self._complain(error)
            stopping.wait(_POLL_SECONDS)

    def _complain(self, error: Exception) -> None:
        complaint = f"cannot apply {self._store.settings.config_file}: {error}"
        if complaint != self._complaint:
            self._on_error(complaint)
            if not isinstance(error, ForgeError | OSError):
                log.error("unexpected failure", exc_info=error)
        self._complaint = complaint
