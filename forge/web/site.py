"""The services that every view can use: the data folder, archives, sandboxes and limits."""

from collections.abc import Iterator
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
from forge.web.gate import MAX_WAITING, AddThread, Gate, GuardedStore
from forge.web.metrics import Metrics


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
    gate: Gate
    clones: Slots
    metrics: Metrics
    shared: Shared

    def long_wait(self) -> AbstractContextManager[None]:
        return self.gate.long_wait()

    def costly_read(self) -> AbstractContextManager[Limits]:
        return self.gate.costly_read()


@contextmanager
def open_site(store: Store, add_thread: AddThread, shared: Shared) -> Iterator[Site]:
    gate = Gate(store.settings, add_thread)
    guarded = GuardedStore.around(store, gate)
    clones = Slots(store.settings.clones, MAX_WAITING)
    metrics = Metrics(shared.metrics_folder)
    with closing(Archives(store, metrics.timing_build)) as archives, closing(Sandboxes()) as markup:
        yield Site(guarded, archives, markup, gate, clones, metrics, shared)


def site() -> Site:
    current: Site = current_app.extensions["forge"]
    return current
