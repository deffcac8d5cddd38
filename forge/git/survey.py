"""Sizes up a commit's tree before git is asked to write all of it.

A tree can name one subtree many times, so a tiny repository can hold a billion paths. Here each
subtree is read once, however often it is named.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from forge.base.errors import BuildError, UnarchivableError
from forge.base.text import from_bytes
from forge.git.repository import Repository
from forge.git.trees import TREE_ENTRY, kind_of

# Chromium's tree has about half a million paths.
MAX_PATHS = 4_000_000
MAX_PATH_BYTES = 256 * 2**20  # of all paths together; git holds them in memory
MAX_DEPTH = 2048  # newer versions of git have the same limit

_MOST_REMEMBERED = 20_000
_MAX_ATTRIBUTES_BYTES = 2**20
_CONVERTS = re.compile(rb"crlf|ident|encoding")
# Unpacking such a name would write outside the top folder, or into a repository's own files.
_UNSAFE_NAME = re.compile(rb"(?:\A|/)(?:\.{0,2}|\.git)(?:/|\Z)", re.IGNORECASE)


class Attributes(NamedTuple):
    """What a commit's .gitattributes files may do to its archive. True can be a false alarm."""

    substitutes: bool  # export-subst, whose text can depend on refs and on the repository's size
    converts: bool  # line endings, `ident` or an encoding


@dataclass(slots=True)
class _Totals:
    """Of one tree, with all that is below it."""

    paths: int = 0
    path_bytes: int = 0
    size: int = 0
    depth: int = 0
    substitutes: bool = False
    converts: bool = False

    def add_folder(self, name: bytes, inside: "_Totals") -> None:
        self.paths += inside.paths
        self.path_bytes += inside.path_bytes + inside.paths * (len(name) + 1)
        self.size += inside.size
        self.depth = max(self.depth, inside.depth + 1)
        self.substitutes |= inside.substitutes
        self.converts |= inside.converts


class _Visit(NamedTuple):
    name: bytes
    tree_id: bytes
    entries: Iterator[re.Match[bytes]]
    totals: _Totals


class Surveyor:
    """Remembers the trees that it has seen, since branches share most of theirs."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._remembered: dict[bytes, _Totals] = {}

    def survey(self, repository: Repository, commit_id: str) -> Attributes:
        """Raises if the tree is past a limit, or holds a name that is unsafe to unpack."""
        seen = dict(self._remembered)
        try:
            top = _Walk(repository, seen, self._max_size).run(repository.tree_of(commit_id))
        except KeyError as missing:
            raise BuildError(f"the repository lacks the object {missing}") from None
        finally:
            self._remembered = dict([*seen.items()][-_MOST_REMEMBERED:])
        return Attributes(top.substitutes, top.converts)


class _Walk:
    """Keeps its own stack, because a tree can be deeper than Python's."""

    def __init__(self, repository: Repository, seen: dict[bytes, _Totals], max_size: int) -> None:
        self._repository = repository
        self._seen = seen
        self._max_size = max_size
        self._stack: list[_Visit] = []
        self._bytes_read = 0

    def run(self, tree_id: str) -> _Totals:
        self._enter(b"", bytes.fromhex(tree_id))
        while True:
            visit = self._stack[-1]
            if self._read_until_a_new_folder(visit):
                continue
            self._check(visit.totals)
            self._seen[visit.tree_id] = self._stack.pop().totals
            if not self._stack:
                return visit.totals
            self._stack[-1].totals.add_folder(visit.name, visit.totals)
            self._check(self._stack[-1].totals)

    def _enter(self, name: bytes, tree_id: bytes) -> None:
        self._bytes_read += self._repository.size(tree_id.hex())
        self._check(_Totals(path_bytes=self._bytes_read, depth=len(self._stack)))
        entries = TREE_ENTRY.finditer(self._repository.content(tree_id.hex()))
        self._stack.append(_Visit(name, tree_id, entries, _Totals()))

    def _read_until_a_new_folder(self, visit: _Visit) -> bool:
        totals = visit.totals
        for entry in visit.entries:
            mode, name, object_id = entry.groups()
            if _UNSAFE_NAME.search(name):
                path = b"/".join([*(each.name for each in self._stack[1:]), name])
                raise UnarchivableError("name", from_bytes(path))
            totals.paths += 1
            totals.path_bytes += len(name)
            if (kind := kind_of(int(mode, 8))) == "folder":
                if (inside := self._seen.get(object_id)) is None:
                    self._enter(name, object_id)
                    return True
                totals.add_folder(name, inside)
            elif kind != "submodule":
                self._add_file(totals, name, object_id.hex())
        return False

    def _add_file(self, totals: _Totals, name: bytes, blob_id: str) -> None:
        size = self._repository.size(blob_id)
        totals.size += size
        if name.rpartition(b"/")[2] == b".gitattributes":
            is_unread = size > _MAX_ATTRIBUTES_BYTES
            text = b"" if is_unread else self._repository.content(blob_id)
            totals.substitutes |= is_unread or b"export-subst" in text
            totals.converts |= is_unread or bool(_CONVERTS.search(text))

    def _check(self, totals: _Totals) -> None:
        if totals.depth > MAX_DEPTH:
            raise UnarchivableError("depth", f"{MAX_DEPTH:,}")
        if totals.paths > MAX_PATHS:
            raise UnarchivableError("paths", f"{MAX_PATHS:,}")
        if totals.path_bytes > MAX_PATH_BYTES:
            raise UnarchivableError("path bytes", f"{MAX_PATH_BYTES:,}")
        if totals.size > self._max_size:
            raise UnarchivableError("size", f"{self._max_size:,}")
