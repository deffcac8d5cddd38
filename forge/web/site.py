"""What a view works with, beyond the request."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from flask import current_app

from forge.archives.service import Archives
from forge.base.rates import RateLimit
from forge.base.slots import Slots
from forge.git.process import Limits
from forge.markup.pool import Sandboxes
from forge.store.folder import Store
from forge.web.metrics import Metrics

MAX_WAITING = 500

LongWait = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True)
class Shared:
    """What all of a server's processes have in common."""

    webhook_secret: str
    rate_limit: RateLimit
    metrics_folder: Path | None = None


@dataclass(frozen=True)
class Site:
    store: Store
    archives: Archives
    sandboxes: Sandboxes
    reads: Slots
    clones: Slots
    # Wraps a long wait. The server adds a thread meanwhile, so that pages are not starved.
    long_wait: LongWait
    metrics: Metrics
    shared: Shared

    @contextmanager
    def costly_read(self) -> Iterator[Limits]:
        """Wraps work whose size an upstream decides, and gives git's deadline. Do not nest it."""
        with self.long_wait(), self.reads.take():
            yield Limits(self.store.settings.read_timeout)


@contextmanager
def open_site(store: Store, long_wait: LongWait, shared: Shared) -> Iterator[Site]:
    reads, clones = (Slots(n, MAX_WAITING) for n in (store.settings.reads, store.settings.clones))
    metrics = Metrics(shared.metrics_folder)
    with closing(Archives(store, metrics.timing_build)) as archives, closing(Sandboxes()) as markup:
        yield Site(store, archives, markup, reads, clones, long_wait, metrics, shared)


def site() -> Site:
    current: Site = current_app.extensions["forge"]
    return current
