"""One build's file: written through the builder's own descriptor, then sealed or failed."""

import contextlib
import hashlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from zlib_ng import zlib_ng

from forge.base import disk
from forge.base.content import Content
from forge.base.errors import (
    BuildError,
    BusyError,
    CommandError,
    DiskFullError,
    ForgeError,
    TooLargeError,
)
from forge.base.text import printable
from forge.cache.header import (
    HEADER_BYTES,
    Abandoned,
    Building,
    Failed,
    Whole,
    read_header,
    write_header,
)
from forge.cache.space import Space

# Sealing sets a file's modification time to this (1980), so any later write to it shows.
_SEALED_AT = 315532800
_PIECE_BYTES = 2**20
_WRITEBACK_BYTES = 2**21


class Draft:
    """The caller holds the file's lock."""

    def __init__(self, file: io.FileIO, space: Space) -> None:
        self._file = file
        self._space = space
        self._crc32 = 0
        self._room_until = 0  # the size up to which room has been made
        self._flushed = 0
        self.size = 0
        # What a build may say of its result.
        self.sha256: str | None = None
        self.substitutes = False
        self.is_worth_caching = True

    def begin(self) -> None:
        self._making_room(partial(write_header, self._file, Building()))

    def write(self, chunks: Iterable[bytes]) -> None:
        if self.substitutes and not self.size:
            write_header(self._file, Building(substitutes=True))
        for chunk in chunks:
            if self.size + len(chunk) > self._room_until:
                wanted = len(chunk) + self._space.step()
                self._space.make_room(wanted)
                self._room_until = self.size + wanted
            self._append_all(chunk)
            self._start_writeback()

    def write_and_hash(self, chunks: Iterable[bytes]) -> str:
        """Writes all of the content, and returns its SHA-256."""
        digest = hashlib.sha256()
        for chunk in chunks:
            digest.update(chunk)
            self.write((chunk,))
        self.sha256 = digest.hexdigest()
        return self.sha256

    def read_back(self) -> Iterator[bytes]:
        return _pieces(self._file, self.size)

    def seal(self, name: str) -> None:
        os.fsync(self._file.fileno())  # or after a power cut the header could vouch for a hole
        self.seal_unflushed(name)

    def seal_unflushed(self, name: str) -> None:
        """For a file whose reader checks the content first, as `is_intact` does."""
        write_header(self._file, Whole(name, self.size, self._crc32, self.sha256, self.substitutes))
        os.utime(self._file.fileno(), (_SEALED_AT, _SEALED_AT))

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(OSError):  # the header then says "building", which is also safe
            self._file.truncate(HEADER_BYTES)  # frees the disk even while others hold it open
            write_header(self._file, _outcome_of(error))

    def _append_all(self, chunk: bytes) -> None:
        self._crc32 = zlib_ng.crc32(chunk, self._crc32)
        start = self.size
        while self.size < start + len(chunk):  # a write may be partial
            unwritten = memoryview(chunk)[self.size - start :]
            self._making_room(partial(self._append, unwritten))

    def _append(self, data: memoryview) -> None:
        self.size += os.pwrite(self._file.fileno(), data, HEADER_BYTES + self.size)

    def _making_room(self, write: Callable[[], None]) -> None:
        """Evicts and tries again, since a quota or another program can fill the disk unnoticed."""
        while True:
            try:
                return write()
            except OSError as error:
                if not (disk.is_full(error) and self._space.evict(self._space.step())):
                    raise

    def _start_writeback(self) -> None:
        """Leaves little for the final fsync: on dirty pages, this advice starts the writing."""
        pending = self.size - self._flushed
        if sys.platform == "linux" and pending >= _WRITEBACK_BYTES:
            start = HEADER_BYTES + self._flushed
            os.posix_fadvise(self._file.fileno(), start, pending, os.POSIX_FADV_DONTNEED)
            self._flushed = self.size


def _outcome_of(error: BaseException) -> Failed | Abandoned:
    message = printable(str(error))
    match error:
        case DiskFullError():
            return Failed("disk full", message)
        case BusyError():
            return Failed("busy", message)
        case CommandError(timed_out=True):
            return Failed("timeout", message)
        case TooLargeError():
            return Failed("too large", message)
        case BuildError() | CommandError():
            return Failed("other", message)
    return Abandoned()


def error_of(failed: Failed) -> ForgeError:
    """The builder's error, made again for someone who waited."""
    return {
        "disk full": DiskFullError(failed.message),
        "busy": BusyError(failed.message),
        "timeout": CommandError(failed.message, timed_out=True),
        "too large": TooLargeError(failed.message),
        "other": BuildError(failed.message),
    }[failed.cause]


def sealed_content(file: io.FileIO, name: str) -> Content | None:
    """Takes over the file if its build finished and nothing has written to it since."""
    header, status = read_header(file), os.fstat(file.fileno())
    if not isinstance(header, Whole) or header.name != name or status.st_mtime != _SEALED_AT:
        return None
    if status.st_size != HEADER_BYTES + header.size:
        return None
    return Content(file, HEADER_BYTES, header.size, header.sha256, substitutes=header.substitutes)


def is_intact(file: io.FileIO) -> bool:
    """Reads the whole file, and so also finds damage that the disk itself has done."""
    header = read_header(file)
    if not isinstance(header, Whole):
        return False
    crc32 = 0
    for piece in _pieces(file, header.size):
        crc32 = zlib_ng.crc32(piece, crc32)
    return crc32 == header.crc32 and os.fstat(file.fileno()).st_size == HEADER_BYTES + header.size


def _pieces(file: io.FileIO, size: int) -> Iterator[bytes]:
    for start in range(0, size, _PIECE_BYTES):
        yield os.pread(file.fileno(), min(_PIECE_BYTES, size - start), HEADER_BYTES + start)
