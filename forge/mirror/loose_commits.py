"""Commits that a pin or a parent with submodules needs, although no branch or tag leads to them."""

import time
from collections.abc import Collection
from pathlib import Path

from forge.base.errors import SyncError
from forge.db import forgotten, history, mirrors, pins
from forge.db.engine import Connection
from forge.db.submodules import queries as submodules
from forge.git import maintenance, ref_files, walks
from forge.git.process import Limits
from forge.git.remote import BrokenTipError, Remote
from forge.git.repository import open_repository
from forge.git.transport import Login
from forge.mirror import fetching, logins, refset
from forge.records.addresses import split_address
from forge.records.mirrors import Mirror
from forge.store import sizes
from forge.store.folder import Store

_UNADVERTISED = "unadvertised object"  # in what git says


def keep_as_tips(store: Store, mirror: Mirror, commit_ids: Collection[str]) -> None:
    """Publishes the served refs with these beside them. The caller holds the mirror's lock."""
    with store.db.writing() as connection:
        history.keep(connection, mirror.id, commit_ids, int(time.time()))
    # A sync may have changed the default branch since `mirror` was read.
    with store.db.reading() as connection:
        default_branch = (mirrors.find(connection, mirror.name) or mirror).default_branch
    served = refset.read_served(store, mirror.id)
    refset.publish(store, mirror.id, served, served.all_refs, default_branch)


def present(store: Store, mirror: Mirror, commit_ids: Collection[str]) -> set[str]:
    """Those that the repository has. A declared mirror may have no repository yet."""
    path = store.repository(mirror.id)
    if not (commit_ids and (path / "HEAD").exists()):
        return set()
    with open_repository(path) as repository:
        return set(filter(repository.is_commit, commit_ids))


def destroyed_among(store: Store, mirror: Mirror, commit_ids: Collection[str]) -> set[str]:
    """Those that `forge forget` has destroyed, unless a sync has brought them back."""
    with store.db.reading() as connection:
        destroyed = forgotten.among(connection, mirror.id, commit_ids)
    return destroyed - present(store, mirror, destroyed)


def needed(connection: Connection, mirror_id: int) -> set[str]:
    """The mirror's commits that its pins, or the submodules of other mirrors, refer to."""
    return pins.commit_ids(connection, mirror_id) | submodules.needed_in(connection, mirror_id)


def needed_beyond(store: Store, mirror: Mirror, tips: Collection[str]) -> set[str]:
    """The needed commits that the repository has, but would lose if it had only these tips."""
    with store.db.reading() as connection:
        wanted = needed(connection, mirror.id)
    return _unreached(store, mirror, present(store, mirror, wanted), tips)


def keep_if_unreached(store: Store, mirror: Mirror, commit_ids: set[str]) -> None:
    """The repository has these commits, and the caller holds the mirror's lock."""
    tips = set(ref_files.read_refs(store.repository(mirror.id)).values())
    if loose := _unreached(store, mirror, commit_ids - tips, tips):
        keep_as_tips(store, mirror, loose)


def _unreached(
    store: Store, mirror: Mirror, commit_ids: Collection[str], tips: Collection[str]
) -> set[str]:
    limits = Limits(store.settings.sync_timeout)
    return maintenance.unreached(store.repository(mirror.id), commit_ids, tips, limits)


def fetch_by_id(store: Store, mirror: Mirror, commit_ids: Collection[str], limits: Limits) -> None:
    """Keeps those that the upstream has, and then raises any failure. The caller holds the lock.

    They land in a scratch repository first, so that nothing else comes with them: neither a branch
    that the mirror's filter leaves out, nor a commit that `forge forget` has destroyed.
    """
    path = store.repository(mirror.id)
    if not (missing := set(commit_ids) - present(store, mirror, commit_ids)):
        return
    remote = Remote(mirror.options.upstream, logins.upstream_login(store, mirror), limits)
    maintenance.clear_leftovers(path)
    ref_files.create_repository(path)
    with maintenance.scratch_repository(path) as scratch:
        failure = _fetch_all_possible(remote, scratch, missing)
        with open_repository(scratch) as repository:
            arrived = set(filter(repository.is_commit, missing))
        arrived -= _refuse_forgotten(store, mirror, scratch, arrived)
        if arrived:
            Remote(split_address(str(scratch)), Login(), limits).fetch(path, arrived)
            keep_as_tips(store, mirror, arrived)
            sizes.record(store, mirror.id)
    if failure:
        raise failure


def _fetch_all_possible(remote: Remote, scratch: Path, commit_ids: set[str]) -> SyncError | None:
    """GitHub and GitLab send any commit by its id. Other hosts send only what their refs reach."""

    def blames_a_commit(error: SyncError) -> bool:
        return isinstance(error, BrokenTipError) and _UNADVERTISED not in str(error)

    fetcher = fetching.Fetcher(scratch, remote, fetching.MOST_FAILED_FETCHES, blames_a_commit)
    failure = fetcher.bring(commit_ids)
    if failure and _UNADVERTISED in str(failure):
        listing = remote.list_refs(with_pulls=True)
        fetching.fetch_tips(remote, scratch, {*listing.refs.values(), *listing.pulls.values()})
        with open_repository(scratch) as repository:
            return None if all(map(repository.has, commit_ids)) else failure
    return failure


def _refuse_forgotten(
    store: Store, mirror: Mirror, scratch: Path, commit_ids: set[str]
) -> set[str]:
    """Those with a destroyed commit in their history, which from now on count as forgotten too."""
    with store.db.reading() as connection:
        if not forgotten.has_any(connection, mirror.id):
            return set()
    refused, limits = set(), Limits(store.settings.sync_timeout)
    for commit_id in commit_ids:
        ancestry = walks.log(scratch, walks.LogQuery([commit_id]), 0, -1, limits)
        if destroyed_among(store, mirror, ancestry):
            refused.add(commit_id)
    with store.db.writing() as connection:
        forgotten.add(connection, mirror.id, refused)
    return refused
