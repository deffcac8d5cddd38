"""What an imported mirror has in place of a sync: its repository is made to agree with its rows.

An import takes effect in one transaction, which also makes a sync due. So if the import is killed
after that, cron or the server finishes it. No upstream is asked.
"""

import time
from pathlib import Path

from forge.db import checksums, forgotten, history, mirrors, pins
from forge.db.exports import receipts
from forge.db.exports.kinds import KEPT_TIP, PULL
from forge.db.pulls import heads as pull_heads
from forge.git import maintenance, ref_files, shallow
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror import bitmaps, forget, loose_commits, refset
from forge.mirror.submodules import timetable as submodule_work
from forge.records.exports import Inventory, key_hash, unpacked
from forge.records.mirrors import Mirror
from forge.records.refs import KEPT
from forge.store import keeping, sizes
from forge.store.folder import Store


def settle(store: Store, mirror: Mirror) -> None:
    """The caller holds the mirror's lock."""
    path = store.repository(mirror.id)
    maintenance.clear_leftovers(path)
    publish_rows(store, mirror)
    forget.finish_if_cut_off(store, mirror)
    with store.db.reading() as connection:
        receipt = receipts.of(connection, mirror.id)
    if receipt and receipt.may_hold_forgotten:
        _forget_likewise(store, mirror, unpacked(receipt.inventory))
        _erase_what_was_made_since(store, mirror)
    forget.expire_tips(store, mirror, int(time.time()))
    keeping.sweep(store, mirror.id)
    maintenance.merge_packs(path, _limits(store))
    size = sizes.measure(store, mirror.id)
    with store.db.writing() as connection:
        mirrors.set_repository_bytes(connection, mirror.id, size)
        receipts.amend(connection, mirror.id, may_hold_forgotten=False)
        submodule_work.note_new_tips(connection, mirror)
        mirrors.record_settled(connection, mirror)
    bitmaps.request_if_wanted(store, mirror)


def publish_rows(store: Store, mirror: Mirror) -> None:
    """Moves the refs to what the rows say. An old tip to which none of them leads is kept."""
    path, served = store.repository(mirror.id), refset.read_served(store, mirror.id)
    shallow.uncover_history(path, _limits(store))
    on_disk = {tip for ref, tip in ref_files.read_refs(path).items() if not ref.startswith(KEPT)}
    left = on_disk - served.tips
    reached = left - maintenance.unreached(path, left, served.tips, _limits(store))
    refset.publish(
        store, mirror.id, served, served.all_refs, mirror.default_branch, released=reached
    )


def _limits(store: Store) -> Limits:
    return Limits(store.settings.sync_timeout)


def forgotten_but_held(store: Store, mirror: Mirror) -> set[str]:
    """The commits and tag objects that either site has forgotten, and the repository still has."""
    everything = maintenance.commits_and_tags(store.repository(mirror.id), _limits(store))
    with store.db.reading() as connection:  # an export has only hashes of the ids
        return forgotten.among(connection, mirror.id, everything)


def _forget_likewise(store: Store, mirror: Mirror, inventory: Inventory) -> None:
    """Destroys what either site has forgotten, unless the other site's refs lead to it again."""
    path, named = store.repository(mirror.id), forgotten_but_held(store, mirror)
    with store.db.reading() as connection:
        heads = pull_heads.every(connection, mirror.id)
    served = refset.read_served(store, mirror.id)
    theirs = set(served.refs.values())
    theirs |= {tip for tip in served.kept if key_hash(KEPT_TIP, [tip]) in inventory}
    theirs |= {head.commit_id for n, head in heads.items() if key_hash(PULL, [n]) in inventory}
    doomed = maintenance.unreached(path, named - theirs, theirs, _limits(store))
    for object_id in _roots(path, doomed, served.kept):
        with open_repository(path) as repository:
            is_left = repository.has(object_id)
        if is_left:
            forget.forget(store, mirror, object_id, int(time.time()))


def _roots(path: Path, doomed: set[str], kept: set[str]) -> list[str]:
    """A commit takes its descendants with it. A tag object can be named only as a kept tip."""
    with open_repository(path) as repository:
        commits = set(filter(repository.is_commit, doomed))
        roots = [c for c in commits if commits.isdisjoint(repository.full_commit(c).parents)]
        tags = [t for t in (doomed - commits) & kept if repository.is_commit(repository.peel(t))]
    return [*sorted(roots), *sorted(tags)]


def _erase_what_was_made_since(store: Store, mirror: Mirror) -> None:
    """The other site may go on pinning and archiving a commit that only this one has forgotten."""
    with store.db.reading() as connection:
        named = pins.commit_ids(connection, mirror.id)
        named |= checksums.recorded_commits(connection, mirror.id)
        named |= history.described_commits(connection, mirror.id)
        named = forgotten.among(connection, mirror.id, named)
    if not (gone := named - loose_commits.present(store, mirror, named)):
        return
    with store.db.writing() as connection:
        every = pins.every(connection, mirror.id)
        pins.lift(
            connection, mirror.id, [pin for pin in every if gone.intersection(pin.commit_ids)]
        )
    forget.erase_traces(store, mirror, set())
