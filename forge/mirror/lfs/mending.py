"""Fetches again the Git LFS objects whose files are missing or damaged."""

from forge.base.errors import SyncError
from forge.db import kept_files
from forge.mirror.lfs.source import fetch_objects
from forge.mirror.progress import Report
from forge.records.lfs import Pointer
from forge.records.mirrors import Mirror
from forge.store import keeping
from forge.store.folder import Store


def mend_objects(store: Store, mirror: Mirror, report: Report, *, with_hashes: bool) -> str | None:
    """Returns why one could not be had. The caller holds the lock, so none is forgotten meanwhile.

    The rows stay as they are, so a file can still be copied in from a backup.
    """
    with store.db.reading() as connection:
        holdings = kept_files.held_by(connection, mirror.id)
    broken = []
    for holding in holdings:
        pointer = Pointer(holding.sha256, holding.size)
        is_lfs_object = holding.holder == pointer.holder
        if is_lfs_object and keeping.fault_of(store, holding, with_hashes=with_hashes):
            broken.append(pointer)
    try:
        errors = [error for _, error in fetch_objects(store, mirror, broken, report) if error]
    except SyncError as error:
        return str(error)
    return str(errors[0]) if errors else None
