"""Sizes up a commit's tree before git is asked to write all of it.

A tree can name one subtree many times, so a tiny repository can hold a billion paths. Here each
subtree is read once, however often it is named.
"""

import functools
import re
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from forge.base.errors import BuildError, UnarchivableError
from forge.base.text import from_bytes
from forge.git.repository import Repository
from forge.git.trees import TREE_ENTRY, Kind, kind_of

# Chromium's tree has about half a million paths.
MAX_PATHS = 4_000_000
MAX_PATH_BYTES = 256 * 2**20  # of all paths together; git holds them in memory
MAX_DEPTH = 2048  # newer versions of git have the same limit

WORK_OF_A_PATH = 2048  # an entry takes about as long as compressing so many bytes

_MOST_COMPARED = 100_000  # a folder with more entries counts as irregular, which bounds the memory
_MOST_TREES = 20_000
_MOST_SIZES = 50_000
_MAX_ATTRIBUTES_BYTES = 2**20
_CONVERTS = re.compile(rb"crlf|ident|encoding")
# Unpacking such a name would write outside the top folder, or into a repository's own files.
_UNSAFE_NAME = re.compile(rb"(?:\A|/)(?:\.{0,2}|\.git)(?:/|\Z)", re.IGNORECASE)

_Entry = tuple[bytes, ...]  # mode, name and id


@dataclass(slots=True)
class Survey:
    """The totals of one tree, with all that is below it."""

    paths: int = 0
    path_bytes: int = 0
    size: int = 0
    depth: int = 0
    is_regular: bool = True  # as git writes trees: sorted, with each name once and no slash in it
    # What the .gitattributes files may do to an archive. True can be a false alarm.
    substitutes: bool = False  # export-subst, whose text can depend on refs and on much else
    converts: bool = False  # line endings, `ident` or an encoding
    ignores: bool = False
    filters: bool = False  # through Git LFS

    @property
    def work(self) -> int:
        """The cost of compressing it all, in bytes."""
        return self.size + WORK_OF_A_PATH * self.paths

    def add_folder(self, name: bytes, inside: "Survey") -> None:
        self.paths += inside.paths
        self.path_bytes += inside.path_bytes + inside.paths * (len(name) + 1)
        self.size += inside.size
        self.depth = max(self.depth, inside.depth + 1)
        self.is_regular &= inside.is_regular
        self.substitutes |= inside.substitutes
        self.converts |= inside.converts
        self.ignores |= inside.ignores
        self.filters |= inside.filters


class _Visit(NamedTuple):
    name: bytes
    tree_id: bytes
    folders: list[tuple[bytes, bytes]]  # the name and id of each that is still to be added
    totals: Survey


class Surveyor:
    """Remembers the trees and files that it has seen, since branches share most of theirs."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._trees: dict[bytes, Survey] = {}
        self._sizes: dict[bytes, int] = {}

    def survey(self, repository: Repository, commit_id: str) -> Survey:
        """Raises if the tree is past a limit, or holds a name that is unsafe to unpack."""
        trees = dict(self._trees)
        try:
            walk = _Walk(repository, trees, self._sizes, self._max_size)
            return walk.run(repository.tree_of(commit_id))
        except KeyError as missing:
            raise BuildError(f"the repository lacks the object {missing}") from None
        finally:
            self._trees = dict(list(trees.items())[-_MOST_TREES:])  # the latest


@dataclass
class _Walk:
    """Keeps its own stack, because a tree can be deeper than Python's."""

    repository: Repository
    seen: dict[bytes, Survey]
    sizes: dict[bytes, int]  # shared with other walks
    max_size: int
    stack: list[_Visit] = field(default_factory=list)
    bytes_read: int = 0

    def run(self, tree_id: str) -> Survey:
        self._enter(b"", bytes.fromhex(tree_id))
        while True:
            visit = self.stack[-1]
            self._check(visit.totals)
            if not visit.folders:
                self.seen[visit.tree_id] = self.stack.pop().totals
                if not self.stack:
                    return visit.totals
            elif inside := self.seen.get(visit.folders[-1][1]):
                visit.totals.add_folder(visit.folders.pop()[0], inside)
            else:
                self._enter(*visit.folders[-1])

    def _enter(self, name: bytes, tree_id: bytes) -> None:
        """Counts the tree's own entries."""
        self.bytes_read += self.repository.size(tree_id.hex())
        if self.bytes_read > MAX_PATH_BYTES or len(self.stack) > MAX_DEPTH:
            self._check(Survey(path_bytes=self.bytes_read, depth=len(self.stack)))
        visit = _Visit(name, tree_id, [], Survey())
        self.stack.append(visit)
        entries = TREE_ENTRY.finditer(self.repository.content(tree_id.hex()))
        while batch := [entry.groups() for entry in islice(entries, _MOST_COMPARED)]:
            visit.totals.is_regular = not visit.totals.paths and _is_regular(batch)
            self._add_entries(visit, batch)
            self._check(visit.totals)

    def _add_entries(self, visit: _Visit, entries: list[_Entry]) -> None:
        names = [name for _, name, _ in entries]
        if _UNSAFE_NAME.search(b"/".join(names)):
            unsafe = next(filter(_UNSAFE_NAME.search, names))
            path = b"/".join([*(each.name for each in self.stack[1:]), unsafe])
            raise UnarchivableError("name", from_bytes(path))
        visit.totals.paths += len(names)
        visit.totals.path_bytes += sum(map(len, names))
        for mode, name, object_id in entries:
            if (kind := _kind(mode)) == "folder":
                visit.folders.append((name, object_id))
            elif kind != "submodule":
                size = self.sizes.get(object_id) or self._size_of(object_id)
                visit.totals.size += size
                if name == b".gitattributes" or name.endswith(b"/.gitattributes"):
                    self._add_attributes(visit.totals, object_id, size)

    def _size_of(self, blob_id: bytes) -> int:
        if len(self.sizes) >= _MOST_SIZES:
            self.sizes.clear()
        size = self.sizes[blob_id] = self.repository.size(blob_id.hex())
        return size

    def _add_attributes(self, totals: Survey, blob_id: bytes, size: int) -> None:
        is_unread = size > _MAX_ATTRIBUTES_BYTES
        text = b"" if is_unread else self.repository.content(blob_id.hex())
        totals.substitutes |= is_unread or b"export-subst" in text
        totals.converts |= is_unread or bool(_CONVERTS.search(text))
        totals.ignores |= is_unread or b"export-ignore" in text
        totals.filters |= is_unread or b"filter=lfs" in text

    def _check(self, totals: Survey) -> None:
        if totals.depth > MAX_DEPTH:
            raise UnarchivableError("depth", f"{MAX_DEPTH:,}")
        if totals.paths > MAX_PATHS:
            raise UnarchivableError("paths", f"{MAX_PATHS:,}")
        if totals.path_bytes > MAX_PATH_BYTES:
            raise UnarchivableError("path bytes", f"{MAX_PATH_BYTES:,}")
        if totals.size > self.max_size:
            raise UnarchivableError("size", f"{self.max_size:,}")


@functools.lru_cache(maxsize=64)
def _kind(mode: bytes) -> Kind:
    return kind_of(int(mode, 8))


def _is_regular(entries: list[_Entry]) -> bool:
    order = [name + b"/" if _kind(mode) == "folder" else name for mode, name, _ in entries]
    names = {name for _, name, _ in entries}
    return order == sorted(order) and len(names) == len(order) and b"/" not in b"".join(names)
