"""Reachability bitmaps, with which git lists a clone's objects without walking its history.

They have a folder of their own in the repository, with links to the packs that they cover. Git
sees it only when it is named as an alternate, and libgit2 never does. That matters, because among
thousands of branches a bitmap makes a small fetch forty times slower. It also lets them be written
while a sync goes on, and be deleted at any moment.
"""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from forge.base import disk
from forge.git.command import Git
from forge.git.process import Limits
from forge.git.ref_files import read_head
from forge.records.refs import HEADS

FOLDER = "bitmaps"
DRAFT_FOLDER = "bitmaps.new"
_DOOMED_FOLDER = "bitmaps.old"
FOLDERS = (FOLDER, DRAFT_FOLDER, _DOOMED_FOLDER)

LEAST_OBJECTS = 20_000  # git walks fewer in a tenth of a second
_INDEX_BYTES_PER_OBJECT = 28
_MOST_UNCOVERED_SHARE = 0.05


def _object_counts(path: Path) -> dict[str, int]:
    """Roughly, for each pack by the name of its index."""
    statuses = {file.name: disk.status_of(file) for file in path.glob("objects/pack/pack-*.idx")}
    return {
        name: status.st_size // _INDEX_BYTES_PER_OBJECT
        for name, status in statuses.items()
        if status
    }


def _covered(path: Path, folder: str) -> set[str]:
    """The indexes of the packs that the bitmaps cover. Empty if one has gone, or if shallow."""
    names = {link.name for link in (path / folder / "pack").glob("*") if link.suffix == ".idx"}
    are_present = all((path / "objects/pack" / name).exists() for name in names)
    return names if are_present and not (path / "shallow").exists() else set()


def are_wanted(path: Path) -> bool:
    """Whether the repository is large, and its bitmaps are missing or leave much out."""
    counts, covered = _object_counts(path), _covered(path, FOLDER)
    total = sum(counts.values())
    uncovered = sum(count for name, count in counts.items() if name not in covered)
    is_worthwhile = total >= LEAST_OBJECTS and uncovered > total * _MOST_UNCOVERED_SHARE
    return is_worthwhile and not (path / "shallow").exists()


def environment(path: Path) -> dict[str, str]:
    """Shows git the bitmaps, if there are any that fit the repository."""
    return _as_alternate(path / FOLDER) if _covered(path, FOLDER) else {}


def _as_alternate(folder: Path) -> dict[str, str]:
    escaped = str(folder).replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}  # quoted, in case of a colon


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[None]:
    """Links the present packs into a new draft. The caller keeps other writers of bitmaps out."""
    draft = path / DRAFT_FOLDER
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir()
        (draft / "pack").mkdir()
        for index in _object_counts(path):
            for name in (index, index.replace(".idx", ".pack")):
                (draft / "pack" / name).symlink_to(f"../../objects/pack/{name}")
        yield
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with contextlib.suppress(OSError):
            path.rmdir()  # it is empty only if git made it again after the mirror was removed


def is_draft_current(path: Path) -> bool:
    return bool(_covered(path, DRAFT_FOLDER))


def write_draft(path: Path, limits: Limits) -> None:
    draft = path / DRAFT_FOLDER
    # Git picks commits by date, and among many branches would pass over the one most cloned.
    config = [("pack.preferBitmapTips", HEADS + read_head(path))]
    git = Git(path, config, _as_alternate(draft))
    git.run("multi-pack-index", f"--object-dir={draft}", "write", "--bitmap", limits=limits)
    for file in draft.glob("pack/multi-pack-index*"):
        disk.flush(file)


def publish_draft(path: Path) -> None:
    """The caller holds the mirror's lock."""
    _remove(path, FOLDER)
    (path / DRAFT_FOLDER).rename(path / FOLDER)


def drop(path: Path) -> None:
    """The caller holds the mirror's lock. A draft that is being written is then never published."""
    _remove(path, FOLDER)
    _remove(path, DRAFT_FOLDER)


def _remove(path: Path, folder: str) -> None:
    """Renames it first, so that a kill leaves no half of it in use."""
    doomed = path / _DOOMED_FOLDER
    shutil.rmtree(doomed, ignore_errors=True)
    with contextlib.suppress(FileNotFoundError):
        (path / folder).rename(doomed)
    shutil.rmtree(doomed, ignore_errors=True)
