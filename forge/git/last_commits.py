"""Finds the commit that last changed each entry of a folder, as `git log -1 -- PATH` does.

Git would walk the history once for each entry. Here all entries share one walk, which can stop at
any commit and go on later, so a page gives it only the time that it can spare.
"""

import heapq
import re
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from forge.base.errors import BadObjectError
from forge.base.text import to_bytes
from forge.git.repository import Repository
from forge.git.trees import MAX_TREE_BYTES
from forge.records.refs import Commit

ITSELF = ""  # the name under which the folder's own last commit is found

# An entry as a tree holds it: mode, name and id. It is unchanged while these bytes are.
_RECORD = re.compile(rb"[0-7]+ [^\0]*\0.{20}", re.DOTALL)
_FEW = 30  # up to so many records are looked for in a tree's bytes, which beats splitting it

Known = Callable[[str], Mapping[str, Commit]]


class _Version(NamedTuple):
    """The folder in one commit."""

    committed_at: int
    parents: list[str]
    tree_id: str | None  # None if that commit has no such folder


class Walk:
    """Each entry moves to the first parent that has it unchanged, until none has."""

    def __init__(
        self, repository: Repository, commit_id: str, path: str, names: Collection[str]
    ) -> None:
        self.found: dict[str, Commit] = {}
        self.is_stuck = False  # it has met an object that is missing or malformed
        self._folders = to_bytes(path).split(b"/") if path else []
        self._queue: list[tuple[int, str]] = []  # newest first, so that lines of history rejoin
        self._waiting: dict[str, tuple[_Version, set[bytes]]] = {}
        version = self._version(repository, commit_id)
        wanted = {to_bytes(name): name for name in names}
        self._names = {b"": ITSELF}  # by record
        for record in _RECORD.findall(_tree(repository, version.tree_id)):
            name = record[record.index(b" ") + 1 : -21]  # between the mode and the NUL and id
            if name in wanted:
                self._names[record] = wanted[name]
        self._hand_over(commit_id, version, set(self._names))

    @property
    def is_done(self) -> bool:
        return not self._queue

    def go_on(self, repository: Repository, deadline: float, known: Known) -> None:
        """`known` gives what another walk has found for this folder in a commit."""
        while self._queue and not self.is_stuck and time.monotonic() < deadline:
            try:
                self._step(repository, known)
            except (KeyError, BadObjectError):
                self.is_stuck = True
            time.sleep(0)  # hands over the interpreter lock, so that other requests do not wait

    def _step(self, repository: Repository, known: Known) -> None:
        """Reads all that it needs before changing anything, so a failed step can be repeated."""
        commit_id = self._queue[0][1]
        version, records = self._waiting[commit_id]
        found = {}
        if earlier := known(commit_id):
            found = {
                each: earlier[self._names[each]] for each in records if self._names[each] in earlier
            }
        left, moves = records.difference(found), []
        for parent_id in version.parents:
            if left and repository.has(parent_id):  # a shallow upstream may not have sent it
                parent = self._version(repository, parent_id)
                is_same = parent.tree_id == version.tree_id
                same = left if is_same else _held(_tree(repository, parent.tree_id), left)
                moves.append((parent_id, parent, same))
                left = left - same
        if left:
            found |= dict.fromkeys(left, repository.commit(commit_id))

        del self._waiting[heapq.heappop(self._queue)[1]]
        self.found.update((self._names[record], commit) for record, commit in found.items())
        for move in moves:
            self._hand_over(*move)

    def _hand_over(self, commit_id: str, version: _Version, records: set[bytes]) -> None:
        if commit_id in self._waiting:
            self._waiting[commit_id][1].update(records)
        elif records:
            self._waiting[commit_id] = (version, records)
            heapq.heappush(self._queue, (-version.committed_at, commit_id))

    def _version(self, repository: Repository, commit_id: str) -> _Version:
        """Searches each tree's bytes for the next folder: `find_entry` is four times as slow."""
        tree_id: str | None = repository.tree_of(commit_id)
        for name in self._folders:
            after = _tree(repository, tree_id).partition(b"40000 %s\0" % name)[2]
            tree_id = after[:20].hex() if len(after) >= 20 else None
        return _Version(*repository.place_in_history(commit_id), tree_id)


def _tree(repository: Repository, tree_id: str | None) -> bytes:
    if tree_id is None or repository.size(tree_id) > MAX_TREE_BYTES:
        return b""
    return repository.content(tree_id)


def _held(tree: bytes, records: set[bytes]) -> set[bytes]:
    """The records that another version of the folder holds too."""
    if len(records) <= _FEW:
        return {record for record in records if record and record in tree}
    return records.intersection(_RECORD.findall(tree))
