"""Makes a mirror's rows describe its repository again, without the upstream."""

import time

from forge.git import maintenance, ref_files
from forge.git.process import Limits
from forge.mirror import forget, index, refset, repair
from forge.mirror.selection import under
from forge.records.mirrors import Mirror
from forge.records.pulls import PULL_REFS
from forge.records.refs import HEADS, KEPT
from forge.store.folder import Store


def rebuild_index(store: Store, mirror: Mirror) -> set[str]:
    """Gives up the kept tips that lack objects, and returns them. The caller holds the lock."""
    if mirror.last_success_at is None:
        return set()
    path, served = store.repository(mirror.id), refset.read_served(store, mirror.id)
    maintenance.clear_leftovers(path)
    on_disk = ref_files.read_refs(path)
    refs = {ref: tip for ref, tip in on_disk.items() if not ref.startswith((KEPT, *PULL_REFS))}
    if not (refs and ref_files.are_refs_readable(path)):  # then the rows are all that we have
        refs = served.refs
    candidates = (ref_files.read_head(path), mirror.default_branch, *sorted(under(refs, HEADS)))
    default = next((name for name in candidates if f"{HEADS}{name}" in refs), None)
    update = index.move_repository(store, mirror, served, refs, default, int(time.time()))
    update = index.described_afresh(store, mirror, update)
    with store.db.writing() as connection:
        index.write_rows(connection, mirror, served, update)

    served = refset.read_served(store, mirror.id)
    only_kept = served.kept - set(served.all_refs.values())
    broken = repair.broken_tips(path, only_kept, Limits(store.settings.sync_timeout))
    refset.publish(store, mirror.id, served, served.all_refs, default, released=broken)
    forget.erase_traces(store, mirror, broken)
    return broken
