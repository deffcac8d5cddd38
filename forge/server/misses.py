"""A thread that writes this process's misses to the database, in one batch a minute.

It also writes which of the mirrors that were made on demand have been used.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from forge.base.errors import ForgeError
from forge.db import generations, misses
from forge.db.demand import mirrors as demand_mirrors
from forge.db.engine import Connection
from forge.records.mirrors import SEES_ALL
from forge.records.misses import Miss
from forge.server.chores import Attempts, on_a_thread
from forge.store.finding import Finder
from forge.store.folder import Store
from forge.store.misses import Notes, Tally, without_forgotten
from forge.web import addresses

_SECONDS_FOR_LAST_WRITE = 3  # a database that is away must not hold up the exit


class Recorder:
    def __init__(self, store: Store, notes: Notes) -> None:
        self._db = store.db
        self._interval = store.settings.sync_interval
        self._notes = notes
        self._waiting = Tally()  # screened, and not written yet
        self.attempt = Attempts("cannot record misses").run

    def run(self, stop: threading.Event) -> None:
        """Writes as the minute turns: a write makes remembered pages stale, and they end then."""
        written_in = time.time() // 60
        while not stop.wait(1 - time.time() % 1):
            self.attempt(self.screen)
            if (minute := time.time() // 60) != written_in:
                written_in = minute
                self.attempt(self.write)
                self.attempt(self.write_uses)
        self.attempt(self.write_uses)
        self.attempt(self.screen)
        self.attempt(self.write)

    def screen(self) -> None:
        """Drops what only seemed to lack a mirror, as when git asks once without its token.

        A request must not find that out itself: its timing would reveal a private mirror.
        """
        if not (new := self._notes.missed.take()):
            return
        try:
            with self._db.reading() as connection:
                finder = Finder(connection, SEES_ALL)
                new = [each for each in new if each.mirror_id or not _has_mirror(finder, each)]
        except ForgeError:
            self._notes.missed.add(new)
            raise
        self._waiting.add(new)
        if len(self._notes.watched) < 2 * misses.MAX_ROWS:
            self._notes.watched.update(hash(each.address) for each in new)

    def write(self) -> None:
        """If it fails, everything waits for the next time."""
        new, served_at, now = self._waiting.take(), self._notes.served_at.copy(), int(time.time())
        try:
            with self._db.reading() as connection:
                has_expired = misses.has_expired(connection, now)
            if new or served_at or has_expired:
                with self._db.writing() as connection:
                    misses.add(connection, _fit_to_keep(connection, new), now)
                    misses.erase_served(connection, served_at)
        except ForgeError:
            self._waiting.add(new)
            raise
        for address in served_at:
            del self._notes.served_at[address]
        self.watch()

    def write_uses(self) -> None:
        if used := self._notes.used_ids.copy():
            with self._db.writing() as connection:
                demand_mirrors.note_use(connection, used, int(time.time()), self._interval)
            self._notes.used_ids -= used

    def watch(self) -> None:
        """Learns which addresses any process has missed, so as to notice when one is served."""
        with self._db.reading() as connection:
            self._notes.watched = set(map(hash, misses.addresses(connection)))


def _has_mirror(finder: Finder, miss: Miss) -> bool:
    escaped = miss.address.partition("?")[0].split("/")[1:]
    segments = [each for each in addresses.decode("/".join(escaped)).split("/") if each]
    # A mirror with a shorter name is one in which the repository nests.
    length = len(miss.repository.split("/"))
    meanings = addresses.meanings(finder, segments, escaped)
    return any(each.mirror and len(each.spelling) >= length for each in meanings)


def _fit_to_keep(connection: Connection, new: list[Miss]) -> list[Miss]:
    """A mirror may have been removed, or a commit destroyed, while these were waiting."""
    present = {None, *generations.every(connection)}
    return without_forgotten(connection, [each for each in new if each.mirror_id in present])


@contextmanager
def recording_misses(store: Store, notes: Notes) -> Iterator[None]:
    recorder = Recorder(store, notes)
    recorder.attempt(recorder.watch)
    with on_a_thread("misses", recorder.run, seconds_to_end=_SECONDS_FOR_LAST_WRITE):
        yield
