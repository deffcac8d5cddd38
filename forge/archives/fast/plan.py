"""Works out what a snapshot of one commit lacks for the archive of another."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from forge.archives.fast.pieces import PIECE_BYTES
from forge.archives.fast.snapshots import Snapshot
from forge.base.text import from_bytes
from forge.git import differences
from forge.git.archive import Source
from forge.git.differences import Difference, name_in_archive
from forge.git.repository import Repository, open_repository
from forge.git.survey import WORK_OF_A_PATH
from forge.git.trees import kind_of, list_folder_at


@dataclass(frozen=True)
class Plan:
    """Names are those of pieces, so a folder's and a submodule's end in a slash."""

    snapshot: Snapshot
    wanted: dict[bytes, Difference]  # the files, links and submodules to ask git for
    stale: frozenset[bytes]  # not to be taken from the snapshot: the wanted, and any that are gone
    doubtful: frozenset[bytes]  # folders that are in the archive only if something in them is
    work: int  # that a newer snapshot would save
    has_large_file: bool


def plan_for(source: Source, snapshot: Snapshot) -> Plan | None:
    """None if the snapshot is of no use."""
    path, commit_id, limits = source.repository, source.commit_id, source.limits
    with open_repository(path) as repository:
        if repository.find_commit(snapshot.commit_id) is None:
            return None
        if (changed := differences.between(path, snapshot.commit_id, commit_id, limits)) is None:
            return None
        if (reattributed := _with_other_attributes(source, snapshot, changed)) is None:
            return None
        if (substituted := _substituted(source)) is None:
            return None
        new = _by_name(each for each in (*reattributed, *changed) if _is_leaf(each.mode))
        sizes = [repository.size(each.id) for name, each in new.items() if not name.endswith(b"/")]
        wanted = new | _by_name(substituted)
        old = {name_in_archive(x.path, x.old_mode) for x in changed if _is_leaf(x.old_mode)}
        gone = (old | _by_name(reattributed).keys()) - wanted.keys()
        doubtful = (
            folder
            for folder in folders_of(gone) - wanted.keys()
            if not _holds_a_leaf(repository, commit_id, folder)
        )
        return Plan(
            snapshot,
            wanted,
            stale=frozenset({*wanted, *gone}),
            doubtful=frozenset(doubtful),
            work=sum(sizes) + WORK_OF_A_PATH * len(new),
            has_large_file=max(sizes, default=0) > PIECE_BYTES,
        )


def _substituted(source: Source) -> list[Difference] | None:
    if not source.survey.substitutes:
        return []
    return differences.substituted(source.repository, source.commit_id, source.limits)


def _with_other_attributes(
    source: Source, snapshot: Snapshot, changed: list[Difference]
) -> list[Difference] | None:
    """The paths that changed `.gitattributes` files affect. None if git cannot tell."""
    files = [each.path for each in changed if _is_attributes(each.path)]
    if not files:
        return []
    folder = posixpath.commonpath([posixpath.dirname(each) for each in files])
    return differences.with_other_attributes(
        source.repository, snapshot.commit_id, source.commit_id, folder, source.limits
    )


def folders_of(names: Iterable[bytes]) -> set[bytes]:
    """Every folder above these names, with its slash."""
    folders: set[bytes] = set()
    for name in names:
        slash = name.rfind(b"/", 0, -1)
        while slash > 0 and name[: slash + 1] not in folders:
            folders.add(name[: slash + 1])
            slash = name.rfind(b"/", 0, slash)
    return folders


def _is_attributes(path: bytes) -> bool:
    return path.rpartition(b"/")[2] == b".gitattributes"


def _is_leaf(mode: int) -> bool:
    """Whether it is a file, a link or a submodule. The mode of a missing path is 0."""
    return bool(mode) and kind_of(mode) != "folder"


def _by_name(entries: Iterable[Difference]) -> dict[bytes, Difference]:
    return {name_in_archive(each.path, each.mode): each for each in entries}


def _holds_a_leaf(repository: Repository, commit_id: str, folder: bytes) -> bool:
    """Git writes such a folder even if `export-ignore` leaves out all that is in it."""
    inside = list_folder_at(repository, commit_id, from_bytes(folder[:-1]))
    return any(each.kind != "folder" for each in inside)
