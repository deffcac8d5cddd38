"""Checks a mirror's repository: its files, its objects, and that its rows describe it."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from pathlib import Path

from forge.base.errors import ForgeError
from forge.base.text import printable
from forge.db.engine import StorageError
from forge.git import integrity, maintenance, ref_files
from forge.git.process import Limits
from forge.git.repository import open_repository
from forge.mirror import index, refset
from forge.mirror.refset import Served
from forge.records.mirrors import Mirror
from forge.records.refs import Branch, SyncSummary, Tag
from forge.store.folder import Store

_REBUILD = "run `forge doctor --rebuild-index`"
_OR_GIVE_UP = f"; if that fails, restore a backup or, to give up the kept tips, {_REBUILD}"


class Depth(IntEnum):
    QUICK = 1  # sizes of files, tips, and refs against rows
    HASHES = 2  # also every byte of what cannot be made again
    FULL = 3  # also that no object is missing, each row's content, and the cache


def repository_problems(store: Store, mirror: Mirror, depth: Depth) -> Iterator[str]:
    """The caller holds the mirror's lock."""
    if mirror.last_success_at is None:
        return
    path, repair = store.repository(mirror.id), f"run `forge doctor --repair {mirror.name}`"
    if not (path / "HEAD").exists():
        yield f"{store.shown(path)} is missing; {repair}{_OR_GIVE_UP}"
        return
    if damaged := _damaged_files(path, depth):
        yield from (f"{store.shown(file)} is damaged; {repair}" for file in damaged)
        return
    try:
        maintenance.clear_leftovers(path)  # this also packs refs that were made by hand
        if problem := _object_or_row_problem(store, mirror, depth, repair):
            yield problem
    except StorageError:
        raise
    except ForgeError as error:
        yield f"{store.shown(path)} is damaged ({error}); {repair}{_OR_GIVE_UP}"


def _damaged_files(path: Path, depth: Depth) -> list[Path]:
    if depth is Depth.QUICK:
        damaged = [file for file in integrity.changed_packs(path) if file.exists()]
    else:
        damaged = integrity.damaged_files(path)
    if not ref_files.are_refs_readable(path):
        damaged.append(path / "packed-refs")
    if not ref_files.is_config_sound(path):
        damaged.append(path / "config")
    return damaged


def _object_or_row_problem(store: Store, mirror: Mirror, depth: Depth, repair: str) -> str | None:
    path, served = store.repository(mirror.id), refset.read_served(store, mirror.id)
    with open_repository(path) as repository:
        lost = {tip for tip in served.tips if not repository.has(tip)}
        expected = refset.with_kept(repository, served.all_refs, served.kept)
    if lost:
        what = "kept tips" if lost <= served.kept else "tips"
        problem = f"{what} are missing from {store.shown(path)}, such as {min(lost)}"
        return f"{problem}; {repair}{_OR_GIVE_UP}"
    # A pack that is gone is no fault in itself, since `git gc` replaces packs.
    if depth is Depth.FULL or integrity.changed_packs(path):
        integrity.require_whole(path, served.tips, Limits(store.settings.sync_timeout))
    if differing := {ref for ref, _ in ref_files.read_refs(path).items() ^ expected.items()}:
        example = printable(min(differing))
        return (
            f"{len(differing)} refs differ from the index, such as {example}; sync, or {_REBUILD}"
        )
    if mirror.default_branch not in (None, ref_files.read_head(path)):
        return f"{store.shown(path / 'HEAD')} names another branch than the index; sync"
    if depth is Depth.FULL and not _are_rows_right(store, mirror, served):
        return f"the index does not describe the commits rightly; {_REBUILD}"
    return None


def _are_rows_right(store: Store, mirror: Mirror, served: Served) -> bool:
    rows = index.Update(mirror.default_branch, served.branches, served.tags, [], SyncSummary(0))
    fresh = index.described_afresh(store, mirror, rows)
    default = fresh.branches.get(mirror.default_branch or "")
    totals = (len(fresh.branches), len(fresh.tags), default.shared if default else 0)
    return (
        totals == (mirror.branch_count, mirror.tag_count, mirror.default_commit_count)
        and _facts(fresh.branches) == _facts(served.branches)
        and _facts(fresh.tags) == _facts(served.tags)
    )


def _facts(rows: Mapping[str, Branch | Tag]) -> dict[str, tuple[object, ...]]:
    """The rows without `omits`, whose value depends on how many refs one sync had to look at."""
    return {
        name: row._replace(commit=row.commit._replace(omits=0)) if row.commit else row
        for name, row in rows.items()
    }
