"""What a view works with, beyond the request."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass

from flask import current_app

from forge.archives.service import Archives
from forge.git.process import Limits
from forge.markup.pool import Workers
from forge.slots import Slots
from forge.store import Store

MAX_WAITING = 500

LongWait = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True)
class Site:
    store: Store
    archives: Archives
    workers: Workers
    reads: Slots
    clones: Slots
    # Wraps a long wait. The server adds a thread meanwhile, so that pages are not starved.
    long_wait: LongWait
    webhook_secret: str

    @contextmanager
    def costly_read(self) -> Iterator[Limits]:
        """Wraps work whose size an upstream decides, and gives git's deadline. Do not nest it."""
        with self.long_wait(), self.reads.take():
            yield Limits(self.store.settings.read_timeout)


@contextmanager
def open_site(store: Store, long_wait: LongWait, webhook_secret: str) -> Iterator[Site]:
    reads, clones = (Slots(n, MAX_WAITING) for n in (store.settings.reads, store.settings.clones))
    with closing(Archives(store)) as archives, closing(Workers()) as workers:
        yield Site(store, archives, workers, reads, clones, long_wait, webhook_secret)


def site() -> Site:
    current: Site = current_app.extensions["forge"]
    return current
