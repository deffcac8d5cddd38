"""The commits whose parents a shallow upstream did not send. Git lists them in `shallow`."""

from collections.abc import Collection
from pathlib import Path

from forge.base import disk
from forge.git import integrity
from forge.git.command import as_lines
from forge.git.process import Limits
from forge.git.repository import open_repository


def boundary(path: Path) -> set[str]:
    try:
        return set((path / "shallow").read_text("ascii", "replace").split())
    except FileNotFoundError:
        return set()


def set_boundary(path: Path, commit_ids: Collection[str]) -> None:
    if commit_ids:
        disk.replace_file(path / "shallow", as_lines(sorted(commit_ids)))
    else:
        (path / "shallow").unlink(missing_ok=True)


def uncover_history(path: Path, limits: Limits) -> None:
    """Takes off the list each commit whose earlier history is here after all.

    Git copies a shallow upstream's list even when we have more, and then hides what lies behind.
    """
    if not (listed := boundary(path)):
        return
    with open_repository(path) as repository:
        parents = {
            commit_id: repository.full_commit(commit_id).parents
            for commit_id in listed
            if repository.is_commit(commit_id)
        }
        cut = {each for each in parents if not all(map(repository.has, parents[each]))}
    if cut == listed:
        return
    trial = path / "shallow.new"
    trial.write_bytes(as_lines(cut))
    try:
        is_whole = integrity.is_whole(
            path, parents.keys() - cut, limits, "--shallow-file", str(trial)
        )
    finally:
        trial.unlink()
    if is_whole:
        set_boundary(path, cut)
