"""Records a repository's size when it changes, so that no request has to walk its folder."""

from forge.base import disk
from forge.db import mirrors
from forge.store.folder import Store


def measure(store: Store, mirror_id: int) -> int:
    """Only its objects count: the rest is small, and is rewritten without anything being new."""
    objects = store.repository(mirror_id) / "objects"
    return sum(status.st_size for _, status in disk.files_in(objects))


def record(store: Store, mirror_id: int) -> None:
    size = measure(store, mirror_id)
    with store.db.writing() as connection:
        mirrors.set_repository_bytes(connection, mirror_id, size)
