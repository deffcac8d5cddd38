"""A small file that holds the cache's size, so that no build has to list the cache."""

import contextlib
import fcntl
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_LINE = b"%20d %20d\n"


class Totals(NamedTuple):
    used: int
    ever_added: int  # lets a recount allow for what was added while it ran


class Ledger:
    """Shared by all processes. Kills and deletions by hand leave it too high until a recount."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Totals | None:
        """None if the cache has not been counted, as after it was deleted."""
        return self._update(lambda totals: totals, create=False)

    def add(self, size: int) -> None:
        self._update(lambda now: Totals(now.used + size, now.ever_added + size), create=False)

    def subtract(self, size: int) -> None:
        self._update(lambda now: now._replace(used=max(0, now.used - size)), create=False)

    def recount(self, count: Callable[[], int]) -> int:
        """Counts without the lock, so that builds go on meanwhile."""
        before = self._update(lambda totals: totals, create=True) or Totals(0, 0)
        found = count()

        def corrected(now: Totals) -> Totals:
            return now._replace(used=found + max(0, now.ever_added - before.ever_added))

        after = self._update(corrected, create=True)
        return after.used if after else found

    def _update(self, change: Callable[[Totals], Totals], *, create: bool) -> Totals | None:
        flags = os.O_RDWR | (os.O_CREAT if create else 0)
        # Eviction must work on a disk that has no room even for this file.
        with (
            contextlib.suppress(OSError),
            os.fdopen(os.open(self._path, flags, 0o600), "r+b", buffering=0) as file,
        ):
            fcntl.flock(file, fcntl.LOCK_EX)
            old = _parse(file.read(64))
            if old or create:
                new = change(old or Totals(0, 0))
                if new != old:
                    os.pwrite(file.fileno(), _LINE % new, 0)
                    file.truncate(len(_LINE % new))
                return new
        return None


def _parse(line: bytes) -> Totals | None:
    numbers = line.split()
    if len(numbers) != 2 or not all(number.isdigit() for number in numbers):
        return None
    return Totals(used=int(numbers[0]), ever_added=int(numbers[1]))
