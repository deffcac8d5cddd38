"""Checks a mirror's repository against its rows, and rebuilds the rows."""

import time
from collections.abc import Mapping

from forge.base.errors import ForgeError
from forge.base.text import printable
from forge.db import checksums
from forge.git import maintenance, ref_files
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror import index
from forge.mirror.forget import erase_traces
from forge.mirror.selection import under
from forge.records.mirrors import Mirror
from forge.records.pulls import PULL_REFS
from forge.records.refs import HEADS, KEPT, Branch, SyncSummary, Tag
from forge.store.folder import Store

_REBUILD = "run `forge doctor --rebuild-index`"


def find_problems(store: Store, mirror: Mirror) -> list[str]:
    """What is wrong, each with its remedy. The caller holds the mirror's lock."""
    if mirror.last_success_at is None:
        return []
    with store.db.reading() as connection:
        problems = [
            f"{printable(changed.file_name)} was first served with SHA-256 {changed.first_sha256}, "
            f"but was rebuilt as {changed.sha256}"
            for changed in checksums.changed(connection, mirror.id)
        ]
    try:
        maintenance.clear_leftovers(store.repository(mirror.id))  # which packs refs made by hand
        maintenance.check_objects(store.repository(mirror.id), Limits(store.settings.sync_timeout))
        return problems + _index_problems(store, mirror)
    except ForgeError as error:
        return [*problems, f"the repository is damaged ({error}); {_restore(store, mirror)}"]


def _restore(store: Store, mirror: Mirror) -> str:
    path = store.repository(mirror.id)
    return f"restore {path} from a backup, or delete it and sync, which loses the kept tips"


def _index_problems(store: Store, mirror: Mirror) -> list[str]:
    path, served = store.repository(mirror.id), index.read_served(store, mirror)
    on_disk = ref_files.read_refs(path)
    with open_repository(path) as repository:
        lost = sorted(tip for tip in served.kept if not repository.has(tip))
        expected = index.with_kept(repository, served.refs | served.pull_refs, served.kept)
    if lost:
        remedy = f"restore a backup or, to give them up, {_REBUILD}"
        return [f"kept tips are missing, such as {lost[0]}; {remedy}"]
    if differing := sorted({ref for ref, _ in on_disk.items() ^ expected.items()}):
        example = printable(differing[0])
        return [
            f"{len(differing)} refs differ from the index, such as {example}; sync, or {_REBUILD}"
        ]
    unchanged = index.Update(
        mirror.default_branch, served.branches, served.tags, set(), [], SyncSummary(0)
    )
    fresh = index.described_afresh(store, mirror, unchanged)
    branches, tags = fresh.branches, fresh.tags
    rows = [_facts(each) for each in (branches, tags, served.branches, served.tags)]
    default = branches.get(mirror.default_branch or "")
    totals = (len(branches), len(tags), default.shared if default else 0)
    recorded = (mirror.branch_count, mirror.tag_count, mirror.default_commit_count)
    if rows[:2] != rows[2:] or totals != recorded:
        return [f"the index does not describe the commits rightly; {_REBUILD}"]
    return []


def _facts(rows: Mapping[str, Branch | Tag]) -> dict[str, tuple[object, ...]]:
    """Less the omissions, where the result depends on how many refs one sync had to look at."""
    return {
        name: row._replace(commit=row.commit._replace(omits=0)) if row.commit else row
        for name, row in rows.items()
    }


def rebuild_index(store: Store, mirror: Mirror) -> None:
    """Makes the rows describe the repository's refs, without the upstream."""
    if mirror.last_success_at is None:
        return
    path, served = store.repository(mirror.id), index.read_served(store, mirror)
    maintenance.clear_leftovers(path)
    on_disk = ref_files.read_refs(path)
    # If the refs are gone altogether, the rows are the better witness.
    refs = {ref: tip for ref, tip in on_disk.items() if not ref.startswith((KEPT, *PULL_REFS))}
    refs = refs or served.refs
    candidates = (ref_files.read_head(path), mirror.default_branch, *sorted(under(refs, HEADS)))
    default = next((name for name in candidates if f"{HEADS}{name}" in refs), None)
    update = index.move_repository(store, mirror, served, refs, default, int(time.time()))
    update = index.described_afresh(store, mirror, update)
    with store.db.writing() as connection:
        index.write_rows(connection, mirror, served, update)
    erase_traces(store, mirror, set())
