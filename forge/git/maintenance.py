"""Keeps a repository tidy and quick. The caller holds the mirror's lock."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from forge.git.command import Git, as_lines
from forge.git.process import Limits
from forge.git.ref_files import read_refs

MAX_PACKS = 20
SEED_FOLDER = "seed"  # where the first clone lands, inside the repository


def clear_leftovers(path: Path) -> None:
    """Removes the lock files and temporary files of a git that was killed."""
    shutil.rmtree(path / SEED_FOLDER, ignore_errors=True)
    loose_refs = _files_under(path / "refs")
    leftovers = [file for file in (*path.glob("*"), *loose_refs) if file.suffix == ".lock"]
    leftovers.append(path / "packed-refs.new")
    leftovers += filter(_is_unfinished, _files_under(path / "objects"))
    for file in leftovers:
        file.unlink(missing_ok=True)
    if any(file.exists() for file in loose_refs):  # made by hand; they would hide packed ones
        Git(path).run("pack-refs", "--all")


def _files_under(top: Path) -> list[Path]:
    return [Path(folder, name) for folder, _, names in os.walk(top) for name in names]


def _is_unfinished(file: Path) -> bool:
    if file.name.startswith(("tmp_", ".tmp-")) or file.suffix in (".lock", ".keep", ".temp"):
        return True
    # A pack is visible to git only while both of these exist.
    return file.name.startswith("pack-") and not all(
        file.with_suffix(suffix).exists() for suffix in (".pack", ".idx")
    )


def has_objects(path: Path) -> bool:
    return any(path.glob("objects/pack/*.pack"))


def merge_packs(path: Path, limits: Limits) -> None:
    """Merges small packs when there are many. No object is ever dropped."""
    if len(list(path.glob("objects/pack/*.pack"))) > MAX_PACKS:
        Git(path).run("repack", "-d", "-n", "-q", "--geometric=2", limits=limits)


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
    drop_commit_graph(path)  # it would go on naming commits that are gone
    git.run("repack", "-a", "-d", "-n", "-q", limits=limits)
    git.run("prune", "--expire=now", limits=limits)
    extend_commit_graph(path, set(read_refs(path).values()), limits)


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


def check_objects(path: Path, limits: Limits) -> None:
    """Raises unless every object that a ref leads to is present."""
    # The commit-graph is only a cache, and git rejects its own for a date past the year 2514.
    git = Git(path, config=[("core.commitGraph", "false")])
    git.run("fsck", "--connectivity-only", "--no-dangling", "--no-progress", limits=limits)
