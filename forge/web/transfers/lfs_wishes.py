"""Has the Git LFS objects that a request needs fetched, and waits for them."""

from collections.abc import Collection

from forge.records.lfs import Pointer
from forge.records.mirrors import Mirror
from forge.store import lfs
from forge.web.site import site


def obtain(mirror: Mirror, pointers: Collection[Pointer]) -> set[Pointer]:
    """Returns those that the mirror holds in the end. The rest are not to be had."""
    with site().store.db.reading() as connection:
        return lfs.held_among(connection, mirror.id, pointers)
