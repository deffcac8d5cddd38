"""The services that every view can use: the data folder, archives, sandboxes and limits."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from flask import current_app

from forge.archives.service import Archives
from forge.base.rates import RateLimit
from forge.base.slots import Slots
from forge.git.process import Limits
from forge.git.submodules import SubmoduleReader
from forge.markup.pool import FOR_PAGES, FOR_PATTERNS, Sandboxes
from forge.store.folder import Store
from forge.store.misses import Notes
from forge.web.gate import MAX_WAITING, AddThread, Gate, GuardedStore
from forge.web.last_commits import LastCommits
from forge.web.metrics import Metrics
from forge.web.status.disk import KeptSums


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
    pattern_sandboxes: Sandboxes  # separate, so that no page waits for a visitor's pattern
    gate: Gate
    clones: Slots
    metrics: Metrics
    shared: Shared
    last_commits: LastCommits = field(default_factory=LastCommits)
    submodules: SubmoduleReader = field(default_factory=SubmoduleReader)
    misses: Notes = field(default_factory=Notes)
    kept_sums: KeptSums = field(default_factory=KeptSums)

    def long_wait(self) -> AbstractContextManager[None]:
        return self.gate.long_wait()

    def costly_read(self) -> AbstractContextManager[Limits]:
        return self.gate.costly_read()


@contextmanager
def open_site(
    store: Store, shared: Shared, add_thread: AddThread, charge_client: Callable[[], None]
) -> Iterator[Site]:
    gate = Gate(store.settings, add_thread)
    store = GuardedStore.around(store, gate)
    clones = Slots(store.settings.clones, MAX_WAITING)
    metrics = Metrics(shared.metrics_folder)

    def around_slow_job() -> AbstractContextManager[None]:
        charge_client()
        return gate.stepping_aside()

    with (
        closing(Archives(store, metrics.timing_build)) as archives,
        closing(Sandboxes(FOR_PAGES, gate.long_wait, around_slow_job)) as for_pages,
        closing(Sandboxes(FOR_PATTERNS, gate.long_wait, around_slow_job)) as for_patterns,
    ):
        yield Site(store, archives, for_pages, for_patterns, gate, clones, metrics, shared)


def site() -> Site:
    current: Site = current_app.extensions["forge"]
    return current
