"""A kept file on its way in. Its holder has locked it, and hashes what it writes."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from zlib_ng import zlib_ng

from forge.records.files import Digest

_PIECE_BYTES = 2**20


class Draft:
    """Starts with whatever an earlier attempt left, so that a download can go on from there."""

    def __init__(self, file: io.FileIO, path: Path) -> None:
        self.file = file
        self.path = path
        # Set by `offers.py`, for those who read the draft as it grows.
        self.after_writing: Callable[[], None] = lambda: None
        self.before_emptying: Callable[[], None] = lambda: None
        self._start_counting()
        for piece in iter(partial(file.read, _PIECE_BYTES), b""):
            self._count(piece)

    @property
    def sha256(self) -> str:
        return self._sha256.hexdigest()

    @property
    def sha512(self) -> str:
        """Reads the file again, since too few callers need this hash to keep it up all along."""
        self.file.seek(0)
        return hashlib.file_digest(self.file, "sha512").hexdigest()

    def digest_like(self, other: Digest) -> Digest:
        """The draft's digest by the same algorithm."""
        return other._replace(hex=self.sha256 if other.algorithm == "sha256" else self.sha512)

    @property
    def note_path(self) -> Path:
        """A file for what a later attempt must know of the bytes so far, removed with the draft."""
        return self.path.with_name(f"{self.path.name}.note")

    def empty(self) -> None:
        self.before_emptying()
        self.note_path.unlink(missing_ok=True)
        self.file.truncate(0)
        self._start_counting()

    def write(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            left = memoryview(chunk)
            while left:  # a write may be partial
                written = os.pwrite(self.file.fileno(), left, self.size)
                self._count(left[:written])
                left = left[written:]
            self.after_writing()

    def _start_counting(self) -> None:
        self.size = self.crc32 = 0
        self._sha256 = hashlib.sha256()

    def _count(self, piece: bytes | memoryview) -> None:
        self._sha256.update(piece)
        self.crc32 = zlib_ng.crc32(piece, self.crc32)
        self.size += len(piece)
