"""Which Git LFS objects a mirror refers to, and which it holds.

Anyone can commit a pointer to any id. So a mirror holds an object only once its own upstream has
given it, even if another mirror has the same file.
"""

import time
from collections.abc import Collection, Iterable

from forge.db import kept_files
from forge.db.engine import Connection
from forge.db.lfs import fetches
from forge.db.lfs import pointers as index
from forge.files.offers import Offers
from forge.records.lfs import LFS, LfsObject, LfsState, Pointer
from forge.store.folder import Store


def held_among(
    connection: Connection, mirror_id: int, pointers: Collection[Pointer]
) -> set[Pointer]:
    holdings = kept_files.held_for(connection, mirror_id, {each.holder for each in pointers})
    return {Pointer(each.sha256, each.size) for each in holdings}.intersection(pointers)


def referred_among(
    connection: Connection, mirror_id: int, oids: Iterable[str]
) -> dict[str, LfsObject]:
    """By id, those of the objects that any commit of this mirror refers to."""
    pointers = index.blobs_among(connection, mirror_id, oids)
    held = held_among(connection, mirror_id, pointers)
    pending = fetches.among(connection, mirror_id, pointers.keys() - held)
    now = time.time()

    def doubt(pointer: Pointer) -> tuple[bool, int, bool, int]:
        """Pointers to one id may state different sizes. The most believable sorts first."""
        fetch = pending.get(pointer)
        failures, is_wished = (fetch.failures, fetch.wished_at) if fetch else (0, None)
        return pointer not in held, failures, not is_wished, pointer.size

    sizes: dict[str, list[int]] = {}
    for pointer in sorted(pointers, key=doubt):
        sizes.setdefault(pointer.oid, []).append(pointer.size)
    causes = {pointer: each.cause for pointer, each in pending.items() if each.is_on_hold(now)}
    return {
        oid: LfsObject(stated[0], tuple(stated), causes.get(Pointer(oid, stated[0])))
        for oid, stated in sizes.items()
    }


def state_of(connection: Connection, mirror_id: int) -> LfsState:
    failed = fetches.latest_failure(connection, mirror_id)
    return LfsState(
        *kept_files.totals(connection, mirror_id, LFS),
        *fetches.counts(connection, mirror_id),
        cause=failed.cause if failed else None,
        error=failed.error if failed else None,
        index_error=index.index_error(connection, mirror_id),
    )


def offers(store: Store, mirror_id: int, pointer: Pointer) -> Offers:
    return store.files.offers(mirror_id, f"{pointer.holder} {pointer.size}")
