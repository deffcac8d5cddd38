"""Sizes up the difference between two commits before git is asked for it.

A tree can name one subtree many times, so a tiny repository can hold a billion paths, and git
would gather them all in memory. Here a pair of subtrees is read once and counted many times.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from forge.base.errors import DiffLimitError
from forge.git.repository import Repository
from forge.git.survey import MAX_DEPTH
from forge.git.trees import TREE_ENTRY, kind_of, read_tree

MAX_CHANGED_PATHS = 1_000_000  # Chromium's whole tree has about half as many
MAX_REPEATED_BYTES = 4 * 2**30

_LARGEST_TREE_BYTES = 64 * MAX_CHANGED_PATHS

_Entries = Counter[tuple[bytes, bytes, bytes]]  # mode, name and id; a tree may repeat an entry
_TreePair = tuple[str | None, str | None]  # the old and the new id of one folder


def refuse_vast_diff(
    repository: Repository, old: str | None, new: str, largest_read: float = math.inf
) -> None:
    """A file over `largest_read` counts for nothing, since git will not read it."""
    old_tree = repository.tree_of(old) if old else None
    level = Counter[_TreePair]([(old_tree, repository.tree_of(new))])
    blobs: Counter[bytes] = Counter()
    paths = depth = 0
    while level:
        if depth > MAX_DEPTH:
            raise DiffLimitError("depth", MAX_DEPTH)
        below: Counter[_TreePair] = Counter()
        for pair, times in level.items():
            before, after = (_entries(repository, tree_id) for tree_id in pair)
            removed, added = before - after, after - before
            paths += times * max(removed.total(), added.total())
            if paths > MAX_CHANGED_PATHS:
                raise DiffLimitError("paths", MAX_CHANGED_PATHS)
            for inner in _folder_pairs(removed, added):
                below[inner] += times
            for mode, _, object_id in (removed + added).elements():
                if kind_of(int(mode, 8)) in ("file", "link"):
                    blobs[object_id] += times
        level, depth = below, depth + 1
    if _repeated_bytes(repository, blobs, largest_read) > MAX_REPEATED_BYTES:
        raise DiffLimitError("repeated bytes", MAX_REPEATED_BYTES)


def _entries(repository: Repository, tree_id: str | None) -> _Entries:
    content = read_tree(repository, tree_id, _LARGEST_TREE_BYTES) if tree_id else b""
    return Counter(TREE_ENTRY.findall(content))


def _folder_pairs(removed: _Entries, added: _Entries) -> Iterator[_TreePair]:
    by_name: dict[bytes, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate((removed, added)):
        for mode, name, object_id in entries.elements():
            if kind_of(int(mode, 8)) == "folder":
                by_name[name][side].append(object_id.hex())
    for old_ids, new_ids in by_name.values():
        yield from zip_longest(old_ids, new_ids)


def _repeated_bytes(repository: Repository, blobs: Counter[bytes], largest_read: float) -> int:
    """Only repeats can make a diff far larger than its repository, and they are few to measure."""
    repeats = ((repository.size(blob.hex()), n - 1) for blob, n in blobs.items() if n > 1)
    return sum(size * times for size, times in repeats if size <= largest_read)
