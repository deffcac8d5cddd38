"""Finds room on the data disk. The cache can be made again, so it gives way to all else."""

import shutil
from collections.abc import Callable
from typing import TypeVar

from forge.base.errors import Cause
from forge.mirror.progress import as_sync_error
from forge.store.folder import Store

LEAST_FREE_BYTES = 16 * 2**20  # left to the database

T = TypeVar("T")


def free_bytes(store: Store) -> int:
    """On the disk of the kept files."""
    return shutil.disk_usage(store.files.folder).free


def make_room(store: Store, size: int) -> bool:
    """Tells whether a kept file of this size now fits."""
    store.cache.space.make_room_on_disk(size)
    return free_bytes(store) - size >= LEAST_FREE_BYTES


def with_room(store: Store, run: Callable[[], T]) -> T:
    """If `run` fills the disk, empties a cache that is on the same disk and runs it once more."""
    store.cache.space.make_room_on_disk()
    try:
        return run()
    except Exception as error:
        if as_sync_error(error).cause is not Cause.DISK_FULL:
            raise
        if not store.cache.space.empty_if_on_disk_of(store.settings.data_dir):
            raise
    return run()
