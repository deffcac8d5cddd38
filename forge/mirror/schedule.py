"""Chooses the syncs to run, as jobs for `parallel.run_jobs`."""

import time
from collections.abc import Iterable
from functools import partial

from forge.db import mirrors
from forge.errors import NotFoundError
from forge.locks import locked_if_free
from forge.mirror import registry
from forge.mirror.parallel import Job
from forge.mirror.sync import Report, sync_locked
from forge.records import Mirror, SyncSummary
from forge.store import Store

SyncJob = Job[SyncSummary | None]


def due_mirrors(store: Store) -> list[Mirror]:
    with store.db.reading() as connection:
        return mirrors.due(connection, int(time.time()))


def has_work(store: Store) -> bool:
    """Whether a mirror is due that nobody is syncing."""
    for mirror in due_mirrors(store):
        with locked_if_free(store.lock(mirror.name)) as is_free:
            if is_free:
                return True
    return False


def sync_jobs(
    store: Store, chosen: Iterable[Mirror], *, only_due: bool, allow_deletions: bool = False
) -> list[SyncJob]:
    """Mirrors that failed last time go last, since they are the likeliest to hang."""
    work = _sync_if_due if only_due else _sync_now
    ordered = sorted(chosen, key=lambda mirror: mirror.failure_count > 0)
    return [Job(each.name, partial(work, store, each.name, allow_deletions)) for each in ordered]


def _sync_now(store: Store, name: str, allow_deletions: bool, report: Report) -> SyncSummary:
    # Waits for a sync under way, which may have listed the refs before the latest push.
    with registry.holding(store, name) as mirror:
        return sync_locked(store, mirror, report, allow_deletions=allow_deletions)


def _sync_if_due(
    store: Store, name: str, allow_deletions: bool, report: Report
) -> SyncSummary | None:
    with locked_if_free(store.lock(name)) as is_ours:
        try:
            mirror = registry.find_mirror(store, name)
        except NotFoundError:  # removed meanwhile
            return None
        if not is_ours or mirror.next_sync_at > time.time():
            return None
        return sync_locked(store, mirror, report, allow_deletions=allow_deletions)
