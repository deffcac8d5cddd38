"""Remembers the walks that find the last commits of a folder's entries, finished or not."""

import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cachetools import LRUCache

from forge.git.last_commits import Walk
from forge.git.repository import Repository
from forge.records.mirrors import Mirror
from forge.records.refs import Commit

PAGE_SECONDS = 0.2
MORE_SECONDS = 3  # when the reader, or the page's script, asks for the rest
MOST_SECONDS = 60  # over all requests, for one folder of one commit
MAX_ENTRIES = 30_000  # about 15 MB

_WALK_ENTRIES = 10  # what a walk itself counts for, beside its folder's entries


class Folder(NamedTuple):
    """One page of a folder's entries."""

    commit_id: str
    path: str
    page_number: int


class Findings(NamedTuple):
    by_name: Mapping[str, Commit]
    rest: Literal["none", "to come", "given up"]  # the entries that have no commit yet


@dataclass
class _Effort:
    walk: Walk
    entry_count: int
    seconds: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class LastCommits:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._efforts: LRUCache[tuple[int, int, Folder], _Effort] = LRUCache(
            MAX_ENTRIES, getsizeof=lambda effort: effort.entry_count + _WALK_ENTRIES
        )

    def find(
        self,
        mirror: Mirror,
        repository: Repository,
        folder: Folder,
        names: Collection[str],
        *,
        is_patient: bool,
    ) -> Findings:
        """Takes the folder's walk a little further, and gives all that it has found so far."""
        if (effort := self._remembered(mirror, folder)) is None:
            walk = Walk(repository, folder.commit_id, folder.path, names)
            with self._lock:
                key = (mirror.id, mirror.generation, folder)
                effort = self._efforts.setdefault(key, _Effort(walk, len(names)))

        def known(commit_id: str) -> Mapping[str, Commit]:
            other = self._remembered(mirror, folder._replace(commit_id=commit_id))
            return other.walk.found if other else {}

        # Half of `read_timeout` is left for the rest of the page.
        seconds = min(MORE_SECONDS if is_patient else PAGE_SECONDS, repository.limits.seconds / 2)
        deadline = time.monotonic() + seconds
        if effort.lock.acquire(timeout=seconds if is_patient else 0):
            try:
                started = time.monotonic()
                if effort.seconds < MOST_SECONDS:
                    effort.walk.go_on(repository, deadline, known)
                effort.seconds += time.monotonic() - started
            finally:
                effort.lock.release()
        if effort.walk.is_done:
            return Findings(effort.walk.found, "none")
        is_given_up = effort.walk.is_stuck or effort.seconds >= MOST_SECONDS
        return Findings(effort.walk.found, "given up" if is_given_up else "to come")

    def _remembered(self, mirror: Mirror, folder: Folder) -> _Effort | None:
        with self._lock:
            return self._efforts.get((mirror.id, mirror.generation, folder))
