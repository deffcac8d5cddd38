"""Keeps a repository tidy and quick. The caller holds the mirror's lock."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from forge.base import disk
from forge.git import bitmaps, integrity, shallow
from forge.git.command import Git, as_lines
from forge.git.process import Limits
from forge.git.ref_files import create_repository, read_refs

MAX_PACKS = 20
DAMAGED_FOLDER = "damaged"  # inside the repository; packs that a repair could not wholly rescue
SEED_FOLDER = "seed"  # inside the repository; where a first clone or a fresh copy lands


def clear_leftovers(path: Path) -> None:
    """Removes the lock files and temporary files of a git that was killed."""
    shutil.rmtree(path / SEED_FOLDER, ignore_errors=True)
    loose_refs = list(disk.files_under(path / "refs"))
    leftovers = [file for file in (*path.glob("*"), *loose_refs) if file.suffix == ".lock"]
    leftovers.append(path / "packed-refs.new")
    known = integrity.known_packs(path)  # a pack that has lost its index can get a new one
    leftovers += (
        file
        for file in disk.files_under(path / "objects")
        if _is_unfinished(file) and not (file.suffix == ".pack" and file.name in known)
    )
    for file in leftovers:
        file.unlink(missing_ok=True)
    if any(file.exists() for file in loose_refs):  # made by hand; they would hide packed ones
        Git(path).run("pack-refs", "--all")


def lasting_files(path: Path) -> Iterator[Path]:
    """All of a repository's files but the temporary ones, and the bitmaps."""

    def is_temporary(file: Path) -> bool:
        is_draft = file.name.startswith(("tmp_", ".tmp-")) or file.suffix in (".lock", ".new")
        return is_draft or (file.parent == path and file.name in (SEED_FOLDER, *bitmaps.FOLDERS))

    # A file that has just gone stays listed, so that a copier looks again. A dead link does not.
    files = disk.files_under(path, is_temporary)
    return (file for file in files if file.is_file() or not os.path.lexists(file))


def _is_unfinished(file: Path) -> bool:
    if file.name.startswith(("tmp_", ".tmp-")) or file.suffix in (".lock", ".keep", ".temp"):
        return True
    # A pack is visible to git only while both of these exist.
    return file.name.startswith("pack-") and not all(
        file.with_suffix(suffix).exists() for suffix in (".pack", ".idx")
    )


def adopt_objects(path: Path, other: Path) -> None:
    """Moves another repository's objects into this one, and removes that repository."""
    shallow.set_boundary(path, shallow.boundary(path) | shallow.boundary(other))
    # An index goes last, since it is what makes git see its pack.
    packs = sorted(other.glob("objects/pack/pack-*"), key=lambda file: file.suffix == ".idx")
    for file in (*other.glob("objects/??/*"), *packs):
        target = path / file.relative_to(other)
        target.parent.mkdir(exist_ok=True)
        file.replace(target)
    shutil.rmtree(other)


@contextmanager
def scratch_repository(path: Path) -> Iterator[Path]:
    """A temporary repository that can read this one's objects. Its own are deleted afterwards."""
    scratch = path / SEED_FOLDER
    try:
        create_repository(scratch)
        (scratch / "objects/info/alternates").write_text("../../objects\n")
        shallow.set_boundary(scratch, shallow.boundary(path))
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def has_objects(path: Path) -> bool:
    return any(path.glob("objects/pack/*.pack"))


def merge_packs(path: Path, limits: Limits) -> None:
    """Merges small packs when there are many. No object is ever dropped."""
    if len(list(path.glob("objects/pack/*.pack"))) > MAX_PACKS:
        Git(path).run("repack", "-d", "-n", "-q", "--geometric=2", limits=limits)
    integrity.note_packs(path)


def extend_commit_graph(path: Path, tips: Collection[str], limits: Limits) -> None:
    """Adds the tips' history to the file that makes walking it quick."""
    if tips:
        arguments = ("commit-graph", "write", "--stdin-commits", "--split", "--no-progress")
        Git(path).run(*arguments, stdin=as_lines(tips), limits=limits)


def drop_commit_graph(path: Path) -> None:
    shutil.rmtree(path / "objects/info/commit-graphs", ignore_errors=True)
    (path / "objects/info/commit-graph").unlink(missing_ok=True)


def drop_unreachable(path: Path, limits: Limits) -> None:
    """Destroys every object that no ref leads to."""
    git = Git(path, config=[("repack.writeBitmaps", "false")])
    shallow.uncover_history(path, limits)  # or what it hides would count as unreachable
    drop_commit_graph(path)  # it would go on naming commits that are gone
    bitmaps.drop(path)
    git.run("repack", "-a", "-d", "-n", "-q", limits=limits)
    shutil.rmtree(path / DAMAGED_FOLDER, ignore_errors=True)
    git.run("prune", "--expire=now", limits=limits)
    integrity.note_packs(path)
    extend_commit_graph(path, set(read_refs(path).values()), limits)


def commits_and_tags(path: Path, limits: Limits) -> Iterator[str]:
    """The ids of all that the repository has, whether or not a ref leads to them."""
    listing = ("--batch-all-objects", "--unordered", "--batch-check=%(objecttype) %(objectname)")
    with Git(path).stream("cat-file", *listing, "--buffer", limits=limits) as lines:
        for kind, object_id in map(bytes.split, lines):
            if kind in (b"commit", b"tag"):
                yield object_id.decode()


def unreached(
    path: Path, commit_ids: Collection[str], tips: Collection[str], limits: Limits
) -> set[str]:
    """The commits to which no tip leads."""
    # A plain walk of everything, for the same reason as in `descendants`.
    left, arguments = set(commit_ids), ("rev-list", "--ignore-missing", "--stdin")
    if left and tips:
        with Git(path).stream(*arguments, stdin=as_lines(tips), limits=limits) as lines:
            left.difference_update(line.decode().strip() for line in lines)
    return left


def descendants(
    path: Path, commit_id: str, tips: Collection[str], limits: Limits
) -> dict[str, list[str]]:
    """The commit, and those that lead to it from any tip, each with its parents."""
    # A plain walk of everything: git's ranges trust commit dates, and may miss some if those lie.
    arguments = ("rev-list", "--topo-order", "--reverse", "--parents", "--stdin")
    stdin = as_lines((commit_id, *tips))
    found: dict[str, list[str]] = {}
    with Git(path).stream(*arguments, stdin=stdin, limits=limits) as lines:
        for line in lines:
            commit, *parents = line.decode().split()
            if commit == commit_id or any(parent in found for parent in parents):
                found[commit] = parents
    return found
