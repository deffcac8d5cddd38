"""The bodies of a sync and of what follows it. The caller holds the lock that `kinds.py` names."""

from typing import NamedTuple

from forge.base.errors import ForgeError
from forge.db.pulls import queries as pulls
from forge.mirror import registry
from forge.mirror.progress import Report
from forge.records.mirrors import Mirror
from forge.records.pulls import PullsState
from forge.records.refs import SyncSummary
from forge.records.submodule_links import Followed
from forge.store.folder import Store


class Synced(NamedTuple):
    summary: SyncSummary
    warning: str | None
    is_warning_new: bool  # an old one is not worth a mail from cron every hour


def run_sync(store: Store, name: str, report: Report, *, allow_deletions: bool = False) -> Synced:
    # Imported late, as is the import below: most runs from cron find nothing due.
    from forge.mirror.sync import sync_locked

    mirror = registry.find_mirror(store, name)
    summary = sync_locked(store, mirror, report, allow_deletions=allow_deletions)
    if problem := heads_problem(store, mirror):
        raise ForgeError(problem)
    warning = registry.find_mirror(store, name).warning
    return Synced(summary, warning, warning != mirror.warning)


def run_import(store: Store, name: str, report: Report) -> PullsState:
    from forge.mirror.pulls.importing import import_locked

    return import_locked(store, registry.find_mirror(store, name), report)


def run_submodules(store: Store, name: str, report: Report) -> Followed:
    from forge.mirror.submodules.following import follow_locked

    return follow_locked(store, registry.find_mirror(store, name), report)


def heads_problem(store: Store, mirror: Mirror) -> str | None:
    if not mirror.options.pulls:
        return None
    with store.db.reading() as connection:
        error = pulls.state_of(connection, mirror.id).heads_error
    return error and f"branches and tags are up to date, but not all pull requests' heads: {error}"
