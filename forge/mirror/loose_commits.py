"""Commits that a pin needs, although no branch or tag leads to them."""

import time
from collections.abc import Collection

from forge.db import history, mirrors, pins
from forge.git import maintenance
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror import refset
from forge.records.mirrors import Mirror
from forge.store.folder import Store


def keep_as_tips(store: Store, mirror: Mirror, commit_ids: Collection[str]) -> None:
    """Publishes the served refs with these beside them. The caller holds the mirror's lock."""
    with store.db.writing() as connection:
        history.keep(connection, mirror.id, commit_ids, int(time.time()))
    # A sync may have changed the default branch since `mirror` was read.
    with store.db.reading() as connection:
        default_branch = (mirrors.find(connection, mirror.name) or mirror).default_branch
    served = refset.read_served(store, mirror.id)
    refset.publish(store, mirror.id, served, served.all_refs, default_branch)


def pinned_beyond(store: Store, mirror: Mirror, tips: Collection[str]) -> set[str]:
    """The pinned commits that the repository has, but would lose if it had only these tips."""
    with store.db.reading() as connection:
        pinned = pins.commit_ids(connection, mirror.id)
    if not pinned:
        return set()
    path = store.repository(mirror.id)
    with open_repository(path) as repository:
        present = set(filter(repository.is_commit, pinned))
    return maintenance.unreached(path, present, tips, Limits(store.settings.sync_timeout))
