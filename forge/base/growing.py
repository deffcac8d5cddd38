"""A file that is read while another thread or process is still appending to it."""

import io
import os
import time
from collections.abc import Callable
from typing import NamedTuple, Self

from forge.base import disk

# A file is followed only from this size on. One that ends sooner is sent whole, with its length.
FIRST_BYTES = 2**17

_SHORTEST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.1


class Progress(NamedTuple):
    size: int
    is_whole: bool


class Growing:
    """The bytes of an open file from `start` on. Closing it closes the file.

    `is_whole` tells whether the writer has finished, and raises ForgeError or OSError if it has
    failed. The server's I/O loop calls it, so it must not block.
    """

    def __init__(self, file: io.FileIO, start: int, is_whole: Callable[[], bool]) -> None:
        self._file = file
        self._start = start
        self._is_whole = is_whole

    def progress(self) -> Progress:
        is_whole = self._is_whole()  # asked first, so that a whole file's size is its final one
        return Progress(max(0, os.fstat(self._file.fileno()).st_size - self._start), is_whole)

    def read_at(self, position: int, most: int) -> bytes:
        """Only for bytes that `progress` has reported."""
        try:
            return disk.read_at(self._file, self._start + position, most)
        except OSError:
            self._is_whole()  # raises the cause, if the writer has given one
            raise

    def wait(self, least_bytes: int = FIRST_BYTES, least_seconds: float = 0) -> Progress:
        """Blocks until the file is whole, or until both amounts are reached."""
        began = time.monotonic()
        while True:
            progress, waited = self.progress(), time.monotonic() - began
            if progress.is_whole or (progress.size >= least_bytes and waited >= least_seconds):
                return progress
            time.sleep(min(max(waited / 20, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()
