"""The only two ways in which served commits are destroyed: retention, and `forge forget`."""

from dataclasses import dataclass

from forge.archives.files import remove_archives
from forge.db import checksums, history
from forge.errors import InvalidInputError, NotFoundError
from forge.git import maintenance
from forge.git import refs as ref_files
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror import index
from forge.records import Mirror
from forge.store import Store
from forge.text import printable

_LONGEST_SLACK = 86400


@dataclass(frozen=True)
class Forgotten:
    commit_id: str
    descendants: int
    parents: list[str]


def expire_tips(store: Store, mirror: Mirror, now: int) -> None:
    """Applies `keep_tips`. The caller holds the lock, and the rows are up to date."""
    retention = store.settings.keep_tips
    if retention is None:
        return
    # Dropping objects rewrites the whole repository, so tips expire in batches.
    slack = min(retention // 10, _LONGEST_SLACK)
    with store.db.reading() as connection:
        if not history.kept(connection, mirror.id, before=now - retention - slack):
            return
        expired = history.kept(connection, mirror.id, before=now - retention)
    _destroy(store, mirror, index.read_served(store, mirror), expired, erase_history=False)


def forget_commit(store: Store, mirror: Mirror, typed_id: str, now: int) -> Forgotten:
    """Destroys a commit and all that descend from it. The caller holds the lock."""
    path, limits = store.repository(mirror.id), Limits(store.settings.sync_timeout)
    maintenance.clear_leftovers(path)
    served = index.read_served(store, mirror)
    current, on_disk = served.refs, ref_files.read_refs(path)
    # After a sync that died, the repository may hold tips that the rows do not know.
    unrecorded = {target for ref, target in on_disk.items() if current.get(ref) != target}
    with open_repository(path) as repository:
        commit_id = repository.find_commit(typed_id.strip())
        if commit_id is None:
            raise NotFoundError("commit", typed_id)
        tips = {tip: repository.peel(tip) for tip in (*current.values(), *served.kept, *unrecorded)}
        commits = set(filter(repository.is_commit, tips.values()))
    doomed = maintenance.descendants(path, commit_id, commits, limits)
    _refuse_if_current([ref for ref, tip in current.items() if tips[tip] in doomed], mirror)

    # What came before the commit was served too, and stays.
    parents = {parent for each in doomed.values() for parent in each} - doomed.keys()
    with store.db.writing() as connection:
        history.keep(connection, mirror.id, (parents | unrecorded) - served.kept, now)
    released = {tip for tip, commit in tips.items() if commit in doomed}
    _destroy(store, mirror, index.read_served(store, mirror), released, erase_history=True)
    return Forgotten(commit_id, len(doomed) - 1, doomed[commit_id])


def _refuse_if_current(holders: list[str], mirror: Mirror) -> None:
    if holders:
        shown = printable(", ".join(sorted(holders)[:5])) + (" and more" if holders[5:] else "")
        raise InvalidInputError(
            f"the commit is still part of {shown}; remove it upstream or filter those refs out, "
            f"run `forge sync {mirror.name}`, and try again"
        )


def _destroy(
    store: Store, mirror: Mirror, served: index.Served, tips: set[str], *, erase_history: bool
) -> None:
    """Rows go last, so that a run killed midway is done again."""
    path = store.repository(mirror.id)
    with open_repository(path) as repository:
        refs = index.with_kept(repository, served.refs, served.kept - tips)
        ref_files.write_refs(path, refs, repository.peel)
    maintenance.drop_unreachable(path, Limits(store.settings.sync_timeout))
    with open_repository(path) as repository:
        remove_archives(store, mirror.id, unless=repository.has)
        with store.db.writing() as connection:
            history.release(connection, mirror.id, tips)
            recorded = checksums.recorded_commits(connection, mirror.id)
            checksums.erase(connection, mirror.id, [c for c in recorded if not repository.has(c)])
            if erase_history:
                described = history.described_commits(connection, mirror.id)
                gone = [commit for commit in described if not repository.has(commit)]
                history.erase_commits(connection, mirror.id, gone)
    store.db.empty_write_ahead_log()
