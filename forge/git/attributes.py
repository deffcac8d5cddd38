"""Asks git about the attributes of a commit's files."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forge.base.text import from_bytes
from forge.git.command import Git
from forge.git.process import Limits
from forge.git.trees import Entry


def files_with(
    path: Path, commit_id: str, attribute: str, limits: Limits, most_bytes: int
) -> list[Entry] | None:
    """`attribute` is `NAME` or `NAME=VALUE`. None if git's listing takes more than `most_bytes`."""
    with with_index(path, commit_id, limits) as (git, in_tree):
        arguments = (*in_tree, "ls-files", "-z", "--stage", f":(attr:{attribute})")
        listing = git.run_bounded(*arguments, limits=limits, most_bytes=most_bytes)
    if listing is None:
        return None
    return [
        Entry(from_bytes(name), int(mode, 8), object_id.decode())
        for mode, object_id, name in re.findall(rb"(\d+) (\w+) \d\t([^\0]*)\0", listing)
    ]


@contextmanager
def with_index(path: Path, commit_id: str, limits: Limits) -> Iterator[tuple[Git, tuple[str, ...]]]:
    """Before 2.40, git reads a commit's attributes only from an index, and with a working tree.

    Also gives the options that run a command in that tree, which is empty.
    """
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder, "GIT_FLUSH": "0"}
        git = Git(path, env=env)
        git.run("read-tree", commit_id, limits=limits)
        yield git, ("-C", folder)
