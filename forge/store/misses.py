"""Misses on their way to the database, and keeping destroyed commits' ids out of them."""

import re
import threading
from collections.abc import Collection, Iterable

from forge.db import forgotten, misses
from forge.db.engine import Connection
from forge.records.misses import Miss, Reason
from forge.records.patches import FULL_ID_DIGITS

MAX_WAITING = 4000

_ID = re.compile("(?<![0-9a-f])[0-9a-f]{7,40}(?![0-9a-f])")


class Tally:
    """Sums misses in bounded memory, for any number of threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._misses: dict[tuple[str, Reason, int | None], Miss] = {}

    def add(self, new: Iterable[Miss]) -> None:
        for miss in new:
            key = miss.address, miss.reason, miss.mirror_id
            with self._lock:
                if known := self._misses.pop(key, None):
                    miss = miss._replace(
                        requests=known.requests + miss.requests,
                        first_at=min(known.first_at, miss.first_at),
                        last_at=max(known.last_at, miss.last_at),
                    )
                elif len(self._misses) >= MAX_WAITING:  # the rarer half goes, oldest first
                    ranked = sorted(self._misses.items(), key=lambda item: item[1].requests)
                    self._misses = dict(ranked[MAX_WAITING // 2 :])
                self._misses[key] = miss

    def take(self) -> list[Miss]:
        with self._lock:
            taken, self._misses = self._misses, {}
        return list(taken.values())


class Notes:
    """What one process's requests have noted. `server/misses.py` takes it from here."""

    def __init__(self) -> None:
        self.missed = Tally()
        self.watched: set[int] = set()  # hashes of the addresses that have been missed
        self.served_at: dict[str, int] = {}  # only of watched addresses, which bounds its size
        self.used_ids: set[int] = set()  # the mirrors made on demand that requests have used

    def note_served(self, address: str, now: int) -> None:
        if hash(address) in self.watched:
            self.served_at[address] = now


def _ids_in(address: str) -> list[str]:
    return _ID.findall(re.sub("%[0-9a-f]{2}", " ", address.lower()))


def erase_commits(connection: Connection, commit_ids: Collection[str]) -> None:
    """Drops each miss that names one of these, in full or abbreviated."""
    joined = "".join(f" {each}" for each in commit_ids)  # a space marks the start of each id
    misses.erase_if(connection, lambda url: any(f" {each}" in joined for each in _ids_in(url)))


def without_forgotten(connection: Connection, new: Collection[Miss]) -> list[Miss]:
    """Leaves out the misses that may name a destroyed commit, which clients go on asking for."""
    mirror_ids, is_forgotten = forgotten.on_any_mirror(connection)

    def may_be_forgotten(miss: Miss, commit_id: str) -> bool:
        if len(commit_id) == FULL_ID_DIGITS:
            return is_forgotten(commit_id)
        # Only a hash of a destroyed id is known, so on its mirror any abbreviation may be of it.
        return miss.mirror_id in mirror_ids

    return [
        miss
        for miss in new
        if not any(may_be_forgotten(miss, each) for each in _ids_in(miss.address))
    ]
