"""A thread that keeps this machine's cache in step with the database and with the disk."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from forge.base.errors import ForgeError
from forge.cache.folder import Shelf
from forge.db import generations
from forge.store.folder import Store

ROUND_SECONDS = 2
_RECOUNT_SECONDS = 600

log = logging.getLogger(__name__)


class _Housekeeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._swept_for: object = None
        self._recount_at = 0.0
        self._last_error = ""

    def run(self, stop: threading.Event) -> None:
        while True:
            try:
                self._round()
            except (ForgeError, OSError) as error:
                if str(error) != self._last_error:
                    log.warning("cannot tidy the cache: %s", error)
                self._last_error = str(error)
            if stop.wait(ROUND_SECONDS):
                return

    def _round(self) -> None:
        cache = self._store.cache
        if time.monotonic() >= self._recount_at or cache.space.is_queue_low:
            self._recount_at, self._swept_for = time.monotonic() + _RECOUNT_SECONDS, None
            cache.remove_abandoned_drafts()
            self._store.files.remove_abandoned_drafts()
            cache.space.recount()
        cache.space.make_room()
        # A command on another machine cannot reach this cache, but does change these numbers.
        with self._store.db.reading() as connection:
            summary = generations.summary(connection)
        if summary != self._swept_for:
            cache.keep_only(self._current_shelves)
            self._swept_for = summary

    def _current_shelves(self) -> set[Shelf]:
        with self._store.db.reading() as connection:
            return set(map(Shelf._make, generations.every(connection).items()))


@contextmanager
def housekeeping(store: Store) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_Housekeeper(store).run, args=(stop,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=1)  # a long round may be cut off at any step
