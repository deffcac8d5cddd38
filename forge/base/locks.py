"""Locks between processes and threads. The kernel frees them when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

_LONGEST_PROBE_SECONDS = 2


def _try(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def try_lock(file: IO[bytes]) -> bool:
    return _try(file, fcntl.LOCK_EX)


def is_unlocked(file: IO[bytes]) -> bool:
    """Whether nobody holds the lock. flock can only tell by locking, so this briefly shares it."""
    if not _try(file, fcntl.LOCK_SH):
        return False
    fcntl.flock(file, fcntl.LOCK_UN)
    return True


def _lock_unless_held(file: IO[bytes]) -> bool:
    """Takes the lock unless another holds it.

    A caller of `is_unlocked` holds it for a moment, only to test it, and is waited for.
    """
    deadline = time.monotonic() + _LONGEST_PROBE_SECONDS
    while not try_lock(file):
        if not is_unlocked(file) or time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


@contextmanager
def _hold(path: Path, *, wait: bool) -> Iterator[bool]:
    while True:
        with path.open("a+b") as file:  # on NFS, a shared lock needs read access
            if wait:
                fcntl.flock(file, fcntl.LOCK_EX)
            elif not _lock_unless_held(file):
                yield False
                return
            # Each holder removes the file as it leaves. A lock on a removed file excludes nobody.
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


@contextmanager
def shared(path: Path) -> Iterator[None]:
    """Holds the lock together with any other sharers. It excludes only `locked_if_unshared`."""
    while True:
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            if is_at(file, path):
                try:
                    yield
                finally:
                    if try_lock(file) and is_at(file, path):  # the last one out removes the file
                        path.unlink(missing_ok=True)
                return


@contextmanager
def locked_if_unshared(path: Path) -> Iterator[bool]:
    """Holds the lock if nobody shares it, and tells whether it does. Sharers wait, so be brief."""
    with path.open("a+b") as file:
        is_ours = try_lock(file) and is_at(file, path)
        try:
            yield is_ours
        finally:
            if is_ours:
                path.unlink(missing_ok=True)


def is_free(path: Path) -> bool:
    """Whether nobody holds the lock. The check never makes another's `locked_if_free` fail."""
    try:
        with path.open("rb") as file:
            return is_unlocked(file)
    except FileNotFoundError:
        return True
