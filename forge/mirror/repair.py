"""Mends a damaged repository from its upstream, and saves what only the repository had."""

from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from forge.base.errors import ForgeError, SyncError
from forge.git import integrity, maintenance, ref_files, salvage
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror import refset
from forge.records.mirrors import Mirror
from forge.store.folder import Store

FetchInto = Callable[[Path, Collection[str]], object]


def looks_damaged(path: Path) -> bool:
    """Quick: it finds files that are lost or cut, but not bytes that have changed."""
    if integrity.changed_packs(path) or not ref_files.are_refs_readable(path):
        return True
    try:
        return bool(_missing(path, set(ref_files.read_refs(path).values())))
    except ForgeError:
        return True


def repair(store: Store, mirror: Mirror, upstream_tips: set[str], fetch: FetchInto) -> None:
    """No sound ref or object is removed at any step. The caller holds the mirror's lock."""
    path, limits = store.repository(mirror.id), Limits(store.settings.sync_timeout)
    served = refset.read_served(store, mirror.id)
    on_disk = set(ref_files.read_refs(path).values())
    damaged = salvage.rebuild_derived_files(path, limits)
    if damaged or not integrity.is_whole(path, on_disk, limits):
        _fetch_afresh(path, upstream_tips, fetch)
        salvage.replace_damaged(path, limits)
        # Hosts keep a commit for a while after its branch has gone, and give it out by its id.
        if broken := broken_tips(path, (on_disk | served.tips) - upstream_tips, limits):
            with suppress(SyncError):
                _fetch_afresh(path, broken, fetch)
            maintenance.clear_leftovers(path)
    lost = _missing(path, on_disk | served.tips)
    # The rows go on naming the lost tips, so that `forge doctor` reports them.
    refset.publish(store, mirror.id, served, served.all_refs, mirror.default_branch, released=lost)
    maintenance.extend_commit_graph(path, set(ref_files.read_refs(path).values()), limits)
    integrity.note_packs(path)


def _fetch_afresh(path: Path, tips: Collection[str], fetch: FetchInto) -> None:
    """Git does not fetch what its refs lead to, even if that is lost. An empty repository does."""
    fresh = path / maintenance.SEED_FOLDER
    ref_files.create_repository(fresh)
    fetch(fresh, tips)
    maintenance.adopt_objects(path, fresh)


def broken_tips(path: Path, tips: set[str], limits: Limits) -> set[str]:
    """Those that are missing, or lead to something that is."""
    missing = _missing(path, tips)
    return missing | integrity.broken_tips(path, tips - missing, limits)


def _missing(path: Path, object_ids: set[str]) -> set[str]:
    with open_repository(path) as repository:
        return set(filterfalse(repository.has, object_ids))
