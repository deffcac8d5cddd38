"""Keeps the index of a mirror's Git LFS pointers. The caller holds the mirror's lock."""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from itertools import filterfalse

from forge.base.errors import TooLargeError
from forge.db import kept_files
from forge.db.engine import Connection, StorageError
from forge.db.lfs import fetches, jobs, pointers
from forge.db.rows import batches
from forge.git import ref_files, shallow
from forge.git.pointer_search import new_pointers
from forge.git.process import Limits
from forge.mirror.progress import as_sync_error
from forge.records.mirrors import Mirror
from forge.records.refs import HEADS, TAGS
from forge.store.folder import Store
from forge.store.lfs import held_among

MAX_POINTERS = 1_000_000

_POINTERS_A_WRITE = 5000


def catch_up(store: Store, mirror: Mirror) -> None:
    """For when `--lfs` has been turned on, or the last search failed. It needs no upstream."""
    if mirror.options.lfs and mirror.last_success_at:
        with store.db.reading() as connection:
            is_indexed = pointers.is_indexed(connection, mirror.id)
            if is_indexed and not pointers.index_error(connection, mirror.id):
                return
        cover(store, mirror.id, ref_files.read_refs(store.repository(mirror.id)))


def cover(store: Store, mirror_id: int, refs: Mapping[str, str]) -> None:
    """Indexes what is new in these, which are all of the refs. A failure is only recorded."""
    with store.db.reading() as connection:
        if not pointers.is_on(connection, mirror_id):
            return
        searched = pointers.tips(connection, mirror_id)
    own = {tip for ref, tip in refs.items() if ref.startswith((HEADS, TAGS))}
    every, error = set(refs.values()), None
    try:
        _search(store, mirror_id, own - searched, searched, MAX_POINTERS)
        # Anyone can open a pull request, which must not use up the room of branches and tags.
        _search(store, mirror_id, every - own - searched, searched | own, MAX_POINTERS // 2)
    except Exception as failure:
        error = f"cannot index all pointers: {as_sync_error(failure)}"
    with suppress(StorageError), store.db.writing() as connection:
        pointers.record_indexing(connection, mirror_id, error)
        pointers.drop_tips(connection, mirror_id, () if error else searched - every)


def _search(
    store: Store, mirror_id: int, tips: set[str], searched: Collection[str], most: int
) -> None:
    """The tips are noted last, so a search that is killed is made again."""
    if not tips:
        return
    path, limits = store.repository(mirror_id), Limits(store.settings.sync_timeout)
    with closing(new_pointers(path, tips, searched, limits)) as found:
        for batch in map(dict, batches(found, _POINTERS_A_WRITE)):
            with store.db.writing() as connection:
                known = pointers.by_blob(connection, mirror_id, batch)
                new = {blob_id: batch[blob_id] for blob_id in batch.keys() - known}
                if new and pointers.count(connection, mirror_id) + len(new) > most:
                    raise TooLargeError(f"there are more than {most:,}")
                pointers.add(connection, mirror_id, new)
    if not shallow.boundary(path):  # else these tips may yet gain history
        with store.db.writing() as connection:
            pointers.add_tips(connection, mirror_id, tips)


def erase_unless(connection: Connection, mirror_id: int, still_has: Callable[[str], bool]) -> None:
    """Lets go of the objects whose pointers the repository no longer has, with `--no-lfs` too."""
    gone = set(filterfalse(still_has, pointers.blob_ids(connection, mirror_id)))
    unreferred = pointers.erase(connection, mirror_id, gone)
    held = held_among(connection, mirror_id, unreferred)
    kept_files.release(connection, mirror_id, [pointer.holder for pointer in held])
    fetches.drop(connection, mirror_id, unreferred)
    oids = {pointer.oid for pointer in unreferred}
    in_use = {pointer.oid for pointer in pointers.blobs_among(connection, mirror_id, oids)}
    jobs.drop(connection, mirror_id, oids - in_use)
    # A pointer that damage took may come back with a repair, behind a tip that was searched.
    tips = pointers.tips(connection, mirror_id)
    pointers.drop_tips(connection, mirror_id, tips if gone else filterfalse(still_has, tips))
    pointers.set_plan_digest(connection, mirror_id, None)
