"""Finds what a commit's archive will lack: the content of submodules and of Git LFS files."""

import re

from forge.git.lfs import pointer_in
from forge.git.repository import Repository
from forge.git.trees import MAX_TREE_BYTES, TREE_ENTRY, kind_of, read_tree
from forge.records.refs import Commit, Omission

# Enough to scan every tree of most repositories. Past this limit, as with thousands of new
# branches, only the root folder's .gitmodules and .gitattributes are checked, which is where git
# and Git LFS write them.
MAX_OBJECTS_SCANNED = 20_000

_TOP_ATTRIBUTES = re.compile(rb"100\d{3} \.gitattributes\0(.{20})", re.DOTALL)
_POINTER_SIZES = range(120, 200)
_MAX_ATTRIBUTES_BYTES = 2**20
_MAX_DEPTH = 100


class OmissionFinder:
    """Remembers each object that it has seen, since branches share most of theirs."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._found: dict[bytes, int] = {}

    def noted_on(self, commit: Commit) -> Commit:
        tree_id = self._repository.tree_of(commit.id)
        top = self._read(tree_id)
        found = Omission.SUBMODULES if b" .gitmodules\0" in top else 0
        if attributes := _TOP_ATTRIBUTES.search(top):
            found |= self._declares_lfs(attributes[1].hex())
        return commit._replace(omits=int(found | self._scan(bytes.fromhex(tree_id), depth=0)))

    def _read(self, tree_id: str) -> bytes:
        """A folder too large to list counts as empty."""
        is_too_large = self._repository.size(tree_id) > MAX_TREE_BYTES
        return b"" if is_too_large else read_tree(self._repository, tree_id)

    def _declares_lfs(self, blob_id: str) -> int:
        if self._repository.size(blob_id) > _MAX_ATTRIBUTES_BYTES:
            return 0
        return Omission.LFS if b"filter=lfs" in self._repository.content(blob_id) else 0

    def _scan(self, tree_id: bytes, depth: int) -> int:
        if tree_id in self._found:
            return self._found[tree_id]
        if len(self._found) >= MAX_OBJECTS_SCANNED or depth > _MAX_DEPTH:
            return 0
        found = 0
        for mode, _, object_id in TREE_ENTRY.findall(self._read(tree_id.hex())):
            if (kind := kind_of(int(mode, 8))) == "submodule":
                found |= Omission.SUBMODULES
            elif kind == "folder":
                found |= self._scan(object_id, depth + 1)
            else:
                found |= self._pointer(object_id)
        self._found[tree_id] = found
        return found

    def _pointer(self, blob_id: bytes) -> int:
        if blob_id not in self._found:
            is_right_size = self._repository.size(blob_id.hex()) in _POINTER_SIZES
            is_pointer = is_right_size and pointer_in(self._repository, blob_id.hex())
            self._found[blob_id] = Omission.LFS if is_pointer else 0
        return self._found[blob_id]
