"""A thread that keeps this machine's cache in step with the database and with the disk."""

import threading
import time
from contextlib import AbstractContextManager

from forge.cache import sweeping
from forge.cache.folder import Shelf
from forge.db import generations
from forge.server.chores import Attempts, on_a_thread
from forge.store.folder import Store

ROUND_SECONDS = 2
_RECOUNT_SECONDS = 600


class _Housekeeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._swept_for: object = None  # the summary of the generations at the last sweep
        self._recount_at = 0.0

    def run(self, stop: threading.Event) -> None:
        attempts = Attempts("cannot tidy the cache")
        while True:
            attempts.run(self._round)
            if stop.wait(ROUND_SECONDS):
                return

    def _round(self) -> None:
        cache = self._store.cache
        if time.monotonic() >= self._recount_at or cache.space.is_queue_low:
            self._recount_at, self._swept_for = time.monotonic() + _RECOUNT_SECONDS, None
            sweeping.remove_abandoned_drafts(cache)
            self._store.files.remove_abandoned_drafts()
            cache.space.recount()
        cache.space.make_room()
        # A command on another machine cannot reach this cache, but does change these numbers.
        with self._store.db.reading() as connection:
            summary = generations.summary(connection)
        if summary != self._swept_for:
            sweeping.keep_only(cache, self._current_shelves)
            self._swept_for = summary

    def _current_shelves(self) -> set[Shelf]:
        with self._store.db.reading() as connection:
            current = generations.every(connection)
        return {Shelf(mirror_id, generation) for mirror_id, generation in current.items()}


def housekeeping(store: Store) -> AbstractContextManager[None]:
    # A long round may be cut off at any step.
    return on_a_thread("housekeeping", _Housekeeper(store).run, seconds_to_end=1)
