"""Locks between processes and threads. The kernel frees them when their holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO


def try_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _hold(path: Path, *, wait: bool) -> Iterator[bool]:
    while True:
        with path.open("ab") as file:
            if wait:
                fcntl.flock(file, fcntl.LOCK_EX)
            elif not try_lock(file):
                yield False
                return
            # The last holder removed the file, so a lock on it counts only if it is still there.
            if is_at(file, path):
                try:
                    yield True
                finally:
                    path.unlink(missing_ok=True)
                return


def is_at(file: IO[bytes], path: Path) -> bool:
    """Whether an open file is still the one that the path names."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def locked(path: Path) -> AbstractContextManager[bool]:
    """Holds the lock, after waiting for it."""
    return _hold(path, wait=True)


def locked_if_free(path: Path) -> AbstractContextManager[bool]:
    """Holds the lock if nobody else does, and tells whether it does."""
    return _hold(path, wait=False)


def is_free(path: Path) -> bool:
    with locked_if_free(path) as is_ours:
        return is_ours
