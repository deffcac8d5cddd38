"""Keeps the cache within its limit and its disk, by evicting the files used longest ago.

A file's change time (ctime) says when it was last used. One listing of the cache gives a queue of
the oldest files, and evictions take from that queue, so neither a build nor an eviction lists it.
"""

import contextlib
import heapq
import math
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from forge.base import disk
from forge.cache.ledger import Ledger

DRAFTS = "building"
LEDGER = "size"
# Drafts that cause no eviction, by their suffix. `answers.py` explains them.
FIRST, AGAIN, SPARE = ".first", ".again", ".spare"
# A tenth of the disk is left free for syncs and the database, but within these bounds.
LEAST_RESERVE_BYTES = 32 * 2**20
MOST_RESERVE_BYTES = 2**30

# If others have filled the disk, this much stays: freeing it would not help, and there would be no
# room to build it again.
_NOT_WORTH_FREEING_BYTES = 2**20
_QUEUE_LENGTH = 10_000
_LARGEST_STEP_BYTES = 2**24


class Space:
    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self.limit = limit
        self._ledger = Ledger(folder / LEDGER)
        self._evicting = threading.RLock()
        self._queue: list[tuple[int, str]] = []  # time of use and path, the oldest last
        self._is_queue_partial = False

    def used(self) -> int:
        """The bytes of all finished files."""
        totals = self._ledger.read()
        return totals.used if totals else self.recount()

    def admit(self, size: int) -> bool:
        """Counts a file that is about to be published, unless it is too large to stay."""
        if size > self.limit:
            return False
        self._ledger.add(size)
        return True

    def could_hold(self, size: int) -> bool:
        """Whether so many bytes would fit, under the limit and on the disk, after evictions."""
        total, free = self._disk()
        return size <= self.limit and (not total or size <= free + self.used())

    def step(self) -> int:
        """How much room a build makes at a time."""
        total, _ = self._disk()
        capacity = min(self.limit, total) if total else self.limit
        return min(capacity // 16, _LARGEST_STEP_BYTES) + 1

    def make_room(self, wanted: int = 0) -> None:
        """Evicts until `wanted` more bytes fit under the limit, and on the disk."""
        if not self.has_spare_room(wanted) or self.missing_on_disk(wanted) > 0:
            self._empty_spare_files()
        self._evict_for(lambda: max(self._limit_shortfall(wanted), self._disk_shortfall(wanted)))

    def make_room_on_disk(self, wanted: int = 0) -> None:
        """For something that is about to be written outside the cache."""
        if self.missing_on_disk(wanted) > 0:
            self._empty_spare_files()
        self._evict_for(lambda: self._disk_shortfall(wanted))

    def make_room_from_idle(self, wanted: int, used_before: int) -> bool:
        """Evicts only files last used before that time, and tells whether `wanted` bytes fit."""

        def shortfall() -> int:
            return max(self._limit_shortfall(wanted), self.missing_on_disk(wanted))

        with self._evicting:
            if shortfall() > 0:
                self._evict_queued(shortfall(), used_before)
            if shortfall() > 0:  # the queue may be empty, or out of date
                self.recount()
                self._evict_queued(shortfall(), used_before)
            return shortfall() <= 0

    def has_spare_room(self, wanted: int) -> bool:
        """Whether so many bytes fit under the limit beside everything else, spare files too."""
        return self._limit_shortfall(wanted, uncounted=(FIRST, AGAIN)) <= 0

    def _empty_spare_files(self) -> int:
        """Returns the bytes freed. Each is replaced, not cut, as a client may still be reading."""
        freed = 0
        for path, status in list(disk.files_in(self._folder / DRAFTS)):
            if path.endswith(SPARE) and status.st_size:
                freed += _unlink(path)
                with contextlib.suppress(OSError):
                    Path(path).touch(0o600)
        return freed

    def _evict_for(self, shortfall: Callable[[], int]) -> None:
        if shortfall() > 0:
            with self._evicting:
                self.evict(shortfall())  # measured again, as another thread may have made the room

    def _limit_shortfall(
        self, wanted: int, uncounted: tuple[str, ...] = (FIRST, AGAIN, SPARE)
    ) -> int:
        # A draft too large to stay is dropped when it is done, and is no reason to evict more.
        drafts = disk.files_in(self._folder / DRAFTS)
        sizes = (info.st_size for path, info in drafts if not path.endswith(uncounted))
        being_built = sum(size for size in sizes if size <= self.limit)
        return self.used() + being_built + wanted - self.limit

    def empty_if_on_disk_of(self, other: Path) -> bool:
        """Empties the cache if it shares a disk with `other`. Tells whether that freed anything."""
        is_shared = self._folder.exists() and self._folder.stat().st_dev == other.stat().st_dev
        return is_shared and self._empty_spare_files() + self.evict(self._evictable()) > 0

    def _disk_shortfall(self, wanted: int) -> int:
        """As much of what is missing as the cache could free."""
        missing = self.missing_on_disk(wanted)
        return min(missing, self._evictable()) if missing > 0 else 0

    def missing_on_disk(self, wanted: int) -> int:
        """How many bytes the disk lacks for `wanted` and the reserve. At most 0 if they fit."""
        total, free = self._disk()
        reserve = min(max(total // 10, LEAST_RESERVE_BYTES), MOST_RESERVE_BYTES)
        return reserve + wanted - free if total else 0

    def _evictable(self) -> int:
        return self.used() - _NOT_WORTH_FREEING_BYTES

    def evict(self, wanted: int) -> int:
        """Frees that many bytes if it can, and returns how many it freed."""
        if wanted <= 0:
            return 0
        with self._evicting:
            freed = self._evict_queued(wanted)
            while freed < wanted:
                believed = self.used()
                # Files that were deleted by hand count as freed, once we know of them.
                freed += max(0, believed - self.recount())
                if not (more := self._evict_queued(wanted - freed)):
                    break
                freed += more
        return freed

    def remove(self, paths: Iterable[str]) -> None:
        self._ledger.subtract(sum(map(_unlink, paths)))

    def recount(self) -> int:
        """Lists the whole cache, to correct the ledger and refill the queue."""
        return self._ledger.recount(self._refill_queue)

    @property
    def is_queue_low(self) -> bool:
        return self._is_queue_partial and len(self._queue) < _QUEUE_LENGTH // 2

    def finished_files(self) -> Iterator[tuple[str, os.stat_result]]:
        drafts, ledger = f"{self._folder / DRAFTS}{os.sep}", str(self._folder / LEDGER)
        for path, status in disk.files_in(self._folder):
            if path != ledger and not path.startswith(drafts):
                yield path, status

    def _refill_queue(self) -> int:
        """Returns the size of all finished files."""
        total = 0

        def uses() -> Iterator[tuple[int, str]]:
            nonlocal total
            for path, status in self.finished_files():
                total += status.st_size
                yield status.st_ctime_ns, path

        self._queue = heapq.nsmallest(_QUEUE_LENGTH, uses())[::-1]
        self._is_queue_partial = len(self._queue) == _QUEUE_LENGTH
        return total

    def _evict_queued(self, wanted: int, used_before: float = math.inf) -> int:
        freed, queue = 0, self._queue
        while freed < wanted and queue and queue[-1][0] < used_before:
            used_at, path = queue.pop()
            status = disk.status_of(path)
            if status and status.st_ctime_ns == used_at:  # else it has been used since the listing
                freed += _unlink(path)
        self._ledger.subtract(freed)
        return freed

    def _disk(self) -> tuple[int, int]:
        """The disk's size and its free bytes. Both are 0 if that is unknown."""
        try:
            usage = shutil.disk_usage(self._folder)
        except FileNotFoundError:
            return 0, 0
        return usage.total, usage.free


def _unlink(path: str) -> int:
    """Returns the bytes freed, which are none if someone else removed the file first."""
    with contextlib.suppress(FileNotFoundError):
        size = os.lstat(path).st_size
        os.unlink(path)  # noqa: PTH108
        return size
    return 0
