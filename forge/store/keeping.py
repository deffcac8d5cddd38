"""Adds and removes kept files, in step with the rows that say who holds them.

A file is put in place or deleted only inside a write transaction. Writers take turns on both
engines, so no file is deleted just as another mirror comes to hold it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forge.base import disk
from forge.base.errors import NotFoundError
from forge.base.text import printable
from forge.db import generations, kept_files
from forge.db.engine import Connection
from forge.files.draft import Draft
from forge.records.files import Holding
from forge.records.lfs import LFS
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_OTHER_CURES = {"pin": ", or pin it again", LFS: ", or run `forge doctor --repair`"}


@contextmanager
def keep(
    store: Store, mirror: Mirror, draft: Draft, holder: str, name: str
) -> Iterator[Connection]:
    """Gives the transaction for the holder's own rows. If the block raises, nothing is kept."""
    holding = Holding(holder, draft.sha256, draft.size, name)
    os.fsync(draft.file.fileno())
    with _writing_for(store, mirror) as connection:
        kept_files.announce(connection, mirror.id, holding)
    with _writing_for(store, mirror) as connection:
        yield connection
        store.files.publish(draft)
        kept_files.hold(connection, mirror.id, holding)


@contextmanager
def _writing_for(store: Store, mirror: Mirror) -> Iterator[Connection]:
    with store.db.writing() as connection:
        if generations.current(connection, mirror.id) is None:
            raise NotFoundError("mirror", mirror.name)
        yield connection


def sweep(store: Store, mirror_id: int) -> None:
    """Deletes the files that a mirror has let go of with `kept_files.release`, unless shared.

    The caller holds the mirror's lock, so that no backup of it is under way.
    """
    with store.db.writing() as connection:
        for sha256 in kept_files.take_released(connection, mirror_id):
            store.files.path(sha256).unlink(missing_ok=True)


def problems(store: Store, mirror_id: int, *, with_hashes: bool) -> Iterator[str]:
    with store.db.reading() as connection:
        holdings = kept_files.held_by(connection, mirror_id)
    for holding in holdings:
        if fault := fault_of(store, holding, with_hashes=with_hashes):
            path = store.shown(store.files.path(holding.sha256))
            kind = holding.holder.partition(":")[0]
            cure = f"restore it from a backup{_OTHER_CURES.get(kind, '')}"
            yield f"{path}, which is {printable(holding.name)}, is {fault}; {cure}"


def fault_of(store: Store, holding: Holding, *, with_hashes: bool) -> str | None:
    if not (status := disk.status_of(store.files.path(holding.sha256))):
        return "missing"
    if status.st_size != holding.size or (with_hashes and not is_whole(store, holding.sha256)):
        return "damaged"
    return None


def is_whole(store: Store, sha256: str) -> bool:
    """Whether the file is there and matches its hash, which opening it checks."""
    if content := store.files.open(sha256):
        content.close()
    return content is not None


def orphans(store: Store) -> list[Path]:
    """Files of which the database knows nothing, as after its loss. Nothing deletes these."""
    found = list(store.files.every())  # first, since a row is written before its file
    with store.db.reading() as connection:
        known = kept_files.known_among(connection, [printable(path.name) for path in found])
    return [path for path in found if path.name not in known and disk.status_of(path)]
