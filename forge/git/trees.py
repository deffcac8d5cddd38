"""Reads the folders and files of a commit."""

import posixpath
import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from forge.base.errors import BadObjectError, NotFoundError, TooLargeError
from forge.base.text import from_bytes, to_bytes
from forge.git.command import Git
from forge.git.process import Limits
from forge.git.repository import Repository

MAX_TREE_BYTES = 2**23  # about 200,000 entries
MAX_LISTING_BYTES = 2**25

TREE_ENTRY = re.compile(rb"(\d+) ([^\0]*)\0(.{20})", re.DOTALL)  # mode, name and id
LISTED_ENTRY = re.compile(rb"(\d+) \w+ (\w+)\t([^\0]*)\0")  # from `ls-tree -z`: mode, id and path

Kind = Literal["folder", "submodule", "link", "file"]
_KINDS: dict[int, Kind] = {0o04: "folder", 0o10: "file", 0o12: "link"}
_WHOLE_TREE = re.compile(rb"(?:[0-7]++ [^\0]++\0.{20})*+", re.DOTALL)
_MAX_LINK_BYTES = 4096


def kind_of(mode: int) -> Kind:
    """Like git, takes any unknown mode for a submodule, whose object need not be present."""
    return _KINDS.get(mode >> 12 & 0o17, "submodule")


class Entry(NamedTuple):
    path: str
    mode: int
    id: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def kind(self) -> Kind:
        return kind_of(self.mode)

    @property
    def object_type(self) -> str:
        return {"folder": "tree", "submodule": "commit"}.get(self.kind, "blob")

    @property
    def is_program(self) -> bool:
        return self.kind == "file" and bool(self.mode & 0o100)


def read_tree(repository: Repository, tree_id: str, most_bytes: int = MAX_TREE_BYTES) -> bytes:
    """A tree's bytes, which `TREE_ENTRY` is then sure to split with nothing left over."""
    if repository.size(tree_id) > most_bytes:
        raise TooLargeError("the folder has too many entries")
    content = repository.content(tree_id)
    if not (repository.is_tree(tree_id) and _WHOLE_TREE.fullmatch(content)):
        raise BadObjectError("malformed", f"{tree_id} is not a well-formed tree")
    return content


def _raw_entries(repository: Repository, tree_id: str) -> Iterator[re.Match[bytes]]:
    return TREE_ENTRY.finditer(read_tree(repository, tree_id))


def find_entry(repository: Repository, commit_id: str, path: str) -> Entry:
    entry = Entry("", 0o040000, repository.tree_of(commit_id))
    for name in map(to_bytes, path.split("/") if path else ()):
        is_possible = entry.kind == "folder" and name not in (b".", b"..")
        inside = _raw_entries(repository, entry.id) if is_possible else ()
        found = next((match for match in inside if match[2] == name), None)
        if found is None:
            raise NotFoundError("path", path)
        entry = Entry(path, int(found[1], 8), found[3].hex())
    is_file = entry.kind in ("file", "link")
    if is_file and not repository.is_blob(entry.id) and repository.has(entry.id):
        raise BadObjectError("malformed", f"{entry.id} is listed as a file, and is none")
    return entry


def find_file(repository: Repository, commit_id: str, path: str) -> Entry | None:
    """None unless the commit has an ordinary file at that path."""
    try:
        entry = find_entry(repository, commit_id, path)
    except NotFoundError:
        return None
    return entry if entry.kind == "file" else None


def link_target(repository: Repository, commit_id: str, link: Entry) -> Entry | None:
    """What a symbolic link names. None if it dangles, is absolute, or leaves the repository."""
    if repository.size(link.id) > _MAX_LINK_BYTES:
        return None
    target = from_bytes(repository.content(link.id))
    path = posixpath.normpath(posixpath.join(posixpath.dirname(link.path), target))
    try:
        return find_entry(repository, commit_id, "" if path == "." else path)
    except NotFoundError:
        return None


def list_folder(repository: Repository, folder: Entry) -> list[Entry]:
    """In git's order."""
    prefix = f"{folder.path}/" if folder.path else ""
    return [
        Entry(prefix + from_bytes(match[2]), int(match[1], 8), match[3].hex())
        for match in _raw_entries(repository, folder.id)
    ]


def list_folder_at(repository: Repository, commit_id: str, path: str) -> list[Entry]:
    """Empty unless the commit has a folder at that path."""
    try:
        folder = find_entry(repository, commit_id, path)
    except NotFoundError:
        return []
    return list_folder(repository, folder) if folder.kind == "folder" else []


def list_recursively(path: Path, folder: Entry, limits: Limits) -> list[Entry]:
    """Git lists folders too, so the limit on its output also stops it in a tree without files."""
    arguments = ("ls-tree", "-r", "-t", "-z", folder.id)
    listing = Git(path).run_bounded(*arguments, limits=limits, most_bytes=MAX_LISTING_BYTES)
    if listing is None:
        raise TooLargeError("the tree has too many entries")
    prefix = f"{folder.path}/" if folder.path else ""
    return [
        Entry(prefix + from_bytes(match[3]), int(match[1], 8), match[2].decode())
        for match in LISTED_ENTRY.finditer(listing)
    ]


def stream_blob(path: Path, blob_id: str, limits: Limits) -> Generator[bytes]:
    limits = replace(limits, memory=None)  # git needs twice the size of a file stored as a delta
    config = [("core.bigFileThreshold", "1m"), ("core.packedGitLimit", "128m")]
    return Git(path, config).chunks("cat-file", "blob", blob_id, limits=limits)
