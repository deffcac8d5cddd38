"""The bytes of a download, as a readable view of a file that is already open."""

import hashlib
import io
import os
from collections.abc import Iterator
from functools import partial

from forge.base import disk


class Content(io.RawIOBase):
    """`size` bytes of a file, from `start` on. Closing it closes the file.

    Since the file is open, deleting or replacing its path cannot hurt a reader.
    """

    def __init__(
        self, file: io.FileIO, start: int, size: int, sha256: str | None, *, substitutes: bool
    ) -> None:
        self._file = file
        self._start = start
        self._position = 0
        self.size = size
        self.sha256 = sha256  # known only if its build worked it out
        self.substitutes = substitutes  # export-subst: another build could give other bytes

    def read(self, size: int = -1, /) -> bytes:
        left = max(0, self.size - self._position)
        wanted = left if size < 0 else min(size, left)
        data = disk.read_at(self._file, self._start + self._position, wanted)
        self._position += len(data)
        return data

    def pieces(self) -> Iterator[bytes]:
        """All of it, from the start."""
        self.seek(0)
        return iter(partial(self.read, 2**20), b"")

    def hash(self, algorithm: str = "sha256") -> str:
        digest = hashlib.new(algorithm)
        for piece in self.pieces():
            digest.update(piece)
        return digest.hexdigest()

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += self.size
        self._position = offset
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()
