"""Which paths of one commit's archive cannot be taken from another's."""

import re
from pathlib import Path
from typing import NamedTuple

from forge.base.text import from_bytes, to_bytes
from forge.git.attributes import files_with, with_index
from forge.git.command import Git
from forge.git.process import Limits
from forge.git.trees import LISTED_ENTRY, kind_of

MAX_LISTING_BYTES = 2**22  # about 25,000 paths

_RECORD = re.compile(rb":(\d+) (\d+) \w+ (\w+) \w\0([^\0]*)\0")
_ATTRIBUTE = re.compile(rb"([^\0]*)\0([^\0]*\0[^\0]*)\0")


class Difference(NamedTuple):
    """A mode is 0 where the commit has no such path."""

    path: bytes
    old_mode: int
    mode: int
    id: str


def between(path: Path, old_id: str, new_id: str, limits: Limits) -> list[Difference] | None:
    """The files and folders that differ. None if there are too many."""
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
    files = files_with(path, commit_id, "export-subst", limits, MAX_LISTING_BYTES)
    if files is None:
        return None
    return [Difference(to_bytes(each.path), each.mode, each.mode, each.id) for each in files]


def with_other_attributes(
    path: Path, old_id: str, new_id: str, folder: bytes, limits: Limits
) -> list[Difference] | None:
    """The new commit's paths in `folder` to which the old one gives other attributes.

    A folder comes with all that is in it, for `export-ignore`. None if git cannot tell.
    """
    entries = _entries(path, new_id, folder, limits)
    if entries is None or _has_unclear_values(path, (old_id, new_id), limits):
        return None
    names = b"".join(name + b"\0" for name in entries)
    old, new = (_attributes(path, each, names, limits) for each in (old_id, new_id))
    if old is None or new is None:
        return None
    differing = {name for name, _ in old ^ new}
    for name in entries:  # each comes after its folder
        if name[: name.rfind(b"/", 0, -1) + 1] in differing:
            differing.add(name)
    return [entry for name, entry in entries.items() if name in differing]


def _entries(
    path: Path, commit_id: str, folder: bytes, limits: Limits
) -> dict[bytes, Difference] | None:
    only = [f":(literal){from_bytes(folder)}"] if folder else []
    listing = _bounded(Git(path), ("ls-tree", "-r", "-t", "-z", commit_id, "--", *only), limits)
    if listing is None:
        return None
    entries = (
        Difference(name, int(mode, 8), int(mode, 8), object_id.decode())
        for mode, object_id, name in LISTED_ENTRY.findall(listing)
    )
    return {name_in_archive(each.path, each.mode): each for each in entries}


def name_in_archive(path: bytes, mode: int) -> bytes:
    return path + b"/" if kind_of(mode) in ("folder", "submodule") else path


def _has_unclear_values(path: Path, commit_ids: tuple[str, ...], limits: Limits) -> bool:
    """`check-attr` prints `text=set` as it prints `text`, although they mean different things."""
    arguments = ("grep", "-l", "-a", "-E", "=(un)?set", *commit_ids, "--", "*.gitattributes")
    return bool(Git(path).run(*arguments, limits=limits, success=(0, 1)))


def _attributes(
    path: Path, commit_id: str, names: bytes, limits: Limits
) -> set[tuple[bytes, bytes]] | None:
    """Pairs of a name, and one of its attributes with the value."""
    with with_index(path, commit_id, limits) as (git, in_tree):
        arguments = (*in_tree, "check-attr", "--cached", "--all", "--stdin", "-z")
        listing = _bounded(git, arguments, limits, names)
    return None if listing is None else set(_ATTRIBUTE.findall(listing))


def _bounded(
    git: Git, arguments: tuple[str, ...], limits: Limits, stdin: bytes = b""
) -> bytes | None:
    return git.run_bounded(*arguments, limits=limits, most_bytes=MAX_LISTING_BYTES, stdin=stdin)
