"""A folder of finished files with a byte limit. Each is built once, across threads and processes.

`NAME.part` is both the file being written and the lock. Everyone who wants it opens it, and the
first to lock it builds. A finished file is made read-only, then renamed, or unlinked if it is
too large to stay. Either way all who waited already hold it open, as every download does, so
eviction can hurt nobody.
"""

import contextlib
import fcntl
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from forge.base.errors import BusyError
from forge.base.folders import list_files
from forge.base.locks import is_at, try_lock

_PART = ".part"
_FINISHED_MODE = 0o444
_MOST_RESERVED_BYTES = 2**26
_WRITEBACK_BYTES = 2**21
_ABANDONED_AFTER_SECONDS = 60

Write = Callable[[Iterable[bytes]], None]


def open_if_present(path: Path) -> IO[bytes] | None:
    try:
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        return None


def _is_finished(file: IO[bytes]) -> bool:
    return not os.fstat(file.fileno()).st_mode & stat.S_IWUSR


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit

    def find(self, name: str) -> IO[bytes] | None:
        if file := open_if_present(self._folder / name):
            with contextlib.suppress(OSError):
                os.utime(file.fileno())  # eviction goes by this time
        return file

    def is_being_built(self, name: str) -> bool:
        return (self._folder / (name + _PART)).exists()

    def get(self, name: str, build: Callable[[IO[bytes], Write], None]) -> IO[bytes]:
        """The file, once we or someone else have built it. `build` is given it and its writer."""
        # A second try, in case the build that we waited for was killed or was refused a place.
        for _ in range(2):
            if file := self.find(name) or self._build_or_wait(name, build):
                return file
        raise BusyError("the build that this request waited for was refused, or failed")

    def _build_or_wait(
        self, name: str, build: Callable[[IO[bytes], Write], None]
    ) -> IO[bytes] | None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        part = self._folder / (name + _PART)
        with contextlib.ExitStack() as cleanup:
            # Read-only access is enough to wait, and all that a finished file allows.
            descriptor = os.open(part, os.O_RDONLY | os.O_CREAT, 0o644)
            file = cleanup.enter_context(open(descriptor, "rb", buffering=0))  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX)
            if is_at(file, part):
                try:
                    if ready := self.find(name):  # finished between our look and our lock
                        return ready
                    self._fill(file, part, build)
                finally:
                    if is_at(file, part):
                        part.unlink(missing_ok=True)
            if not _is_finished(file):
                return self.find(name)
            fcntl.flock(file, fcntl.LOCK_UN)
            cleanup.pop_all()
            return file

    def _fill(self, file: IO[bytes], part: Path, build: Callable[[IO[bytes], Write], None]) -> None:
        if not _is_finished(file):  # else its builder died one step short of the rename
            build(file, lambda chunks: self._write(part, chunks))
            os.fchmod(file.fileno(), _FINISHED_MODE)
        if os.fstat(file.fileno()).st_size <= self._limit:
            part.replace(part.with_name(part.name.removesuffix(_PART)))
            self.make_room()

    def _write(self, part: Path, chunks: Iterable[bytes]) -> None:
        step = min(self._limit // 16, _MOST_RESERVED_BYTES)
        reserved = flushed = 0
        with part.open("r+b") as output:
            output.truncate()
            for chunk in chunks:
                end = output.tell() + len(chunk)
                if reserved < end <= self._limit:
                    reserved = end + step
                    self.make_room(len(chunk) + step)
                output.write(chunk)
                if end - flushed >= _WRITEBACK_BYTES:
                    _start_writeback(output, flushed, end)
                    flushed = end
            output.flush()
            os.fsync(output.fileno())  # or a power cut could leave half a file under its name

    def make_room(self, wanted: int = 0) -> None:
        """Evicts the files used longest ago, until `wanted` more bytes fit."""
        files = sorted(list_files(self._folder), key=lambda found: found[1].st_mtime_ns)
        files = [(path, info) for path, info in files if not _remove_if_abandoned(path, info)]
        # A file too large to stay will be gone in a moment, and is no reason to evict more.
        counted = [(path, info.st_size) for path, info in files]
        excess = wanted - self._limit
        excess += sum(size for path, size in counted if path.suffix != _PART or size <= self._limit)
        for path, size in counted:
            if excess <= 0:
                break
            if path.suffix != _PART:
                path.unlink(missing_ok=True)
                excess -= size


def _start_writeback(file: IO[bytes], start: int, end: int) -> None:
    """Leaves little for the final fsync. On dirty pages, this advice only starts the writing."""
    if sys.platform == "linux":
        os.posix_fadvise(file.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)


def _remove_if_abandoned(path: Path, info: os.stat_result) -> bool:
    if path.suffix != _PART or time.time() - info.st_mtime < _ABANDONED_AFTER_SECONDS:
        return False
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        if not (try_lock(file) and is_at(file, path)):
            return False
        path.unlink()
    return True
