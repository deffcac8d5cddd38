"""Chooses the Git LFS objects that are fetched before anyone asks."""

import hashlib
import time

from forge.db import branches, tags
from forge.db.engine import Connection
from forge.db.lfs import fetches, pointers
from forge.git.pointer_search import blobs_in_trees
from forge.git.process import Limits
from forge.mirror import loose_commits
from forge.records.mirrors import Mirror
from forge.store.folder import Store

_NICENESS = 10
_FAILED_WISHES_SHOW_FOR = 86400


def plan_ahead(store: Store, mirror: Mirror) -> None:
    """No lock is held, so the pointers are looked up again in the transaction that plans them."""
    with store.db.reading() as connection:
        tips = _tips(connection, mirror)
        basis = f"{pointers.count(connection, mirror.id)} {' '.join(sorted(tips))}"
        digest = hashlib.sha256(basis.encode()).hexdigest()
        is_planned = digest == pointers.plan_digest(connection, mirror.id)
        sought = set() if is_planned else pointers.blob_ids(connection, mirror.id, unless_held=True)
    limits = Limits(store.settings.sync_timeout, niceness=_NICENESS)
    path = store.repository(mirror.id)
    found = blobs_in_trees(path, tips, sought, limits) if sought and tips else set()
    now = int(time.time())
    with store.db.writing() as connection:
        fetches.drop_failed_wishes(connection, mirror.id, now - _FAILED_WISHES_SHOW_FOR)
        if not is_planned:
            wanted = set(pointers.by_blob(connection, mirror.id, found).values())
            fetches.plan_ahead(connection, mirror.id, wanted, now)
            pointers.set_plan_digest(connection, mirror.id, digest)


def _tips(connection: Connection, mirror: Mirror) -> set[str]:
    if mirror.is_imported:
        return set()
    needed = loose_commits.needed(connection, mirror.id)
    if mirror.is_on_demand:  # it gets only what is asked for
        return needed
    return needed | {
        *(branch.commit.id for branch in branches.by_name(connection, mirror.id).values()),
        *(tag.object_id for tag in tags.by_name(connection, mirror.id).values()),
    }
