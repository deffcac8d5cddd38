"""Which paths of one commit's archive cannot be taken from another's."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from forge.git.command import Git
from forge.git.process import Limits

MAX_LISTING_BYTES = 2**22  # about 25,000 paths

_RECORD = re.compile(rb":(\d+) (\d+) \w+ (\w+) \w\0([^\0]*)\0")


class Difference(NamedTuple):
    """A mode is 0 where the commit has no such path."""

    path: bytes
    old_mode: int
    mode: int
    id: str


def between(path: Path, old_id: str, new_id: str, limits: Limits) -> list[Difference] | None:
    """Folders too. None if there are too many."""
    options = ("-r", "-t", "-z", "--no-renames", "--ignore-submodules=none")
    listing = _bounded(Git(path), ("diff-tree", *options, old_id, new_id), limits)
    if listing is None:
        return None
    return [
        Difference(name, int(old_mode, 8), int(mode, 8), object_id.decode())
        for old_mode, mode, object_id, name in _RECORD.findall(listing)
    ]


def substituted(path: Path, commit_id: str, limits: Limits) -> list[Difference] | None:
    """The paths with `export-subst`, which can differ between any two commits."""
    # Before 2.40, git reads a commit's attributes only from an index, and with a working tree.
    with tempfile.TemporaryDirectory() as folder:
        git = Git(path, env={"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder})
        git.run("read-tree", commit_id, limits=limits)
        arguments = ("-C", folder, "ls-files", "-z", "--stage", ":(attr:export-subst)")
        listing = _bounded(git, arguments, limits)
    if listing is None:
        return None
    return [
        Difference(name, int(mode, 8), int(mode, 8), object_id.decode())
        for mode, object_id, name in re.findall(rb"(\d+) (\w+) \d\t([^\0]*)\0", listing)
    ]


def _bounded(git: Git, arguments: tuple[str, ...], limits: Limits) -> bytes | None:
    with git.stream(*arguments, limits=limits) as output:
        listing = output.read(MAX_LISTING_BYTES + 1)
        if len(listing) > MAX_LISTING_BYTES:
            output.close()
            return None
    return listing
