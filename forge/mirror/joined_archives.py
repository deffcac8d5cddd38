"""Removes a forgotten commit from the archives of other mirrors, which hold it as a submodule."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import filterfalse

from forge.base.errors import ForgeError
from forge.base.locks import locked_if_free
from forge.cache import sweeping
from forge.db import archive_parts, checksums, forgotten, generations, mirrors
from forge.db.engine import Connection
from forge.git.repository import open_repository
from forge.mirror import loose_commits
from forge.records.mirrors import Mirror
from forge.store import keeping
from forge.store.folder import Store

_PAUSE_SECONDS = 0.2


def erase_from_parents(store: Store, mirror: Mirror) -> None:
    """The caller holds the mirror's lock, and the commits are gone from its repository."""
    with open_repository(store.repository(mirror.id)) as repository, store.db.writing() as rows:
        destroyed = forgotten.among(rows, mirror.id, archive_parts.commit_ids(rows))
        gone = set(filterfalse(repository.has, destroyed))
        if mirror.is_imported:  # an export can call any commit forgotten, even another mirror's
            gone = _in_no_mirror(store, rows, gone)
        parents = archive_parts.archives_with(rows, gone)
        for parent_id, keys in parents.items():
            checksums.erase_keys(rows, parent_id, keys)
            generations.advance(rows, parent_id)
    for parent_id, keys in parents.items():
        sweeping.remove_mirror(store.cache, parent_id)
        with nullcontext() if parent_id == mirror.id else _holding(store, parent_id):
            keeping.sweep(store, parent_id)
        with store.db.writing() as rows:  # last, so that a run after a kill finds the parent again
            archive_parts.erase(rows, parent_id, keys)


def _in_no_mirror(store: Store, connection: Connection, commit_ids: set[str]) -> set[str]:
    for mirror in mirrors.every(connection) if commit_ids else ():
        commit_ids = commit_ids - loose_commits.present(store, mirror, commit_ids)
    return commit_ids


@contextmanager
def _holding(store: Store, mirror_id: int) -> Iterator[None]:
    """Holds a parent's lock. The wait is limited, as two mirrors may be each other's submodules."""
    deadline = time.monotonic() + store.settings.sync_timeout
    while True:
        with store.db.reading() as connection:
            name = next(iter(mirrors.names(connection, mirror_id)), "")
        with locked_if_free(store.lock(name)) as is_ours:
            if is_ours:
                yield
                return
        if time.monotonic() > deadline:
            raise ForgeError(f"{name} holds the commit in an archive, and is busy; try again")
        time.sleep(_PAUSE_SECONDS)
