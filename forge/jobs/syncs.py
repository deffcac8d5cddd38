"""Chooses the syncs and imports to run, as jobs for `parallel.run_jobs`."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from forge.base.errors import ForgeError, NotFoundError
from forge.base.locks import is_free, locked_if_free
from forge.db import mirrors
from forge.db.pulls import imports as pull_imports
from forge.db.pulls import queries as pulls
from forge.db.pulls import states as pull_states
from forge.jobs.parallel import Job
from forge.mirror import registry
from forge.mirror.progress import Report
from forge.mirror.sync import sync_locked
from forge.records.mirrors import Mirror
from forge.records.pulls import PullsState
from forge.records.refs import SyncSummary
from forge.store.folder import Store

Outcome = SyncSummary | PullsState | None
SyncJob = Job[Outcome]


def due_mirrors(store: Store) -> list[Mirror]:
    with store.db.reading() as connection:
        return mirrors.due(connection, int(time.time()))


def due_imports(store: Store) -> list[str]:
    with store.db.reading() as connection:
        return pull_states.due_imports(connection, int(time.time()))


def has_work(store: Store) -> bool:
    """Whether a sync or an import is due that nobody is running."""
    syncs = (store.lock(mirror.name) for mirror in due_mirrors(store))
    return any(map(is_free, (*syncs, *map(store.import_lock, due_imports(store)))))


def config_stamp(store: Store) -> int | None:
    """Changes when forge.toml does, which may then declare more mirrors."""
    try:
        return store.settings.config_file.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def sync_jobs(
    store: Store, chosen: Iterable[Mirror], *, only_due: bool, allow_deletions: bool = False
) -> list[SyncJob]:
    """Mirrors that failed last time go last, since they are the likeliest to hang."""
    work = partial(sync_if_free if only_due else _sync_now, allow_deletions=allow_deletions)
    ordered = sorted(chosen, key=lambda mirror: mirror.failure_count > 0)
    return [Job(each.name, partial(work, store, each.name)) for each in ordered]


def _sync_now(store: Store, name: str, report: Report, *, allow_deletions: bool) -> SyncSummary:
    # Waits for a sync under way, which may have listed the refs before the latest push.
    with registry.holding(store, name) as mirror:
        return _sync(store, mirror, allow_deletions, report)


def sync_if_free(
    store: Store, name: str, report: Report, *, only_due: bool = True, allow_deletions: bool = False
) -> SyncSummary | None:
    with locked_if_free(store.lock(name)) as is_ours:
        try:
            mirror = registry.find_mirror(store, name)
        except NotFoundError:  # removed meanwhile
            return None
        if not is_ours or (only_due and mirror.next_sync_at > time.time()):
            return None
        return _sync(store, mirror, allow_deletions, report)


def _sync(store: Store, mirror: Mirror, allow_deletions: bool, report: Report) -> SyncSummary:
    summary = sync_locked(store, mirror, report, allow_deletions=allow_deletions)
    if problem := heads_problem(store, mirror):
        raise ForgeError(problem)
    return summary


def heads_problem(store: Store, mirror: Mirror) -> str | None:
    error = pulls_state(store, mirror).heads_error if mirror.options.pulls else None
    return error and f"branches and tags are up to date, but not all pull requests' heads: {error}"


def import_jobs(store: Store, names: Iterable[str]) -> list[SyncJob]:
    return [Job(name, partial(import_if_due, store, name), is_import=True) for name in names]


def each_import_once(store: Store, only: list[Mirror] | None) -> Callable[[], list[SyncJob]]:
    """For `run_jobs` to ask as syncs end and make imports due. None stands for every mirror."""
    started: set[str] = set()

    def newly_due() -> list[SyncJob]:
        names = set(due_imports(store)) - started
        if only is not None:
            names &= {mirror.name for mirror in only}
        started.update(names)
        return import_jobs(store, sorted(names))

    return newly_due


def import_if_due(store: Store, name: str, report: Report) -> PullsState | None:
    # Imported late: httpx takes longer to load than a sync with nothing new takes to run.
    from forge.mirror.pulls.importing import import_locked

    with locked_if_free(store.import_lock(name)) as is_ours:
        if not is_ours or name not in due_imports(store):
            return None
        return import_locked(store, registry.find_mirror(store, name), report)


def reread_pulls(store: Store, mirror: Mirror) -> None:
    with store.db.writing() as connection:
        pull_imports.mark_unread(connection, mirror.id, None)


def pulls_state(store: Store, mirror: Mirror) -> PullsState:
    with store.db.reading() as connection:
        return pulls.state_of(connection, mirror.id)
